"""Receipts: a call whose reply was lost can be sent again, and is not carried out again.

A key cannot do this job. Some writes have none, and a key is shared by every instance of an
agent, so it cannot tell the one caller who was to hear `started` from the rest.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from rightofway.engine import admission, answers
from rightofway.engine.session import Overdue, Session
from rightofway.protocol.admin import CALL_MEMORY_SECONDS
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Decision
from rightofway.state import tickets
from rightofway.store.base import KEY
from rightofway.values.json_values import decoder, to_json
from rightofway.values.times import SECOND

if TYPE_CHECKING:
    from rightofway.engine.core import Engine


class Receipt(msgspec.Struct, omit_defaults=True):
    """It points to a ticket where it can: that is up to date, and is what erasure reaches."""

    ticket: str | None = None
    replayed: bool = False
    # Otherwise, the reply itself. So too for `started`, which no ticket remembers.
    decision: Decision | None = None


_parse = decoder(Receipt).decode


def recall(session: Session, call: str, request: Request, ticket_id: str | None) -> Decision | None:
    """The answer to a call that has been carried out already."""
    tx = session.tx
    tx.lock((KEY, name) for name in (call, ticket_id) if name is not None)
    row = tx.row("SELECT body FROM receipts WHERE id = ?", (call,))
    if row is None:
        return None
    if session.read_clock() is not None:
        raise Overdue
    receipt: Receipt = _parse(row[0])
    caller = admission.identify(session.policy, request)
    first, ticket = receipt.decision, receipt.ticket and tickets.find(tx, receipt.ticket)
    if not ticket:
        return first
    # Once its attempt is over or in doubt, someone else may be carrying the effect out.
    if first is not None and (ticket.status, ticket.attempt) == ("running", first.attempt):
        return first
    present = session.screen_result(request, answers.status(session.policy, caller, ticket))
    return msgspec.structs.replace(present, replayed=receipt.replayed or first is not None)


def keep(session: Session, call: str, decision: Decision) -> None:
    if decision.status == "started":
        receipt = Receipt(decision.id, decision=decision.without_result())
    elif decision.id is None or decision.status in ("ok", "denied", "error"):
        receipt = Receipt(decision=decision.without_result())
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
