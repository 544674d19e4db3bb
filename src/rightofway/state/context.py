"""A turn: one event, what is known around it, and what its step has decided so far.

A step reads nothing else and does no I/O. The engine saves and logs what the turn collected, in
one transaction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Protocol

import msgspec

from rightofway.policy import admission
from rightofway.policy.admission import Admitted, Denial
from rightofway.policy.conditions import Facts
from rightofway.policy.model import Caller, Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Decision, Rival, Status, Writeup
from rightofway.protocol.writeups import write_off
from rightofway.state.resources import ResourceState
from rightofway.state.tickets import Review, Ticket
from rightofway.state.timeouts import Ending, Threshold, Wait
from rightofway.store.base import RESOURCE, Lock, Reader, Transaction
from rightofway.values.times import format_time

ReviewOutcome = Literal["approved", "proceed", "rejected", "expired", "cancelled"]
# How a review ends when the instruction behind it does.
INSTRUCTION_CANCELLED = "instruction_cancelled"
INSTRUCTION_EXPIRED = "instruction_expired"


class Submitted(msgspec.Struct):
    """`ticket` is new if the request is `Filed`, and the one that it names if a `FollowUp`."""

    request: Request
    caller: Caller
    ticket: Ticket | None
    # Whether the store has never had a ticket with that id.
    is_first: bool = False


class Answered(msgspec.Struct):
    """A review ended, by an answer or a timeout, or the ticket was cancelled."""

    ticket: Ticket
    verdict: ReviewOutcome
    review: Review | None
    by: Caller | None = None
    reason: str | None = None


class Due(msgspec.Struct):
    """The ticket's `expires` or `wake` has come."""

    ticket: Ticket


class Rechecked(msgspec.Struct):
    """Something that the ticket depends on has changed."""

    ticket: Ticket


Event = Submitted | Answered | Due | Rechecked


class Write(Protocol):
    def save(self, tx: Transaction) -> None: ...


class LogNote(msgspec.Struct):
    """A log entry about something that has no ticket."""

    type: str
    subjects: Sequence[str]
    details: dict[str, Any]
    effective: int | None = None


