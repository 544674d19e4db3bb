"""A resource's total, and the instalments that go towards it.

The mark of a total counts what has been paid towards it, and its detail is the total. It lifts
when every instalment has been taken back. An action that is not `once` has a total of its own.
"""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

from rightofway.policy import rivalry
from rightofway.policy.admission import Denial
from rightofway.policy.model import Policy
from rightofway.protocol.acts import ActRequest
from rightofway.protocol.base import Request
from rightofway.state.resources import DONE, ResourceState
from rightofway.state.tickets import Ticket
from rightofway.values.amounts import finest, from_finest, to_units

TOTAL = "total"


class Total(NamedTuple):
    mark: str
    amount: Decimal
    currency: str
    # What has gone towards it, at the finest scale.
    paid: int


def _group(policy: Policy, request: Request) -> str:
    return rivalry.once_as(policy, request) or request.name


def total_of(policy: Policy, marks: ResourceState, request: Request) -> Total | None:
    """The total that a payment goes towards: its resource's, or else the one that it states."""
    if not isinstance(request, ActRequest) or not (marks or request.total):
        return None
    if (account := policy.accounts.get(request.account or "")) is None:
        return None
    mark = f"{TOTAL}:{_group(policy, request)}"
    if (stated := marks.detail(mark)) is not None:
        amount, _, currency = stated.partition(" ")
        return Total(mark, Decimal(amount), currency, marks.total(mark))
    return None if request.total is None else Total(mark, request.total, account.currency, 0)


def check_terms(
    policy: Policy, marks: ResourceState, request: ActRequest, total: Total
) -> Denial | None:
    """Checks that a payment agrees with what its resource's first payment stated."""
    account = policy.accounts[request.account or ""]
    if not total.paid and (earlier := marks.detail(DONE + _group(policy, request))):
        return Denial(
            TOTAL,
            f"{request.resource} was paid with no total ({earlier}), so it takes no instalments.",
            "Do not retry. Only a resource's first payment can state its total.",
        )
    if account.currency != total.currency or request.total not in (None, total.amount):
        return Denial(
            TOTAL,
            f"The total of {request.resource} is {total.amount:f} {total.currency}, and it cannot "
            "change.",
            f"Pay in {total.currency}, and state that total or none. If it is wrong, ask a person.",
        )
    return None


def units_left(total: Total, decimals: int) -> int:
    whole = to_units(total.amount, decimals, round_up=True)
    return from_finest(finest(whole, decimals) - total.paid, decimals)


def aim(policy: Policy, marks: ResourceState, ticket: Ticket) -> None:
    """Says which total a payment counts towards. A correction can change that while it runs."""
    money = ticket.money
    assert money is not None
    total = total_of(policy, marks, ticket.request)
    if total is not None and total.currency == ticket.decision.currency:
        money.towards = total.mark, f"{total.amount:f} {total.currency}"
    elif total is not None:
        money.towards = None
    if money.towards is not None and not marks.total(money.towards[0]):
        # What was paid with no total is paid in full.
        if marks.total(DONE + _group(policy, ticket.request)):
            money.towards = None


def count(marks: ResourceState, ticket: Ticket, units: int) -> None:
    """Adds an instalment to its total. Negative `units` take it back."""
    money = ticket.money
    assert money is not None and money.towards is not None
    mark, stated = money.towards
    marks.add(mark, finest(units, money.decimals), marks.detail(mark) or stated)
