from __future__ import annotations

import os
from contextlib import closing
from pathlib import Path

import click

from rightofway.api import locate
from rightofway.cli import options, output
from rightofway.store import copying, is_url, open_store
from rightofway.store.base import Store
from rightofway.values.errors import StoreError


@click.group("store")
@options.places
def command() -> None:
    """Create the store, move it, back it up, or restore it."""


@command.command()
@click.argument("target", required=False)
@options.places
@options.as_json
def create(target: str | None, as_json: bool) -> None:
    """Make an empty store. One that exists is left alone."""
    with closing(open_store(_locate(target or options.given("store")))) as store:
        if as_json:
            output.json_line({"store": store.location})
        else:
            output.say(f"The store is {store.location}.")


@command.command()
@click.argument("stores", nargs=-1, metavar="[SOURCE] TARGET")
@options.places
@options.as_json
def copy(stores: tuple[str, ...], as_json: bool) -> None:
    """Move a store to an empty one, on either back end, with its log's chain intact.

    The source is retired: it can still be read, and refuses every change, so that the two cannot
    both pay. For a copy that leaves it running, use `backup`.
    """
    named, destination = _split(stores, "Give the new store: a file's path or a PostgreSQL URL.")
    with closing(_open_source(named)) as source, closing(_open_target(destination)) as target:
        copied = copying.move(source, target)
    _report(source, target.location, copied, as_json=as_json)
    if not as_json:
        output.say("The old store now refuses every change. Point all agents at the new one.")


@command.command()
@click.argument("stores", nargs=-1, metavar="[SOURCE] FILE")
@options.places
@options.as_json
def backup(stores: tuple[str, ...], as_json: bool) -> None:
    """Write one instant of the store to a new SQLite file, while agents go on."""
    named, destination = _split(stores, "Give the file to write the backup to.")
    if is_url(destination):
        raise click.UsageError("A backup is a file. To move to PostgreSQL, use `store copy`.")
    if destination.endswith(("/", os.sep)):
        raise click.UsageError(f"A backup is one file. Name it, as in {destination}monday.db.")
    path = Path(destination).expanduser().absolute()
    with closing(_open_source(named)) as source:
        copied = copying.back_up(source, path)
    _report(source, str(path), copied, as_json=as_json)


@command.command()
@click.argument("file")
@click.argument("target", required=False)
@options.places
@options.as_json
def restore(file: str, target: str | None, as_json: bool) -> None:
    """Fill an empty store from a backup, which stays as it is.

    Stop the agents first, and move the old store aside. TARGET defaults to where it was.
    """
    with (
        closing(open_store(file, create=False)) as source,
        closing(_open_target(_locate(target or options.given("store")))) as filled,
    ):
        copied = copying.restore(source, filled)
    _report(source, filled.location, copied, as_json=as_json)
    if not as_json:
        output.say("It knows of no payment, revoked token or erasure that came after the backup.")


def _split(stores: tuple[str, ...], usage: str) -> tuple[str | None, str]:
    if len(stores) not in (1, 2) or not all(stores):
        raise click.UsageError(usage)
    return stores[0] if len(stores) == 2 else options.given("store"), stores[-1]


def _locate(named: str | None) -> str:
    """The policy is needed only to find a store that nobody has named."""
    return locate.named_store(named) or locate.find_store(options.policy_path())


def _open_source(named: str | None) -> Store:
    return open_store(_locate(named), create=False)


def _open_target(location: str) -> Store:
    is_there = not is_url(location) and os.path.isfile(location)
    try:
        return open_store(location)
    except StoreError:
        if not is_there:
            raise
    raise StoreError(f"{location} exists, and is no empty store. Move it aside, or name another.")


def _report(source: Store, target: str, copied: copying.Copied, *, as_json: bool) -> None:
    if as_json:
        output.json_line({"source": source.location, "target": target, **copied._asdict()})
    else:
        output.say(f"Copied {source.location} to {target}.")
        output.say(f"Its log ends at entry {copied.entries}, with hash {copied.head}.")
