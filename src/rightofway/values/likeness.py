"""When two resources' names may be spellings of one, and two payments may be one job."""

from __future__ import annotations

import re
from decimal import Decimal
from hashlib import sha256

from rightofway.values.json_values import canonical
from rightofway.values.names import fold_payee

_SEPARATORS = re.compile(r"[\W_]+")
_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")


def _spellings(resource: str) -> set[tuple[str, str]]:
    """Zeros lead a number either as it is written, or once its separators are gone."""
    kind, _, name = fold_payee(resource).partition(":")
    return {
        (kind, _SEPARATORS.sub("", _LEADING_ZEROS.sub("", name))),
        (kind, _LEADING_ZEROS.sub("", _SEPARATORS.sub("", name))),
    }


def are_alike(first: str, second: str) -> bool:
    """Whether two resources differ only in case, separators or leading zeros."""
    return not _spellings(first).isdisjoint(_spellings(second))


def skeleton(resource: str) -> str:
    """Equal for any two resources that are alike, and for a few that are not."""
    return _SEPARATORS.sub("", fold_payee(resource)).replace("0", "")


def twin_key(resource: str, amount: Decimal | int, currency: str, payee: str | None) -> str:
    """Equal for near twins. Stores keep it, so a change here needs a migration."""
    parts = (skeleton(resource), canonical(amount), currency, fold_payee(payee or ""))
    return sha256("\n".join(parts).encode()).hexdigest()[:16]
