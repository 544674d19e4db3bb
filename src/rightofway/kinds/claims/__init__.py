"""Claims: leases on resources, all or none, with fencing tokens and a queue."""

from __future__ import annotations

from rightofway.books.turn import Answered, Due, Submitted, Turn, resource_locks
from rightofway.kinds.claims import ending, granting, listing, loading
from rightofway.kinds.claims.board import Board
from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.claims import Claim, Claims, Release
from rightofway.protocol.decisions import Decision
from rightofway.store.base import RESOURCE, Lock, Reader

# A deadlock spans resources, so two waiters must not close one unseen by each other.
_QUEUE: Lock = (RESOURCE, ":queue")


def locks(request: Request, policy: Policy) -> list[Lock]:
    if isinstance(request, Claims):
        return []
    is_queuing = isinstance(request, Claim) and request.queue
    return [*resource_locks(request, policy), *[_QUEUE] * is_queuing]


def load(reader: Reader, turn: Turn) -> Board | listing.Page:
    event = turn.event
    if isinstance(event, Submitted) and isinstance(event.request, Claims):
        return listing.load(reader, turn, event.request)
    return loading.load(reader, turn)


def step(turn: Turn, state: Board | listing.Page) -> Decision | None:
    event, ticket = turn.event, turn.event.ticket
    if isinstance(state, listing.Page):
        return listing.show(state)
    decision = None
    if ticket is None:
        assert isinstance(event, Submitted) and isinstance(event.request, Release)
        decision = ending.release(state, event.request)
    elif isinstance(event, Due):
        ending.lapse(state, ticket)
    elif not isinstance(event, Answered) or ending.survives(state, event):
        granting.advance(state, ticket)
    state.finish()
    return decision
