"""A policy's queues, with their defaults, and the targets that each one notifies."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec

from rightofway.policy.ladder import Rung
from rightofway.policy.spec import PolicySpec, QueueSpec, RungSpec
from rightofway.policy.yaml_document import Place
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest
from rightofway.values.levels import LEVELS, Level
from rightofway.values.times import MINUTE, Duration

APPROVALS = "approvals"
INSTRUCTIONS = "instructions"
MANAGER = "manager"
ENDINGS = ("expire", "wait", "proceed")


class Queue(NamedTuple):
    name: str
    # None means any approver or admin.
    answered_by: list[str] | None = None
    signatures: int = 1
    # None means the timeout of the rung that sent the tie, else `usual`.
    timeout: Literal["calibrated", "never"] | Duration | None = None
    usual: Literal["calibrated"] | Duration | None = None
    on_timeout: str = "expire"
    self_approval: bool = False
    notify: tuple[str, ...] = ()
    notify_params: bool = False
    timeout_by_urgency: tuple[tuple[Level, Duration], ...] = ()

    def urgent_timeout(self, urgency: Level) -> int | None:
        """The shortest timeout that is set for this urgency or a lower one."""
        reached = LEVELS[: LEVELS.index(urgency) + 1]
        return min(
            (int(t) for level, t in self.timeout_by_urgency if level in reached), default=None
        )


def written_ladders(spec: PolicySpec) -> Iterator[tuple[Place, list[RungSpec]]]:
    """Each ladder that is written in the file, with its place."""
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
            timeout_by_urgency=tuple(own.timeout_by_urgency.items()),
        )
    return queues


_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*(?=://)")
_VARIABLE = re.compile(r"env: *([A-Za-z_][A-Za-z0-9_]*)")


class Target(msgspec.Struct, frozen=True):
    # The target's name in the store and in messages. It holds no secret.
    label: str
    address: str
    variable: str | None
    # The one person who reads the target. Without one, it counts as shared.
    person: str | None

    def __repr__(self) -> str:
        """Leaves out the address, which may hold a secret."""
        return f"Target({self.label!r})"

    def check(self) -> None:
        if self.variable is None and scheme_of(self.address) is None:
            raise InvalidValueError(
                "Write env:NAME or a URL, with PERSON= before it if only that person reads it."
            )


def scheme_of(address: str) -> str | None:
    found = _SCHEME.match(address)
    return found and found[0].lower()


def parse_target(entry: str) -> Target:
    person, equals, address = (part.strip() for part in entry.partition("="))
    if not equals or ":" in person:
        person, address = "", entry.strip()
    named = _VARIABLE.fullmatch(address)
    label = f"env:{named[1]}" if named else f"{scheme_of(address) or 'url'} {digest(address)[:8]}"
    if person and (named or scheme_of(address)):
        label = f"{person}={label}"
    return Target(label, address, named and named[1], person or None)


def targets_of(queues: Iterable[Queue]) -> dict[str, Target]:
    """The queues' notification targets by label, each once."""
    return {target.label: target for queue in queues for target in map(parse_target, queue.notify)}
