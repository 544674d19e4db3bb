"""Which rules do the work, and how often none can."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import msgspec

from rightofway.audit.conflicts import merged_by
from rightofway.audit.search import Shown, facts_of, reviews_of
from rightofway.policy.facts import Facts
from rightofway.policy.ladder import Ladder
from rightofway.policy.model import Policy
from rightofway.policy.queues import written_ladders

DOMINANT_SHARE = 0.6
# With fewer, a share says nothing.
FEWEST_CONFLICTS = 5
_ENDINGS = ("approved", "rejected", "proceed", "expired")


class RuleUse(msgspec.Struct):
    rule: str
    count: int
    share: float


class Day(msgspec.Struct):
    date: str
    conflicts: int
    escalations: int


class Rules:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._settling: Counter[str] = Counter()
        self._stopping: Counter[str] = Counter()
        self._days: dict[str, Day] = {}
        self.conflicts = self.escalations = 0

    def add(self, transaction: list[Shown], then: Policy) -> None:
        """A request that meets several rivals is one conflict, and counts once for each rule."""
        settling: set[str] = set()
        is_escalated = False
        # Whoever loses by an answer or a timeout was counted when the tie opened.
        ends_a_tie = any(
            review["type"] == "tie" and review["event"] in _ENDINGS
            for shown in transaction[:1]
            for review in reviews_of(shown)
        )
        for shown in transaction:
            if not ends_a_tie:
                settling.update(_settling(shown, then))
            if shown.get("outcome") == "denied":
                self._stopping[shown["rule"]] += 1
            for review in reviews_of(shown):
                if review["event"] == "opened" and review["type"] == "tie":
                    settling.add(review["rule"])
                    is_escalated = True
                elif review["event"] == "opened" and review["type"] == "gate":
                    self._stopping[review["rule"]] += 1
        if settling:
            self._settling.update(settling)
            self.conflicts += 1
            self.escalations += is_escalated
            date = transaction[0]["effective"][:10]
            day = self._days.setdefault(date, Day(date, 0, 0))
            day.conflicts += 1
            day.escalations += is_escalated

    def settling(self) -> list[RuleUse]:
        return _uses(self._settling, self.conflicts)

    def stopping(self) -> list[RuleUse]:
        return _uses(self._stopping, self._stopping.total())

    def dominant(self) -> str | None:
        uses = self.settling() if self.conflicts >= FEWEST_CONFLICTS else []
        return uses[0].rule if uses and uses[0].share > DOMINANT_SHARE else None

    def never_fired(self) -> list[str]:
        """Of the rungs and rules that the policy's owner wrote."""
        spec = self._policy.spec
        rungs = dict.fromkeys(rung.id for _, ladder in written_ladders(spec) for rung in ladder)
        idle = [rung for rung in rungs if rung not in self._settling]
        return idle + [rule.id for rule in spec.scope.rules if rule.id not in self._stopping]

    def days(self) -> list[Day]:
        return [self._days[date] for date in sorted(self._days)]


def _uses(counts: Counter[str], total: int) -> list[RuleUse]:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return [RuleUse(rule, count, count / total) for rule, count in ranked]


def _settling(shown: Shown, policy: Policy) -> Iterator[str]:
    """The rules by which this entry's request beat a rival, or lost to one."""
    decision, rule = shown.get("decision", {}), shown.get("rule", "")
    if "fields" in decision:
        yield from merged_by(shown)
    elif shown.get("outcome") == "lost":
        yield rule
    elif shown.get("against") and "facts" in shown:
        # Going past a deferral, or a deferral that is gone past, leaves no loser's entry.
        yield from _deciding_rungs(shown, policy)


def _deciding_rungs(shown: Shown, policy: Policy) -> Iterator[str]:
    own = msgspec.convert(facts_of(shown), Facts)
    ladder = _ladder_for(policy, own)
    rank = ladder.rank_or_none(own)
    for theirs in shown["against"].values():
        verdict = ladder.compare(rank, ladder.rank_or_none(msgspec.convert(theirs, Facts)))
        if verdict.sign:
            yield verdict.rung.id


def _ladder_for(policy: Policy, facts: Facts) -> Ladder:
    if facts.topic is not None:
        return policy.dispute_ladder
    if facts.slot is not None:
        return policy.memory_ladder
    return policy.ladder_on(facts.resource)
