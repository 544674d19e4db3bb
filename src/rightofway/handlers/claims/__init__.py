"""Claims: leases on resources, all or none, with fencing tokens and a queue."""

from __future__ import annotations

from functools import partial

from rightofway.handlers.claims import decide, sql
from rightofway.handlers.claims.state import ClaimPage, ClaimState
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


def load(reader: Reader, context: Context) -> ClaimState | ClaimPage:
    event = context.event
    if isinstance(event, Submitted) and isinstance(event.request, ClaimsRequest):
        return sql.load_page(reader, context, event.request)
    return sql.load(reader, context)


def step(effects: Effects, state: ClaimState | ClaimPage) -> Decision | None:
    event, ticket = effects.context.event, effects.context.event.ticket
    if isinstance(state, ClaimPage):
        return decide.show(state)
    decision = None
    if ticket is None:
        assert isinstance(event, Submitted) and isinstance(event.request, ReleaseRequest)
        decision = decide.release(effects, state, event.request)
    elif isinstance(event, Due):
        decide.lapse(effects, state, ticket)
    elif not isinstance(event, Answered) or decide.survives(effects, state, event):
        decide.advance(effects, state, ticket)
    if hopeful := state.finish(effects):
        effects.recheck_found(partial(sql.find_unblocked, effects.context, hopeful))
    return decision
