"""A slot's rules: which belief gives it its value, and how any other belief stands.

Each belief enters one contest, and a contest keeps only its leaders, so adding a belief takes the
same time however many came before, and the order of adding does not matter.

In a `many` slot each value is a contest, between stating it and retracting it. In a `one` slot all
statements are one contest, and the retractions of each value another. The best statement gives the
slot its value, unless a better belief retracts that value, and then the slot has none.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from rightofway.kinds.memory.ranking import Ranked, deciding_rule, rank
from rightofway.policy.beliefs import Belief
from rightofway.policy.model import Policy
from rightofway.values.plain import decode, digest, sort_key

STATEMENTS = "statements"
# The `value_key` of a retraction that names no value, and so takes back any.
ANY_VALUE = digest(None)


class Leaders(NamedTuple):
    best: Ranked
    # The best that disagrees with it.
    runner_up: Ranked | None


class Outcome(NamedTuple):
    """How a belief stands. `rule` is None if nothing opposes it."""

    holds: bool
    rule: str | None
    # What beat it, or if it holds, the best belief on the other side.
    rival: Ranked | None


def _best(beliefs: Iterable[Ranked | None]) -> Ranked | None:
    return max((each for each in beliefs if each), key=lambda each: each.order, default=None)


def _agree(first: Belief, second: Belief) -> bool:
    return (first.value_key, first.retract) == (second.value_key, second.retract)


class Board:
    """The leaders of one slot's contests: of all, or of those that a request touches."""

    def __init__(self, policy: Policy, *, many: bool) -> None:
        self.policy = policy
        self.many = many
        self.leaders: dict[str, Leaders] = {}
        self.changed: set[str] = set()

    def contest_of(self, belief: Belief) -> str:
        return belief.value_key if self.many or belief.retract else STATEMENTS

    def add(self, belief: Belief) -> Ranked:
        new, contest = rank(self.policy, belief), self.contest_of(belief)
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
        return new

    def ruling(self, value_key: str = ANY_VALUE) -> Leaders | None:
        """The leaders that settle the slot, or in a `many` slot, this value."""
        if self.many:
            return self.leaders.get(value_key)
        stated = self.leaders.get(STATEMENTS)
        if stated is None:
            return None
        against = (self.leaders.get(key) for key in (stated.best.belief.value_key, ANY_VALUE))
        retraction = _best(each.best for each in against if each)
        if retraction is not None and retraction.order > stated.best.order:
            return Leaders(retraction, stated.best)
        return Leaders(stated.best, _best([stated.runner_up, retraction]))

    def outcome(self, own: Ranked) -> Outcome:
        belief, ladder = own.belief, self.policy.memory_ladder
        ruling = self.ruling(belief.value_key)
        if ruling is None:
            return Outcome(True, None, None)
        best, runner_up = ruling
        if _agree(belief, best.belief) or (belief.retract and best.belief.retract):
            rule = runner_up and deciding_rule(ladder, best.order, runner_up.order)
            return Outcome(True, rule, runner_up)
        if own.order > best.order:
            # It retracts a value that the slot does not have, which leaves the slot as it is.
            return Outcome(True, None, None)
        return Outcome(False, deciding_rule(ladder, best.order, own.order), best)

    def _held(self) -> list[Ranked]:
        rulings = self.leaders.values() if self.many else [self.ruling()]
        return [each.best for each in rulings if each and not each.best.belief.retract]

    def source(self) -> Ranked | None:
        """The best belief that gives the slot a value."""
        return _best(self._held())

    def value(self) -> Any:
        values = [decode(each.belief.value) for each in self._held()]
        return sorted(values, key=sort_key) if self.many else next(iter(values), None)
