"""Commands that create, move, back up and restore a store."""

from __future__ import annotations

import os
from contextlib import closing
from pathlib import Path

import click

from rightofway.api import stores
from rightofway.api.locate import Site
from rightofway.cli import options, output
from rightofway.cli.registry import Who, run_by
from rightofway.store import is_url, open_store, transfer
from rightofway.store.base import Store
from rightofway.values.errors import MissingStoreError, StoreError


@click.group("store")
@options.places
def store_command() -> None:
    """Create the store, move it, back it up, or restore it."""


@store_command.command()
@run_by(Who.PERSON)
@click.argument("target", required=False)
@options.places
@options.as_json
def create(target: str | None, as_json: bool) -> None:
    """Make an empty store, for a policy that has never had one. One that exists is left alone.

    A new store knows of no earlier payment, so for one that is lost, use `restore`. It adopts the
    policy when it is first used. A default store that was never used is retired.
    """
    site = options.site(target)
    try:
        store, created = stores.reach(site), False
    except MissingStoreError:
        if stores.was_deleted(site):
            output.warn("There was a store here before. The new one does not know what it paid.")
        store, created = stores.make(site), True
    with closing(store):
        _supersede_default(site, store)
    if as_json:
        output.json_line({"store": store.location, "created": created})
    elif created:
        output.say(f"Created an empty store at {store.location}.")
    else:
        output.say(f"There is a store at {store.location} already. It is left as it is.")


@store_command.command()
@run_by(Who.PERSON)
@click.argument("places", nargs=-1, metavar="[SOURCE] TARGET")
@options.places
@options.as_json
def copy(places: tuple[str, ...], as_json: bool) -> None:
    """Move a store to an empty one, on either back end, with its log's chain intact.

    The source is retired: it can still be read, and refuses every change, so that the two cannot
    both pay. For a copy that leaves it running, use `backup`.
    """
    named, destination = _split(places, "Give the new store: a file's path or a PostgreSQL URL.")
    site = options.site(destination)
    with closing(_open_source(named)) as source, closing(_open_target(site)) as target:
        copied = transfer.move(source, target)
        _supersede_default(site, target)
    _report(source, target.location, copied, as_json=as_json)
    if not as_json:
        output.say("The old store now refuses every change. Point all agents at the new one.")


@store_command.command()
@run_by(Who.PERSON)
@click.argument("places", nargs=-1, metavar="[SOURCE] FILE")
@options.places
@options.as_json
def backup(places: tuple[str, ...], as_json: bool) -> None:
    """Write one instant of the store to a new SQLite file, while agents go on."""
    named, destination = _split(places, "Give the file to write the backup to.")
    if is_url(destination):
        raise click.UsageError("A backup is a file. To move to PostgreSQL, use `store copy`.")
    if destination.endswith(("/", os.sep)):
        raise click.UsageError(f"A backup is one file. Name it, as in {destination}monday.db.")
    path = Path(destination).expanduser().absolute()
    with closing(_open_source(named)) as source:
        copied = transfer.back_up(source, path)
    _report(source, str(path), copied, as_json=as_json)


@store_command.command()
@run_by(Who.PERSON)
@click.argument("file")
@click.argument("target", required=False)
@options.places
@options.as_json
def restore(file: str, target: str | None, as_json: bool) -> None:
    """Fill an empty store from a backup, which stays as it is.

    Stop the agents first, and move the old store aside. TARGET defaults to where it was.
    """
    site = options.site(target)
    with closing(_open_backup(file)) as source, closing(_open_target(site)) as filled:
        copied = transfer.restore(source, filled)
        _supersede_default(site, filled)
    _report(source, filled.location, copied, as_json=as_json)
    if not as_json:
        output.say("It knows of no payment, revoked token or erasure that came after the backup.")


def _split(places: tuple[str, ...], usage: str) -> tuple[str | None, str]:
    if len(places) not in (1, 2) or not all(places):
        raise click.UsageError(usage)
    return places[0] if len(places) == 2 else options.given("store"), places[-1]


def _open_source(named: str | None) -> Store:
    site = options.site(named)
    try:
        return _worth_copying(open_store(site.location, create=False))
    except MissingStoreError:
        raise stores.missing(site) from None


def _open_backup(file: str) -> Store:
    return _worth_copying(open_store(file, create=False))


def _worth_copying(source: Store) -> Store:
    click.get_current_context().call_on_close(source.close)
    transfer.check_source(source)
    return source


def _open_target(site: Site) -> Store:
    """Opens the store to fill. A new one grants nothing until then, in case the copy fails."""
    location = site.location
    try:
        return open_store(location, create=False)
    except MissingStoreError:
        target = open_store(location)
        transfer.retire_if_unused(target, transfer.UNFILLED)
        return target
    except StoreError:
        if is_url(location) or not os.path.isfile(location):
            raise
    raise StoreError(f"{location} exists, and is no empty store. Move it aside, or name another.")


def _supersede_default(site: Site, store: Store) -> None:
    stores.supersede_default(site, store)
    if (default := stores.open_other_default(site, store)) is None:
        return
    with closing(default):
        if transfer.is_deciding(default):
            output.warn(
                f"The default store {default.location} is in use too, and the two would each pay. "
                "To move it, use `rightofway store copy`."
            )


def _report(source: Store, target: str, copied: transfer.Copied, *, as_json: bool) -> None:
    if as_json:
        output.json_line({"source": source.location, "target": target, **copied._asdict()})
    else:
        output.say(f"Copied {source.location} to {target}.")
        output.say(f"Its log ends at entry {copied.entries}, with hash {copied.head}.")
