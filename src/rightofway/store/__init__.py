"""Transactions, migrations and the log. This layer knows nothing of requests or policies."""

from __future__ import annotations

from pathlib import Path

from rightofway.store.base import Store
from rightofway.store.sqlite import SqliteStore
from rightofway.values.errors import StoreError


def open_store(location: str | Path) -> Store:
    """Opens the store at a path, creating or migrating it if need be."""
    if "://" in str(location):
        raise StoreError("That kind of store is not supported. Give the path of a SQLite file.")
    return SqliteStore(Path(location))
