"""`wait=`: sending a request, and staying with it while it is pending, held or in progress."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

from rightofway.api.plans import Plan, Send, Sleep
from rightofway.protocol.decisions import Decision
from rightofway.values.times import SECOND, parse_duration

Span = str | int | float | Decimal | timedelta

_FIRST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.5
_BLOCKERS = ("held", "in_progress", "reserve_held")


def pauses(wait: Span | None) -> Iterator[Sleep]:
    """Lengthening pauses, until `wait` from now has gone by."""
    return iter(()) if wait is None else _until(time.monotonic() + parse_duration(wait) / SECOND)


def _until(deadline: float) -> Iterator[Sleep]:
    pause = _FIRST_PAUSE_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        yield Sleep(min(pause, left))
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)


def follow_up(request: Mapping[str, Any], op: str, subject: str | None, **fields: Any) -> Send:
    """A request by the same caller about the one whose id is `subject`."""
    sent = {name: value for name, value in fields.items() if value is not None}
    for name in ("agent", "person", "instance"):
        if name in request:
            sent[name] = request[name]
    sent["op"], sent["id"] = op, subject
    return Send(sent)


def _is_blocked(decision: Decision) -> bool:
    return decision.status == "lost" and decision.rule in _BLOCKERS


def ask(request: Mapping[str, Any], patience: Iterator[Sleep]) -> Plan[Decision]:
    """The decision once it is settled, or as it stands when patience runs out."""
    decision: Decision = yield Send(request)
    wants_to_begin = bool(request.get("begin"))
    while not request.get("dry_run"):
        is_with_writer = wants_to_begin and decision.status == "granted"
        if not (
            _is_blocked(decision) or is_with_writer or decision.status in ("pending", "running")
        ):
            break
        if (pause := next(patience, None)) is None:
            break
        yield pause
        if _is_blocked(decision):
            # A dry run leaves nothing in the log, however long the wait.
            if not _is_blocked((yield Send({**request, "dry_run": True}))):
                decision = yield Send(request)
            continue
        # Sending the request again would have it decided afresh, had it lost or expired.
        was_running = decision.status == "running"
        decision = yield follow_up(request, "status", decision.id)
        if wants_to_begin and decision.status == "granted" and decision.executor is None:
            decision = yield follow_up(request, "begin", decision.id)
        elif wants_to_begin and was_running and decision.status == "failed":
            decision = yield Send(request)
    return decision
