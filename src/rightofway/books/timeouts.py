"""Calibrated timeouts: how long an instructor or a queue usually takes to answer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from rightofway.store.base import Reader, Transaction
from rightofway.values.times import HOUR, MINUTE

FLOOR = 15 * MINUTE
FEWEST_SAMPLES = 20
LATEST_SAMPLES = 5000
# The first of these that exists counts.
BASES = ("correction", "p95", "work_spells")


class Threshold(NamedTuple):
    length: int
    basis: str
    samples: int = 0


DEFAULT = Threshold(8 * HOUR, "default")


class Wait(NamedTuple):
    subject: str
    length: int
    answered: bool

    def save(self, tx: Transaction) -> None:
        sql = "INSERT INTO waits (subject, length, answered) VALUES (?, ?, ?)"
        tx.run(sql, (self.subject, self.length, int(self.answered)))


class Learnt(NamedTuple):
    """A subject's new threshold on one basis."""

    subject: str
    threshold: Threshold

    def save(self, tx: Transaction) -> None:
        tx.run(
            "INSERT INTO thresholds (subject, length, basis, samples) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (subject, basis) "
            "DO UPDATE SET length = excluded.length, samples = excluded.samples",
            (self.subject, *self.threshold),
        )


def load(reader: Reader) -> dict[str, Threshold]:
    """The threshold in force for each subject that has learnt one."""
    rows = reader.rows("SELECT subject, length, basis, samples FROM thresholds")
    rows.sort(key=lambda row: -BASES.index(row[2]))
    return {row[0]: Threshold(max(row[1], FLOOR), row[2], row[3]) for row in rows}


def percentile_95(waits: Iterable[tuple[int, bool]]) -> int:
    """The Kaplan-Meier estimate, in which an unanswered wait lasted at least that long.

    Where too many went unanswered for it to be known, it is the longest wait seen.
    """
    ordered = sorted(waits, key=lambda wait: (wait[0], not wait[1]))
    still_waiting = 1.0
    for index, (length, answered) in enumerate(ordered):
        if answered:
            still_waiting *= 1 - 1 / (len(ordered) - index)
            if still_waiting <= 0.05 + 1e-9:
                return length
    return ordered[-1][0]


def relearn(reader: Reader, subject: str) -> Learnt | None:
    """The percentile of the subject's latest waits, if there are enough."""
    sql = "SELECT length, answered FROM waits WHERE subject = ? ORDER BY seq DESC LIMIT ?"
    waits = [(row[0], bool(row[1])) for row in reader.rows(sql, (subject, LATEST_SAMPLES))]
    if len(waits) < FEWEST_SAMPLES:
        return None
    return Learnt(subject, Threshold(percentile_95(waits), "p95", len(waits)))
