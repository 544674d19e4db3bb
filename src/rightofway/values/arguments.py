"""Decides whether two calls have the same arguments, however each wrote them."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from rightofway.values.names import fold_payee
from rightofway.values.secrets import HIDDEN, is_credential_name

_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?([Zz]|[+-]\d\d:?\d\d)")
# Text with a leading zero is an id, and not a number.
_NUMBER = re.compile(r"\+?(0|[1-9][0-9]{0,40})?(\.[0-9]{0,40})?([eE][+-]?[0-9]{1,2})?")


def parse_instant(text: str) -> datetime | None:
    """Reads an ISO 8601 time with an offset, in UTC. Returns None for any other text."""
    if _INSTANT.fullmatch(text) is None:
        return None
    try:
        return datetime.fromisoformat(text.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def comparable(
    concealed: dict[str, Any], *, amount: Decimal | None = None, payee: str | None = None
) -> dict[str, Any]:
    """Normalises concealed arguments, and drops credentials and arguments that are None.

    Text stays as it is unless it is an instant, or spells the call's own `amount` or `payee`.
    """
    folded = payee and fold_payee(payee)

    def normalise(value: Any) -> Any:
        if type(value) is dict:
            return {
                name: normalise(item)
                for name, item in value.items()
                if item != HIDDEN or not is_credential_name(name)
            }
        if type(value) is list:
            return [normalise(item) for item in value]
        if type(value) is not str:
            return value
        if amount is not None and parse_number(value) == amount:
            return amount
        if folded and fold_payee(value) == folded:
            return folded
        instant = parse_instant(value)
        return value if instant is None else instant.isoformat()

    return {name: item for name, item in normalise(concealed).items() if item is not None}


def parse_number(value: object) -> Decimal | None:
    """Reads an argument that is a number, or text that spells one. Returns None for any other."""
    if type(value) not in (str, int, float, Decimal) or not _NUMBER.fullmatch(str(value)):
        return None
    try:
        return Decimal(str(value))
    except ArithmeticError:
        return None
