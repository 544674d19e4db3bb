"""The SQL for slots: what a booking meets, the next free one, and taking and freeing them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from rightofway.handlers.bookings.state import BookingPage, BookingState, Taken, replaced_id, terms
from rightofway.protocol.bookings import BookingsRequest, BookRequest
from rightofway.state import tickets
from rightofway.state.context import Context, Submitted
from rightofway.state.handler import resource_locks
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader, Transaction
from rightofway.values import limits
from rightofway.values.times import parse_time

_SELECT = "SELECT starts, ends, id, successor FROM bookings WHERE resource = ? AND "
_ROW = "resource = ? AND starts = ? AND id = ?"
_FIRST_BATCH = 8


class Take(NamedTuple):
    ticket: Ticket
    # Whether an observed booking takes the slot on top of another.
    is_doubled: bool

    def save(self, tx: Transaction) -> None:
        book = terms(self.ticket)
        sql = "INSERT INTO bookings (resource, starts, ends, id, is_doubled) VALUES (?, ?, ?, ?, ?)"
        tx.run(sql, (book.resource, *book.span, self.ticket.id, int(self.is_doubled)))


class Free(NamedTuple):
    ticket: Ticket

    def save(self, tx: Transaction) -> None:
        tx.run(f"DELETE FROM bookings WHERE {_ROW}", _row_of(self.ticket))


class Succeed(NamedTuple):
    """Notes which pending booking is to replace this one, or that none is."""

    ticket: Ticket
    successor: str | None

    def save(self, tx: Transaction) -> None:
        sql = f"UPDATE bookings SET successor = ? WHERE {_ROW}"
        tx.run(sql, (self.successor, *_row_of(self.ticket)))


def _row_of(ticket: Ticket) -> tuple[str, int, str]:
    return terms(ticket).resource, terms(ticket).span[0], ticket.id


def load(reader: Reader, context: Context) -> BookingState:
    assert context.event.ticket is not None
    book = terms(context.event.ticket)
    old_id = replaced_id(book)
    old, old_slot = None if old_id is None else tickets.find(reader, old_id), None
    if old is not None and isinstance(old.request, BookRequest):
        reader.lock(resource_locks(old.request, context.policy))
        row = reader.row(_SELECT + "starts = ? AND id = ?", _row_of(old))
        old_slot = None if row is None else Taken(*row)
    if not isinstance(context.event, Submitted):
        return BookingState([], 0, old, old_slot)

    start, end = book.span
    free, overlapping = start, []
    for taken in _from(reader, book.resource, start):
        if taken.starts >= free + end - start:
            break
        if taken.id != old_id:
            free = max(free, taken.ends)
            overlapping += [taken.id] * (taken.starts < end)
    return BookingState(_tickets(reader, overlapping[: limits.RIVALS_LISTED]), free, old, old_slot)


def _from(reader: Reader, resource: str, time: int) -> Iterator[Taken]:
    """The slots that end after `time`, in order, read as they are needed."""
    # Apart from doubled slots, only a booking and its move overlap, so two can reach this far.
    last_two = _SELECT + "starts < ? AND is_doubled = 0 ORDER BY starts DESC LIMIT 2"
    doubled = _SELECT + "is_doubled = 1 AND ends > ?"
    earlier = reader.rows(
        f"SELECT * FROM ({last_two}) AS last_two UNION ALL {doubled}", (resource, time) * 2
    )
    yield from sorted(each for each in map(Taken._make, earlier) if each.starts < time < each.ends)
    after, size = (time, ""), _FIRST_BATCH
    sql = _SELECT + "(starts, id) > (?, ?) ORDER BY starts, id LIMIT ?"
    while True:
        batch = list(map(Taken._make, reader.rows(sql, (resource, *after, size))))
        yield from batch
        if len(batch) < size:
            return
        after, size = (batch[-1].starts, batch[-1].id), size * 2


def _tickets(reader: Reader, ids: list[str]) -> list[Ticket]:
    return [ticket for each in ids if (ticket := tickets.find(reader, each))]


def page(reader: Reader, request: BookingsRequest) -> BookingPage:
    start = -(2**62) if request.start is None else parse_time(request.start)
    end = 2**62 if request.end is None else parse_time(request.end)
    if request.resource is None:
        sql = (
            "SELECT id FROM bookings WHERE ends > ? AND starts < ? "
            "ORDER BY resource, starts, id LIMIT ? OFFSET ?"
        )
        ids = [row[0] for row in reader.rows(sql, (start, end, request.limit + 1, request.cursor))]
    else:
        slots = takewhile(lambda taken: taken.starts < end, _from(reader, request.resource, start))
        ids = [taken.id for taken in islice(islice(slots, request.cursor, None), request.limit + 1)]
    cursor = request.cursor + request.limit if len(ids) > request.limit else None
    return BookingPage(_tickets(reader, ids[: request.limit]), cursor)
