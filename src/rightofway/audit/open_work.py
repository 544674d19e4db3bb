"""What stands in a store now, for a person to read: open reviews, ended ones, and holds."""

from __future__ import annotations

from typing import Any, NamedTuple

from rightofway.audit.search import STILL_OPEN, Shown, reviews_of, view
from rightofway.engine.core import Engine
from rightofway.state import tickets
from rightofway.state.tickets import Ticket
from rightofway.store import log
from rightofway.store.base import Reader
from rightofway.values.json_values import decode, encode

# A request with one of these statuses did not go ahead, and its key may be used again.
STOPPED = ("lost", "denied", "rejected", "expired", "cancelled", "failed")


class ReviewEnding(NamedTuple):
    """How a review ended for one of its requests."""

    # approved, rejected, expired, withdrawn, done, failed and so on, as the log has it.
    event: str
    by: str | None
    reason: str | None
    was_for_all: bool
    time: str
    request: str
    resource: str | None
    # What has become of the request since. An approved one can still lose, or be denied.
    status: str
    # A claim or a deferral ends as cancelled or expired even when it has done its job.
    has_run_its_course: bool
    message: str
    amount: str | None
    currency: str | None
    next_review: str | None


def ending(engine: Engine, review_id: str) -> ReviewEnding | None:
    """How a finished review ended, by its last answer. None if the log does not say."""
    found: tuple[Shown, dict[str, Any]] | None = None
    last_cause = None
    for entry in log.stream(engine.store, subject=review_id):
        shown, cause = view(entry), entry.cause or entry.seq
        for each in reviews_of(shown):
            is_end = each["id"] == review_id and each["event"] not in STILL_OPEN
            # One answer can end a review for several requests. The first was the one answered.
            if is_end and cause != last_cause:
                found, last_cause = (shown, each), cause
    if found is None:
        return None
    shown, event = found
    with engine.store.reading() as reader:
        ticket = tickets.find(reader, shown["id"])
    decision = _last_decision(engine, shown, ticket)
    is_lease = ticket is not None and ticket.request.op in ("claim", "defer")
    was_held = is_lease and shown["outcome"] == "granted"
    return ReviewEnding(
        event=event["event"],
        by=event.get("by"),
        reason=shown.get("request", {}).get("reason") if "by" in event else None,
        was_for_all=shown["type"] == "reject" and bool(shown.get("request", {}).get("all")),
        time=shown["effective"],
        request=shown["id"],
        resource=shown.get("resource"),
        status=decision["status"],
        has_run_its_course=was_held and decision["status"] in ("cancelled", "expired"),
        message=decision["message"],
        amount=decision.get("amount"),
        currency=decision.get("currency"),
        next_review=decision.get("review", {}).get("id"),
    )


def _last_decision(engine: Engine, since: Shown, ticket: Ticket | None) -> dict[str, Any]:
    """Returns what became of an entry's request, though its key may be another's by now."""
    decision: dict[str, Any] = since["decision"]
    if ticket is None or decision["status"] in STOPPED:
        return decision
    for shown in map(view, log.stream(engine.store, since["seq"], tickets.subjects(ticket)[0])):
        if shown.get("id") == ticket.id and shown.get("outcome") in STOPPED:
            return dict(shown["decision"])
    return dict(decode(encode(ticket.decision.without_result())))


def answers_by(engine: Engine, review_id: str, person: str) -> list[dict[str, Any]]:
    """Returns the requests by which a person has answered a review, as the log has them."""
    logged = map(view, log.stream(engine.store, subject=review_id))
    return [
        shown["request"]
        for shown in logged
        if "request" in shown
        and any(each["id"] == review_id and each.get("by") == person for each in reviews_of(shown))
    ]


def holds(reader: Reader, limit: int) -> list[Ticket]:
    """The oldest requests that hold a place, money or other agents, claims aside."""
    among = "SELECT seq FROM tickets WHERE open_on IS NOT NULL AND action <> ':claim'"
    # `+ 0` keeps the planner on the index of open requests, and off a scan of all in order.
    return tickets.where(reader, f"seq IN ({among} ORDER BY seq + 0 LIMIT ?)", (limit,))
