"""Calls from another process: who the token says is calling, and whether the call is a retry."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import ClassVar

from rightofway.access import receipts, redaction
from rightofway.engine.jobs import Job, only_reads
from rightofway.engine.session import Session
from rightofway.protocol.admin import ANY_CHANNEL, BAD_TOKEN, NEEDS_TOKEN, WRONG_IDENTITY, Token
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import AbortRequest, Decision
from rightofway.protocol.decoding import decode_request
from rightofway.store.base import KEY, Lock, Reader
from rightofway.values.text import listing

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
            reader.expect(receipts.FIND, (self.call,))

    def run(self, request: Request, ticket_id: str | None, session: Session) -> Decision:
        if self.token is None:
            return self._run_once(request, ticket_id, session)
        with _while_valid(self.token, session):
            return redaction.screen(session, request, self._run_once(request, ticket_id, session))

    def _run_once(self, request: Request, ticket_id: str | None, session: Session) -> Decision:
        """Answers a repeated call from its receipt. A call that writes nothing needs none."""
        if self.call is None or only_reads(request):
            return super().run(request, ticket_id, session)
        decision = receipts.recall(session, self.call, request, ticket_id)
        if decision is None:
            decision = super().run(request, ticket_id, session)
            receipts.keep(session, self.call, decision)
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
