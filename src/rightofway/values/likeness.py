"""Finds resource names that may be one name, and payments that may be one job."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache
from hashlib import sha256

from rightofway.values.json_values import canonical
from rightofway.values.names import fold_payee

_SEPARATORS = re.compile(r"[\W_]+")
_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")


def _spellings(resource: str) -> set[tuple[str, str]]:
    """A name's forms without leading zeros, dropped before or after its separators are."""
    kind, _, name = fold_payee(resource).partition(":")
    return {
        (kind, _SEPARATORS.sub("", _LEADING_ZEROS.sub("", name))),
        (kind, _LEADING_ZEROS.sub("", _SEPARATORS.sub("", name))),
    }


def are_alike(first: str, second: str) -> bool:
    """Whether two resources differ only in case, separators or leading zeros."""
    return not _spellings(first).isdisjoint(_spellings(second))


def skeleton(resource: str) -> str:
    """A key that is equal for any two resources that are alike, and for a few that are not."""
    return _SEPARATORS.sub("", fold_payee(resource)).replace("0", "")


# A payment needs its key when it is checked, and each time that it is saved.
@lru_cache(maxsize=256)
def twin_key(resource: str, amount: Decimal | int, currency: str, payee: str | None) -> str:
    """A key that is equal for near twins. Stores keep it, so a change needs a migration."""
    parts = (skeleton(resource), canonical(amount), currency, fold_payee(payee or ""))
    return sha256("\n".join(parts).encode()).hexdigest()[:16]
