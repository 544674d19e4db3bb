"""Applies the deadlines that have passed, earliest first, several in one transaction."""

from __future__ import annotations

from rightofway.engine import lookahead
from rightofway.engine.session import Session
from rightofway.state import tickets
from rightofway.store.base import KEY, Ahead
from rightofway.values.times import MINUTE

_PUT_OFF_FOR = MINUTE


def apply(session: Session, most: int = 1) -> int | None:
    """Applies up to `most` deadlines, and returns how many. Returns None if none has passed."""
    tx = session.tx
    session.share_among(most)
    locked = None
    if tx.concurrent:
        # This clock only chooses what to lock. The one that counts is read after the locks.
        until = tx.glance().now
        if not (locked := {each.id: each for _, each in tickets.due_by(tx, until, most)}):
            return None
        lookahead.send_for_deadlines(session, list(locked.values()))
        tickets.due_by(Ahead(tx), until, most)
    if session.read_clock() is None:
        return None
    applied = 0
    for due, ticket in tickets.due_by(tx, session.now if locked is None else until, most):
        # An earlier deadline may have set one that now comes first, or changed this ticket.
        if session.soonest_saved <= due or (locked is not None and ticket.id not in locked):
            break
        if ticket.id in session.saved:
            continue
        session.apply_deadline(ticket)
        session.append_entries()
        applied += 1
    return applied


def put_off(session: Session, ticket_id: str) -> None:
    """Postpones a stuck deadline. Its ticket keeps its funds, and cannot begin meanwhile."""
    session.tx.lock([(KEY, ticket_id)])
    session.read_clock()
    tickets.put_off(session.tx, ticket_id, session.now + _PUT_OFF_FOR)
