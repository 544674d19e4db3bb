"""Waiting for a decision to change. Every `wait=` goes through `Wait.poll`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rightofway.api.plans import Plan, Send, Sleep, Span, Timer, Transport, follow_up, send
from rightofway.protocol.acts import AT_ONCE
from rightofway.protocol.decisions import Decision
from rightofway.values.times import SECOND, parse_duration

_FIRST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.5
_BLOCKERS = ("held", "in_progress", "reserve_held", AT_ONCE)


class Wait:
    """The time that one call may spend waiting, counted from now. None allows no waiting.

    A plan only asks to sleep. The transport's `Timer` does the sleeping, and tells the time.
    """

    def __init__(self, length: Span | None, timer: Timer = Transport.timer) -> None:
        self._timer = timer
        self._deadline = timer.now() + (0 if length is None else parse_duration(length) / SECOND)
        self._pause = _FIRST_PAUSE_SECONDS

    def seconds_left(self) -> float:
        return round(self._deadline - self._timer.now(), 6)

    def poll(
        self,
        decision: Decision,
        keeps_waiting: Callable[[Decision], bool],
        look_again: Callable[[Decision], Plan[Decision]],
    ) -> Plan[Decision]:
        """Looks again after lengthening pauses, until `keeps_waiting` is false or time is up."""
        while keeps_waiting(decision) and (left := self.seconds_left()) > 0:
            yield Sleep(min(self._timer.pause(self._pause), left), self._timer)
            self._pause = min(self._pause * 1.5, _LONGEST_PAUSE_SECONDS)
            decision = yield from look_again(decision)
        return decision


def is_unsettled(decision: Decision) -> bool:
    """Whether the request's status will change without its author doing anything."""
    return decision.status in ("pending", "running") and not decision.dry_run


def has_no_place(decision: Decision) -> bool:
    """Whether the act would begin, but for the others of its action that are running."""
    is_stopped = decision.status in ("lost", "granted", "unknown") and not decision.replayed
    return is_stopped and decision.rule == AT_ONCE


def read_status(request: Mapping[str, Any], decision: Decision) -> Plan[Decision]:
    """The present state of the request that `decision` answered."""
    return send(follow_up(request, "status", decision.id).request)


def try_dry(request: Mapping[str, Any]) -> Plan[Decision]:
    """What the request would be told now. A dry run logs nothing, however long the wait."""
    return send({**request, "dry_run": True})


def ask(request: Mapping[str, Any], wait: Wait) -> Plan[Decision]:
    """Sends the request. Returns its decision once settled, or as it stands when time is up."""
    decision: Decision = yield Send(request)
    if request.get("dry_run"):
        return decision
    return (yield from wait.poll(decision, partial(_may_yet_go, request), partial(_retry, request)))


def _is_blocked(decision: Decision) -> bool:
    return decision.status == "lost" and decision.rule in _BLOCKERS


def _may_yet_go(request: Mapping[str, Any], decision: Decision) -> bool:
    is_with_writer = bool(request.get("begin")) and decision.status == "granted"
    is_in_line = _is_blocked(decision) or has_no_place(decision)
    return is_in_line or is_with_writer or is_unsettled(decision)


def _retry(request: Mapping[str, Any], earlier: Decision) -> Plan[Decision]:
    if _is_blocked(earlier):
        return earlier if _is_blocked((yield from try_dry(request))) else (yield Send(request))
    if has_no_place(earlier):
        return (yield from send(follow_up(request, "begin", earlier.id).request))
    # Sending the request again would have it decided afresh, had it lost or expired.
    decision = yield from read_status(request, earlier)
    if request.get("begin"):
        if decision.status == "granted" and decision.executor is None:
            decision = yield follow_up(request, "begin", decision.id, amount=request.get("amount"))
        elif earlier.status == "running" and decision.status == "failed":
            decision = yield Send(request)
    return decision
