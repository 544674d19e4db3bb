"""Calibrated timeouts: how long an instructor or a queue usually takes to answer.

A subject is `instructor:NAME` or `queue:NAME`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from rightofway.policy.model import Policy
from rightofway.policy.queues import INSTRUCTIONS, Queue
from rightofway.protocol.reviews import LATEST_SAMPLES
from rightofway.store.base import Reader, Transaction
from rightofway.values import limits
from rightofway.values.text import quote, suggest
from rightofway.values.times import DAY, HOUR, MINUTE

FLOOR = 15 * MINUTE
FEWEST_SAMPLES = 20
# What a threshold can be based on. The first of these that exists counts.
BASES = ("correction", "p95", "work_spells")

Ending = Literal["answered", "unanswered", "withdrawn"]

_SAVE_WAIT = (
    "INSERT INTO waits (subject, review, length, ending) VALUES (?, ?, ?, ?) "
    "ON CONFLICT (subject, review) "
    "DO UPDATE SET length = excluded.length, ending = excluded.ending "
    "WHERE waits.ending <> 'answered'"
)
_IS_SAVED = "SELECT 1 FROM waits WHERE subject = ? AND review = ?"
_LATEST = "SELECT review, length, ending FROM waits WHERE subject = ? AND review IS "
_SEEN = f"{_LATEST}NOT NULL ORDER BY seq DESC LIMIT {LATEST_SAMPLES}"
_IMPORTED = f"{_LATEST}NULL ORDER BY seq DESC LIMIT {LATEST_SAMPLES}"
_THRESHOLDS = "SELECT subject, length, basis, samples FROM thresholds WHERE samples > 0"


class Threshold(NamedTuple):
    length: int
    basis: str
    samples: int = 0

    def bounded(self) -> Threshold:
        return self._replace(length=min(max(int(self.length), FLOOR), limits.DURATION_DAYS * DAY))


DEFAULT = Threshold(8 * HOUR, "default")


class ReviewWait(NamedTuple):
    """How long one review waited. A later record of the same review replaces this one."""

    subject: str
    review: str | None
    length: int
    ending: Ending

    def save(self, tx: Transaction) -> None:
        known = {sql: dict(tx.known(sql)) for sql in (_IS_SAVED, _SEEN, _IMPORTED)}
        tx.run(_SAVE_WAIT, self)
        key, seen = (self.subject, self.review), known[_SEEN].get((self.subject,))
        if (was_saved := known[_IS_SAVED].get(key)) is None or seen is None:
            return
        # What was read ahead is brought up to date, so a run of deadlines need not read it again.
        known[_IS_SAVED][key] = [(1,)]
        known[_SEEN][self.subject,] = (
            [self[1:] if row[0] == self.review and row[2] != "answered" else row for row in seen]
            if was_saved
            else [self[1:], *seen[: LATEST_SAMPLES - 1]]
        )
        for sql, results in known.items():
            for args, rows in results.items():
                tx.foresee(sql, args, rows)


class Imported(NamedTuple):
    """Replaces a subject's imported waits, so that importing twice counts nothing twice."""

    subject: str
    waits: Sequence[ReviewWait]

    def save(self, tx: Transaction) -> None:
        tx.run("DELETE FROM waits WHERE subject = ? AND review IS NULL", (self.subject,))
        for wait in self.waits:
            wait.save(tx)


class Learnt(NamedTuple):
    """A subject's new threshold on one basis. One with no samples takes that basis away."""

    subject: str
    threshold: Threshold

    def save(self, tx: Transaction) -> None:
        known = tx.known(_THRESHOLDS)
        tx.run(
            "INSERT INTO thresholds (subject, length, basis, samples) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (subject, basis) "
            "DO UPDATE SET length = excluded.length, samples = excluded.samples",
            (self.subject, *self.threshold),
        )
        for args, rows in known:
            kept = [row for row in rows if (row[0], row[2]) != (self.subject, self.threshold.basis)]
            saved = [(self.subject, *self.threshold)] if self.threshold.samples > 0 else []
            tx.foresee(_THRESHOLDS, args, kept + saved)


def queue_of(policy: Policy, subject: str) -> Queue:
    what, _, name = subject.partition(":")
    return policy.queue(name if what == "queue" else INSTRUCTIONS)


def is_calibrated(policy: Policy, subject: str) -> bool:
    queue = queue_of(policy, subject)
    return (queue.timeout or queue.usual) == "calibrated"


def unknown(policy: Policy, subject: str) -> tuple[str, str] | None:
    """If the policy has no such queue or caller: a sentence that says so, and a suggestion."""
    what, _, name = subject.partition(":")
    if what == "queue":
        is_known, known = name in policy.queues, list(policy.queues)
    else:
        scope, what = policy.spec.scope, "person or agent"
        is_known = bool(policy.identify(None, name) or policy.identify(name, None))
        known = [*(scope.people or ()), *(scope.agents or ())]
    return None if is_known else (f"The policy has no {what} {quote(name)}.", suggest(name, known))


def load(reader: Reader) -> dict[str, Threshold]:
    """The threshold in force for each subject that has learnt one."""
    rows = reader.rows(_THRESHOLDS)
    rows.sort(key=lambda row: -BASES.index(row[2]))
    return {row[0]: Threshold(*row[1:]).bounded() for row in rows}


def latest_waits(reader: Reader, subject: str) -> list[tuple[int, Ending]]:
    """A subject's latest waits. Imported ones count as older than any that this store saw."""
    rows = reader.rows(_SEEN, (subject,))
    if len(rows) < LATEST_SAMPLES:
        rows += reader.rows(_IMPORTED, (subject,))
    return [(length, ending) for _, length, ending in rows[:LATEST_SAMPLES]]


def read_ahead(reader: Reader, subject: str, review_id: str) -> None:
    """Asks what saving a review's wait, and learning from it, will need."""
    reader.row(_IS_SAVED, (subject, review_id))
    latest_waits(reader, subject)


def percentile_95(waits: Iterable[tuple[int, bool]]) -> int:
    """The Kaplan-Meier estimate, in which an unanswered wait lasted at least that long.

    Where too many went unanswered for it to be known, it is the longest wait seen, or twice that
    if answers were still coming in its second half. A timeout that ends its reviews hides every
    later answer, so without that step it could never grow.
    """
    ordered = sorted(waits, key=lambda wait: (wait[0], not wait[1]))
    still_waiting, last_answer = 1.0, 0
    for index, (length, answered) in enumerate(ordered):
        if answered:
            still_waiting *= 1 - 1 / (len(ordered) - index)
            last_answer = length
            if still_waiting <= 0.05 + 1e-9:
                return length
    longest = ordered[-1][0]
    return 2 * longest if 2 * last_answer > longest else longest


def relearn(reader: Reader, subject: str) -> Learnt:
    """The percentile of the subject's latest waits, if there are enough."""
    waits = latest_waits(reader, subject)
    # Any other review is a wait at least that long, but twenty of them say nothing of answers.
    if sum(ending == "answered" for _, ending in waits) < FEWEST_SAMPLES:
        return Learnt(subject, Threshold(0, "p95", 0))
    length = percentile_95((length, ending == "answered") for length, ending in waits)
    return Learnt(subject, Threshold(length, "p95", len(waits)))


def from_spells(spells: Sequence[int]) -> Threshold:
    """A threshold of twice the median length of the work sessions."""
    if not spells:
        return Threshold(0, "work_spells", 0)
    ordered, middle = sorted(spells), len(spells) // 2
    return Threshold(ordered[middle] + ordered[~middle], "work_spells", len(spells))
