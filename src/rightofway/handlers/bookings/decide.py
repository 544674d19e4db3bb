"""Decides a booking. The first comer gets the slot, and holds it while a gate keeps it waiting."""

from __future__ import annotations

import msgspec

from rightofway.handlers.bookings.sql import Free, Succeed, Take
from rightofway.handlers.bookings.state import (
    REOPENED,
    BookingPage,
    BookingState,
    Calendar,
    OutsideEvent,
    Overlap,
    Taken,
    replaced_id,
    terms,
)
from rightofway.policy.admission import Denial
from rightofway.policy.gates import Gate
from rightofway.protocol.bookings import BookRequest
from rightofway.protocol.decisions import AbortRequest, Decision, Rival, Slot, Writeup, paged
from rightofway.protocol.writeups import describe, write_up
from rightofway.state import gates, reviews
from rightofway.state.context import Answered, Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.values import limits
from rightofway.values.text import listing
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
        if book.resources:
            ticket.decision.resources = book.resources
        if book.displace and book.person is None:
            message = "Only a person may take a slot from a booking."
            effects.deny(ticket, Denial("not_allowed", message, "Leave `displace` out."))
            return
        staying = [each for each in state.overlapping if not _gives_way(each, book)]
        if (staying or state.events) and not effects.context.observes(book):
            _lose(effects, ticket, staying, state)
            return
        moved = state.old_slot
        series = moved.series if moved else f"{ticket.id}@{ticket.arrived}"
        effects.save(Take(ticket, bool(state.overlapping), series, moved.moves + 1 if moved else 0))
    refusal = "{}{}/{}".format(_REFUSAL, *book.span)
    if not isinstance(event, Answered) or reviews.conclude(effects, event, [refusal]):
        _advance(effects, ticket, state)
    if ticket.status not in ("granted", "pending"):
        effects.save(Free(ticket))
    elif ticket.status == "granted":
        for each in state.overlapping:
            if _gives_way(each, book):
                _displace(effects, each, ticket)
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
    is_undecided = old.status == "pending" and REOPENED not in old.notes
    is_itself_moving = is_undecided and old.request.replaces is not None
    if moving := state.old_slot.successor or (old_id if is_itself_moving else None):
        message = f"The move {moving} is still waiting for a review."
        raise AbortRequest("error", "wrong_state", message, "Cancel it, or wait for its answer.")


def _advance(effects: Effects, ticket: Ticket, state: BookingState) -> None:
    context, book = effects.context, terms(ticket)
    doubts = [] if context.observes(book) else _calendar_gates(ticket, state)
    if REOPENED in ticket.notes:
        # The booking has been granted, so the policy is not asked about it again.
        is_clear = all(
            gates.hold(effects, ticket, gate, later=[(later, None) for later in doubts[n + 1 :]])
            for n, gate in enumerate(doubts)
        )
    elif isinstance(admitted := context.admit(ticket), Denial):
        effects.deny(ticket, admitted)
        return
    else:
        refused = _refused_before(context, book)
        is_clear = gates.clear(effects, ticket, admitted, refused, last=doubts)
    if is_clear:
        verb = "are" if book.resources else "is"
        message = f"{listing(book.targets)} {verb} booked from {book.start} to {book.end}."
        next = "Cancel it if you no longer need it, or move it with `replaces`."
        effects.move(ticket, "granted", ticket.grant_rule, message, next)


def _calendar_gates(ticket: Ticket, state: BookingState) -> list[Gate]:
    """The questions that imported calendars raise about a booking that holds its slot."""
    book, found = terms(ticket), {}
    for event in state.events:
        token = f"outside_event:{event.resource}:{event.starts}/{event.ends}"
        reason = f"{_busy(event)}, and an approval keeps the booking all the same"
        found[token] = Gate("outside_event", reason, token=token, may_proceed=False)
    start, end = book.span
    for calendar in () if book.displace or REOPENED in ticket.notes else state.calendars:
        if start < calendar.starts or calendar.ends < end:
            reason = (
                f"the calendar {calendar.source} of {calendar.resource} is "
                f"{_known_period(calendar, end)}, so the time may not be free"
            )
            return [*found.values(), Gate("past_horizon", reason, may_proceed=False)]
    return list(found.values())


