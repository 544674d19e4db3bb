"""Slips that leave a policy well formed, but likely to decide otherwise than its owner meant.

Each stops the load. A store that already holds the policy only warns, since it has been deciding
by it, and refusing now would stop every agent.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rightofway.policy.queues import written_ladders
from rightofway.policy.spec import PolicySpec
from rightofway.policy.yaml_document import Place
from rightofway.values.text import quote

MISSPELT_ROLE = "misspelt_role"
NEAR_FIRST_PARTY = "near_first_party"
EVERY = (MISSPELT_ROLE, NEAR_FIRST_PARTY)
# Each unused role is compared with every role in use, so a huge policy is not searched whole.
_MOST_COMPARED = 100_000


class Hazard(NamedTuple):
    code: str
    place: Place
    message: str


class UnusedRole(NamedTuple):
    """A role in a rung's `order` that nobody has, and the agents' roles that the rung lacks."""

    place: Place
    role: str
    lacking: list[str]


def find(spec: PolicySpec) -> list[Hazard]:
    found = list(_misspelt_roles(spec))
    if spec.merge.memory.writers:
        from rightofway.policy.trust import near_the_line

        near = near_the_line(spec.merge.memory)
        found += [Hazard(NEAR_FIRST_PARTY, each.place, each.message) for each in near]
    return found


def unused_roles(spec: PolicySpec) -> Iterator[UnusedRole]:
    agents, people = spec.scope.agents or {}, spec.scope.people
    of_agents = {each if isinstance(each, str) else each.role or "" for each in agents.values()}
    in_use = of_agents | ({"admin"} if people is None else set(people.values()))
    for place, ladder in written_ladders(spec):
        for index, rung in enumerate(ladder):
            order = rung.order or []
            if unused := [at for at, role in enumerate(order) if role not in in_use]:
                lacking = sorted(of_agents - {"", *order})
                for at in unused:
                    yield UnusedRole((*place, index, "order", at), order[at], lacking)


def _misspelt_roles(spec: PolicySpec) -> Iterator[Hazard]:
    pairs = ((unused, meant) for unused in unused_roles(spec) for meant in unused.lacking)
    for unused, meant in islice(pairs, _MOST_COMPARED):
        if _is_near(unused.role, meant):
            yield Hazard(
                MISSPELT_ROLE,
                unused.place,
                f"No agent has the role {quote(unused.role)}, and this rung lacks {quote(meant)}, "
                "which therefore ranks last. Spell the two alike. If they are two roles, list "
                "both, or remove the unused one.",
            )


def _is_near(first: str, second: str) -> bool:
    """Whether two roles look like one misspelt. `eu-sales` and `us-sales` do not.

    The roles are compared word by word, and `tier1` and `tier2` are two roles as well.
    """
    ours, theirs = _words(first), _words(second)
    if "".join(ours) == "".join(theirs):
        return True
    if len(ours) != len(theirs):
        ours, theirs = ["".join(ours)], ["".join(theirs)]
    return all(map(_is_slip, ours, theirs))


def _words(role: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", role[:100]).casefold())


def _is_slip(first: str, second: str) -> bool:
    if re.sub(r"\D", "", first) != re.sub(r"\D", "", second):
        return False
    shorter, longer = sorted((len(first), len(second)))
    if longer < 4:
        return sorted(first) == sorted(second)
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
