"""Commands that create, move, back up, restore and archive a store."""

from __future__ import annotations

import os
import time
from contextlib import closing
from pathlib import Path

import click

from rightofway.api import stores
from rightofway.api.locate import Site
from rightofway.cli import options, output
from rightofway.cli.registry import Who, run_by
from rightofway.store import archives, is_url, open_store, transfer
from rightofway.store.base import Store
from rightofway.store.sqlite_files import make_folder
from rightofway.values.errors import MissingStoreError, StoreError


@click.group("store")
@options.places
def store_command() -> None:
    """Create the store, move it, back it up, restore it, or archive its past."""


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
    with closing(_open_source(named)) as source, closing(_open_target(site, source)) as target:
        copied = transfer.move(source, target)
        _warn_of_archives(source)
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
    with closing(_worth_copying(stores.reach_to_read(options.site(named)))) as source:
        copied = transfer.back_up(source, path)
        _warn_of_archives(source)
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
    with closing(_open_backup(file)) as source, closing(_open_target(site, source)) as filled:
        copied = transfer.restore(source, filled)
        _warn_of_archives(source)
        _supersede_default(site, filled)
    _report(source, filled.location, copied, as_json=as_json)
    if not as_json:
        output.say("It knows of no payment, revoked token or erasure that came after the backup.")


@store_command.command()
@run_by(Who.PERSON)
@click.option(
    "--before",
    required=True,
    metavar="DATE",
    callback=options.moment,
    help=f"Before {options.WHEN}",
)
@click.option("--to", metavar="FILE", help="A new file. Default: one in the store's folder.")
@options.places
@options.as_json
def archive(before: int, to: str | None, as_json: bool) -> None:
    """Move old log entries and finished acts' values to a compressed file, while agents go on.

    Every key and paid resource stays known. Commands that read the log read the file too.
    """
    from rightofway.engine import archival

    store = options.stored_engine().store
    path = Path(to).expanduser().absolute() if to else _new_archive_path(store)
    make_folder(path.parent)
    moved = archival.archive(store, before, path)
    if as_json:
        output.json_line(moved._asdict())
    elif moved.files:
        output.say(
            f"Moved {moved.entries:,} log entries and the values of {moved.requests:,} requests "
            f"to {path}."
        )
        output.say("Keep that file with your backups: it has the only copy.")
    else:
        output.say("There is nothing that old to archive.")
    if moved.files:
        try:
            store.purge()
        except StoreError as error:
            output.warn(f"The store will reuse the space, but could not give it back: {error}")


def _new_archive_path(store: Store) -> Path:
    name = f"archive-{time.strftime('%Y-%m-%d')}-{os.urandom(3).hex()}.jsonl.gz"
    if not is_url(store.location):
        return Path(store.location).absolute().with_name(name)
    policy = options.nearby_policy()
    return (policy.parent / ".rightofway" / name if policy else Path(name)).absolute()


@store_command.command()
@run_by(Who.PERSON)
@options.places
@options.as_json
def unarchive(as_json: bool) -> None:
    """Bring everything that is archived back into the store."""
    from rightofway.engine import archival

    moved = archival.unarchive(options.stored_engine().store)
    if as_json:
        output.json_line(moved._asdict())
        return
    output.say(
        f"Brought back {moved.entries:,} log entries and the values of {moved.requests:,} requests."
    )
    for file in moved.files:
        output.say(f"Only earlier backups need {file} now. No erasure reaches it.")


@store_command.command()
@run_by(Who.PERSON)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@options.places
@options.as_json
def attach(file: Path, as_json: bool) -> None:
    """Tell the store where one of its archive files has moved to."""
    from rightofway.engine import archival

    path = file.absolute()
    former = archival.attach(options.stored_engine().store, path)
    if as_json:
        output.json_line({"file": str(path), "was": former})
    else:
        output.say(f"The archive that was at {former} is now read from {path}.")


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
    from rightofway.store.snapshot import Snapshot

    return _worth_copying(open_store(file, create=False) if is_url(file) else Snapshot(Path(file)))


def _worth_copying(source: Store) -> Store:
    click.get_current_context().call_on_close(source.close)
    transfer.check_source(source)
    return source


def _open_target(site: Site, source: Store) -> Store:
    """Opens the store to fill. A new one grants nothing until then, in case the copy fails."""
    location = site.location
    try:
        return open_store(location, create=False)
    except MissingStoreError:
        transfer.check_in_service(source)
        target = open_store(location)
        transfer.retire_if_unused(target, transfer.UNFILLED)
        return target
    except StoreError:
        if is_url(location) or not os.path.isfile(location):
            raise
    raise StoreError(f"{location} exists, and is no empty store. Move it aside, or name another.")


def _supersede_default(site: Site, store: Store) -> None:
    stores.supersede_default(site, store)
    if (default := stores.other_default_in_use(site, store)) is not None:
        output.warn(
            f"The default store {default} is in use too, and the two would each pay. "
            "To move it, use `rightofway store copy`."
        )


def _warn_of_archives(source: Store) -> None:
    with source.reading() as reader:
        for each in archives.every(reader):
            cure = "The copy reads it there: keep it."
            if not os.path.exists(each.path):
                cure = "It is no longer there. Find it, and run `rightofway store attach FILE`."
            output.warn(f"The archive {each.path} is not copied. {cure}")


def _report(source: Store, target: str, copied: transfer.Copied, *, as_json: bool) -> None:
    if as_json:
        output.json_line({"source": source.location, "target": target, **copied._asdict()})
    else:
        output.say(f"Copied {source.location} to {target}.")
        output.say(f"Its log ends at entry {copied.entries}, with hash {copied.head}.")
