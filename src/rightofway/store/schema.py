"""Numbered migrations. Format N is made by running the folders `migrations/0001` to N in order."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path

from rightofway.store.base import Reader, Store, Transaction
from rightofway.values.errors import MissingStoreError, StoreError

FORMAT = 2
_MIGRATIONS = Path(__file__).parent / "migrations"


def _statements(path: Path, dialect: Mapping[str, str]) -> Iterator[str]:
    """Yields a file's statements, with `dialect`'s words for SERIAL, TEXT, BLOB and CLUSTERED."""
    script = re.sub(r"--.*", "", path.read_text(encoding="utf-8"))
    script = re.sub(r"\b[A-Z]+\b", lambda word: dialect.get(word[0], word[0]), script)
    return filter(str.strip, script.split(";"))


def identify(reader: Reader, location: str) -> tuple[str, int]:
    """Returns a store's id and format. Refuses a store that a later release wrote."""
    row = reader.row("SELECT id, format FROM store")
    if row is None:
        raise damaged(location, "it has lost its id")
    if row[1] > FORMAT:
        raise StoreError(
            f"The store {location} has format {row[1]}, and this release reads up to {FORMAT}. "
            "Upgrade rightofway."
        )
    return row[0], row[1]


def migrate(tx: Transaction, present: int, dialect: Mapping[str, str]) -> None:
    """Runs each later folder's SQL, then its Python modules, which fill in data."""
    for number in range(present + 1, FORMAT + 1):
        folder = _MIGRATIONS / f"{number:04}"
        for path in sorted(folder.glob("*.sql")):
            for statement in _statements(path, dialect):
                tx.run(statement)
        for path in sorted(folder.glob("*.py")) if present else ():
            import_module(f"{__package__}.migrations.{folder.name}.{path.stem}").migrate(tx)
    if present == 0:
        tx.run("INSERT INTO store (id, format) VALUES (?, ?)", (os.urandom(16).hex(), FORMAT))
    tx.run("UPDATE store SET format = ?", (FORMAT,))


def check_standing(store: Store, present_id: str, moved_to: str | None) -> None:
    """Refuses a retired or replaced store. Each append checks, to stop running processes too."""
    if moved_to is not None:
        raise moved(store.location, moved_to)
    if present_id != store.id:
        raise replaced(store.location)


def moved(location: str, moved_to: str) -> StoreError:
    return StoreError(
        f"The store {location} has moved to {moved_to}, so nothing is granted here. "
        "Name the new one with `store=`, --store or RIGHTOFWAY_STORE."
    )


def replaced(location: str) -> StoreError:
    return StoreError(
        f"The store {location} was deleted or replaced while it was open. "
        "Put it back, or restart this program to use what is there now."
    )


def missing(location: str) -> MissingStoreError:
    return MissingStoreError(f"There is no store in use at {location}. Check the path or URL.")


def stuck(location: str, seconds: float) -> StoreError:
    return StoreError(
        f"The store {location} has been locked for {seconds:g} seconds. A process that uses it "
        "may be stopped or in a debugger: resume or end it, and retry."
    )


def damaged(location: str, how: str) -> StoreError:
    return StoreError(
        f"The store {location} is damaged ({how}), so nothing is granted. Restore it from a "
        "backup, with `rightofway store restore`: a new store would not know what has been paid."
    )