def _known_period(calendar: Calendar, end: int) -> str:
    if calendar.starts == calendar.ends:
        return "erased"
    if calendar.ends < end:
        return f"imported only up to {format_time(calendar.ends)}"
    return f"imported only from {format_time(calendar.starts)}"


def _busy(event: OutsideEvent) -> str:
    start, end = format_time(event.starts), format_time(event.ends)
    return f"{event.resource} has an outside event from {start} to {end}"


def _refused_before(context: Context, book: BookRequest) -> str | None:
    start, end = book.span
    refusals = (each for marks in context.every_marks() for each in marks.refusals().items())
    for name, refused in sorted(refusals):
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


def _gives_way(overlap: Overlap, book: BookRequest) -> bool:
    return book.displace and overlap.ticket.request.person is None


def _displace(effects: Effects, overlap: Overlap, taker: Ticket) -> None:
    ticket, book = overlap.ticket, terms(taker)
    effects.save(Free(ticket))
    if overlap.old is not None:
        effects.save(Succeed(overlap.old, None))
    effects.move(
        ticket,
        "lost",
        "displaced",
        f"{taker.author} took {overlap.resource} from {book.start} to {book.end}.",
        _suggest(ticket, overlap.next_free),
        rivals=[_as_rival(taker, overlap.resource)],
        writeup=write_up(book, ticket.request, "displaced"),
    )


def _lose(effects: Effects, ticket: Ticket, staying: list[Overlap], state: BookingState) -> None:
    book = terms(ticket)
    if staying:
        first, theirs = staying[0], terms(staying[0].ticket)
        message = f"{theirs.caller} has {first.resource} from {theirs.start} to {theirs.end}."
        writeup = write_up(theirs, book, "overlap")
    else:
        message = f"{_busy(state.events[0])}."
        words = f"On {state.events[0].resource}, an outside event goes ahead of {describe(book)}."
        writeup = Writeup(decision=words, rule="overlap", concern=book.concern_text, owner=None)
    rivals = [_as_rival(each.ticket, each.resource) for each in staying]
    rivals += map(_event_as_rival, state.events)
    kept = f" {replaced_id(book)} stays as it was." if book.replaces else ""
    next = _suggest(ticket, state.next_free) + kept
    rivals = rivals[: limits.RIVALS_LISTED]
    effects.move(ticket, "lost", "overlap", message, next, rivals=rivals, writeup=writeup)


def _suggest(ticket: Ticket, free: int | None) -> str:
    """Gives the ticket its suggestion, and returns that in words."""
    if free is None:
        return "No later slot of this length is known to be free and open. Try another time."
    start, end = terms(ticket).span
    slot = Slot(start=format_time(free), end=format_time(free + end - start))
    ticket.decision.suggestion = slot
    return f"The next free slot of this length is from {slot.start} to {slot.end}."


def _as_rival(ticket: Ticket, resource: str) -> Rival:
    book = terms(ticket)
    return msgspec.structs.replace(
        ticket.as_rival(), resource=resource, start=book.start, end=book.end
    )


def _event_as_rival(event: OutsideEvent | Taken) -> Rival:
    start, end = format_time(event.starts), format_time(event.ends)
    return Rival(action="outside_event", resource=event.resource, start=start, end=end)


def show(page: BookingPage) -> Decision:
    count = len(page.rows)
    return paged(
        f"{count} {'slot is' if count == 1 else 'slots are'} taken.",
        page.cursor,
        bookings=[
            _event_as_rival(row) if ticket is None else _as_rival(ticket, row.resource)
            for row, ticket in page.rows
        ],
    )
