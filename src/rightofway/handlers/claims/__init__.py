"""Claims: leases on resources, all or none, with fencing tokens and a queue."""

from __future__ import annotations

from rightofway.handlers.claims import ending, granting, listing, loading
from rightofway.handlers.claims.board import ClaimState
from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.claims import ClaimRequest, ClaimsRequest, ReleaseRequest
from rightofway.protocol.decisions import Decision
from rightofway.state.context import Answered, Context, Due, Submitted
from rightofway.state.effects import Effects
from rightofway.state.handler import resource_locks
from rightofway.store.base import RESOURCE, Lock, Reader

# A deadlock spans resources, so two waiters must not close one unseen by each other.
_QUEUE: Lock = (RESOURCE, ":queue")


def locks(request: Request, policy: Policy) -> list[Lock]:
    if isinstance(request, ClaimsRequest):
        return []
    is_queuing = isinstance(request, ClaimRequest) and request.queue
    return [*resource_locks(request, policy), *[_QUEUE] * is_queuing]


def load(reader: Reader, context: Context) -> ClaimState | listing.ClaimPage:
    event = context.event
    if isinstance(event, Submitted) and isinstance(event.request, ClaimsRequest):
        return listing.load(reader, context, event.request)
    return loading.load(reader, context)


def step(effects: Effects, state: ClaimState | listing.ClaimPage) -> Decision | None:
    event, ticket = effects.context.event, effects.context.event.ticket
    if isinstance(state, listing.ClaimPage):
        return listing.show(state)
    decision = None
    if ticket is None:
        assert isinstance(event, Submitted) and isinstance(event.request, ReleaseRequest)
        decision = ending.release(effects, state, event.request)
    elif isinstance(event, Due):
        ending.lapse(effects, state, ticket)
    elif not isinstance(event, Answered) or ending.survives(effects, state, event):
        granting.advance(effects, state, ticket)
    state.finish(effects)
    return decision
