"""Decides a booking. The first comer gets the slot, and holds it while a gate keeps it waiting."""

from __future__ import annotations

import msgspec

from rightofway.handlers.bookings.sql import Free, Succeed, Take
from rightofway.handlers.bookings.state import BookingPage, BookingState, replaced_id, terms
from rightofway.policy.admission import Denial
from rightofway.protocol.bookings import BookRequest
from rightofway.protocol.decisions import AbortRequest, Decision, Rival, Slot, paged
from rightofway.protocol.writeups import write_up
from rightofway.state import gates, reviews
from rightofway.state.context import Answered, Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.values.times import format_time

# A person's no covers a booking's times: the mark's name goes on with `START/END`.
_REFUSAL = ":book:"


def book_slot(effects: Effects, state: BookingState) -> None:
    event, ticket = effects.context.event, effects.context.event.ticket
    assert ticket is not None
    book = terms(ticket)
    if isinstance(event, Submitted):
        ticket.decision.start, ticket.decision.end = book.start, book.end
        _check_move(book, state)
        if state.overlapping and not effects.context.observes(book):
            _lose(effects, ticket, state)
            return
        effects.save(Take(ticket, is_doubled=bool(state.overlapping)))
    refusal = "{}{}/{}".format(_REFUSAL, *book.span)
    if not isinstance(event, Answered) or reviews.conclude(effects, event, [refusal]):
        _advance(effects, ticket)
    if ticket.status not in ("granted", "pending"):
        effects.save(Free(ticket))
    # The old booking may have been cancelled meanwhile, and its key used for another.
    old, slot = state.old, state.old_slot
    if old and slot and (isinstance(event, Submitted) or slot.successor == ticket.id):
        _follow_move(effects, ticket, old)


def _check_move(book: BookRequest, state: BookingState) -> None:
    old, old_id = state.old, replaced_id(book)
    if old_id is None:
        return
    if old is None or not isinstance(old.request, BookRequest) or old.request.person != book.person:
        message = f"There is no booking {old_id} to replace."
        raise AbortRequest(
            "error", "not_found", message, "`replaces` is the key of your own booking."
        )
    if state.old_slot is None:
        message = f"{old_id} is {old.status}, so it has no slot to move."
        raise AbortRequest("error", "wrong_state", message, "Leave `replaces` out to book anew.")
    is_itself_moving = old.status == "pending" and old.request.replaces is not None
    if moving := state.old_slot.successor or (old_id if is_itself_moving else None):
        message = f"The move {moving} is still waiting for a review."
        raise AbortRequest("error", "wrong_state", message, "Cancel it, or wait for its answer.")


def _advance(effects: Effects, ticket: Ticket) -> None:
    admitted, book = effects.context.admit(ticket), terms(ticket)
    if isinstance(admitted, Denial):
        effects.deny(ticket, admitted)
    elif gates.clear(effects, ticket, admitted, _refused_before(effects.context, book)):
        message = f"{book.resource} is booked from {book.start} to {book.end}."
        next = "Cancel it if you no longer need it, or move it with `replaces`."
        effects.move(ticket, "granted", ticket.grant_rule, message, next)


def _refused_before(context: Context, book: BookRequest) -> str | None:
    start, end = book.span
    for name, refused in sorted(context.marks.refusals().items()):
        if name.startswith(_REFUSAL):
            starts, ends = map(int, name.removeprefix(_REFUSAL).split("/"))
            if starts < end and start < ends:
                return refused
    return None


def _follow_move(effects: Effects, ticket: Ticket, old: Ticket) -> None:
    if ticket.status != "granted":
        effects.save(Succeed(old, ticket.id if ticket.status == "pending" else None))
        return
    effects.save(Free(old))
    message = f"It was moved, and is now {ticket.id}."
    effects.move(old, "cancelled", "replaced", message, f"Use {ticket.id} from now on.")


def _lose(effects: Effects, ticket: Ticket, state: BookingState) -> None:
    book, first = terms(ticket), state.overlapping[0]
    (start, end), theirs = book.span, terms(first)
    free = Slot(start=format_time(state.next_free), end=format_time(state.next_free + end - start))
    kept = f" {replaced_id(book)} stays as it was." if book.replaces else ""
    effects.move(
        ticket,
        "lost",
        "overlap",
        f"{first.author} has {book.resource} from {theirs.start} to {theirs.end}.",
        f"The next free slot of this length is from {free.start} to {free.end}.{kept}",
        rivals=[_as_rival(each) for each in state.overlapping],
        writeup=write_up(theirs, book, "overlap"),
    )
    ticket.decision.suggestion = free


def _as_rival(ticket: Ticket) -> Rival:
    book = terms(ticket)
    return msgspec.structs.replace(
        ticket.as_rival(), resource=book.resource, start=book.start, end=book.end
    )


def show(page: BookingPage) -> Decision:
    count = len(page.bookings)
    return paged(
        f"{count} {'slot is' if count == 1 else 'slots are'} taken.",
        page.cursor,
        bookings=[_as_rival(each) for each in page.bookings],
    )
