"""Pairs of beliefs that disagree, from different writers, over everything ever stored.

Counting only the beliefs that still hold would always give zero. Pairs grow as the square of the
beliefs, so they are counted by group, and only a few are listed.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import combinations, islice, product
from math import comb
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from rightofway.engine.core import Engine
from rightofway.handlers.memory import sql
from rightofway.handlers.memory.recall import show
from rightofway.handlers.memory.state import (
    ANY_VALUE,
    HUMAN_VALUE,
    Order,
    Ranked,
    deciding_rule,
    order_of,
    rank,
)
from rightofway.policy import trust
from rightofway.policy.beliefs import Belief
from rightofway.policy.model import Policy
from rightofway.protocol.memory import SUBJECT, canonical_name
from rightofway.store.base import Reader

Between = Literal["agent_vs_user", "agent_vs_agent", "user_vs_user"]
Key = TypeVar("Key", bound=Hashable)

# A person is a user, and so is an agent with this name or role.
USER = "user"
_BY_USERS: tuple[Between, ...] = ("agent_vs_agent", "agent_vs_user", "user_vs_user")


class Pair(msgspec.Struct, kw_only=True):
    subject: str
    slot: str
    between: Between
    winner: dict[str, Any]
    loser: dict[str, Any]
    rule: str
    # The loser would win if each writer had its authority everywhere, hearsay included.
    differs_by_raw_authority: bool


class Conflicts(msgspec.Struct, kw_only=True):
    beliefs: int = 0
    conflicts: int = 0
    agent_vs_user: int = 0
    agent_vs_agent: int = 0
    user_vs_user: int = 0
    differ_by_raw_authority: int = 0
    pairs: list[Pair] = []


class _Side(NamedTuple):
    ranked: Ranked
    writer: tuple[str, int]
    is_user: bool
    # Where the belief would stand if its trust were its writer's authority.
    raw_order: Order


Sides = Sequence[_Side]
# Counts the pairs of some sort among these beliefs.
Measure = Callable[[Sides], int]


def survey(
    engine: Engine, *, limit: int, subject: str | None = None, slot: str | None = None
) -> Conflicts:
    """Counts the pairs that disagree under the active policy, and lists the first `limit`."""
    with engine.store.reading() as reader:
        return _survey(reader, engine.policy, limit, subject, slot)


def _survey(
    reader: Reader, policy: Policy, limit: int, subject: str | None, slot: str | None
) -> Conflicts:
    found = Conflicts()
    for place, size in sql.sizes(
        reader, None if subject is None else SUBJECT + canonical_name(subject)
    ):
        if slot is not None and place.slot != canonical_name(slot):
            continue
        found.beliefs += size
        if size > 1:
            many = trust.arity(policy.spec.merge.memory, place.slot) == "many"
            beliefs = list(sql.history(reader, place))
            contests = [beliefs]
            if many:
                by_value: dict[str, list[Belief]] = {}
                for belief in beliefs:
                    by_value.setdefault(belief.value_key, []).append(belief)
                contests = list(by_value.values())
            for contest in contests:
                if len({(belief.writer, belief.is_person) for belief in contest}) > 1:
                    _tally(found, policy, [_side(policy, belief) for belief in contest], limit)
    return found


def is_user(belief: Belief, role: str | None) -> bool:
    """Whether a belief's writer, who has this role, is a person or speaks for one."""
    return bool(belief.is_person) or USER in (belief.writer, role)


def _side(policy: Policy, belief: Belief) -> _Side:
    ranked = rank(policy, belief)
    facts, raw_order = ranked.facts, ranked.order
    if facts.trust != facts.authority:
        raw_facts = msgspec.structs.replace(facts, trust=facts.authority)
        raw_order = order_of(policy.memory_ladder, belief, raw_facts)
    return _Side(ranked, (belief.writer, belief.is_person), is_user(belief, facts.role), raw_order)


