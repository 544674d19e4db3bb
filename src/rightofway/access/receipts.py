"""Receipts: a call whose reply was lost can be sent again, and is not carried out again.

A key cannot do this job. Some writes have none, and a key is shared by every instance of an
agent, so it cannot tell the one caller who was to hear `started` from the rest.
"""

from __future__ import annotations

import msgspec

from rightofway.engine import admission, answers
from rightofway.engine.core import Engine
from rightofway.engine.routing import refresh_of
from rightofway.engine.session import Overdue, Session
from rightofway.protocol.acts import AT_ONCE
from rightofway.protocol.admin import CALL_MEMORY_SECONDS
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Decision, FullDecision
from rightofway.state import tickets
from rightofway.store.base import KEY
from rightofway.values.json_values import decoder, to_json
from rightofway.values.times import SECOND


class Receipt(msgspec.Struct, omit_defaults=True):
    """A receipt points to a ticket where it can, since erasure and later changes reach that."""

    ticket: str | None = None
    replayed: bool = False
    # The reply itself is kept if it has no ticket, or is `started`, which no ticket remembers.
    decision: FullDecision | None = None


FIND = "SELECT body FROM receipts WHERE id = ?"
_parse = decoder(Receipt).decode


def recall(session: Session, call: str, request: Request, ticket_id: str | None) -> Decision | None:
    """Returns the answer to a call that was carried out already, or None for a new call."""
    tx = session.tx
    tx.lock((KEY, name) for name in (call, ticket_id) if name is not None)
    row = tx.row(FIND, (call,))
    if row is None:
        return None
    if session.read_clock() is not None:
        raise Overdue
    receipt: Receipt = _parse(row[0])
    caller = admission.identify(session.policy, request)
    first, ticket = receipt.decision, receipt.ticket and tickets.find(tx, receipt.ticket)
    if not ticket:
        return first
    if refresh := refresh_of(ticket.request):
        refresh(tx, session.policy, ticket, session.now)
    # Once its attempt is over or in doubt, someone else may be carrying the effect out.
    if first is not None and (ticket.status, ticket.attempt) == ("running", first.attempt):
        return first
    present = session.screen_result(request, answers.status(session.policy, caller, ticket))
    return msgspec.structs.replace(present, replayed=receipt.replayed or first is not None)


def keep(session: Session, call: str, decision: Decision) -> None:
    if decision.rule == AT_ONCE and decision.status != "started":
        # Nothing has begun, and the call may go on to wait for a place and be sent again.
        return
    if decision.status == "ok" and FullDecision.of(decision).values is not None:
        # An erasure would miss this copy of a record, and a `sync` is safe to carry out again.
        return
    if decision.status == "started":
        receipt = Receipt(decision.id, decision=FullDecision.of(decision).without_result())
    elif decision.id is None or decision.status in ("ok", "denied", "error"):
        receipt = Receipt(decision=FullDecision.of(decision).without_result())
    else:
        receipt = Receipt(decision.id, decision.replayed)
    sql = "INSERT INTO receipts (id, at, body) VALUES (?, ?, ?)"
    session.tx.run(sql, (call, session.now, to_json(receipt)))


def forget_old(engine: Engine) -> None:
    def work(session: Session) -> None:
        # Two servers that deleted the same rows in different orders could deadlock.
        session.tx.lock([(KEY, "receipts")])
        before = session.tx.head().now - CALL_MEMORY_SECONDS * SECOND
        session.tx.run("DELETE FROM receipts WHERE at < ?", (before,))

    engine.transact(work)
