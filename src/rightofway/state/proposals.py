"""The resolution that a review proposes, and its reason. It is the same in any arrival order."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from rightofway.policy.gates import POSSIBLE_DUPLICATE, REFUSED_BEFORE
from rightofway.policy.model import Policy
from rightofway.protocol.acts import DeferRequest
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Proposed
from rightofway.state.tickets import Review, Ticket
from rightofway.values.levels import LEVELS, Level, level_of

_REASONS_TO_REJECT = {
    POSSIBLE_DUPLICATE: "it looks like another payment, and it can be sent again if it is not",
    REFUSED_BEFORE: "a person has refused a request like it",
}


class Stakes(NamedTuple):
    """What a side puts at risk. The fields are in order of weight, and less is safer."""

    permanence: int
    moves_money: bool
    amount: Decimal


def reversibility(policy: Policy, request: Request) -> Level:
    """How easily a request is undone. A payment is never plainly reversible."""
    if request.reversible:
        return "high"
    level = level_of(policy.action_of(request).reversible)
    is_payment = getattr(request, "amount", None) is not None
    return "medium" if is_payment and level == "high" else level


def may_proceed(policy: Policy, request: Request) -> bool:
    """Whether a timeout may let the request go: only if it is plainly reversible."""
    return reversibility(policy, request) == "high"


def may_win_on_silence(policy: Policy, side: Request) -> bool:
    """Whether a timeout may settle a tie for this side. A deferral can always be lifted."""
    return isinstance(side, DeferRequest) or may_proceed(policy, side)


def _stakes(policy: Policy, side: Request) -> Stakes:
    level = "high" if may_win_on_silence(policy, side) else reversibility(policy, side)
    amount = getattr(side, "amount", None)
    return Stakes(-LEVELS.index(level), amount is not None, amount or Decimal(0))


def safest(policy: Policy, sides: Sequence[Request]) -> tuple[int, str] | None:
    """The index of the one side that risks least, and why. None if no side stands alone."""
    stakes = [_stakes(policy, side) for side in sides]
    if len(stakes) < 2:
        return None
    best, second = sorted(stakes)[:2]
    index = stakes.index(best)
    if best.permanence != second.permanence:
        is_plain = may_win_on_silence(policy, sides[index])
        return index, "it can be undone" if is_plain else "it is the easiest to undo"
    if best.moves_money != second.moves_money:
        return index, "it moves no money"
    currencies = {
        account and account.currency
        for side, each in zip(sides, stakes, strict=True)
        if each[:2] == best[:2]
        for account in [policy.accounts.get(getattr(side, "account", None) or "")]
    }
    if best.amount == second.amount or len(currencies) > 1:
        return None
    return index, "it moves less money" if len(sides) == 2 else "it moves the least money"


def propose(policy: Policy, review: Review, members: Sequence[Ticket]) -> Proposed | None:
    """What would settle the review. None for a tie between equal sides."""
    first = members[0]
    if review.type == "unknown":
        text = "Ask the provider whether it happened, then record it as done or failed."
        return Proposed(op="finish", id=first.id, text=text, reason="only the provider knows")
    if review.type == "gate":
        if reason := _REASONS_TO_REJECT.get(review.rule):
            text = f"Reject {first.id} unless you know better, since {reason}."
            return Proposed(op="reject", id=first.id, text=text, reason=reason)
        reason = "no rule forbids it"
        if may_proceed(policy, first.request):
            reason = "it can be undone"
        text = f"Approve {first.id} if it is right, since {reason}."
        return Proposed(op="approve", id=first.id, text=text, reason=reason)
    named = review.default
    if named is not None and any(member.id == named.id for member in members):
        return named
    if found := safest(policy, [member.request for member in members]):
        return approval_of(members[found[0]].id, found[1])
    return None


def approval_of(ticket_id: str, reason: str, by: str | None = None) -> Proposed:
    text = f"Approve {ticket_id}, since {reason.rstrip('.')}."
    return Proposed(op="approve", id=ticket_id, text=text, reason=reason, by=by)


def taken_on_silence(policy: Policy, review: Review, members: Sequence[Ticket]) -> Ticket | None:
    """The ticket that a timeout which proceeds lets go. None if the review must wait."""
    if not review.may_proceed:
        return None
    if review.type != "tie":
        return members[0] if may_proceed(policy, members[0].request) else None
    proposed = propose(policy, review, members)
    side = next((each for each in members if proposed and each.id == proposed.id), None)
    return side if side and may_win_on_silence(policy, side.request) else None
