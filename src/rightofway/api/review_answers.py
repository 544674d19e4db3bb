"""The rules for a person's answer to a review, which the command line and the web inbox share."""

from __future__ import annotations

import re
from decimal import Decimal

from rightofway.protocol.decisions import Decision, Handoff
from rightofway.values.amounts import places_in
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest

# A card shows 1,250.50. Without its point, 1,250 could be one and a quarter.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+\.[0-9]+")
_NOT_ALLOWED = ("not_allowed", "unknown_caller")
_NEEDS_REASON = {
    "reject": "Give a reason for rejecting it. The agent is told, and it is logged.",
    "reject_all": "Give a reason for rejecting them. The agents are told, and it is logged.",
    "failed": "Say how you know that it did not happen: it may now be tried again.",
}


def fingerprint(review: Handoff) -> str:
    """Returns a digest of what a review asks.

    The review's id is not enough, since it stays the same when one of three rivals drops out.
    """
    asked = [[each.id, each.attempt, each.request, each.lowered_to] for each in review.requests]
    return digest([review.id, asked, review.fields])


def request_for(
    review: Handoff, side: int, choice: str, *, reason: str | None, amount: str | None
) -> dict[str, object]:
    """Returns the request that gives one side of a review its answer.

    The request names the review or the attempt, so it cannot answer a later one. Raises
    `InvalidValueError` if a refusal has no reason, or has an amount.
    """
    party = review.requests[side]
    if reason is None and choice in _NEEDS_REASON:
        raise InvalidValueError(_NEEDS_REASON[choice])
    if review.type != "unknown":
        answer = {"id": party.id, "review": review.id, "reason": reason}
        if choice == "approve":
            return {"op": "approve", **answer, "amount": amount}
        if amount is not None:
            raise InvalidValueError("A rejection pays nothing. Leave the amount empty, or approve.")
        return {"op": "reject", **answer, "all": choice == "reject_all"}
    if amount is not None and choice == "failed":
        raise InvalidValueError("If it did not happen, nothing was spent. Leave the amount empty.")
    sent = {"op": "finish", "id": party.id, "attempt": party.attempt, "reason": reason}
    return {**sent, "outcome": choice, "amount": amount}


def ungrouped(typed: str | None) -> str | None:
    """Returns an amount that a person typed, with 1,250.50 as 1250.50, or None if it is blank."""
    typed = (typed or "").strip()
    return (typed.replace(",", "") if _GROUPED.fullmatch(typed) else typed) or None


def spell(amount: Decimal, like: str, currency: str | None) -> str:
    """Writes an amount with the decimals of `like`, so that 1.250 reads as 1.25."""
    whole, _, fraction = f"{amount:,f}".partition(".")
    fraction = fraction.rstrip("0").ljust(places_in(like), "0")
    return f"{whole}{'.' * bool(fraction)}{fraction} {currency or ''}".rstrip()


def read_back(amount: Decimal, held: str, currency: str | None) -> str:
    """Returns a sentence that sets a typed amount against the one that was held."""
    typed, asked = (spell(each, held, currency) for each in (amount, Decimal(held)))
    return (
        f"{typed} is {'more' if amount > Decimal(held) else 'less'} than the {asked} that was held."
    )


def is_far_off(amount: Decimal, held: str) -> bool:
    """Says whether an amount is as far from the one held as a misread decimal mark would put it."""
    low, high = sorted((amount, Decimal(held)))
    return low > 0 and high >= 100 * low


def came_too_late(decision: Decision, review_id: str | None = None) -> bool:
    """Says whether an answer changed nothing because its review was over.

    With `review_id`, a request that has moved on to another review counts as well.
    """
    review = decision.review
    return bool(decision.replayed) and (review is None or review_id not in (None, review.id))


def was_refused(decision: Decision) -> bool:
    """Says whether the answer itself was refused.

    A rule may deny a request after its approval, and the approval is recorded all the same.
    """
    is_forbidden = decision.status == "denied" and decision.rule in _NOT_ALLOWED
    return decision.status == "error" or is_forbidden
