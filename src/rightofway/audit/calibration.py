"""Each calibrated timeout: what it is, what it rests on, and how it has moved."""

from __future__ import annotations

from collections import deque

import msgspec

from rightofway.audit.search import view
from rightofway.engine.core import Engine
from rightofway.policy.queues import INSTRUCTIONS
from rightofway.protocol.decisions import Part
from rightofway.state import gates, timeouts
from rightofway.store import log
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import MINUTE, SECOND, format_duration

_MOVES_KEPT = 20


class Move(Part, kw_only=True):
    at: str
    seconds: int
    basis: str
    samples: int
    was_seconds: int
    was_basis: str


class Calibration(Part, kw_only=True):
    subject: str
    seconds: int
    basis: str
    # How many waits, work sessions or corrections the basis rests on.
    samples: int
    waits: int
    unanswered: int
    # False where the policy gives the queue a fixed timeout.
    in_use: bool
    # The latest moves, oldest first.
    moves: list[Move]


def about(seconds: int) -> str:
    """Formats a length of time for a reader, to the minute."""
    length = seconds * SECOND
    return format_duration(length if length < MINUTE else (length + MINUTE // 2) // MINUTE * MINUTE)


def subjects(engine: Engine) -> list[str]:
    """Calibrated queues, and everyone who has history or an instruction in force."""
    policy = engine.policy
    with engine.store.reading() as reader:
        rows = reader.rows("SELECT subject FROM waits UNION SELECT subject FROM thresholds")
        standing = gates.load_instructions(reader, 0)
        learnt = timeouts.load(reader)
    found = {subject for (subject,) in rows} | {f"instructor:{each.author}" for each in standing}
    found |= {f"queue:{name}" for name in policy.queues if name != INSTRUCTIONS}
    return sorted(each for each in found if each in learnt or timeouts.is_calibrated(policy, each))


def of(engine: Engine, subject: str) -> Calibration:
    with engine.store.reading() as reader:
        threshold = timeouts.load(reader).get(subject, timeouts.DEFAULT)
        waits = timeouts.latest_waits(reader, subject)
    if not (waits or threshold.samples) and (fault := timeouts.unknown(engine.policy, subject)):
        raise InvalidValueError(" ".join(fault))
    entries = log.stream(engine.store, subject=subject)
    moved = deque((entry for entry in entries if entry.type == "threshold"), maxlen=_MOVES_KEPT)
    return Calibration(
        subject=subject,
        seconds=threshold.length // SECOND,
        basis=threshold.basis,
        samples=threshold.samples,
        waits=len(waits),
        unanswered=sum(ending != "answered" for _, ending in waits),
        in_use=timeouts.is_calibrated(engine.policy, subject),
        moves=[
            msgspec.convert({**shown, "at": shown["effective"]}, Move)
            for shown in map(view, moved)
            if "seconds" in shown
        ],
    )
