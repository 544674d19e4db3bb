"""Clusters of similar ties, and the rung that would have answered them as people did."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from rightofway.audit.search import Shown, reviews_of
from rightofway.policy.conditions import Facts
from rightofway.policy.ladder import Ladder
from rightofway.policy.model import Policy
from rightofway.policy.spec import RungSpec
from rightofway.values.json_values import to_json

FEWEST_ANSWERS = 3
AGREEMENT = 0.9
MOST_CLUSTERS = 20
# Past this many shapes of tie, new shapes are counted in the escalation rate and not clustered.
MOST_SHAPES = 20_000
_ENDINGS = ("approved", "rejected", "proceed", "expired", "withdrawn", "cancelled")
_LAST = RungSpec(id="tie", queue="tie")


class TieSide(NamedTuple):
    """One request in a tie, as a candidate rung would see it."""

    action: str
    role: str
    agent: str
    # In a `TieShape` this is the amount's place among the sides, so that shapes repeat.
    amount: Decimal

    @property
    def label(self) -> str:
        return f"{self.action} by {self.role or self.agent}"


class TieShape(NamedTuple):
    """The features of a tie that a candidate rung could look at."""

    kind: str
    # The rung at which comparing stopped.
    rung: str
    sides: tuple[TieSide, ...]
    # The place of the side that was chosen, if one was.
    winner: int | None


class Candidate(msgspec.Struct):
    """A suggested rung, and how it would have settled past ties."""

    yaml: str
    # Where the suggested rung goes.
    ladder: str
    above: str
    # The counts cover every past tie that the rung would have reached, in any cluster.
    would_settle: int
    agrees: int
    contradicts: int


class Cluster(msgspec.Struct):
    """A group of similar ties, and how people answered them."""

    kind: str
    rung: str
    sides: list[str]
    count: int
    answered: int
    chosen: dict[str, int]
    example: str
    candidate: Candidate | None


@dataclass
class _Tie:
    review: dict[str, Any]
    resource: str
    sides: dict[str, TieSide] = field(default_factory=dict)
    waiting: set[str] = field(default_factory=set)
    answers: dict[str, str] = field(default_factory=dict)


class Escalations:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._open: dict[str, _Tie] = {}
        self._shapes: Counter[TieShape] = Counter()
        self._examples: dict[TieShape, str] = {}

    def add(self, transaction: list[Shown]) -> None:
        touched = set()
        for shown in transaction:
            for review in reviews_of(shown):
                if review["type"] == "tie":
                    self._note(shown, review)
                    touched.add(review["id"])
        for review_id in touched & self._open.keys():
            if not self._open[review_id].waiting:
                self._close(self._open.pop(review_id))

    def _note(self, shown: Shown, review: dict[str, Any]) -> None:
        event, own = review["event"], shown["id"]
        if event == "opened":
            tie = self._open.setdefault(review["id"], _Tie(review, shown.get("resource", "")))
            tie.waiting.add(own)
            tie.sides.update(self._sides(shown))
        elif review["id"] in self._open and event in _ENDINGS:
            tie = self._open[review["id"]]
            tie.waiting.discard(own)
            if "by" in review:
                tie.answers[own] = event

    def _sides(self, shown: Shown) -> Iterator[tuple[str, TieSide]]:
        caller = self._policy.identify(shown.get("agent"), shown.get("person"))
        name, role = shown.get("agent") or shown["person"], caller.role if caller else None
        yield (
            shown["id"],
            TieSide(shown["action"], role or "", name, Decimal(shown.get("amount", 0))),
        )
        # A record's standing value is a side, though its writer does not wait.
        if shown["action"] == "update":
            for rival, facts in shown.get("against", {}).items():
                role = facts.get("agent.role")
                yield rival, TieSide("update", role or "", facts["agent.id"], Decimal(0))

    def _close(self, tie: _Tie) -> None:
        amounts = sorted({side.amount for side in tie.sides.values()})
        ranked = sorted(
            (side._replace(amount=Decimal(amounts.index(side.amount))), request)
            for request, side in tie.sides.items()
        )
        answers = [tie.answers.get(request) for _, request in ranked]
        left = [place for place, answer in enumerate(answers) if answer != "rejected"]
        winner = left[0] if len(left) == 1 and len(answers) > 1 else None
        if "approved" in answers:
            winner = answers.index("approved")
        kind, rung = tie.resource.partition(":")[0], tie.review.get("rung", tie.review["rule"])
        shape = TieShape(kind, rung, tuple(side for side, _ in ranked), winner)
        if shape in self._shapes or len(self._shapes) < MOST_SHAPES:
            self._shapes[shape] += 1
            self._examples[shape] = ranked[0][1]

    def clusters(self) -> list[Cluster]:
        """Groups similar ties, the largest group first. An open tie counts as unanswered."""
        while self._open:
            self._close(self._open.popitem()[1])
        groups: dict[tuple[str, str, tuple[str, ...]], Counter[TieShape]] = defaultdict(Counter)
        for shape, count in self._shapes.items():
            labels = tuple(sorted(side.label for side in shape.sides))
            groups[shape.kind, shape.rung, labels][shape] = count
        ranked = sorted(groups.items(), key=lambda item: (-item[1].total(), item[0]))
        return [self._cluster(*key, shapes) for key, shapes in ranked[:MOST_CLUSTERS]]

    def _cluster(
        self, kind: str, rung: str, labels: tuple[str, ...], shapes: Counter[TieShape]
    ) -> Cluster:
        chosen: Counter[str] = Counter()
        for shape, count in shapes.items():
            if shape.winner is not None:
                side = shape.sides[shape.winner]
                chosen[f"{side.action} by {side.agent}"] += count
        answered, example = chosen.total(), self._examples[shapes.most_common(1)[0][0]]
        candidate = self._candidate(kind, rung, shapes, answered)
        counts = (shapes.total(), answered, dict(chosen.most_common(5)))
        return Cluster(kind, rung, list(labels), *counts, example, candidate)

    def _candidate(
        self, kind: str, stopped: str, shapes: Counter[TieShape], answered: int
    ) -> Candidate | None:
        where, ladder = self._ladder(kind)
        places = {rung.id: place for place, rung in enumerate(ladder.rungs)}
        if answered < FEWEST_ANSWERS or stopped not in places:
            return None
        reached = {
            shape: count
            for shape, count in self._shapes.items()
            if self._ladder(shape.kind)[0] == where
            and places.get(shape.rung, -1) >= places[stopped]
        }
        for rung in _rungs(kind, shapes):
            if _score(rung, shapes)[1] >= AGREEMENT * answered:
                settled, agrees, contradicts = _score(rung, reached)
                if agrees >= AGREEMENT * (agrees + contradicts):
                    return Candidate(_yaml(rung), where, stopped, settled, agrees, contradicts)
        return None

    def _ladder(self, name: str) -> tuple[str, Ladder]:
        if name == "topic":
            return "escalation.dispute_ladder", self._policy.dispute_ladder
        kind = self._policy.kind(name)
        if kind is None or kind.spec.ladder is None:
            return "ladder", self._policy.ladder
        return f"scope.resources.{name}.ladder", kind.ladder


def _rungs(kind: str, shapes: Counter[TieShape]) -> Iterator[RungSpec]:
    """Rungs that might tell the usual winner from the others, the most general first."""
    winners: Counter[TieSide] = Counter()
    for shape, count in shapes.items():
        if shape.winner is not None:
            winners[shape.sides[shape.winner]] += count
    usual = winners.most_common(1)[0][0]
    on_kind = "" if kind == "topic" else f"resource.kind == {to_json(kind)} and "
    facts = {"action.name": usual.action, "agent.role": usual.role, "agent.id": usual.agent}
    for fact, value in facts.items():
        if value:
            name = re.sub(r"\W+", "_", f"{kind}_prefers_{value}", flags=re.ASCII)
            yield RungSpec(id=name, when=f"{on_kind}{fact} == {to_json(value)}")
    yield RungSpec(id="smaller_amount", compare="action.amount", prefer="low")
    yield RungSpec(id="larger_amount", compare="action.amount")


def _score(rung: RungSpec, shapes: dict[TieShape, int]) -> tuple[int, int, int]:
    """How many ties the rung settles, and of those how many as people did, and how many not."""
    ladder = Ladder([rung, _LAST])
    settled = agrees = contradicts = 0
    for shape, count in shapes.items():
        ranks = [
            ladder.rank(
                Facts(s.agent, s.role or None, "agent", s.action, amount=s.amount, kind=shape.kind)
            )
            for s in shape.sides
        ]
        unbeaten = [
            place
            for place, rank in enumerate(ranks)
            if all(ladder.compare(rank, other).sign >= 0 for other in set(ranks))
        ]
        if len(unbeaten) == 1 < len(ranks):
            settled += count
            agrees += count * (shape.winner == unbeaten[0])
            contradicts += count * (shape.winner not in (None, unbeaten[0]))
    return settled, agrees, contradicts


def _yaml(rung: RungSpec) -> str:
    if rung.when is None:
        return f"- {{id: {rung.id}, compare: {rung.compare}, prefer: {rung.prefer}}}"
    quoted = rung.when.replace("'", "''")
    return f"- {{id: {rung.id}, when: '{quoted}'}}"
