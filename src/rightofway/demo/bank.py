"""A fake bank. It pays whatever it is sent, and its own record is what the demo counts."""

from __future__ import annotations

import csv
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

_LATENCY_SECONDS = 0.02


class NoSuchPaymentError(Exception):
    """The bank definitely did not pay."""


class Payment(NamedTuple):
    invoice: str
    dollars: Decimal
    reference: str


class Bank:
    def __init__(self, folder: Path, today: Callable[[], date] = date.today) -> None:
        self._path, self._today = folder / "bank.db", today
        self._run("CREATE TABLE IF NOT EXISTS lines (day, amount, payee, reference)")
        self._run("CREATE TABLE IF NOT EXISTS calls (invoice, dollars, reference, paid)")

    def _run(self, sql: str, *args: object) -> list[Any]:
        with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as db:
            return db.execute(sql, args).fetchall()

    def send(
        self,
        invoice: str,
        dollars: int | Decimal,
        reference: str,
        trouble: str | None = None,
        payee: str = "",
    ) -> str:
        """Pays. With `trouble`, an invoice's first call times out `before` or `after` paying."""
        time.sleep(_LATENCY_SECONDS)
        is_first = not self._run("SELECT 1 FROM calls WHERE invoice = ?", invoice)
        paid = not (is_first and trouble == "before")
        self._run("INSERT INTO calls VALUES (?, ?, ?, ?)", invoice, str(dollars), reference, paid)
        if paid:
            self.book(-dollars, payee, reference)
        if is_first and trouble:
            raise TimeoutError("The bank did not answer.")
        return f"receipt for {invoice}"

    def book(self, dollars: int | Decimal, payee: str, reference: str) -> None:
        """Adds a line to the account, such as a cheque that clears or money that comes back."""
        day = self._today().isoformat()
        self._run("INSERT INTO lines VALUES (?, ?, ?, ?)", day, f"{dollars:.2f}", payee, reference)

    def export(self, path: Path) -> Path:
        """Saves the account's lines as CSV."""
        with path.open("w", encoding="utf-8", newline="") as file:
            headings = ("Date", "Amount", "Payee", "Reference")
            csv.writer(file).writerows([headings, *self._run("SELECT * FROM lines")])
        return path

    def look_up(self, reference: str) -> str:
        for payment in self.payments():
            if payment.reference == reference:
                return f"receipt for {payment.invoice}"
        raise NoSuchPaymentError(reference)

    def payments(self) -> list[Payment]:
        rows = self._run("SELECT invoice, dollars, reference FROM calls WHERE paid")
        return [
            Payment(invoice, Decimal(dollars), reference) for invoice, dollars, reference in rows
        ]
