"""Admission: what stands between a new request and its kind."""

from __future__ import annotations

from rightofway.books import holders
from rightofway.books.turn import Submitted, Turn
from rightofway.policy import admission
from rightofway.policy.admission import Denial
from rightofway.policy.model import Caller, Policy
from rightofway.protocol.base import Filed, Request
from rightofway.protocol.decisions import Decision, Rebuff
from rightofway.store.base import Reader


def identify(policy: Policy, request: Request) -> Caller:
    caller = policy.identify(request.agent, request.person)
    if caller is None:
        raise Rebuff("denied", *admission.unknown_caller(policy, request))
    if denial := admission.not_allowed(caller, request):
        raise Rebuff("denied", *denial)
    return caller


def admit(reader: Reader, turn: Turn, event: Submitted, *, any_claims: bool) -> Decision | None:
    """None if the request may go on to its kind."""
    request, ticket = event.request, event.ticket
    if not (isinstance(request, Filed) and request.governed):
        if request.is_scoped and (denial := admission.out_of_scope(turn.policy, request)):
            raise Rebuff("denied", *denial)
        return None
    assert ticket is not None
    admitted = turn.admit(ticket)
    if isinstance(admitted, Denial):
        turn.deny(ticket, admitted)
        turn.touch(ticket, facts=turn.facts(request)[0])
        return ticket.decision
    turn.touch(ticket, facts=admitted.facts)
    if any_claims and request.yields_to_claims:
        if holdings := holders.in_the_way(reader, turn, request):
            if not (request.outwaits_claims and holders.outranks(reader, turn, ticket, holdings)):
                holders.lose(turn, ticket, holdings)
                return ticket.decision
            ticket.waits_for = holdings[0].ticket
    return None
