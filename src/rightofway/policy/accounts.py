"""An account's settings, with every amount in minor units."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Context, Decimal
from fractions import Fraction
from typing import NamedTuple

from rightofway.policy.spec import AccountSpec, CountSpec, LimitSpec
from rightofway.values import limits
from rightofway.values.amounts import format_units, to_units
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote
from rightofway.values.times import DAY, start_of

# An account's name and currency -> the decimals in which a store counts it.
KeptDecimals = Mapping[tuple[str, str], int]
# Currency -> what one unit of it is worth in the currency that rules are written in.
Rates = Mapping[str, Decimal]


def rate_of(rates: Rates, currency: str) -> Fraction:
    return Fraction(rates.get(currency, 1))


def exchange(amount: int, source: str, target: str, rates: Rates) -> int:
    """Converts an amount at the finest scale from one currency to another."""
    if source == target:
        return amount
    return int(amount * rate_of(rates, source) / rate_of(rates, target))


def for_rules(amount: Decimal, currency: str | None, rates: Rates) -> Decimal:
    """An amount in the currency that rules are written in."""
    rate = rates.get(currency or "", 1)
    return amount if rate == 1 else Context(prec=2 * limits.NUMBER_DIGITS).multiply(amount, rate)


class Limit(NamedTuple):
    """The most in a period: minor units of an account's money, or acts of an action."""

    units: int
    spec: LimitSpec | CountSpec

    def start(self, now: int) -> int:
        """The earliest instant whose spending counts against the limit."""
        per = self.spec.per
        return start_of(per, now, self.spec.zone) if isinstance(per, str) else now - per + 1

    def end(self, spent_at: int) -> int:
        """The first instant at which what was spent then no longer counts."""
        per = self.spec.per
        if not isinstance(per, str):
            return spent_at + per
        # A day and a half after a day's start is in the next day, whatever the clocks do.
        further = DAY * 3 // 2 if per == "day" else DAY * 32
        return self.start(self.start(spent_at) + further)


def decimals_of(spec: AccountSpec, kept: int | None = None) -> int:
    """An account's decimals. Those that a store `kept` outlast changes to ISO 4217."""
    if spec.decimals is not None:
        return spec.decimals
    if kept is not None:
        return kept
    from iso4217 import Currency

    try:
        exponent: int | None = Currency(spec.currency).exponent
    except ValueError:
        exponent = None
    if exponent is None:
        raise InvalidValueError(
            f"{quote(spec.currency)} is not an ISO 4217 currency with decimals. Write a code such "
            "as USD, in capitals, or add `decimals` for a withdrawn one or a unit of your own."
        )
    return exponent


class Account:
    def __init__(self, name: str, spec: AccountSpec, kept_decimals: int | None = None) -> None:
        self.name = name
        self.spec = spec
        self.currency = spec.currency
        self.decimals = decimals_of(spec, kept_decimals)
        self.opening_balance = self._units(spec.opening_balance)
        self.max_per_action = self._units(spec.max_per_action)
        self.max_per_resource = self._units(spec.max_per_resource)
        never = spec.approval_above == "never"
        self.approval_above = None if never else self._units(Decimal(spec.approval_above))
        self.limits = [Limit(to_units(each.amount, self.decimals), each) for each in spec.limits]
        self.limits_agents = any(each.by == "agent" for each in spec.limits)

    def _units(self, amount: Decimal | None) -> int | None:
        return None if amount is None else to_units(amount, self.decimals)

    def format(self, units: int) -> str:
        return format_units(units, self.decimals)

    def money(self, units: int) -> str:
        return f"{self.format(units)} {self.currency}"
