"""Moves, backs up and restores a store between any two back ends, and retires the old one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rightofway.store import archives, schema
from rightofway.store.base import WHOLE_WORLD, Reader, Row, Store, Transaction, placeholders
from rightofway.store.sqlite import SqliteStore
from rightofway.store.sqlite_files import make_folder
from rightofway.values.errors import StoreError

_PAGE = 200
# The successor of a store that was made for a copy, until the copy commits.
UNFILLED = "nowhere"


class TableLayout(NamedTuple):
    name: str
    columns: list[str]
    key: list[str]
    # The column that the store numbers by itself.
    serial: str | None


class Copied(NamedTuple):
    rows: int
    entries: int
    # The hash of the last entry, read back from the copy.
    head: str


@cache
def tables() -> list[TableLayout]:
    """Lists every table but `store`, as the migrations make them."""
    found = []
    with closing(SqliteStore(None)) as model, model.reading() as reader:
        names = reader.rows("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid")
        for (name,) in names:
            info = reader.rows("SELECT name, type, pk FROM pragma_table_info(?)", (name,))
            key = [column for column, _, place in sorted(info, key=lambda row: row[2]) if place]
            serial = next((row[0] for row in info if row[1:] == ("INTEGER", 1)), None)
            found.append(TableLayout(name, [row[0] for row in info], key, serial))
    return [table for table in found if table.name != "store"]


def check_source(source: Store) -> None:
    """Refuses an unused source. Call it before making the target, so that none is left behind."""
    with source.reading() as reader:
        _refuse_empty(source, reader)


def check_in_service(source: Store) -> None:
    """Refuses to make a target for a retired source. A move that was killed has left its own."""
    with source.reading() as reader:
        moved_to = successor_of(reader)
    if moved_to is not None:
        raise StoreError(
            f"The store {source.location} has moved to {moved_to} already, and does not know what "
            "was paid there. Find that store, or restore its backup. Only if it never paid "
            "anything, run `rightofway store create` for that place, and copy again."
        )


def _refuse_empty(source: Store, reader: Reader) -> None:
    if reader.row("SELECT 1 FROM log LIMIT 1") is None:
        raise StoreError(
            f"The store {source.location} has never been used, so there is nothing to copy. Check "
            "the path or URL. To start in another place, run `rightofway store create TARGET`."
        )


def move(source: Store, target: Store) -> Copied:
    """Copies `source` into an empty store, and retires it.

    The source is retired before the copy commits, so there is no instant at which both would pay.
    If the process is killed in between, neither store pays until the move is run again.
    """
    with _filling(target, source) as tx:
        is_retired_here = _retire(source, target.location)
        try:
            return _copy(source, tx)
        except BaseException:
            # The copy will not commit. A failure of the commit itself leaves that in doubt.
            if is_retired_here:
                with source.transaction([WHOLE_WORLD]) as undoing:
                    undoing.run("UPDATE store SET successor = NULL")
            raise


def restore(backup: Store, target: Store) -> Copied:
    """Copies a backup into an empty store, and leaves the backup fit to be restored again."""
    _refuse_retired(backup)
    with _filling(target, backup) as tx:
        copied = _copy(backup, tx)
        archives.disown(tx)
        return copied


@contextmanager
def _filling(target: Store, source: Store) -> Iterator[Transaction]:
    if source.id == target.id:
        raise _not_empty(target)
    with target.transaction([WHOLE_WORLD]) as tx:
        if any(tx.row(f"SELECT 1 FROM {table.name} LIMIT 1") for table in tables()):
            raise _not_empty(target)
        yield tx


def _refuse_retired(source: Store) -> None:
    with source.reading() as reader:
        moved_to = successor_of(reader)
    if moved_to is not None:
        raise schema.moved(source.location, moved_to)


def _retire(source: Store, new_location: str) -> bool:
    """Retires `source` once its requests end. Returns False if an earlier try had retired it."""
    with source.transaction([WHOLE_WORLD]) as tx:
        moved_to = successor_of(tx)
        if moved_to not in (None, new_location):
            raise schema.moved(source.location, moved_to)
        tx.run("UPDATE store SET successor = ?", (new_location,))
    return moved_to is None


def _not_empty(target: Store) -> StoreError:
    return StoreError(
        f"The store {target.location} is not empty, and two logs cannot be merged. "
        "Copy to a new file, database or schema."
    )


def back_up(source: Store, path: Path) -> Copied:
    """Writes one instant of `source` to a new SQLite file, which appears whole or not at all."""
    import tempfile

    if path.exists() or Path(f"{path}-wal").exists():
        raise StoreError(f"{path} already exists. Give the backup a new name.")
    # A nightly job that nobody updated must not go on saving the old store.
    _refuse_retired(source)
    make_folder(path.parent)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as folder:
        partial = Path(folder, "partial")
        with closing(SqliteStore(partial)) as target, target.transaction() as tx:
            copied = _copy(source, tx)
            archives.disown(tx)
        partial.rename(path)
    archives.sync_folder(path.parent)
    return copied


def _copy(source: Store, tx: Transaction) -> Copied:
    """Copies every row, and the store's id, on which the chain and the provider keys depend."""
    count = 0
    with source.reading() as reader:
        _refuse_empty(source, reader)
        for table in tables():
            marks = placeholders(table.columns)
            insert = f"INSERT INTO {table.name} ({', '.join(table.columns)}) VALUES ({marks})"
            for row in _rows(reader, table):
                tx.run(insert, row)
                count += 1
            if table.serial is not None:
                tx.resume_serial(table.name, table.serial)
    tx.run("UPDATE store SET id = ?, successor = NULL", (source.id,))
    entries, head = tx.rows("SELECT seq, hash FROM log ORDER BY seq DESC LIMIT 1")[0]
    return Copied(count, entries, head.hex())