def _tally(found: Conflicts, policy: Policy, sides: list[_Side], limit: int) -> None:
    every = _across_writers(_all_pairs, sides)
    if not every:
        return
    agents = _across_writers(_all_pairs, [side for side in sides if not side.is_user])
    users = _across_writers(_all_pairs, [side for side in sides if side.is_user])
    found.conflicts += every
    found.agent_vs_agent += agents
    found.user_vs_user += users
    found.agent_vs_user += every - agents - users
    if any(side.raw_order != side.ranked.order for side in sides):
        found.differ_by_raw_authority += _across_writers(_swapped_pairs, sides)
    if room := min(every, limit - len(found.pairs)):
        found.pairs += [_pair(policy, *two) for two in islice(_disagreements(sides), room)]


def _grouped(sides: Iterable[_Side], key: Callable[[_Side], Key]) -> dict[Key, list[_Side]]:
    groups: dict[Key, list[_Side]] = {}
    for side in sides:
        groups.setdefault(key(side), []).append(side)
    return groups


def _by_value(sides: Sides, *, retract: bool) -> dict[str, list[_Side]]:
    chosen = (side for side in sides if side.ranked.belief.retract == retract)
    return _grouped(chosen, lambda side: side.ranked.belief.value_key)


def _all_pairs(sides: Sides) -> int:
    return comb(len(sides), 2)


def _swapped_pairs(sides: Sides) -> int:
    """The pairs that trust and raw authority put in opposite orders."""
    seen: list[Order] = []
    swapped = 0
    for side in sorted(sides, key=lambda side: side.ranked.order):
        place = bisect(seen, side.raw_order)
        swapped += len(seen) - place
        seen.insert(place, side.raw_order)
    return swapped


def _across_writers(measure: Measure, sides: Sides) -> int:
    writers = _grouped(sides, lambda side: side.writer)
    if len(writers) < 2:
        return 0
    return _disagreeing(measure, sides) - sum(_disagreeing(measure, w) for w in writers.values())


def _disagreeing(measure: Measure, sides: Sides) -> int:
    """Counts pairs that state different values, or where one retracts the other."""
    if len(sides) < 2:
        return 0
    stated = _by_value(sides, retract=False)
    statements = [side for group in stated.values() for side in group]
    count = measure(statements) - sum(measure(group) for group in stated.values() if len(group) > 1)
    for key, retractions in _by_value(sides, retract=True).items():
        covered = statements if key == ANY_VALUE else stated.get(key, [])
        count += measure([*covered, *retractions]) - measure(covered) - measure(retractions)
    return count


def _disagreements(sides: Sides) -> Iterator[tuple[_Side, _Side]]:
    """The pairs that `_disagreeing` counts, for each two writers, the latest beliefs first."""
    writers = [
        (_by_value(own, retract=False), _by_value(own, retract=True))
        for own in _grouped(reversed(sides), lambda side: side.writer).values()
    ]
    for (stated, retracted), (their_stated, their_retracted) in combinations(writers, 2):
        for mine, theirs in product(stated, their_stated):
            if mine != theirs:
                yield from product(stated[mine], their_stated[theirs])
        for statements, retractions in ((stated, their_retracted), (their_stated, retracted)):
            for key, group in retractions.items():
                covered = statements.values() if key == ANY_VALUE else [statements.get(key, [])]
                yield from product(group, (side for each in covered for side in each))


def _pair(policy: Policy, first: _Side, second: _Side) -> Pair:
    loser, winner = sorted((first, second), key=lambda side: side.ranked.order)
    rule = deciding_rule(policy.memory_ladder, winner.ranked.order, loser.ranked.order)
    differs = loser.raw_order > winner.raw_order
    if winner.ranked.belief.unreviewed and loser.ranked.belief.is_person:
        loser, winner, rule = winner, loser, HUMAN_VALUE
    belief = winner.ranked.belief
    return Pair(
        subject=belief.resource.removeprefix(SUBJECT),
        slot=belief.slot,
        between=_BY_USERS[first.is_user + second.is_user],
        winner=show(winner.ranked),
        loser=show(loser.ranked),
        rule=rule,
        differs_by_raw_authority=differs,
    )
