"""A fake bank. It pays whatever it is sent, and its own record is what the demo counts."""

from __future__ import annotations

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

_LATENCY_SECONDS = 0.02


class NoSuchPaymentError(Exception):
    """The bank definitely did not pay."""


class Payment(NamedTuple):
    invoice: str
    dollars: int
    reference: str


class Bank:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "bank.db"
        self._run("CREATE TABLE IF NOT EXISTS calls (invoice, dollars, reference, paid)")

    def _run(self, sql: str, *args: object) -> list[tuple[str, int, str]]:
        with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as db:
            return db.execute(sql, args).fetchall()

    def send(self, invoice: str, dollars: int, reference: str, trouble: str | None = None) -> str:
        """Pays. With `trouble`, an invoice's first call times out `before` or `after` paying."""
        time.sleep(_LATENCY_SECONDS)
        is_first = not self._run("SELECT 1 FROM calls WHERE invoice = ?", invoice)
        paid = not (is_first and trouble == "before")
        self._run("INSERT INTO calls VALUES (?, ?, ?, ?)", invoice, dollars, reference, paid)
        if is_first and trouble:
            raise TimeoutError("The bank did not answer.")
        return f"receipt for {invoice}"

    def look_up(self, reference: str) -> str:
        for payment in self.payments():
            if payment.reference == reference:
                return f"receipt for {payment.invoice}"
        raise NoSuchPaymentError(reference)

    def payments(self) -> list[Payment]:
        rows = self._run("SELECT invoice, dollars, reference FROM calls WHERE paid")
        return [Payment(*row) for row in rows]
