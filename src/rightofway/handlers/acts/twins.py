"""Near twins: payments that `once` lets through, though they look like one job."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import msgspec

from rightofway.handlers.acts.state import ActState
from rightofway.policy import rivalry
from rightofway.policy.gates import POSSIBLE_DUPLICATE, Gate
from rightofway.policy.model import Policy
from rightofway.protocol.acts import ActRequest
from rightofway.protocol.base import Request
from rightofway.state import gates
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.values import likeness, limits
from rightofway.values.times import DAY, format_time

_SAME_RESOURCE = DAY
_SIMILAR_RESOURCE = 30 * DAY
# In a ticket's `notes`: the reservations of the twins that its review showed.
_SHOWN = "twins"


def key_to_check(policy: Policy, ticket: Ticket) -> str | None:
    """The twin key of a payment that is still to be checked. A granted one is past the check."""
    is_unchecked = ticket.status == "pending" and POSSIBLE_DUPLICATE not in ticket.passed
    return key_of(policy, ticket.request) if is_unchecked else None


def key_of(policy: Policy, request: Request) -> str | None:
    """The twin key of a payment that the policy has compared with others."""
    if not isinstance(request, ActRequest) or request.resource is None or request.amount is None:
        return None
    account = policy.accounts.get(request.account or "")
    if account is None or account.spec.metered or not policy.action_of(request).possible_duplicate:
        return None
    return likeness.twin_key(request.resource, request.amount, account.currency, request.payee)


def key_without_payee(policy: Policy, request: Request) -> str | None:
    """The twin key of a like payment with no payee."""
    if not isinstance(request, ActRequest) or request.payee is None:
        return None
    return key_of(policy, msgspec.structs.replace(request, payee=None))


def may_have_any_payee(ticket: Ticket) -> bool:
    """Whether a payment's payee is not known: an admin recorded none, or it was erased."""
    is_unnamed = getattr(ticket.request, "payee", None) is None
    return is_unnamed and (ticket.request.op == "record" or ticket.fingerprint is not None)


def _find(state: ActState, ticket: Ticket, ignored: Collection[str] = ()) -> list[Ticket]:
    if not state.lookalikes:
        return []
    alike = state.lookalikes.get(key_to_check(state.context.policy, ticket), ())
    return [each for each in alike if each.id not in ignored and _is_twin(state, ticket, each)]


def _gate(ticket: Ticket, found: list[Ticket]) -> Gate:
    evidence = tuple(each.decision.reservation or each.id for each in found)
    return Gate(POSSIBLE_DUPLICATE, _reason(ticket, found), evidence=evidence)


def ahead(state: ActState, ticket: Ticket, rivals: Collection[str]) -> list[gates.Stop]:
    """The gate that a tied ticket will meet for its twins, once its rivals are gone."""
    found = _find(state, ticket, rivals)
    return [(_gate(ticket, found), None)] if found else []


def clear(
    effects: Effects, state: ActState, ticket: Ticket, later: Callable[[], Sequence[gates.Stop]]
) -> bool:
    """True unless the ticket is a near twin that no person has approved."""
    found = _find(state, ticket)
    if not found:
        return True
    shown, earlier_review = found[: limits.RIVALS_LISTED], ticket.review
    if gates.hold(effects, ticket, _gate(ticket, found), later=later()):
        ticket.notes[_SHOWN] = [each.decision.reservation for each in shown]
        return True
    if ticket.review is not None and ticket.review is not earlier_review:
        ticket.notes[_SHOWN] = [each.decision.reservation for each in shown]
        ticket.decision.rivals = [each.as_rival(POSSIBLE_DUPLICATE) for each in shown]
        for rival, twin in zip(ticket.decision.rivals, shown, strict=True):
            rival.resource = twin.request.filed_under
    return False


def _is_twin(state: ActState, ticket: Ticket, other: Ticket) -> bool:
    policy, money = state.context.policy, other.money
    if other.id == ticket.id or money is None or not (money.held or money.spent):
        return False
    # The other payment waits, or has waited, for a person who was shown both.
    if ticket.decision.reservation in other.notes.get(_SHOWN, ()):
        return False
    mine, theirs = ticket.request, other.request
    # A refund in full is no twin of the payment that it returns.
    is_sequel = theirs.name in (
        *state.action(ticket).only_after,
        *state.action(ticket).capped_by,
    )
    if is_sequel:
        return False
    age = 0 if money.held else state.context.now - (money.spent_at or 0)
    if mine.filed_under == theirs.filed_under:
        # Instalments are often equal, and their total keeps them from paying too much.
        if ticket.money is not None and ticket.money.towards is not None:
            return False
        is_same_sort = rivalry.once_as(policy, mine) == rivalry.once_as(policy, theirs)
        return is_same_sort and age < _SAME_RESOURCE
    return age < _SIMILAR_RESOURCE and likeness.are_alike(
        mine.filed_under or "", theirs.filed_under or ""
    )


def _reason(ticket: Ticket, twins: list[Ticket]) -> str:
    twin, decision = twins[0], ticket.decision
    assert twin.money is not None
    state = "is still open"
    if not twin.money.held:
        state = f"was paid at {format_time(twin.money.spent_at or 0)[:16].replace('T', ' ')} UTC"
    same = "amount" if may_have_any_payee(twin) else "amount and payee"
    more = f", and of {len(twins) - 1} more" if twins[1:] else ""
    return (
        f"{decision.amount} {decision.currency} on {ticket.request.filed_under} may be a "
        f"duplicate of {twin.id} on {twin.request.filed_under}, which has the same {same} "
        f"and {state}{more}"
    )
