"""A slot's rules: how beliefs rank, which one gives the slot its value, and how the others stand.

Each belief enters one contest, and a contest keeps only its leaders, so adding a belief takes the
same time however many came before, and the order of adding does not matter.

In a `many` slot each value is a contest, between stating it and retracting it. In a `one` slot all
statements are one contest, and the retractions of each value another. The best statement gives the
slot its value, unless a better belief retracts that value, and then the slot has none.

An agent's retraction that no review has passed cannot take back a person's standing belief, in
whichever order they came. So such retractions have side contests, as do people's statements.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import total_ordering
from typing import Any, NamedTuple

from rightofway.policy.beliefs import Belief, facts_of
from rightofway.policy.conditions import Facts
from rightofway.policy.ladder import Ladder, Rung
from rightofway.policy.model import Policy
from rightofway.values.json_values import decode, digest, sort_key

Order = tuple[Any, ...]


class Ranked(NamedTuple):
    belief: Belief
    facts: Facts
    # A greater order is a better belief.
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
    """A total order of beliefs, which agrees with `Ladder.compare` wherever that has a winner.

    A belief that a later policy's ladder cannot evaluate is below all that it can.
    """
    scores = ladder.rank_or_none(facts)
    if scores is None:
        return (False, belief.digest, belief.id)
    return (True, *map(_sortable, ladder.rungs, scores), belief.id)


def _sortable(rung: Rung, score: Any) -> Any:
    """A fact's sort key. A missing fact is last, and different scales sort by their names."""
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


STATEMENTS = "statements"
# The `value_key` of a retraction that names no value, and so takes back any.
ANY_VALUE = digest(None)
HUMAN_VALUE = "human_value"
# What a side contest's name begins with.
_PEOPLE, _UNREVIEWED = "people:", "unreviewed:"


class Leaders(NamedTuple):
    best: Ranked
    # The best belief that disagrees with `best`.
    runner_up: Ranked | None


class BeliefOutcome(NamedTuple):
    """How a belief stands. `rule` is None if nothing opposes it."""

    holds: bool
    rule: str | None
    # The belief that beat this one or, if this one holds, the best on the other side.
    rival: Ranked | None


class _Sides(NamedTuple):
    """The best beliefs for and against a value."""

    stated: Ranked | None
    retraction: Ranked | None
    # In a `one` slot, the best statement of another value.
    other: Ranked | None
    # A person's statement of the value, if no person or review has taken it back.
    person: Ranked | None


def _best(beliefs: Iterable[Ranked | None]) -> Ranked | None:
    return max((each for each in beliefs if each), key=lambda each: each.order, default=None)


def _agree(first: Belief, second: Belief) -> bool:
    return (first.value_key, first.retract) == (second.value_key, second.retract)


def with_side_contests(contests: Iterable[str]) -> list[str]:
    return [side + contest for contest in contests for side in ("", _PEOPLE, _UNREVIEWED)]


class SlotState:
    """The leaders of one slot's contests: of all, or of those that a request touches."""

    def __init__(self, policy: Policy, *, many: bool) -> None:
        self.policy = policy
        self.many = many
        self.leaders: dict[str, Leaders] = {}
        self.changed: set[str] = set()

    def add(self, new: Ranked) -> None:
        belief = new.belief
        contest = belief.value_key if self.many or belief.retract else STATEMENTS
        self._enter(_UNREVIEWED + contest if belief.unreviewed else contest, new)
        if belief.is_person and not belief.retract:
            self._enter(_PEOPLE + contest, new)

    def _enter(self, contest: str, new: Ranked) -> None:
        belief = new.belief
        before = self.leaders.get(contest)
        if before is None:
            after = Leaders(new, None)
        elif _agree(belief, before.best.belief):
            after = before._replace(best=new) if new.order > before.best.order else before
        elif new.order > before.best.order:
            after = Leaders(new, before.best)
        elif before.runner_up is None or new.order > before.runner_up.order:
            after = Leaders(before.best, new)
        else:
            after = before
        if after is not before:
            self.leaders[contest] = after
            self.changed.add(contest)

    def _leader(self, *contests: str) -> Ranked | None:
        return _best(self.leaders[each].best for each in contests if each in self.leaders)

    def _sides(self, value_key: str) -> _Sides:
        if self.many:
            leaders = [each for each in self.leaders.get(value_key, ()) if each]
            stated = _best(each for each in leaders if not each.belief.retract)
            retraction = _best(each for each in leaders if each.belief.retract)
            other, unreviewed = None, self._leader(_UNREVIEWED + value_key)
            person = self._leader(_PEOPLE + value_key)
        elif STATEMENTS in self.leaders:
            stated, other = self.leaders[STATEMENTS]
            against = (stated.belief.value_key, ANY_VALUE)
            retraction = self._leader(*against)
            unreviewed = self._leader(*(_UNREVIEWED + key for key in against))
            person = self._leader(_PEOPLE + STATEMENTS)
        else:
            return _Sides(None, None, None, None)
        if stated and person and _agree(person.belief, stated.belief):
            if retraction is None or person.order > retraction.order:
                if unreviewed is not None and unreviewed.order > stated.order:
                    unreviewed = None
                return _Sides(stated, _best([retraction, unreviewed]), other, person)
        return _Sides(stated, _best([retraction, unreviewed]), other, None)

    def ruling(self, value_key: str = ANY_VALUE) -> Leaders | None:
        """The leaders that settle the slot, or in a `many` slot, this value."""
        stated, retraction, other, _ = self._sides(value_key)
        if retraction is not None and (stated is None or retraction.order > stated.order):
            return Leaders(retraction, stated)
        return stated and Leaders(stated, _best([other, retraction]))

    def person_in_the_way(self, own: Ranked) -> Ranked | None:
        """The person's belief that alone keeps this unreviewed retraction from winning."""
        if not own.belief.unreviewed:
            return None
        stated, _, _, person = self._sides(own.belief.value_key)
        if stated is None or own.belief.value_key not in (stated.belief.value_key, ANY_VALUE):
            return None
        return person if own.order > stated.order else None

    def outcome(self, own: Ranked) -> BeliefOutcome:
        belief, ladder = own.belief, self.policy.memory_ladder
        if (person := self.person_in_the_way(own)) is not None:
            return BeliefOutcome(False, HUMAN_VALUE, person)
        ruling = self.ruling(belief.value_key)
        if ruling is None:
            return BeliefOutcome(True, None, None)
        best, runner_up = ruling
        if _agree(belief, best.belief) or (belief.retract and best.belief.retract):
            rule = runner_up and deciding_rule(ladder, best.order, runner_up.order)
            return BeliefOutcome(True, rule, runner_up)
        if own.order > best.order:
            # The belief retracts a value that the slot does not have, so the slot is unchanged.
            return BeliefOutcome(True, None, None)
        return BeliefOutcome(False, deciding_rule(ladder, best.order, own.order), best)

    def held(self) -> list[Ranked]:
        """The best belief in each of the slot's values."""
        sides = (_PEOPLE, _UNREVIEWED)
        keys = [key for key in self.leaders if not key.startswith(sides)]
        rulings = map(self.ruling, keys) if self.many else [self.ruling()]
        return [each.best for each in rulings if each and not each.best.belief.retract]

    def source(self) -> Ranked | None:
        """The best belief that gives the slot a value."""
        return _best(self.held())

    def value(self) -> Any:
        return self.value_of(self.held())

    def value_of(self, held: Iterable[Ranked]) -> Any:
        values = [decode(each.belief.value) for each in held]
        return sorted(values, key=sort_key) if self.many else next(iter(values), None)
