"""Admission: what happens to a new request before its handler sees it."""

from __future__ import annotations

from functools import cache
from typing import Any

import msgspec

from rightofway.policy import admission
from rightofway.policy.admission import Denial
from rightofway.policy.model import Caller, Policy
from rightofway.protocol.base import KeyedRequest, Request
from rightofway.protocol.decisions import AbortRequest, Decision
from rightofway.state.context import Submitted
from rightofway.state.effects import Effects
from rightofway.state.holdings import in_the_way, lose, outranks
from rightofway.state.tickets import Ticket
from rightofway.store import digest_key
from rightofway.store.base import Reader, Transaction
from rightofway.values import secrets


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
    if ticket.contending:
        # A waiting act that is now observed. Only its handler can free its money and its tie.
        return None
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


def seal(tx: Transaction, request: Request, ticket_id: str | None) -> Request:
    """Returns a copy with keyed digests. A rollback can undo a new key, so the original stays."""
    if request.min_role == "reader" or not secrets.holds_hidden(request.params):
        return request

    @cache
    def get_key() -> str:
        if request.dry_run:
            return digest_key.find(tx) or digest_key.generate()
        return digest_key.find_or_make(tx)

    # Rivals share a resource. Beyond it, the log must not show that two PINs are the same.
    params = secrets.seal(request.params, get_key, request.filed_under or ticket_id or "")
    return msgspec.structs.replace(request, params=params)


def as_first_sent(tx: Transaction, request: KeyedRequest, earlier: Ticket) -> KeyedRequest:
    """A copy to compare with `earlier`, which may hold in the clear what is now hidden.

    The upgrade from format 1 cannot find a secret whose name JSON dropped, as in a named tuple.
    """

    def get_key() -> str:
        return digest_key.find(tx) or digest_key.generate()

    def restore(new: Any, old: Any) -> Any:
        if isinstance(new, dict) and isinstance(old, dict):
            return {name: restore(item, old.get(name)) for name, item in new.items()}
        if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
            return list(map(restore, new, old))
        if not secrets.is_hidden(new) or old is None or secrets.is_hidden(old):
            return new
        if new == secrets.HIDDEN:
            # With no digest to check, the request may get an old result but start nothing.
            return old if earlier.status == "done" else new
        concealed = secrets.conceal({"old": old}, hide=["old"])["old"]
        return (
            old
            if new == secrets.seal(concealed, get_key, request.filed_under or earlier.id)
            else new
        )

    if not secrets.holds_hidden(request.params):
        return request
    return msgspec.structs.replace(request, params=restore(request.params, earlier.request.params))
