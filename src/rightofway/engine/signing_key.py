"""The secret with which a store signs review links and browsers' sign-ins."""

from __future__ import annotations

import os

from rightofway.store.base import Reader, Transaction


def find(reader: Reader) -> str | None:
    row = reader.row("SELECT secret FROM signing_keys")
    return None if row is None else str(row[0])


def find_or_make(tx: Transaction) -> str:
    """Makes the key if there is none. Processes that make one at once all get the first."""
    sql = "INSERT INTO signing_keys (id, secret) VALUES (1, ?) ON CONFLICT (id) DO NOTHING"
    tx.run(sql, (os.urandom(32).hex(),))
    key = find(tx)
    assert key is not None
    return key


def forget(tx: Transaction) -> None:
    """Deletes the key, which ends everything that was signed with it."""
    tx.run("DELETE FROM signing_keys")
