"""A record in memory, and the updates that are being merged into it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from rightofway.policy.admission import Denial
from rightofway.policy.conditions import Facts
from rightofway.policy.ladder import Comparison, Ladder, Rank
from rightofway.policy.model import Policy
from rightofway.policy.spec import RungSpec, Strategy
from rightofway.protocol.decisions import Status
from rightofway.protocol.records import UpdateRequest


class Writer(msgspec.Struct, omit_defaults=True):
    """The author of one update, as the ladder saw it."""

    id: str
    facts: Facts
    concern: str | None = None
    # The record's revision after this writer's update.
    revision: int = 0
    # Whether a reviewer chose this writer in a tie.
    picked: bool = False

    @property
    def name(self) -> str:
        return self.facts.caller

    @property
    def is_person(self) -> bool:
        return self.facts.source == "human"


class FieldState(msgspec.Struct, omit_defaults=True):
    """All that a field's next writer has to face. Its size is bounded, unlike the history's."""

    # The revisions at which the field was last written, last changed, and last cleared.
    written: int = 0
    changed: int = 0
    cleared: int = 0
    # The writers who sent the value that stands.
    backers: list[Writer] = []
    # The field's writers, except each that a later writer is at least as strong as.
    writers: list[Writer] = []
    # `writers` is complete only after this revision.
    horizon: int = 0


class Version(NamedTuple):
    """A field as it was at one revision."""

    value: Any = None
    writer: Writer | None = None
    is_human: bool = False


class Defeat(NamedTuple):
    # The `changed` of the value that won.
    at: int
    rule: str


class Loss(NamedTuple):
    """A value for the shadow."""

    field: str
    value: Any
    writer: Writer
    rule: str
    defeat: Defeat | None = None
    # Whether a person refused the value.
    is_refused: bool = False


class FieldVerdict(NamedTuple):
    """What becomes of one field of one update."""

    status: Status
    rule: str
    # The writer that the change lost to, or is tied with.
    rival: Writer | None = None
    tie: Comparison | None = None
    # If the change is done: what the field now holds, and whether that is only agreement.
    value: Any = None
    agrees: bool = False
    # Agreement that tells a reader nothing new, so it takes no revision.
    is_quiet: bool = False
    # If the change lost: whether that was to the value that stands.
    is_lasting: bool = False
    # If the change is done: the writers whose value it displaced.
    displaced: tuple[Writer, ...] = ()


@dataclass(eq=False)
class FieldChange:
    """One field of one update, while it is undecided."""

    field: str
    strategy: Strategy
    value: Any
    base: Version
    # The revision at which the author read the field.
    read_at: int = 0
    # Whether the change repeats the base's value, from a newer observation.
    is_echo: bool = False
    # How this author last lost with this value.
    defeat: Defeat | None = None
    # Why the change waits.
    wait: FieldVerdict | None = None
    # Whether the change has been in a tie, and so stays in the contest.
    has_tied: bool = False
    # The field's `written` when a reviewer approved this. A later write voids the approval.
    approved_at: int | None = None

    @property
    def is_tied(self) -> bool:
        return self.wait is not None and self.wait.tie is not None


@dataclass(eq=False)
class Edit:
    """One update. A field moves from `changes` to `outcomes` once it is decided."""

    request: UpdateRequest
    writer: Writer
    changes: dict[str, FieldChange] = field(default_factory=dict)
    outcomes: dict[str, FieldVerdict] = field(default_factory=dict)
    # Why the active policy cannot merge the update at all.
    denial: Denial | None = None
    # Whether the update has just arrived, so that its sender can be told of a mistake.
    is_new: bool = True
    # Whether the update is observed, and so writes even the fields that it would lose.
    is_observed: bool = False

    @property
    def standings(self) -> dict[str, FieldVerdict]:
        """Each field that has been judged, whether it is decided or waits."""
        return self.outcomes | {name: own.wait for name, own in self.changes.items() if own.wait}


class StoredRecord:
    """A loaded record. `contests` need only hold the fields that the edits in hand change."""

    def __init__(
        self, policy: Policy, resource: str, revision: int, values: dict[str, Any]
    ) -> None:
        self.ladder = policy.ladder_on(resource)
        self.resource = resource
        self.revision = revision
        self.values = values
        self.contests: dict[str, FieldState] = {}
        # The waiting updates, by arrival. Those on unrelated fields are not loaded.
        self.waiting: list[Edit] = []
        self.waiting_elsewhere = 0

        # What has happened to the record since it was loaded.
        self.versions: list[tuple[str, int, Version]] = []
        self.losses: list[Loss] = []
        self._ranks: dict[tuple[str, int, bool], Rank | None] = {}

    @cached_property
    def _freshness(self) -> Ladder:
        rung = RungSpec(id="freshness", compare="observation.sequence_number")
        return Ladder([rung, self.ladder.last.spec])

    def ladder_of(self, change: FieldChange) -> Ladder:
        return self._freshness if change.strategy == "freshest" else self.ladder

    def rank(self, change: FieldChange, writer: Writer) -> Rank | None:
        key = (writer.id, writer.revision, change.strategy == "freshest")
        if key not in self._ranks:
            self._ranks[key] = self.ladder_of(change).rank_or_none(writer.facts)
        return self._ranks[key]

    def compare(self, change: FieldChange, first: Writer, second: Writer) -> Comparison:
        return self.ladder_of(change).compare(self.rank(change, first), self.rank(change, second))

    def beaten(
        self, change: FieldChange, writer: Writer, others: Iterable[Writer]
    ) -> FieldVerdict | None:
        """The writer's loss on the highest rung, if one of `others` beats it."""
        wins = [
            (v, other) for other in others if (v := self.compare(change, other, writer)).sign > 0
        ]
        if not wins:
            return None
        place = self.ladder_of(change).rungs.index
        verdict, winner = min(wins, key=lambda win: place(win[0].rung))
        return FieldVerdict("lost", verdict.rung.id, winner)

    def tied(self, name: str) -> list[Edit]:
        """The updates that dispute this field, earliest first."""
        return [e for e in self.waiting if (change := e.changes.get(name)) and change.is_tied]