def _rows(reader: Reader, table: TableLayout) -> Iterator[Row]:
    """Yields a table's rows a page at a time, in the order of the primary key."""
    select = f"SELECT {', '.join(table.columns)} FROM {table.name}"
    if not table.key:
        yield from reader.rows(select)
        return
    key, marks = ", ".join(table.key), placeholders(table.key)
    order = f"ORDER BY {key} LIMIT {_PAGE}"
    page = reader.rows(f"{select} {order}")
    while page:
        yield from page
        last = [page[-1][table.columns.index(column)] for column in table.key]
        page = reader.rows(f"{select} WHERE ({key}) > ({marks}) {order}", last)


def successor_of(reader: Reader) -> str | None:
    """Returns where a retired store has moved to, or None for a store in service."""
    place: str | None = reader.rows("SELECT successor FROM store")[0][0]
    return place


def is_used(reader: Reader) -> bool:
    """Whether the store has logged more than policies and their sign-off."""
    return bool(reader.row("SELECT 1 FROM log WHERE type NOT IN ('policy', 'signoff') LIMIT 1"))


def is_deciding(store: Store) -> bool:
    with store.reading() as reader:
        return successor_of(reader) is None and is_used(reader)


def retire_if_unused(store: Store, successor: str) -> None:
    def is_open_and_unused(reader: Reader) -> bool:
        return successor_of(reader) is None and not is_used(reader)

    # Most calls change nothing, and need not hold up the store's writers.
    with store.reading() as reader:
        if not is_open_and_unused(reader):
            return
    with store.transaction([WHOLE_WORLD]) as tx:
        if is_open_and_unused(tx):
            tx.run("UPDATE store SET successor = ?", (successor,))


def refuse_if_retired_unused(store: Store) -> None:
    """Refuses even to read a store that was retired unused, since it would seem empty."""
    with store.reading() as reader:
        successor = successor_of(reader)
        if successor is None or is_used(reader):
            return
    if successor == UNFILLED:
        raise StoreError(
            f"The store {store.location} is empty, since the copy or restore into it has not "
            "finished. Wait for it, run that command again, or delete this store."
        )
    raise StoreError(
        f"The store {store.location} was retired unused, and the work has moved to {successor}. "
        "Name that one with RIGHTOFWAY_STORE, --store or `store=`. Only if that one was a trial, "
        "delete the retired file and run `rightofway store create`."
    )
