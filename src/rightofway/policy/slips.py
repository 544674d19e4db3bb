"""A slip in a policy, and how a misspelt name is told from another name."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from rightofway.policy.yaml_document import Place

# No name is tried against more globs than this, so that loading stays linear.
MOST_GLOBS = 200


class Slip(NamedTuple):
    code: str
    place: Place
    message: str
    # A certain slip is a hazard. One that might be meant is only advice.
    is_certain: bool = True


def is_near(first: str, second: str) -> bool:
    """Whether two names look like one misspelt. `eu-sales` and `us-sales` do not.

    The names are compared word by word, and `tier1` and `tier2` are two names as well.
    """
    ours, theirs = _words(first), _words(second)
    if "".join(ours) == "".join(theirs):
        return True
    if len(ours) != len(theirs):
        ours, theirs = ["".join(ours)], ["".join(theirs)]
    return all(map(_is_slip, ours, theirs))


def _words(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", name[:100]).casefold())


def _is_slip(first: str, second: str) -> bool:
    if re.sub(r"\D", "", first) != re.sub(r"\D", "", second):
        return False
    shorter, longer = sorted((len(first), len(second)))
    if longer < 4:
        return sorted(first) == sorted(second)
    # `unpublish` is no slip for `publish`.
    if first[2:] == second or second[2:] == first:
        return False
    return _within_edits(first, second, 2 if shorter >= 7 else 1)


def _within_edits(first: str, second: str, edits: int) -> bool:
    """Whether a few edits turn one word into the other.

    An edit adds, drops or replaces a letter, or swaps two neighbours.
    """
    while first and first[:1] == second[:1]:
        first, second = first[1:], second[1:]
    if first == second or not edits:
        return first == second
    rests = [(first[1:], second), (first, second[1:]), (first[1:], second[1:])]
    if first[:2] == second[1::-1]:
        rests.append((first[2:], second[2:]))
    return any(_within_edits(*rest, edits - 1) for rest in rests)
