"""What a step on bookings sees: the slots that are taken, and the booking being moved."""

from __future__ import annotations

from typing import NamedTuple, cast

from rightofway.protocol.bookings import BookRequest
from rightofway.state.tickets import Ticket


class Taken(NamedTuple):
    starts: int
    ends: int
    id: str
    successor: str | None


class BookingState(NamedTuple):
    # The bookings in the way of a new one. A pending booking holds its slot already.
    overlapping: list[Ticket]
    next_free: int
    # The booking that `replaces` names, and its slot while it has one.
    old: Ticket | None
    old_slot: Taken | None


class BookingPage(NamedTuple):
    bookings: list[Ticket]
    cursor: int | None


def terms(ticket: Ticket) -> BookRequest:
    return cast(BookRequest, ticket.request)


def replaced_id(book: BookRequest) -> str | None:
    return None if book.replaces is None else f"{book.caller}:{book.replaces}"
