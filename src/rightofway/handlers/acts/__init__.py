"""Acts, deferrals and proposals: one winner for each resource, and each effect at most once."""

from __future__ import annotations

from rightofway.handlers.acts import corrections, lifecycle, observed, ties
from rightofway.handlers.acts.decide import advance
from rightofway.handlers.acts.sql import load, locks, read_ahead, read_ahead_of_deadline, refresh
from rightofway.handlers.acts.state import ActState
from rightofway.protocol.acts import (
    AssignRequest,
    BeginnableRequest,
    ContendingRequest,
    ReverseRequest,
)
from rightofway.protocol.decisions import AbortRequest, Decision, ok
from rightofway.protocol.ledger import AmendRequest, RecordRequest
from rightofway.protocol.reviews import RecommendRequest
from rightofway.state import resources
from rightofway.state.context import Answered, Due, Submitted
from rightofway.state.effects import Effects
from rightofway.values.text import quote, suggest

__all__ = ["load", "locks", "read_ahead", "read_ahead_of_deadline", "refresh", "step"]


def step(effects: Effects, state: ActState) -> Decision | None:
    event, ticket = effects.context.event, effects.context.event.ticket
    if ticket is None:
        assert isinstance(event, Submitted) and isinstance(event.request, AssignRequest)
        return _assign(effects, event.request)

    decision = None
    sent = event.request if isinstance(event, Submitted) else None
    if isinstance(sent, RecordRequest):
        corrections.record(effects, state, ticket, sent)
    elif isinstance(sent, AmendRequest):
        decision = corrections.amend(effects, state, ticket, sent)
    elif isinstance(sent, ReverseRequest):
        decision = corrections.reverse(effects, state, ticket, sent)
    elif isinstance(sent, RecommendRequest):
        assert isinstance(event, Submitted)
        ties.recommend(effects, state, ticket, sent, event.caller)
    elif isinstance(event, Submitted) and not isinstance(event.request, ContendingRequest):
        decision = lifecycle.follow_up(effects, state, event, ticket)
    elif isinstance(event, Answered):
        ties.answer(effects, state, event)
    elif isinstance(event, Due) and ticket.wake is None:
        lifecycle.expire(effects, ticket)
    elif isinstance(event, Due) and (ticket.is_observed or ticket.is_unbooked):
        observed.take_over(effects, state, ticket)
    elif ticket.is_open and not ticket.has_begun:
        asks = ticket.request
        if isinstance(event, Submitted) and isinstance(asks, BeginnableRequest) and asks.begin:
            decision = lifecycle.start(effects, state, ticket, event.caller)
        else:
            advance(effects, state, ticket)
        if isinstance(event, Submitted) and not (ticket.contending or ticket.is_open):
            # A ticket refused on arrival changes no tie, so the costly regrouping is skipped.
            return None
    ties.regroup(effects, state)
    # Under a new policy, regrouping can move a ticket whose state was only to be replayed.
    if decision is not None and decision.replayed and ticket.id in effects.touched:
        return None
    return decision


def _assign(effects: Effects, request: AssignRequest) -> Decision:
    context = effects.context
    owner, resource = request.owner, request.resource
    if owner is not None and context.policy.identify(owner, None) is None:
        known = context.policy.spec.scope.agents or ()
        message = f"The policy does not know {quote(owner)} as an agent."
        raise AbortRequest("error", "not_found", message, suggest(owner, known))
    context.marks.put(resources.OWNER, int(owner is not None), owner or "")
    effects.log("assign", [resource])
    now_owned_by = owner or context.policy.owner_of(resource) or "nobody"
    return ok(f"{resource} is now owned by {now_owned_by}.", resource=resource)
