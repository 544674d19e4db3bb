"""Transactions, migrations and the log. This layer knows nothing of requests or policies."""

from __future__ import annotations

import re
from pathlib import Path

from rightofway.store import schema
from rightofway.store.base import Store
from rightofway.store.sqlite import SqliteStore
from rightofway.values.errors import StoreError, needing

# A mangled URL or libpq's `host=...` form must not become a new SQLite file named after a password.
_NO_PATH = (
    r"(?is).*://|\s*postgres(ql)?(\+\w+)?(:|;?//|/[^/]*@)|[^/\\:]+:[^/\\]*@"
    r"|\s*(host|hostaddr|port|dbname|user|password)\s*="
)


def is_url(location: str | Path) -> bool:
    return re.match(_NO_PATH, str(location)) is not None


def open_store(location: str | Path, *, create: bool = True) -> Store:
    """Opens the store at a path or a PostgreSQL URL, migrating it if need be."""
    if is_url(location):
        return open_postgres(str(location), create=create)
    if not create and not Path(location).expanduser().exists():
        raise schema.missing(str(location))
    return SqliteStore(Path(location), create=create)


def shown(location: str) -> str:
    """Returns a location that `open_store` accepts, without any password."""
    if not is_url(location):
        return location
    from rightofway.store.postgres_connection import parse_url

    return str(parse_url(location))


def open_postgres(url: str, *, create: bool = True, temporary: bool = False) -> Store:
    if not url.lstrip().lower().startswith("postgres"):
        raise StoreError(
            "That kind of store is not supported. Give the path of a SQLite file, or a URL such "
            "as postgresql://USER@HOST/DATABASE."
        )
    with needing("postgres", "A PostgreSQL store", StoreError):
        from rightofway.store.postgres import PostgresStore
    return PostgresStore(url, create=create, temporary=temporary)
