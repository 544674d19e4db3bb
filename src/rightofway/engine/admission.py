"""Admission: the checks that a new request passes before its handler sees it."""

from __future__ import annotations

from rightofway.policy import admission
from rightofway.policy.admission import Denial
from rightofway.policy.model import Caller, Policy
from rightofway.protocol.base import KeyedRequest, Request
from rightofway.protocol.decisions import AbortRequest, Decision
from rightofway.state.context import Submitted
from rightofway.state.effects import Effects
from rightofway.state.holdings import in_the_way, lose, outranks
from rightofway.store.base import Reader


def identify(policy: Policy, request: Request) -> Caller:
    caller = policy.identify(request.agent, request.person)
    if caller is None:
        raise AbortRequest("denied", *admission.unknown_caller(policy, request))
    if denial := admission.not_allowed(caller, request):
        raise AbortRequest("denied", *denial)
    return caller


def admit(
    reader: Reader, effects: Effects, event: Submitted, *, any_claims: bool
) -> Decision | None:
    """Returns the refusal, or None if the request may go on to its handler."""
    context = effects.context
    request, ticket = event.request, event.ticket
    if not (isinstance(request, KeyedRequest) and request.governed):
        # What an observed scope has let in unlisted can also be read and released.
        is_waived = context.policy.observes_kind(None) and request.min_role != "admin"
        is_scoped = request.is_scoped and not is_waived
        if is_scoped and (denial := admission.out_of_scope(context.policy, request)):
            raise AbortRequest("denied", *denial)
        return None
    assert ticket is not None
    admitted = context.admit(ticket)
    if isinstance(admitted, Denial):
        effects.deny(ticket, admitted)
        effects.touch(ticket, facts=context.facts(request)[0])
        return ticket.decision
    effects.touch(ticket, facts=admitted.facts)
    # An observed request still yields to the claims on a kind that is enforced.
    passes_claims = context.observes(request) and context.policy.observes_kind(request.filed_under)
    if any_claims and request.yields_to_claims and not passes_claims:
        if holdings := in_the_way(reader, context, request):
            if not (request.outwaits_claims and outranks(reader, context, ticket, holdings)):
                lose(effects, ticket, holdings)
                return ticket.decision
            ticket.waits_for = holdings[0].ticket
    return None
