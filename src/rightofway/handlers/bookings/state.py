"""What a step on bookings sees: the times that are taken, and the booking being moved."""

from __future__ import annotations

from typing import NamedTuple, cast

from rightofway.protocol.bookings import BookRequest
from rightofway.state.tickets import Ticket
from rightofway.values.uids import booking_uid, event_digest

# The note on a ticket that was granted, and is pending again since an outside event landed on it.
REOPENED = "reopened"
EVER = -(2**62), 2**62


class Taken(NamedTuple):
    """A booking's slot on one resource."""

    starts: int
    ends: int
    resource: str
    id: str
    successor: str | None
    # What the booking's UID is made from, and how many times it has been moved.
    series: str
    moves: int


class OutsideEvent(NamedTuple):
    starts: int
    ends: int
    resource: str
    source: str
    # The digest of the event's UID.
    event: str


class Calendar(NamedTuple):
    """An imported calendar, and the period that it is known for."""

    starts: int
    ends: int
    resource: str
    source: str
    # A digest of the calendar's own name.
    title: str | None


class Overlap(NamedTuple):
    """A booking in the way of another. A pending booking holds its slot already."""

    ticket: Ticket
    resource: str
    # For a booking that a person is to displace: where it could go, and what it was to replace.
    next_free: int | None = None
    old: Ticket | None = None


class BookingState(NamedTuple):
    overlapping: list[Overlap]
    events: list[OutsideEvent]
    calendars: list[Calendar]
    next_free: int | None
    # The booking that `replaces` names, and its slot while it has one.
    old: Ticket | None
    old_slot: Taken | None


class BookingPage(NamedTuple):
    # Each time that is taken, with its ticket if it is a booking's.
    rows: list[tuple[Taken | OutsideEvent, Ticket | None]]
    cursor: int | None


class ImportState(NamedTuple):
    # The whole calendar, less the copies of bookings. None until the last part comes.
    events: set[OutsideEvent] | None
    # The source that the import replaces, which may have come from another file.
    source: str = ""
    # For a new source, the other sources that have some of its UIDs.
    akin: list[str] = []
    stored: set[OutsideEvent] = set()
    calendars: list[Calendar] = []
    # The agents' bookings that a new event lands on, and every booking that is pending.
    landed_on: list[Ticket] = []
    pending: list[str] = []


class ExportState(NamedTuple):
    bookings: list[tuple[Taken, Ticket]]


def terms(ticket: Ticket) -> BookRequest:
    return cast(BookRequest, ticket.request)


def replaced_id(book: BookRequest) -> str | None:
    return None if book.replaces is None else f"{book.caller}:{book.replaces}"


def digest_of(series: str) -> str:
    """The digest that a booking has when it comes back as an outside event."""
    return event_digest(booking_uid(series))
