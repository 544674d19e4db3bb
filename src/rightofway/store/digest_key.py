"""The key under which hidden arguments are digested. It is in a table, so a copy keeps it."""

from __future__ import annotations

import os

from rightofway.store.base import KEY, Reader, Transaction


def find(reader: Reader) -> str | None:
    row = reader.row("SELECT secret FROM digest_keys")
    return None if row is None else str(row[0])


def generate() -> str:
    return os.urandom(32).hex()


def find_or_make(tx: Transaction) -> str:
    """Returns the key, making it if need be. Processes that race all get the same key."""
    if (key := find(tx)) is None:
        tx.lock([(KEY, "digest key")])
        if (key := find(tx)) is None:
            key = generate()
            tx.run("INSERT INTO digest_keys (id, secret) VALUES (1, ?)", (key,))
    return key
