"""Every legal change of a ticket's status, in one table.

A ticket starts as `pending`. A request that is decided afresh under its old key gets a new ticket,
which starts as `pending` again; `engine/idempotency.py` says when that is allowed.

The table backs two promises. An act that has begun (`running`, `unknown`) can only get an outcome,
so no timeout, rival or cancellation can free it to run twice. Only `amend` undoes `done`.

`started`, `ok` and `error` are answers to one call, and are never a ticket's status.
"""

from __future__ import annotations

from collections.abc import Mapping, Set

from rightofway.protocol.decisions import Status
from rightofway.state.tickets import Ticket

# Status -> the statuses that may follow it.
Transitions = Mapping[str, Set[str]]

_STOPPED = {"lost", "denied", "rejected", "expired", "cancelled"}

# What any op may do.
COMMON: Transitions = {
    "pending": {"pending", "granted", *_STOPPED},
    "granted": {"pending", "granted", *_STOPPED},
    # Cancelling a stopped request keeps its key from being decided afresh.
    "lost": {"cancelled"},
    "denied": {"cancelled"},
    "expired": {"cancelled"},
}

_CARRIED_OUT: Transitions = {
    "pending": {"running"},
    "granted": {"running"},
    "running": {"done", "failed", "unknown"},
    # It runs again only if its action is `retry_safe`.
    "unknown": {"done", "failed", "running"},
    "failed": {"cancelled"},
    # A reversal changes the rule and the message of a payment, which stays done.
    "done": {"done"},
}

# An admin can correct an act's outcome, even after its failure was cancelled.
_AMENDED: Transitions = {
    "done": {"done", "failed"},
    "failed": {"done", "cancelled"},
    "cancelled": {"done"},
}

# What each op may do besides.
BY_OP: Mapping[str, Transitions] = {
    "act": {**_CARRIED_OUT, **_AMENDED},
    "record": {"pending": {"done"}, **_AMENDED},
    # A proposal can be finished without `begin`.
    "propose": {**_CARRIED_OUT, "granted": {"running", "done", "failed"}},
    "deposit": {"pending": {"done"}, "done": {"done"}},
    "claim": {
        # A claim joins the queue in the step in which it loses.
        "lost": {"pending", "lost"},
        # A refused renewal keeps its earlier holdings, which a rival can still take over.
        "denied": {"lost"},
        "rejected": {"lost"},
        "expired": {"lost"},
    },
    "update": {
        "pending": {"done", "partial"},
        # An update that has written some fields becomes partial in the step that stops it.
        **{status: {"partial"} for status in _STOPPED},
    },
    # A stored belief holds or loses as other beliefs arrive and the policy changes.
    "remember": {"pending": {"done"}, "done": {"done", "lost"}, "lost": {"done", "lost"}},
}


class IllegalTransitionError(AssertionError):
    """A handler has a bug. Its transaction is rolled back."""


def is_legal(op: str, before: str, after: str) -> bool:
    return after in COMMON.get(before, ()) or after in BY_OP.get(op, {}).get(before, ())


def set_status(ticket: Ticket, status: Status) -> None:
    """Changes a ticket's status. No other code may, so every change meets the table."""
    if not is_legal(ticket.request.op, ticket.status, status):
        raise IllegalTransitionError(f"{ticket.id} cannot go from {ticket.status} to {status}.")
    ticket.decision.status = status