class Turn(msgspec.Struct):
    policy: Policy
    event: Event
    # For a deadline, this is the deadline.
    now: int
    store_id: str
    simulated: bool = False
    dry_run: bool = False

    # Loaded by the engine, for the resource or topic that the event is about.
    marks: ResourceState = msgspec.field(default_factory=ResourceState)
    other_marks: list[ResourceState] = []
    precedent: str | None = None
    instructions: list[Ticket] = []
    thresholds: dict[str, Threshold] = {}

    # What the step has decided.
    touched: dict[str, Ticket] = {}
    details: dict[str, dict[str, Any]] = {}
    changes: list[Write] = []
    notes: list[LogNote] = []
    rechecks: list[str] = []
    # Review id -> how long it has waited.
    waits: dict[str, Wait] = {}
    calibration_samples: dict[str, list[Write]] = {}

    _admissions: dict[str, Admitted | Denial] = {}

    def facts(self, request: Request) -> list[Facts]:
        """One set for each resource that the request names, and at least one."""
        policy, owner = self.policy, self.marks.owner
        own = self.event.ticket
        arrived = own.arrived if own is not None and own.request is request else self.now
        first = admission.gather_facts(
            policy, request, owner=owner, precedent=self.precedent, arrived=arrived
        )
        if len(request.targets) < 2:
            return [first]
        owners = {marks.resource: marks.owner for marks in self.other_marks}
        others = (
            admission.gather_facts(policy, request, resource=each, owner=owners.get(each))
            for each in request.targets[1:]
        )
        return [first, *others]

    def every_marks(self) -> list[ResourceState]:
        """Those of each resource that the event's request names."""
        return [self.marks, *self.other_marks]

    def admit(self, ticket: Ticket) -> Admitted | Denial:
        """What the active policy says of the ticket's request."""
        found = self._admissions.get(ticket.id)
        if found is None:
            facts = self.facts(ticket.request)
            found = admission.admit(self.policy, ticket.request, facts)
            self._admissions[ticket.id] = found
        return found

    def touch(self, ticket: Ticket, **details: Any) -> None:
        """Has the ticket saved and logged, with `details` in its entry."""
        self.touched[ticket.id] = ticket
        if details:
            self.details.setdefault(ticket.id, {}).update(details)

    def record(self, ticket: Ticket, name: str, item: Any) -> None:
        """Adds to a list in the ticket's entry."""
        self.touched[ticket.id] = ticket
        self.details.setdefault(ticket.id, {}).setdefault(name, []).append(item)

    def move(
        self,
        ticket: Ticket,
        status: Status,
        rule: str,
        message: str,
        next: str,
        *,
        expires: int | None = None,
        rivals: list[Rival] | None = None,
        writeup: Writeup | None = None,
    ) -> None:
        """Gives a ticket a new state. That ends its review and its timers."""
        if ticket.review is not None:
            self.end_review(ticket, "withdrawn")
        decision = ticket.decision
        decision.status, decision.rule = status, rule
        decision.message, decision.next = message, next
        decision.rivals, decision.writeup = rivals, writeup
        decision.policy_version = self.policy.version
        ticket.wake = None
        self.expire_at(ticket, expires)

    def deny(self, ticket: Ticket, denial: Denial) -> None:
        self.move(ticket, "denied", *denial)
        self.write_off(ticket)

    def write_off(self, ticket: Ticket) -> None:
        """For a ticket that a rule, a reviewer or a deadline has stopped."""
        if ticket.request.always_written_up:
            decision = ticket.decision
            decision.writeup = write_off(ticket.request, decision.rule, decision.message)

    def expire_at(self, ticket: Ticket, expires: int | None) -> None:
        ticket.expires = expires
        ticket.decision.expires = None if expires is None else format_time(expires)
        self.touched[ticket.id] = ticket

    def end_review(self, ticket: Ticket, how: str, by: str | None = None) -> None:
        review = ticket.review
        if review is None:
            return
        ticket.review = ticket.decision.review = None
        self.log_review(ticket, review, how, by)
        if by is not None or how == INSTRUCTION_CANCELLED:
            self.count_wait(review, "answered")
        elif how != "withdrawn" or review.overdue:
            self.count_wait(review, "unanswered")
        elif review.type != "tie":
            # A tie is withdrawn whenever its members change, and its wait goes on.
            self.count_wait(review, "withdrawn")

    def log_review(self, ticket: Ticket, review: Review, what: str, by: str | None = None) -> None:
        entry = {
            "event": what,
            "id": review.id,
            "type": review.type,
            "rule": review.rule,
            "gate": review.gate,
            "rung": review.rung,
            "queue": review.queue,
            "instructor": review.instructor,
            "by": by,
            "opened": format_time(review.opened),
            "deadline": review.deadline and format_time(review.deadline),
            "timeout_seconds": review.timeout and review.timeout // 1_000_000,
            "basis": review.basis,
        }
        self.record(ticket, "reviews", {k: v for k, v in entry.items() if v is not None})

    def count_wait(self, review: Review, ending: Ending, until: int | None = None) -> None:
        until = until or self.now
        is_usual = review.type != "unknown" and review.rule != "single_writer"
        # Nobody is expected to answer an instruction that ends by itself.
        was_awaited = review.opened < until and review.basis != "ttl"
        if is_usual and (ending == "answered" or was_awaited):
            wait = Wait(subject_of(review), review.id, until - review.since, ending)
            self.waits.setdefault(review.id, wait)

    def learn(self, subject: str, lesson: Write) -> None:
        """Saves a change that may move a calibrated timeout."""
        self.calibration_samples.setdefault(subject, []).append(lesson)

    def save(self, change: Write) -> None:
        self.changes.append(change)

    def log(self, type: str, subjects: Sequence[str], **details: Any) -> None:
        """Logs something that has no ticket. Use the op as `type` for the request's own entry."""
        self.notes.append(LogNote(type, subjects, details))

    def recheck(self, ticket_ids: Iterable[str]) -> None:
        """Has the engine look at these again, after this step and in the same transaction."""
        self.rechecks.extend(ticket_ids)


def subject_of(review: Review) -> str:
    """Whose response times a review counts towards."""
    if review.instructor is not None and review.queue == "instructions":
        return f"instructor:{review.instructor}"
    return f"queue:{review.queue}"


def resource_locks(request: Request, policy: Policy) -> list[Lock]:
    """The usual `locks`: what the request is about. Paths can overlap, so they lock their kind."""
    locks = []
    for resource in request.targets:
        kind = policy.kind_of(resource)
        locks.append((RESOURCE, kind.name if kind and kind.paths else resource))
    if not locks and (about := request.filed_under) is not None:
        locks.append((RESOURCE, about))
    return locks


# A kind whose closed tickets can change state untouched also has a `refresh`. Before a ticket is
# shown, that brings its decision up to date. What it returns only saves work, and is not logged.
Refresh = Callable[[Reader, Policy, Ticket], Sequence[Write]]


class Handler(Protocol):
    """What the engine needs of a kind. A module with these three functions is one.

    It may also have `read_ahead(reader, request, policy)`, which asks the queries that `load`
    usually will, so that they share a round trip with the locks.
    """

    def locks(self, request: Request, policy: Policy) -> list[Lock]:
        """What to lock for this request, or for any later event on its ticket."""

    def load(self, reader: Reader, turn: Turn) -> Any:
        """Reads all the state that `step` needs. A further lock may start the request again."""

    def step(self, turn: Turn, state: Any) -> Decision | None:
        """Decides, with no I/O. None stands for the state of the event's ticket."""
