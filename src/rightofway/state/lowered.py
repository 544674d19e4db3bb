"""Payments that a reviewer has lowered: what may be approved, and which calls may go on."""

from __future__ import annotations

from decimal import Decimal
from fractions import Fraction
from typing import Any

import msgspec

from rightofway.policy import rivalry
from rightofway.policy.gates import REFUSED_BEFORE, Gate
from rightofway.policy.model import Policy
from rightofway.protocol.acts import AMOUNT_LOWERED, ActRequest
from rightofway.protocol.base import KeyedRequest
from rightofway.protocol.decisions import AbortRequest
from rightofway.state.context import Context
from rightofway.state.resources import DONE
from rightofway.state.tickets import Ticket
from rightofway.values.amounts import finest, format_units, to_units
from rightofway.values.arguments import parse_number
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote

# What a person's approval passes, for a payment above one that a person lowered.
ABOVE_LOWERED = "above_lowered"


def check(ticket: Ticket, amount: Decimal) -> str | None:
    """Returns an approved amount in the account's form, or None if it is the whole amount."""
    money = ticket.money
    if money is None:
        raise InvalidValueError(f"{ticket.id} moves no money. Leave `amount` out.")
    units = to_units(amount, money.decimals)
    if units > money.asked:
        raise InvalidValueError(
            f"An approval can only lower a payment, and {ticket.id} asks for "
            f"{ticket.decision.amount} {ticket.decision.currency}. For more, reject it and have "
            "it sent again."
        )
    return None if units == money.asked else format_units(units, money.decimals)


def _mark(policy: Policy, ticket: Ticket) -> str:
    """Names the mark of a lowered payment. Its detail is the currency and the request."""
    return f"lowered:{rivalry.once_as(policy, ticket.request) or ticket.request.name}"


def remember(context: Context, ticket: Ticket, amount: str) -> None:
    """Keeps a person's lower amount on the resource, since its review or ticket may lapse."""
    assert ticket.money is not None
    allowed = finest(to_units(Decimal(amount), ticket.money.decimals), ticket.money.decimals)
    detail = f"{ticket.decision.currency} {ticket.id}"
    context.marks.put(_mark(context.policy, ticket), allowed, detail)
    ticket.passed = [gate for gate in ticket.passed if gate != ABOVE_LOWERED]


def gates(context: Context, ticket: Ticket) -> list[Gate]:
    """The gate for an agent's payment of more than a person has allowed on its resource."""
    marks, request, decision = context.marks, ticket.request, ticket.decision
    if not marks or ticket.money is None or request.person:
        return []
    if (detail := marks.detail(name := _mark(context.policy, ticket))) is None:
        return []
    assert isinstance(request, ActRequest) and request.amount is not None
    # A first instalment would open the way to all of its total.
    is_first = not (decision.lowered_from or marks.total(DONE + name.partition(":")[2]))
    decimals = ticket.money.decimals
    asked = finest(to_units((is_first and request.total) or request.amount, decimals), decimals)
    currency, _, earlier = detail.partition(" ")
    if currency == decision.currency and asked <= marks.total(name):
        return []
    reason = f"a person allowed less than this for a request like it ({earlier})"
    return [
        Gate(REFUSED_BEFORE, reason, token=ABOVE_LOWERED, evidence=(earlier,), may_proceed=False)
    ]


def with_amount(request: KeyedRequest, amount: str) -> ActRequest:
    assert isinstance(request, ActRequest)
    return msgspec.structs.replace(request, amount=Decimal(amount))


