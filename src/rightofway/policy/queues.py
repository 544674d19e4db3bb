"""The queues of a policy, with their defaults and the built-in ones filled in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from rightofway.policy.document import Place
from rightofway.policy.ladder import Rung
from rightofway.policy.spec import PolicySpec, QueueSpec, RungSpec
from rightofway.values.times import MINUTE, Duration

APPROVALS = "approvals"
INSTRUCTIONS = "instructions"
MANAGER = "manager"
ENDINGS = ("expire", "wait", "proceed")


class Queue(NamedTuple):
    name: str
    # None: any approver or admin.
    answered_by: list[str] | None = None
    signatures: int = 1
    # None: the timeout of the rung that sent the tie, else `usual`.
    timeout: Literal["calibrated", "never"] | Duration | None = None
    usual: Literal["calibrated"] | Duration | None = None
    on_timeout: str = "expire"
    self_approval: bool = False
    notify: tuple[str, ...] = ()
    notify_params: bool = False


def written_ladders(spec: PolicySpec) -> Iterator[tuple[Place, list[RungSpec]]]:
    """Each ladder that the file spells out, and where."""
    yield ("ladder",), spec.ladder
    for name, kind in spec.scope.kinds.items():
        if kind.ladder is not None:
            yield ("scope", "resources", name, "ladder"), kind.ladder
    if spec.escalation.dispute_ladder is not None:
        yield ("escalation", "dispute_ladder"), spec.escalation.dispute_ladder
    if spec.merge.memory.ladder is not None:
        yield ("merge", "memory", "ladder"), spec.merge.memory.ladder


def build_queues(spec: PolicySpec) -> dict[str, Queue]:
    manager, last = spec.escalation.manager, spec.ladder[-1].queue
    queues = {
        APPROVALS: Queue(APPROVALS),
        INSTRUCTIONS: Queue(INSTRUCTIONS, usual="calibrated", on_timeout="wait"),
        MANAGER: Queue(
            MANAGER,
            answered_by=[manager] if manager else None,
            usual=Duration(30 * MINUTE),
            on_timeout=last if last and last != MANAGER else "expire",
        ),
    }
    timeouts: dict[str, Duration | None] = {}
    for _, ladder in written_ladders(spec):
        for rung in ladder:
            if rung.queue is not None and rung.timeout_minutes is not None:
                timed = RungSpec(id=rung.id, timeout_minutes=rung.timeout_minutes)
                timeouts.setdefault(rung.queue, Rung(timed).timeout)
    written = spec.escalation.queues
    if written is None:
        written = dict.fromkeys(timeouts, QueueSpec())
    for name, own in written.items():
        base = queues.get(name, Queue(name))
        queues[name] = Queue(
            name,
            answered_by=base.answered_by if own.answered_by is None else own.answered_by,
            signatures=own.signatures,
            timeout=own.timeout,
            usual=base.usual or timeouts.get(name),
            on_timeout=own.on_timeout or base.on_timeout,
            self_approval=own.self_approval,
            notify=tuple(own.notify),
            notify_params=own.notify_params,
        )
    return queues
