"""Calls from another process: who the token says is calling, and the receipts that answer a retry.

A key cannot do this job. Some writes have none, and a key is shared by every instance of an
agent, so it cannot tell the one caller who was to hear `started` from the rest.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import ClassVar

import msgspec

from rightofway.access import redaction
from rightofway.engine import admission, answers
from rightofway.engine.core import Engine
from rightofway.engine.jobs import Job, only_reads
from rightofway.engine.router import refresh_of
from rightofway.engine.session import Overdue, Session
from rightofway.protocol.acts import AT_ONCE
from rightofway.protocol.admin import (
    ANY_CHANNEL,
    BAD_TOKEN,
    CALL_MEMORY_SECONDS,
    NEEDS_TOKEN,
    WRONG_IDENTITY,
    Token,
)
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import AbortRequest, Decision, FullDecision
from rightofway.protocol.decoder import decode_request
from rightofway.state import tickets
from rightofway.store.base import KEY, Lock, Reader
from rightofway.values.json_values import decoder, to_json
from rightofway.values.text import listing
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


_STANDING = "SELECT expires, revoked FROM tokens WHERE id = ?"


class Submission(Job):
    """A request that reached a server, with what the server knows about its sender."""

    # With a token, the caller is not trusted: the token says who it is, and what it may see.
    token: Token | None = None
    # The call's id is the same on each retry of one call, and on nothing else. It has no colon.
    call: str | None = None

    is_local: ClassVar[bool] = False

    def decode(self) -> Request:
        """Raises `AbortRequest` too, if the request names a caller that its token does not."""
        return decode_request(self.sent if self.token is None else _bind(self.token, self.sent))

    def locks(self, request: Request) -> list[Lock]:
        return [] if self.call is None else [(KEY, self.call)]

    def read_ahead(self, reader: Reader, request: Request) -> None:
        if self.token is not None:
            reader.expect(_STANDING, (self.token.id,))
        if self.call is not None and not only_reads(request):
            reader.expect(FIND, (self.call,))

    def run(self, request: Request, ticket_id: str | None, session: Session) -> Decision:
        if self.token is None:
            return self._run_once(request, ticket_id, session)
        with _while_valid(self.token, session):
            return redaction.screen(session, request, self._run_once(request, ticket_id, session))

    def _run_once(self, request: Request, ticket_id: str | None, session: Session) -> Decision:
        """Answers a repeated call from its receipt. A call that writes nothing needs none."""
        if self.call is None or only_reads(request):
            return super().run(request, ticket_id, session)
        decision = recall(session, self.call, request, ticket_id)
        if decision is None:
            decision = super().run(request, ticket_id, session)
            keep(session, self.call, decision)
        return decision


def _bind(token: Token, sent: object) -> object:
    """Gives the request the token's caller and channel. Raises `AbortRequest`."""
    if not isinstance(sent, Mapping):
        return sent
    ((what, name),) = token.caller.items()
    if any(sent.get(each) not in (None, token.caller.get(each)) for each in ("agent", "person")):
        raise AbortRequest(
            "denied",
            WRONG_IDENTITY,
            f"This token speaks for the {what} {name}, and the request names another caller.",
            "Leave `agent` and `person` out, or use that caller's own token.",
        )
    channel, allowed = sent.get("channel"), token.channels
    if channel is None:
        channel = next((each for each in allowed if each != ANY_CHANNEL), None)
    elif channel not in allowed and ANY_CHANNEL not in allowed:
        tied = listing(allowed, "or") if allowed else "no channel"
        raise AbortRequest(
            "denied",
            WRONG_IDENTITY,
            f"This token is tied to {tied}, and the request names another channel.",
            "Leave `channel` out, or use a token made with `--channel` for that one.",
        )
    return {**sent, what: name, "channel": channel}


@contextmanager
def _while_valid(token: Token, session: Session) -> Iterator[None]:
    """Raises `AbortRequest`, which rolls the block back, if the token is revoked or expired."""
    row = session.tx.row(_STANDING, (token.id,))
    if row is None or row[1] is not None:
        raise AbortRequest("error", BAD_TOKEN, "The token is revoked.", NEEDS_TOKEN)
    try:
        yield
    finally:
        # Only now is the time known, since the block reads the clock after it takes its locks.
        if row[0] is not None and row[0] <= session.now:
            raise AbortRequest("error", BAD_TOKEN, "The token is expired.", NEEDS_TOKEN)
