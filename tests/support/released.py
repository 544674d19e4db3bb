"""The stores that releases wrote, which tests/formats/keep.py has kept."""

import gzip
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

from support import ROOT

RELEASED = [1, 2]
DUMPED_SCHEMA = "kept_store"
# With `result`, which the questions ask for as a person who is not its author.
WORDING = ("result", "message", "next", "question", "note", "then", "text", "options")


def kept(name):
    return gzip.decompress((ROOT / "tests" / "formats" / f"{name}.gz").read_bytes())


def without_wording(value):
    if isinstance(value, dict):
        return {key: without_wording(item) for key, item in value.items() if key not in WORDING}
    return list(map(without_wording, value)) if isinstance(value, list) else value


@contextmanager
def connect(location):
    """Connects without rightofway, so that nothing is migrated."""
    url, _, schema = location.partition("?schema=")
    if schema:
        import psycopg

        db = psycopg.connect(url, autocommit=True, options=f"-c search_path={schema}")
    else:
        db = sqlite3.connect(location)
    with closing(db):
        yield db


def put_back(number, location):
    """Makes the store that a format's release left at `location`, a path or a URL."""
    if schema := location.partition("?schema=")[2]:
        with connect(location) as db:
            db.execute(kept(f"format-{number}-open.sql").decode().replace(DUMPED_SCHEMA, schema))
    else:
        Path(location).write_bytes(kept(f"format-{number}-open.db"))


def contents(location):
    """Returns each table's column names and rows."""
    tables = (
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"
        if "?schema=" in location
        else "SELECT name FROM sqlite_master WHERE type = 'table'"
    )
    with connect(location) as db:
        names = [name for (name,) in db.execute(tables).fetchall()]
        cursors = ((name, db.execute(f"SELECT * FROM {name}")) for name in names)
        return {name: ([c[0] for c in each.description], set(each)) for name, each in cursors}
