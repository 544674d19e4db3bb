"""How long each queue takes to answer."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from statistics import median

import msgspec

from rightofway.audit.search import Shown, reviews_of
from rightofway.books import timeouts
from rightofway.protocol.instructions import LATEST_SAMPLES
from rightofway.values.times import SECOND, parse_time


class ResponseTimes(msgspec.Struct):
    queue: str
    answered: int
    # It expired, proceeded or moved to another queue with no answer.
    timed_out: int
    # From the review's opening to its answer, over the queue's latest answers.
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
