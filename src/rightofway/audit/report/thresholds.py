"""For each class of payment, the amount above which an approval is worth its cost.

rate * (amount + clean-up cost) > approval cost
amount > approval cost / rate - clean-up cost
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from math import sqrt
from typing import NamedTuple

import msgspec

from rightofway.audit.explain import find
from rightofway.audit.search import Shown
from rightofway.engine.core import Engine
from rightofway.policy.accounts import Account
from rightofway.values.amounts import format_units

FEWEST_PAYMENTS = 20
FEWEST_REVERSALS = 2
USUAL_HOURLY_COST = Decimal(60)
# The currencies in which that is a plausible cost for an hour of someone's time.
_USUAL_CURRENCIES = ("AUD", "CAD", "CHF", "EUR", "GBP", "USD")
_Z_95 = 1.96


class Costs(NamedTuple):
    """What the log cannot know. `hourly` is by currency, and None stands for any currency."""

    approval_minutes: Decimal = Decimal(5)
    hourly: Mapping[str | None, Decimal] = {}


class ApprovalAdvice(msgspec.Struct, kw_only=True):
    account: str
    action: str
    currency: str
    payments: int
    reversals: int
    reversal_rate: float
    # The mean of the reversals that recorded one.
    cleanup_minutes: float | None
    approval_minutes: Decimal
    hourly_cost: Decimal | None
    approval_cost: str | None = None
    current: str
    # With the thresholds at the two ends of the rate's 95% interval. `note` says why if none.
    suggested: str | None = None
    low: str | None = None
    high: str | None = None
    note: str | None = None


@dataclass
class _Class:
    payments: int = 0
    reversals: int = 0
    timed: int = 0
    minutes: Fraction = Fraction(0)


class Payments:
    def __init__(self, engine: Engine, since: int | None) -> None:
        self._engine = engine
        self._since = since or 0
        self._classes: dict[tuple[str, str], _Class] = defaultdict(_Class)

    def add(self, transaction: list[Shown]) -> None:
        for shown in transaction:
            postings = [posting["type"] for posting in shown.get("postings", ())]
            if "spend" in postings and shown["outcome"] == "done":
                self._classes[shown["account"], shown["action"]].payments += 1
            elif postings and shown["type"] == "reverse":
                self._add_reversal(shown)

    def _add_reversal(self, shown: Shown) -> None:
        ticket = find(self._engine, shown["id"])
        assert ticket is not None and ticket.money is not None
        # The rate is of the payments that were counted, so one from before the period is not.
        if (ticket.money.spent_at or 0) >= self._since:
            tally = self._classes[ticket.money.account, ticket.request.name]
            tally.reversals += 1
            if "minutes" in shown:
                tally.timed += 1
                tally.minutes += Fraction(shown["minutes"])

    def thresholds(self, costs: Costs) -> list[ApprovalAdvice]:
        accounts = self._engine.policy.accounts
        return [
            _threshold(accounts[account], action, tally, costs)
            for (account, action), tally in sorted(self._classes.items())
            if account in accounts and tally.payments
        ]


def _threshold(account: Account, action: str, tally: _Class, costs: Costs) -> ApprovalAdvice:
    usual = USUAL_HOURLY_COST if account.currency in _USUAL_CURRENCIES else None
    hourly = costs.hourly.get(account.currency, costs.hourly.get(None, usual))
    rate = Fraction(tally.reversals, tally.payments)
    cleanup = tally.minutes / tally.timed if tally.timed else Fraction(0)
    above = account.approval_above
    found = ApprovalAdvice(
        account=account.name,
        action=action,
        currency=account.currency,
        payments=tally.payments,
        reversals=tally.reversals,
        reversal_rate=float(rate),
        cleanup_minutes=float(cleanup) if tally.timed else None,
        approval_minutes=costs.approval_minutes,
        hourly_cost=hourly,
        current="never" if above is None else account.format(above),
    )
    if tally.payments < FEWEST_PAYMENTS or tally.reversals < FEWEST_REVERSALS:
        found.note = "too little data"
    elif hourly is None:
        found.note = f"give --hourly-cost {account.currency}=AMOUNT"
    else:
        minute = Fraction(hourly) / 60
        approval = Fraction(costs.approval_minutes) * minute

        def money(amount: Fraction) -> str:
            return format_units(max(int(amount * 10**account.decimals), 0), account.decimals)

        rare, common = _wilson(tally.reversals, tally.payments)
        found.approval_cost = money(approval)
        found.suggested, found.low, found.high = (
            money(approval / each - cleanup * minute) for each in (rate, common, rare)
        )
    return found


def _wilson(hits: int, trials: int) -> tuple[Fraction, Fraction]:
    """The 95% score interval of a rate."""
    centre = hits + _Z_95**2 / 2
    spread = _Z_95 * sqrt(hits * (trials - hits) / trials + _Z_95**2 / 4)
    scale = trials + _Z_95**2
    return Fraction((centre - spread) / scale), Fraction((centre + spread) / scale)
