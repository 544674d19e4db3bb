"""The outbox: notices that commit with a decision, and are sent after it."""

from __future__ import annotations

from typing import Literal, NamedTuple

from rightofway.store.base import Transaction
from rightofway.values.json_values import digest

Occasion = Literal["opened", "escalated", "reminder", "proceeded", "expired"]
# The notices that ask for an answer. They are dropped once their review is settled.
WHILE_OPEN = ("opened", "escalated", "reminder")


class Notice(NamedTuple):
    """A notice to send. It holds no caller's value or secret: its text is made when it is sent."""

    at: int
    occasion: Occasion
    queue: str
    review: str
    request: str
    # The ids of the review's other requests, as JSON.
    others: str
    target: str

    def save(self, tx: Transaction) -> None:
        id = "msg_" + digest([self.at, self.occasion, self.queue, self.review, self.target])[:32]
        tx.run(
            "INSERT INTO outbox (id, due, at, occasion, queue, review, request, others, target, "
            "state, attempts) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'waiting', 0) ON CONFLICT (id) "
            "DO UPDATE SET state = 'waiting', attempts = 0, due = excluded.due, problem = NULL "
            "WHERE outbox.state = 'skipped'",
            (id, self.at, *self),
        )
