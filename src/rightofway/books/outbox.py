"""The outbox: notices that commit with a decision, and are sent after it."""

from __future__ import annotations

from typing import Literal, NamedTuple

from rightofway.store.base import Transaction

Occasion = Literal["opened", "escalated", "reminder", "proceeded", "expired"]


class Notice(NamedTuple):
    at: int
    occasion: Occasion
    queue: str
    review: str
    request: str

    def save(self, tx: Transaction) -> None:
        sql = "INSERT INTO outbox (at, occasion, queue, review, request) VALUES (?, ?, ?, ?, ?)"
        tx.run(sql, self)
