"""The ladder: a strict partial order on rivals, which is why arrival order cannot matter.

Two rivals are compared rung by rung. Better on a rung wins. Equal goes on to the next rung.
Incomparable is a tie at once: going on would let A beat B, B beat C and C beat A.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from rightofway.policy.conditions import Facts, RuleError, compile_condition, compile_fact
from rightofway.policy.spec import RungSpec
from rightofway.policy.spelling import EXACT, Spellings
from rightofway.values.json_values import is_number
from rightofway.values.text import quote
from rightofway.values.times import MINUTE, Duration

# What a rival scores on each rung. A `compare` scores None or (scale, value), and values on
# different scales are incomparable. A queue rung scores whether it claims the tie.
Rank = tuple[Any, ...]


class Rung:
    """One compiled rung. Raises `InvalidValueError` for a bad condition or fact."""

    def __init__(
        self,
        spec: RungSpec,
        constants: Mapping[str, Any] | None = None,
        spellings: Spellings = EXACT,
    ) -> None:
        self.spec = spec
        self.id = spec.id
        self.queue = spec.queue
        self.is_compare = spec.compare is not None
        self.prefers_low = spec.prefer == "low"
        self.timeout = None if spec.timeout_minutes is None else _minutes(spec.timeout_minutes)
        self.score: Callable[[Facts], Any]
        if spec.when is not None:
            self.score = compile_condition(spec.when, constants=constants, spellings=spellings)
        elif spec.order is not None:
            places: dict[str | None, int] = {role: -at for at, role in enumerate(spec.order)}
            last = -len(spec.order)
            self.score = lambda facts: places.get(facts.role, last)
        elif spec.compare is not None:
            self.score = _scorer(spec.compare.strip())
        else:
            self.score = lambda facts: True


def _minutes(minutes: Any) -> Duration:
    numerator, denominator = minutes.as_integer_ratio()
    return Duration(numerator * MINUTE // denominator)


def _scorer(fact: str) -> Callable[[Facts], Any]:
    get = compile_fact(fact)
    if fact == "observation.sequence_number":
        return lambda facts: (
            None if facts.sequence_number is None else (facts.observed, facts.sequence_number)
        )
    if fact == "belief.as_of":
        return lambda facts: None if facts.said is None else ("time", facts.said)

    def score(facts: Facts) -> Any:
        value = get(facts)
        if isinstance(value, list | dict):
            raise RuleError(f"`compare: {fact}` cannot order {quote(value)}")
        return None if value is None else ("number" if is_number(value) else type(value), value)

    return score


class Comparison(msgspec.Struct, frozen=True):
    """How the first of two rivals stands to the second."""

    # 1 if it wins, -1 if it loses, 0 for a tie.
    sign: int
    # The rung that decided, or whose queue takes the tie.
    rung: Rung
    # The rung at which comparing stopped.
    stopped_at: Rung


class Ladder:
    def __init__(
        self,
        specs: Sequence[RungSpec],
        constants: Mapping[str, Any] | None = None,
        spellings: Spellings = EXACT,
    ) -> None:
        self.rungs = tuple(Rung(spec, constants, spellings) for spec in specs)
        self.last = self.rungs[-1]
        self._scores = [rung.score for rung in self.rungs]

    def rank(self, facts: Facts) -> Rank:
        """Scores every rung, rival or none, so that a `RuleError` does not depend on arrival."""
        return tuple([score(facts) for score in self._scores])

    def rank_or_none(self, facts: Facts) -> Rank | None:
        """Ranks a rival admitted under another policy. A rival with no rank ties with all."""
        try:
            return self.rank(facts)
        except RuleError:
            return None

    def compare(self, first: Rank | None, second: Rank | None) -> Comparison:
        for rung, mine, theirs in zip(self.rungs, first or (), second or ()):  # noqa: B905
            if rung.queue is not None:
                if mine or theirs:
                    return Comparison(0, rung, rung)
            elif mine != theirs:
                if rung.is_compare and (mine is None or theirs is None or mine[0] != theirs[0]):
                    return Comparison(0, self.last, rung)
                return Comparison(1 if (mine > theirs) != rung.prefers_low else -1, rung, rung)
        return Comparison(0, self.last, self.last)

    def compared_part(self, rank: Rank | None) -> Rank | None:
        """A rank up to the first rung that sends it to a queue. `compare` never reads past that."""
        for at, (rung, score) in enumerate(zip(self.rungs, rank or ())):  # noqa: B905
            if rank and rung.queue is not None and score:
                return rank[: at + 1]
        return rank

    def highest(self, verdicts: Iterable[Comparison]) -> Comparison:
        """The one comparison that stands for several."""
        place = self.rungs.index
        return min(verdicts, key=lambda verdict: (place(verdict.rung), place(verdict.stopped_at)))
