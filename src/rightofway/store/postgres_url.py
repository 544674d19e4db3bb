"""Reads a PostgreSQL URL. No message quotes one, since any part of a mistyped URL may be secret."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from rightofway.values.errors import StoreError

DEFAULT_SCHEMA = "rightofway"
_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://((?:[^@/]*@)?[^@?]*)(?:\?([^@]*))?", re.IGNORECASE)
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")


@dataclass(frozen=True)
class ServerAddress:
    """Which database, and which schema in it."""

    settings: dict[str, str] = field(repr=False)
    schema: str

    def __str__(self) -> str:
        get = self.settings.get
        user = f"{get('user')}@" if get("user") else ""
        port = f":{get('port')}" if get("port") else ""
        schema = "" if self.schema == DEFAULT_SCHEMA else f"?schema={self.schema}"
        return f"postgresql://{user}{get('host', '')}{port}/{get('dbname', '')}{schema}"


def parse(url: str) -> ServerAddress:
    """Takes what libpq takes, and `schema=NAME`."""
    settings, schema = None, DEFAULT_SCHEMA
    if parts := _URL.fullmatch(url.strip()):
        query = []
        for pair in filter(None, (parts[2] or "").split("&")):
            if pair.startswith("schema="):
                schema = unquote(pair.removeprefix("schema="))
            else:
                query.append(pair)
        # The driver's error quotes the URL, so it must not become the context of ours.
        with suppress(psycopg.Error, UnicodeError):
            parsed = conninfo_to_dict(f"postgresql://{parts[1]}?{'&'.join(query)}".rstrip("?"))
            settings = {name: str(value) for name, value in parsed.items()}
    if settings is None or not re.fullmatch(r"[\d,]*", settings.get("port", "")):
        raise StoreError(
            "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with libpq's parameters after a `?`. In a name or password, write @ as %40, / as %2F, "
            "& as %26 and % as %25."
        )
    if "search_path" in settings.get("options", ""):
        raise StoreError(
            "The store's URL sets search_path, which does not choose a store's schema. "
            "End the URL with ?schema=NAME instead."
        )
    if not _SCHEMA.fullmatch(schema):
        raise StoreError(
            "The `schema` in the store's URL must be at most 63 small letters, digits and "
            "underscores, and start with neither a digit nor pg_."
        )
    return ServerAddress(settings, schema)
