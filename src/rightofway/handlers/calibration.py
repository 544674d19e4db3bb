"""Teaches the store how long to wait, from a correction or from imported history."""

from __future__ import annotations

from rightofway.policy.model import Caller, Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import NOTHING_TO_DO, AbortRequest, Decision, ok
from rightofway.protocol.reviews import CalibrateRequest, CorrectRequest, InstructRequest
from rightofway.state import reviews, tickets, timeouts
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.state.timeouts import Imported, Learnt, ReviewWait, Threshold
from rightofway.store.base import WHOLE_WORLD, Lock, Reader
from rightofway.values.text import counted, listing
from rightofway.values.times import format_duration


def locks(request: Request, policy: Policy) -> list[Lock]:
    return [WHOLE_WORLD]


def load(reader: Reader, context: Context) -> list[Ticket]:
    """The open reviews that a correction could move."""
    return [] if context.event.ticket is None else tickets.where(reader, "review IS NOT NULL")


def step(effects: Effects, in_review: list[Ticket]) -> Decision:
    context = effects.context
    assert isinstance(context.event, Submitted)
    request, ticket = context.event.request, context.event.ticket
    if isinstance(request, CalibrateRequest):
        return _import(effects, request)
    assert isinstance(request, CorrectRequest) and ticket is not None
    _check_may_correct(context.policy, context.event.caller, ticket)
    others = [each for each in in_review if each.id != ticket.id]
    return _correct(effects, request, ticket, others)


def _check_may_correct(policy: Policy, caller: Caller, ticket: Ticket) -> None:
    """An agent may correct only its own instructions, and the work that they have held."""
    if caller.is_person:
        return
    is_own = ticket.waited_on == f"instructor:{caller.name}"
    if isinstance(ticket.request, InstructRequest):
        is_own = reviews.is_caller(caller, ticket, ticket.author)
    if not (is_own and caller.role in policy.spec.escalation.instructors):
        message = (
            f"{caller.name} may not correct {ticket.id}: an agent may correct only its own "
            "instructions, and only while it may instruct."
        )
        raise AbortRequest("denied", "not_allowed", message, "Ask a person.")


def _correct(
    effects: Effects, request: CorrectRequest, ticket: Ticket, others: list[Ticket]
) -> Decision:
    is_instruction = isinstance(ticket.request, InstructRequest)
    message = f"The decision on {ticket.id} is recorded as wrong"
    next = NOTHING_TO_DO
    if ticket.offered and ticket.status == "granted":
        next = "It has not begun yet: `cancel` it if it should not."
    effects.touch(ticket)
    if request.wait is None:
        return ok(f"{message}.", next, id=ticket.id)
    subject = f"instructor:{ticket.author}" if is_instruction else ticket.waited_on
    if subject is None:
        raise AbortRequest(
            "error",
            "wrong_state",
            f"{ticket.id} never waited for anyone, so it has no timeout to change.",
            "Leave `wait` out, or name a request that waited.",
        )
    threshold = Threshold(request.wait, "correction", 1).bounded()
    effects.learn(subject, Learnt(subject, threshold))
    effects.touch(ticket, subject=subject)
    if cure := _not_in_use(effects.context.policy, subject):
        return ok(f"{message}.", cure, id=ticket.id)
    effects.context.thresholds[subject] = threshold
    for each in (ticket, *others):
        if each.waited_on == subject:
            _reschedule(effects, each)
    wait = format_duration(threshold.length)
    message += f", and the timeout for the {subject.replace(':', ' ', 1)} is now {wait}."
    return ok(message, next, id=ticket.id)


def _reschedule(effects: Effects, ticket: Ticket) -> None:
    review = ticket.review
    if review is None or review.basis in ("ttl", "policy"):
        return
    reviews.schedule(effects.context, review)
    # A deadline that the correction puts in the past takes effect now, and is not backdated.
    review.deadline, review.overdue = max(review.deadline or 0, effects.context.now), False
    reviews.attach(effects, ticket, review, "rescheduled")


def _not_in_use(policy: Policy, subject: str) -> str | None:
    if timeouts.is_calibrated(policy, subject):
        return None
    name = timeouts.queue_of(policy, subject).name
    return f"The queue {name} has a fixed timeout: give it `timeout: calibrated` to use this."


def _import(effects: Effects, request: CalibrateRequest) -> Decision:
    subject, counts = request.subject, []
    if unknown := timeouts.unknown(effects.context.policy, subject):
        raise AbortRequest("error", "not_found", *unknown)
    if request.waits is not None:
        waits = [
            ReviewWait(
                subject, None, int(wait.length), "answered" if wait.answered else "unanswered"
            )
            for wait in request.waits
        ]
        effects.learn(subject, Imported(subject, waits))
        unanswered = sum(not wait.answered for wait in request.waits)
        counts.append(f"{counted(len(waits), 'wait')} ({unanswered} unanswered)")
    if request.spells is not None:
        effects.learn(subject, Learnt(subject, timeouts.from_spells(request.spells)))
        counts.append(f"{counted(len(request.spells), 'spell')} of work")
    effects.log("calibrate", [subject], subject=subject)
    message = (
        f"The imported history of the {subject.replace(':', ' ', 1)} is now {listing(counts)}."
    )
    return ok(message, _not_in_use(effects.context.policy, subject) or NOTHING_TO_DO)
