"""The append-only, hash-chained log.

An entry's hash covers the one before it, its envelope and the salted digest of its body. So a
body can be erased, with its salt, and the chain still verifies. Bodies are hashed as stored, and
never encoded again. Reads take archived entries from their files.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from rightofway.store import archives
from rightofway.store.base import Reader, Row, Store

FORMAT = 1
GENESIS = bytes(32)
SALT_BYTES = 16
COLUMNS = "seq, at, effective, type, policy_version, cause, digest, hash, salt, body"
# The type of entry that records a step of the clock. No other may be dated before its predecessor.
CLOCK_ENTRY = "clock"
# Entries for each read. Few, since a body can be a megabyte long.
_PAGE = 64
_ABOUT = f"SELECT {COLUMNS} FROM mentions LEFT JOIN log USING (seq) WHERE subject = ?"


class Entry(NamedTuple):
    seq: int
    at: int
    effective: int
    type: str
    policy_version: int
    cause: int | None
    digest: bytes
    hash: bytes
    salt: bytes | None
    body: str


def salted(body: bytes) -> tuple[bytes, bytes]:
    """Returns a new salt, and the body's digest under it."""
    salt = os.urandom(SALT_BYTES)
    return salt, sha256(salt + body).digest()


def link(previous: bytes, store_id: str, envelope: Sequence[Any], digest: bytes) -> bytes:
    """Returns the hash of the entry whose first six columns are `envelope`."""
    seq, at, effective, kind, version, cause = envelope
    text = f"{FORMAT}|{store_id}|{seq}|{at}|{effective}|{kind}|{version}|{cause or 0}|"
    return sha256(previous + text.encode() + digest).digest()


def page(reader: Reader, after: int, limit: int, subject: str | None = None) -> list[Entry]:
    """Returns up to `limit` entries after number `after`: all, or those about `subject`."""
    if subject is not None:
        sql = f"{_ABOUT} AND seq > ? ORDER BY seq LIMIT ?"
        return _with_archived(reader, reader.rows(sql, (subject, after, limit)))
    sql = f"SELECT {COLUMNS} FROM log WHERE seq > ? ORDER BY seq LIMIT ?"
    rows = reader.rows(sql, (after, limit))
    # The last entry is never archived, so whatever is archived lies before some row.
    end = min(after + limit, rows[-1][0]) if rows else after
    return _with_archived(reader, rows, range(after + 1, end + 1))[:limit]


def _with_archived(reader: Reader, rows: list[Row], expected: Iterable[int] = ()) -> list[Entry]:
    """Returns the entries in order, with the expected or mentioned ones that are archived."""
    stored = {row[0]: row for row in rows if row[1] is not None}
    absent = {*expected, *(row[0] for row in rows)} - stored.keys()
    return sorted(map(Entry._make, (*stored.values(), *archives.entries(reader, absent))))


def last(reader: Reader) -> Entry | None:
    row = reader.row(f"SELECT {COLUMNS} FROM log ORDER BY seq DESC LIMIT 1")
    return None if row is None else Entry(*row)


def length(reader: Reader) -> int:
    return int(reader.rows("SELECT max(seq) FROM log")[0][0] or 0)


def stream(store: Store, after: int = 0, subject: str | None = None) -> Iterator[Entry]:
    """Yields every entry in order, a page at a time, with no transaction open in between."""
    while True:
        with store.reading() as reader:
            entries = page(reader, after, _PAGE, subject)
        yield from entries
        if len(entries) < _PAGE:
            return
        after = entries[-1].seq


def stream_back(store: Store, before: int, subject: str | None = None) -> Iterator[Entry]:
    """Yields the entries before number `before`, newest first, a page at a time."""
    while True:
        with store.reading() as reader:
            if subject is None:
                before = min(before, length(reader) + 1)
                sql = f"SELECT {COLUMNS} FROM log WHERE seq < ? ORDER BY seq DESC LIMIT {_PAGE}"
                expected = range(max(before - _PAGE, 1), before)
                rows = reader.rows(sql, (before,))
            else:
                sql = f"{_ABOUT} AND seq < ? ORDER BY seq DESC LIMIT {_PAGE}"
                rows, expected = reader.rows(sql, (subject, before)), range(0)
            entries = _with_archived(reader, rows, expected)[-_PAGE:]
        yield from reversed(entries)
        if len(entries) < _PAGE:
            return
        before = entries[0].seq
