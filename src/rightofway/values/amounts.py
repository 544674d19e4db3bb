"""Exact amounts, kept as integers of minor units. Nothing here reads the `decimal` context."""

from __future__ import annotations

from decimal import Decimal

from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import check_number
from rightofway.values.text import quote


def parse_amount(value: object) -> Decimal:
    """An amount from a number, or from text such as `1250.50`."""
    if isinstance(value, float):
        value = repr(value)
    if isinstance(value, (str, int, Decimal)) and not isinstance(value, bool):
        try:
            amount = Decimal(value)
        except ArithmeticError:
            pass
        else:
            if amount.is_finite():
                return check_number(amount)
    raise InvalidValueError(
        f"{quote(value)} is not an amount. Write it as 1250.50, with no symbol and no commas."
    )


def to_units(amount: Decimal | int, decimals: int, *, round_up: bool = False) -> int:
    """Converts `amount` to minor units. A finer amount is an error, unless it is rounded up."""
    numerator, denominator = amount.as_integer_ratio()
    units: int
    remainder: int
    units, remainder = divmod(numerator * 10**decimals, denominator)
    if remainder and not round_up:
        raise InvalidValueError(
            f"The amount {quote(amount)} is finer than its currency's {decimals} decimals. "
            "Round it first."
        )
    if abs(units) >= limits.MINOR_UNITS:
        raise InvalidValueError(
            f"The amount {quote(amount)} is too large: it must be under 10^18 minor units."
        )
    return int(units + bool(remainder))


def format_units(units: int, decimals: int) -> str:
    """Minor units as text with exactly the currency's decimals."""
    if not decimals:
        return str(units)
    digits = str(abs(units)).rjust(decimals + 1, "0")
    return f"{'-' if units < 0 else ''}{digits[:-decimals]}.{digits[-decimals:]}"


def finest(units: int, decimals: int) -> int:
    """Converts minor units to the finest scale, so that any accounts' amounts can be added."""
    scaled: int = units * 10 ** (limits.DECIMALS - decimals)
    return scaled


def from_finest(scaled: int, decimals: int) -> int:
    return scaled // finest(1, decimals)


def places_in(amount: str | None) -> int:
    """How many decimals a formatted amount has, which for an account's amounts is its scale."""
    return len((amount or "").partition(".")[2])
