"""`Effects`: what a step has decided.

A step does no I/O. It changes the tickets and marks that were loaded for it, and collects here
everything to be saved and logged. The engine then writes all of it in one transaction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import msgspec

from rightofway.policy.admission import Denial
from rightofway.protocol.decisions import Rival, Status, Writeup
from rightofway.protocol.writeups import write_off
from rightofway.state import transitions
from rightofway.state.context import INSTRUCTION_CANCELLED, Context
from rightofway.state.tickets import Review, Ticket
from rightofway.state.timeouts import Ending, ReviewWait
from rightofway.store.base import Reader, Transaction
from rightofway.values.times import format_time


class Write(Protocol):
    def save(self, tx: Transaction) -> None: ...


# Yields the ids of tickets to decide again. Each is decided before the next is looked for.
Search = Callable[[Reader], Iterator[str]]


class LogNote(msgspec.Struct):
    """A log entry about something that has no ticket."""

    type: str
    subjects: Sequence[str]
    details: dict[str, Any]
    effective: int | None = None


class Effects(msgspec.Struct):
    # What the step reads.
    context: Context
    # The tickets to save and log, and the extra fields of their log entries, by ticket id.
    touched: dict[str, Ticket] = {}
    details: dict[str, dict[str, Any]] = {}
    # Ticket id -> a shorter form of it, to log and, once it is closed, to save. The handler's
    # `refresh` restores it.
    abridged: dict[str, Ticket] = {}
    # Rows to write and entries to log, other than tickets.
    changes: list[Write] = []
    notes: list[LogNote] = []
    # The ids of the tickets to decide again after this step.
    rechecks: list[str | Search] = []
    # Ticket id -> the id of a refused request like it, which the engine reads into `earlier`.
    repeats: dict[str, str] = {}
    # Review id -> how long the review has waited.
    waits: dict[str, ReviewWait] = {}
    # Queue or instructor -> the rows that may move its calibrated timeout.
    calibration_samples: dict[str, list[Write]] = {}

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
        if ticket.status == "running":
            ticket.ended = self.context.now
        transitions.set_status(ticket, status)
        decision.rule = rule
        decision.message, decision.next = message, next
        decision.rivals, decision.writeup = rivals, writeup
        decision.policy_version = self.context.policy.version
        ticket.wake = decision.room_at = None
        self.expire_at(ticket, expires)

    def lose(
        self,
        ticket: Ticket,
        rule: str,
        message: str,
        next: str,
        rivals: list[Rival],
        owner: str | None,
    ) -> None:
        """Ends a ticket that these rivals keep out. Its message is also its write-up."""
        concern = ticket.request.concern_text
        writeup = Writeup(decision=message, rule=rule, concern=concern, owner=owner)
        self.move(ticket, "lost", rule, message, next, rivals=rivals, writeup=writeup)

    def deny(self, ticket: Ticket, denial: Denial) -> None:
        self.move(ticket, "denied", *denial)
        self.write_off(ticket)

    def write_off(self, ticket: Ticket) -> None:
        """Writes up a stopped ticket, if its op keeps the concern even where no rival won."""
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
        until = until or self.context.now
        is_usual = review.type != "unknown" and review.rule != "single_writer"
        # Nobody is expected to answer an instruction that ends by itself.
        was_awaited = review.opened < until and review.basis != "ttl"
        if is_usual and (ending == "answered" or was_awaited):
            wait = ReviewWait(subject_of(review), review.id, until - review.since, ending)
            self.waits.setdefault(review.id, wait)

    def learn(self, subject: str, sample: Write) -> None:
        """Saves a change that may move a calibrated timeout."""
        self.calibration_samples.setdefault(subject, []).append(sample)

    def save(self, change: Write) -> None:
        self.changes.append(change)

    def log(self, type: str, subjects: Sequence[str], **details: Any) -> None:
        """Logs something that has no ticket. Use the op as `type` for the request's own entry."""
        self.notes.append(LogNote(type, subjects, details))

    def recheck(self, ticket_ids: Iterable[str]) -> None:
        """Has these tickets decided again, after this step and in the same transaction."""
        self.rechecks.extend(ticket_ids)

    def recheck_found(self, search: Search) -> None:
        """Rechecks tickets one by one, where each outcome can spare the rest their recheck."""
        self.rechecks.append(search)


def subject_of(review: Review) -> str:
    """The queue or instructor whose response times a review counts towards."""
    if review.instructor is not None and review.queue == "instructions":
        return f"instructor:{review.instructor}"
    return f"queue:{review.queue}"
