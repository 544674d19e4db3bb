"""Giving and lifting instructions, and correcting a timeout. `books.gates` does the holding."""

from __future__ import annotations

from rightofway.books import instructions, reviews, tickets
from rightofway.books.tickets import Ticket
from rightofway.books.timeouts import FLOOR, Learnt, Threshold
from rightofway.books.turn import Answered, Due, Submitted, Turn
from rightofway.policy.admission import Denial
from rightofway.policy.model import Caller, Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Decision, Rebuff, ok
from rightofway.protocol.instructions import Correct, Instruct
from rightofway.store.base import WHOLE_WORLD, Lock, Reader
from rightofway.values.spelling import listing
from rightofway.values.times import format_duration


def locks(request: Request, policy: Policy) -> list[Lock]:
    return [WHOLE_WORLD]


def load(reader: Reader, turn: Turn) -> list[Ticket]:
    """The work that an instruction could hold or let go."""
    waiting = tickets.where(
        reader, "open_on IS NOT NULL AND (ready_for IS NOT NULL OR review IS NOT NULL)"
    )
    waking = tickets.where(reader, "due IS NOT NULL AND review IS NULL AND ready_for IS NULL")
    unbegun = [each for each in waiting if not each.has_begun]
    return unbegun + [each for each in waking if each.status == "pending"]


def step(turn: Turn, work: list[Ticket]) -> Decision | None:
    event, ticket = turn.event, turn.event.ticket
    assert ticket is not None
    if isinstance(event, Submitted) and isinstance(event.request, Correct):
        return _correct(turn, event.request, ticket, work)
    if isinstance(event, Submitted):
        _give(turn, ticket, event.caller)
    elif isinstance(event, Answered):
        reviews.conclude(turn, event, ())
    elif isinstance(event, Due):
        turn.move(ticket, "expired", "timeout", "The instruction's ttl is over.", "Nothing to do.")
    if ticket.status != "denied":
        covered = (w for w in work if instructions.holding([ticket], w.request, w.executor))
        turn.recheck(each.id for each in covered)
    return None


def _give(turn: Turn, ticket: Ticket, caller: Caller) -> None:
    request = ticket.request
    assert isinstance(request, Instruct)
    if not caller.is_person and caller.role not in turn.policy.spec.escalation.instructors:
        message = f"{caller.name} may not instruct: its role is not in escalation.instructors."
        turn.deny(ticket, Denial("not_allowed", message, "Ask a person to give the instruction."))
        return
    work = listing(request.actions or ["all work"])
    but = f" except {listing(request.exceptions)}" if request.exceptions else ""
    turn.move(
        ticket,
        "granted",
        "unopposed",
        f"{listing(request.to)} must hold {work}{but}.",
        "Cancel it when they may go on.",
        expires=None if request.ttl is None else turn.now + request.ttl,
    )


def _correct(turn: Turn, request: Correct, ticket: Ticket, work: list[Ticket]) -> Decision:
    is_instruction = isinstance(ticket.request, Instruct)
    subject = f"instructor:{ticket.author}" if is_instruction else ticket.waited_on
    subjects = [ticket.request.about or ticket.id]
    message = f"The decision on {ticket.id} is recorded as wrong."
    if request.wait is None:
        turn.log("correct", subjects)
        return ok(message, id=ticket.id)
    if subject is None:
        raise Rebuff(
            "error",
            "wrong_state",
            f"{ticket.id} never waited for anyone, so it has no timeout to change.",
            "Leave `wait` out, or name a request that waited.",
        )
    turn.save(Learnt(subject, Threshold(request.wait, "correction", 1)))
    turn.log("correct", subjects, subject=subject)
    turn.recheck(each.id for each in work if each.review and each.waited_on == subject)
    what, _, name = subject.partition(":")
    queue = turn.policy.queue(name if what == "queue" else "instructions")
    if (queue.timeout or queue.usual) != "calibrated":
        cure = f"The queue {queue.name} has a fixed timeout: set it to `calibrated` to use this."
        return ok(message, cure, id=ticket.id)
    wait = format_duration(max(request.wait, FLOOR))
    return ok(f"The timeout for the {what} {name} is now {wait}.", id=ticket.id)
