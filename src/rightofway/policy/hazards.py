"""Slips that leave a policy well formed, but likely to decide otherwise than its owner meant.

Each stops the load. A store that already holds the policy only warns, since it has been deciding
by it, and refusing now would stop every agent.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rightofway.policy import dead_conditions, dead_settings
from rightofway.policy.queues import written_ladders
from rightofway.policy.slips import Slip, is_near
from rightofway.policy.spec import PolicySpec
from rightofway.policy.yaml_document import Place
from rightofway.values.text import quote

MISSPELT_ROLE = "misspelt_role"
NEAR_FIRST_PARTY = "near_first_party"
EVERY = (MISSPELT_ROLE, NEAR_FIRST_PARTY, dead_conditions.DEAD_CONDITION, *dead_settings.CODES)
# Each unused role is compared with every role in use, so a huge policy is not searched whole.
_MOST_COMPARED = 100_000


class UnusedRole(NamedTuple):
    """A role in a rung's `order` that nobody has, and the agents' roles that the rung lacks."""

    place: Place
    role: str
    lacking: list[str]


def find(spec: PolicySpec) -> list[Slip]:
    slips = (*_misspelt_roles(spec), *dead_settings.find(spec), *dead_conditions.find(spec))
    found = [slip for slip in slips if slip.is_certain]
    if spec.merge.memory.writers:
        from rightofway.policy.trust import near_the_line

        near = near_the_line(spec.merge.memory)
        found += [Slip(NEAR_FIRST_PARTY, each.place, each.message) for each in near]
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


def _misspelt_roles(spec: PolicySpec) -> Iterator[Slip]:
    pairs = ((unused, meant) for unused in unused_roles(spec) for meant in unused.lacking)
    for unused, meant in islice(pairs, _MOST_COMPARED):
        if is_near(unused.role, meant):
            yield Slip(
                MISSPELT_ROLE,
                unused.place,
                f"No agent has the role {quote(unused.role)}, and this rung lacks {quote(meant)}, "
                "which therefore ranks last. Spell the two alike. If they are two roles, list "
                "both, or remove the unused one.",
            )
