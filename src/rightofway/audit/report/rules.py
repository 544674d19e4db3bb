"""Which rules do the work, how often none can, and how long each queue takes to answer."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from statistics import median

import msgspec

from rightofway.audit.search import Shown, facts_of, merged_by, reviews_of
from rightofway.policy.conditions import Facts
from rightofway.policy.ladder import Ladder
from rightofway.policy.model import Policy
from rightofway.policy.queues import written_ladders
from rightofway.protocol.reviews import LATEST_SAMPLES
from rightofway.state import timeouts
from rightofway.values.times import SECOND, parse_time

DOMINANT_SHARE = 0.6
# With fewer conflicts than this, a share says nothing.
FEWEST_CONFLICTS = 5
_ENDINGS = ("approved", "rejected", "proceed", "expired")


class RuleUse(msgspec.Struct):
    """How often one rule decided something."""

    rule: str
    count: int
    share: float


class Day(msgspec.Struct):
    """The conflicts and escalations of one day."""

    date: str
    conflicts: int
    escalations: int


class RuleStatistics:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._settling: Counter[str] = Counter()
        self._stopping: Counter[str] = Counter()
        self._days: dict[str, Day] = {}
        self.conflicts = self.escalations = 0

    def add(self, transaction: list[Shown], then: Policy) -> None:
        """Counts an entry. A request with several rivals is one conflict, counted once a rule."""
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
        """The rungs and rules in the policy file that decided nothing."""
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


class ResponseTimes(msgspec.Struct):
    """How long one queue takes to answer its reviews."""

    queue: str
    answered: int
    # Reviews that expired, proceeded or moved to another queue with no answer.
    timed_out: int
    # The time from a review's opening to its answer, over the queue's latest answers.
    median_seconds: float | None
    p95_seconds: float | None
    longest_seconds: float | None


class Responses:
    def __init__(self) -> None:
        self._latest: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=LATEST_SAMPLES))
        self._answered: Counter[str] = Counter()
        self._timed_out: Counter[str] = Counter()
        # The queue that each open review is in, and when it got there.
        self._open: dict[str, tuple[str, str]] = {}

    def add(self, transaction: list[Shown]) -> None:
        # Every side of a tie tells of the same event.
        events: dict[tuple[str, str], Shown] = {}
        for shown in transaction:
            for review in reviews_of(shown):
                event = "answered" if "by" in review else review["event"]
                if review["event"] != "signed":
                    events.setdefault((review["id"], event), {**review, "at": shown["effective"]})
        for (review_id, event), review in events.items():
            queue, since = self._open.get(review_id, (review["queue"], review["opened"]))
            if event == "answered":
                self._answered[queue] += 1
                self._latest[queue].append(parse_time(review["at"]) - parse_time(since))
            elif event in ("expired", "proceed", "escalated"):
                self._timed_out[queue] += 1
            if event in ("opened", "escalated"):
                arrived = review["at" if event == "escalated" else "opened"]
                self._open[review_id] = (review["queue"], arrived)
            elif event not in ("reminder", "rescheduled"):
                self._open.pop(review_id, None)

    def times(self) -> list[ResponseTimes]:
        found = []
        for queue in sorted(self._answered + self._timed_out):
            waits = self._latest[queue]
            figures: list[float | None] = [None] * 3
            if waits:
                slow = timeouts.percentile_95((wait, True) for wait in waits)
                figures = [each / SECOND for each in (median(waits), slow, max(waits))]
            counts = (self._answered[queue], self._timed_out[queue])
            found.append(ResponseTimes(queue, *counts, *figures))
        return found