def refusal(ticket: Ticket) -> AbortRequest:
    """The answer to a call or a `begin` that does not state the lowered amount."""
    decision = ticket.decision
    assert isinstance(ticket.request, ActRequest) and ticket.money is not None
    amount = format_units(ticket.money.asked, ticket.money.decimals)
    next = f"Send it again under the same key with the amount {amount}, and nothing else changed."
    if ticket.has_begun or ticket.took_effect:
        next = f"It is already {ticket.status} at that amount. Do not pay it again."
    return AbortRequest(
        "denied",
        AMOUNT_LOWERED,
        f"A reviewer lowered {ticket.id} from {decision.lowered_from} to {amount} "
        f"{decision.currency}.",
        next,
        id=ticket.id,
        resource=decision.resource,
        action=decision.action,
        account=decision.account,
        amount=amount,
        currency=decision.currency,
        lowered_from=decision.lowered_from,
        approvers=decision.approvers,
    )


def is_under_another_key(ticket: Ticket, rival: Ticket) -> bool:
    """Whether a ticket is its author's lowered payment, sent at the new amount under a new key."""
    mine, theirs = ticket.request, rival.request
    if rival.decision.lowered_from is None or rival.author != ticket.author:
        return False
    assert isinstance(theirs, ActRequest)
    return isinstance(mine, ActRequest) and all(
        getattr(mine, name) == getattr(theirs, name)
        for name in ("action", "account", "amount", "payee")
    )


def how_to_start(ticket: Ticket) -> str:
    return (
        f"A reviewer lowered {ticket.id} to this amount, and only its own key starts it. Send it "
        f"under the key {quote(ticket.request.key)}, or `begin` it with the amount. A guarded "
        "function must leave the amount out of its `key`."
    )


def check_begin(ticket: Ticket, stated: Decimal | None) -> None:
    """Refuses a `begin` that states another amount, or states none for a lowered payment."""
    amount = getattr(ticket.request, "amount", None)
    if ticket.decision.lowered_from is not None and stated != amount:
        raise refusal(ticket)
    if stated is not None and stated != amount:
        asks = "moves no money" if amount is None else f"is for {amount}"
        raise InvalidValueError(f"{ticket.id} {asks}, and this `begin` states {stated}.")


def as_stored(request: KeyedRequest, ticket: Ticket) -> KeyedRequest:
    """Returns the form in which a call is compared with a lowered ticket's request.

    The ticket has the new amount and the first call's `params`. Raises `AbortRequest` if the call
    states an amount that may not go on.
    """
    stored, first = ticket.request, ticket.decision.lowered_from
    if first is None or not isinstance(request, ActRequest) or not isinstance(stored, ActRequest):
        return request
    assert stored.amount is not None
    if request.amount == stored.amount:
        ratio = Fraction(stored.amount) / Fraction(first)
        params = _restore_amount(request.params, stored.params, ratio)
        # One argument can fill `total` as well as `amount`, and the total stays as first stated.
        is_whole = request.total == request.amount and stored.total == Decimal(first)
        total = stored.total if is_whole and params != request.params else request.total
        return msgspec.structs.replace(request, params=params, total=total)
    if request.amount == Decimal(first) and ticket.status == "pending":
        return _as_ticket(request, stored)
    if ticket.is_open or ticket.took_effect:
        raise refusal(ticket)
    return _as_ticket(request, stored) if request.amount == Decimal(first) else request


def _as_ticket(request: ActRequest, stored: ActRequest) -> ActRequest:
    """The first call again, with the ticket's amount. Its arguments may be spelt otherwise."""
    first = msgspec.structs.replace(stored, amount=request.amount)
    is_same = first.comparable_params() == request.comparable_params()
    params = stored.params if is_same else request.params
    return msgspec.structs.replace(request, amount=stored.amount, params=params)


def _restore_amount(new: Any, old: Any, ratio: Fraction) -> Any:
    """Puts back the one argument that shrank as the amount did, in whatever unit it counts."""
    is_restored = False

    def restore(new: Any, old: Any) -> Any:
        nonlocal is_restored
        if isinstance(new, dict) and isinstance(old, dict):
            return {name: restore(item, old.get(name)) for name, item in new.items()}
        if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
            return list(map(restore, new, old))
        now, was = parse_number(new), parse_number(old)
        if not is_restored and now and was and Fraction(now) == Fraction(was) * ratio:
            is_restored = True
            return old
        return new

    return restore(new, old)
