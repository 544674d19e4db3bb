"""What stands in a store now, for a person to read: open reviews, ended ones, and holds."""

from __future__ import annotations

from typing import NamedTuple

from rightofway.audit.search import STILL_OPEN, reviews_of, view
from rightofway.engine.core import Engine
from rightofway.state import tickets
from rightofway.state.tickets import Ticket
from rightofway.store import log
from rightofway.store.base import Reader


class ReviewEnding(NamedTuple):
    """How a review ended for one of its requests."""

    # approved, rejected, expired, withdrawn, done, failed and so on, as the log has it.
    event: str
    by: str | None
    reason: str | None
    time: str
    request: str
    resource: str | None
    # What the request was told then.
    message: str
    next_review: str | None


def open_reviews(reader: Reader) -> dict[str, list[Ticket]]:
    """Each open review's requests, by its id. The soonest deadline comes first."""
    found: dict[str, list[Ticket]] = {}
    for ticket in sorted(tickets.where(reader, "review IS NOT NULL"), key=_urgency):
        assert ticket.review is not None
        found.setdefault(ticket.review.id, []).append(ticket)
    return found


def _urgency(ticket: Ticket) -> tuple[int, int]:
    review = ticket.review
    assert review is not None
    # An overdue review's deadline is only its next reminder, and an unknown outcome cannot wait.
    if review.overdue or review.type == "unknown":
        return 0, review.opened
    return (2, review.opened) if review.deadline is None else (1, review.deadline)


def ending(engine: Engine, review_id: str) -> ReviewEnding | None:
    """How a finished review ended, by its last answer. None if the log does not say."""
    found, last_cause = None, None
    for entry in log.stream(engine.store, subject=review_id):
        shown, cause = view(entry), entry.cause or entry.seq
        for each in reviews_of(shown):
            is_end = each["id"] == review_id and each["event"] not in STILL_OPEN
            # One answer can end a review for several requests. The first was the one answered.
            if is_end and cause != last_cause:
                last_cause = cause
                found = ReviewEnding(
                    each["event"],
                    each.get("by"),
                    shown.get("request", {}).get("reason") if "by" in each else None,
                    shown["effective"],
                    shown["id"],
                    shown.get("resource"),
                    shown["decision"]["message"],
                    shown["decision"].get("review", {}).get("id"),
                )
    return found


def holds(reader: Reader, limit: int) -> list[Ticket]:
    """The oldest requests that hold a place, money or other agents, claims aside."""
    among = "SELECT seq FROM tickets WHERE open_on IS NOT NULL AND action <> ':claim'"
    # `+ 0` keeps the planner on the index of open requests, and off a scan of all in order.
    return tickets.where(reader, f"seq IN ({among} ORDER BY seq + 0 LIMIT ?)", (limit,))
