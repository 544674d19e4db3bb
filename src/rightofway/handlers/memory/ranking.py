"""The memory ladder as a total order, since memory never waits for a person to break a tie."""

from __future__ import annotations

from functools import total_ordering
from typing import Any, NamedTuple

from rightofway.policy.beliefs import Belief, facts_of
from rightofway.policy.conditions import Facts
from rightofway.policy.ladder import Ladder, Rung
from rightofway.policy.model import Policy

Order = tuple[Any, ...]


class Ranked(NamedTuple):
    belief: Belief
    facts: Facts
    # The greater is the better.
    order: Order


@total_ordering
class _Reversed:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: Any) -> bool:
        return bool(self.value == other.value)

    def __lt__(self, other: _Reversed) -> bool:
        return bool(other.value < self.value)


def rank(policy: Policy, belief: Belief) -> Ranked:
    facts = facts_of(policy, belief)
    return Ranked(belief, facts, order_of(policy.memory_ladder, belief, facts))


def order_of(ladder: Ladder, belief: Belief, facts: Facts) -> Order:
    """Agrees with `Ladder.compare` wherever that finds a winner.

    A belief that a later policy's ladder cannot evaluate is below all that it can.
    """
    scores = ladder.rank_or_none(facts)
    if scores is None:
        return (False, belief.digest, belief.id)
    return (True, *map(_sortable, ladder.rungs, scores), belief.id)


def _sortable(rung: Rung, score: Any) -> Any:
    """A missing fact is last, and values on different scales go by the scale's name."""
    if not rung.is_compare:
        return score
    if score is None:
        return ()
    scale, value = score
    return repr(scale), _Reversed(value) if rung.prefers_low else value


def deciding_rule(ladder: Ladder, first: Order, second: Order) -> str:
    if not (first[0] and second[0]):
        return "rule_error"
    steps = zip(ladder.rungs, first[1:], second[1:], strict=False)
    return next((rung for rung, mine, theirs in steps if mine != theirs), ladder.last).id
