"""Reads a backup through a private copy, so that nothing migrates, settles or locks the file."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from rightofway.store import schema
from rightofway.store.sqlite import SqliteStore
from rightofway.values.errors import StoreError


class Snapshot(SqliteStore):
    """A SQLite file as it is now. What is written to it is gone once it closes."""

    def __init__(self, original: Path) -> None:
        original = original.expanduser().resolve()
        if not original.is_file():
            raise schema.missing(str(original))
        self._folder = TemporaryDirectory(prefix="rightofway-")
        copy = Path(self._folder.name, original.name)
        try:
            _copy(original, copy)
        except BaseException:
            self._folder.cleanup()
            raise
        super().__init__(copy, create=False, shown_as=str(original))

    def close(self) -> None:
        # `__del__` also comes here if the copy could not be made.
        if hasattr(self, "mutex"):
            super().close()
            self._folder.cleanup()


def _copy(original: Path, copy: Path) -> None:
    # Even a reader leaves files beside a database in WAL mode, unless it calls that immutable.
    mode = "mode=ro" if Path(f"{original}-wal").exists() else "immutable=1"
    try:
        with (
            closing(sqlite3.connect(f"{original.as_uri()}?{mode}", uri=True)) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            source.backup(target)
    except sqlite3.Error as error:
        raise StoreError(
            f"{original} cannot be read as a store ({error}). Check that it is the right file, and "
            f"that {copy.parent.parent} has room for a copy of it."
        ) from None
