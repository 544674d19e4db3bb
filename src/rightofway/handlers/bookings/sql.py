"""The SQL for slots: what a booking meets, the next free one, and taking and freeing them."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from operator import itemgetter
from typing import Any, NamedTuple

from rightofway.handlers.bookings.state import (
    EVER,
    BookingPage,
    BookingState,
    Calendar,
    OutsideEvent,
    Overlap,
    Taken,
    digest_of,
    replaced_id,
    terms,
)
from rightofway.policy.hours import OpeningHours
from rightofway.policy.model import Policy
from rightofway.protocol.bookings import BookingsRequest, BookRequest
from rightofway.state import tickets
from rightofway.state.context import Context, Submitted
from rightofway.state.handler import resource_locks
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader, Transaction
from rightofway.values import limits
from rightofway.values.times import DAY, parse_time

_SERIES = "COALESCE(series, id)"
SLOTS = (
    f"SELECT starts, ends, resource, id, successor, {_SERIES} AS series, moves "
    "FROM bookings WHERE resource = ? AND "
)
EVENTS = "SELECT starts, ends, resource, source, event FROM outside_events WHERE resource = ? AND "
_ROW = "resource = ? AND starts = ? AND id = ?"
_FIRST_BATCH = 8
# How often the opening hours of several kinds are tried against each other.
_OPENINGS_TRIED = 100


class Take(NamedTuple):
    ticket: Ticket
    # Whether the booking takes the slot on top of another: it is observed, or is to displace it.
    is_doubled: bool
    series: str
    moves: int

    def save(self, tx: Transaction) -> None:
        book = terms(self.ticket)
        sql = (
            "INSERT INTO bookings (resource, starts, ends, id, is_doubled, series, moves) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)"
        )
        rest = (*book.span, self.ticket.id, int(self.is_doubled), self.series, self.moves)
        for resource in book.targets:
            tx.run(sql, (resource, *rest))


class Free(NamedTuple):
    ticket: Ticket

    def save(self, tx: Transaction) -> None:
        remember = (
            "INSERT INTO freed_slots (resource, series, starts, ends) "
            f"SELECT resource, {_SERIES}, starts, ends FROM bookings WHERE {_ROW} "
            "ON CONFLICT DO NOTHING"
        )
        for row in _rows_of(self.ticket):
            tx.run(remember, row)
            tx.run(f"DELETE FROM bookings WHERE {_ROW}", row)


class Succeed(NamedTuple):
    """Notes which pending booking is to replace this one, or that none is."""

    ticket: Ticket
    successor: str | None

    def save(self, tx: Transaction) -> None:
        for row in _rows_of(self.ticket):
            tx.run(f"UPDATE bookings SET successor = ? WHERE {_ROW}", (self.successor, *row))


def _rows_of(ticket: Ticket) -> list[tuple[str, int, str]]:
    book = terms(ticket)
    return [(resource, book.span[0], ticket.id) for resource in book.targets]


def _slot_of(reader: Reader, ticket: Ticket) -> Taken | None:
    row = reader.row(SLOTS + "starts = ? AND id = ?", _rows_of(ticket)[0])
    return None if row is None else Taken(*row)


def _find_old(
    reader: Reader, policy: Policy, book: BookRequest
) -> tuple[Ticket | None, Taken | None]:
    old_id = replaced_id(book)
    old = None if old_id is None else tickets.find(reader, old_id)
    if old is None or not isinstance(old.request, BookRequest):
        return old, None
    reader.lock(resource_locks(old.request, policy))
    # Before the lock, a person may have displaced the booking.
    old = tickets.find(reader, old.id) or old
    return old, _slot_of(reader, old)


def load(reader: Reader, context: Context) -> BookingState:
    ticket, policy = context.event.ticket, context.policy
    assert ticket is not None
    book, is_new = terms(ticket), isinstance(context.event, Submitted)
    old, old_slot = _find_old(reader, policy, book)
    calendars = calendars_of(reader, book.targets)
    own = old_slot if is_new else _slot_of(reader, ticket)
    others = _others(reader, ticket, own, calendars)
    met = list(takewhile(lambda each: each.starts < book.span[1], others))
    events = [each for each in met if isinstance(each, OutsideEvent)][: limits.RIVALS_LISTED]
    places = {each.id: each.resource for each in met if isinstance(each, Taken)}
    listed = None if book.displace else limits.RIVALS_LISTED if is_new else 0
    overlapping = [
        Overlap(rival, places[rival.id]) for rival in find_all(reader, islice(places, listed))
    ]
    if book.displace:
        overlapping = [_prepare_to_displace(reader, policy, each, book) for each in overlapping]
    free = None
    if is_new and met:
        free = _next_free(policy, book, _others(reader, ticket, own, calendars), calendars)
    return BookingState(overlapping, events, calendars, free, old, old_slot)


def _prepare_to_displace(
    reader: Reader, policy: Policy, overlap: Overlap, taker: BookRequest
) -> Overlap:
    ticket, book = overlap.ticket, terms(overlap.ticket)
    reader.lock(resource_locks(book, policy))
    calendars = calendars_of(reader, book.targets)
    others = _others(reader, ticket, _slot_of(reader, ticket), calendars)
    taken = OutsideEvent(*taker.span, overlap.resource, "", "")
    free = _next_free(policy, book, heapq.merge(others, [taken], key=itemgetter(0)), calendars)
    old, old_slot = _find_old(reader, policy, book)
    is_moving = old_slot is not None and old_slot.successor == ticket.id
    return overlap._replace(next_free=free, old=old if is_moving else None)


def calendars_of(reader: Reader, resources: Iterable[str]) -> list[Calendar]:
    columns = ", ".join(Calendar._fields)
    sql = f"SELECT {columns} FROM calendars WHERE resource = ? ORDER BY source"
    return [Calendar(*row) for resource in resources for row in reader.rows(sql, (resource,))]


def _others(
    reader: Reader, ticket: Ticket, own: Taken | None, calendars: list[Calendar]
) -> Iterator[Taken | OutsideEvent]:
    """What ends after the booking starts, in order, apart from itself and what it replaces."""
    book, imported = terms(ticket), {calendar.resource for calendar in calendars}
    start, copy = book.span[0], own and digest_of(own.series)
    slots = (_slots_from(reader, resource, start) for resource in book.targets)
    events = (_events_from(reader, resource, start) for resource in sorted(imported))
    streams: list[Iterator[Taken | OutsideEvent]] = [*slots, *events]
    for each in heapq.merge(*streams, key=itemgetter(0)):
        if isinstance(each, OutsideEvent):
            if each.event != copy:
                yield each
        elif own is None or each.series != own.series:
            yield each


def _next_free(
    policy: Policy,
    book: BookRequest,
    others: Iterable[Taken | OutsideEvent],
    calendars: list[Calendar],
) -> int | None:
    """The first start at which each resource is open, and known to be free."""
    start, end = book.span
    length, horizon = end - start, min((each.ends for each in calendars), default=EVER[1])
    kinds = {kind.name: kind.spec for each in book.targets if (kind := policy.kind_of(each))}
    hours = [OpeningHours(spec.hours, spec.zone) for spec in kinds.values() if spec.hours]
    free = _next_open(hours, max([start, *(each.starts for each in calendars)]), length)
    for each in others:
        if free is None or each.starts >= free + length:
            break
        if each.ends > free:
            free = _next_open(hours, each.ends, length)
    return None if free is None or free + length > horizon else free


def _next_open(hours: list[OpeningHours], start: int, length: int) -> int | None:
    for _ in range(_OPENINGS_TRIED):
        fits = [each.next_fit(start, length) for each in hours]
        if None in fits:
            break
        if all(fit == start for fit in fits):
            return start
        start = max(fit for fit in fits if fit is not None)
    return None


def _slots_from(reader: Reader, resource: str, time: int) -> Iterator[Taken]:
    """The slots that end after `time`, in order, read as they are needed."""
    # Apart from doubled slots, only a booking and its move overlap, so two can reach this far.
    last_two = SLOTS + "starts < ? AND is_doubled = 0 ORDER BY starts DESC LIMIT 2"
    doubled = SLOTS + "is_doubled = 1 AND ends > ?"
    earlier = reader.rows(
        f"SELECT * FROM ({last_two}) AS last_two UNION ALL {doubled}", (resource, time) * 2
    )
    yield from sorted(each for each in map(Taken._make, earlier) if each.starts < time < each.ends)
    sql = SLOTS + "(starts, id) > (?, ?) ORDER BY starts, id LIMIT ?"
    yield from map(Taken._make, _in_batches(reader, sql, resource, (time, ""), itemgetter(0, 3)))


def _events_from(reader: Reader, resource: str, time: int) -> Iterator[OutsideEvent]:
    """The outside events that end after `time`, in order, read as they are needed."""
    long = reader.rows(EVENTS + "is_long = 1 AND ends > ?", (resource, time))
    order = "starts, ends, source, event"
    sql = EVENTS + f"({order}) > (?, ?, ?, ?) ORDER BY {order} LIMIT ?"
    after = (time - DAY, EVER[0], "", "")
    rows = chain(
        sorted(row for row in long if row[0] < time - DAY),
        _in_batches(reader, sql, resource, after, itemgetter(0, 1, 3, 4)),
    )
    return (each for each in map(OutsideEvent._make, rows) if each.ends > time)


def _in_batches(
    reader: Reader, sql: str, resource: str, after: tuple[Any, ...], key: itemgetter[Any]
) -> Iterator[Any]:
    size = _FIRST_BATCH
    while True:
        batch = reader.rows(sql, (resource, *after, size))
        yield from batch
        if len(batch) < size:
            return
        after, size = key(batch[-1]), size * 2


def find_all(reader: Reader, ids: Iterable[str]) -> list[Ticket]:
    return [ticket for each in ids if (ticket := tickets.find(reader, each))]


def page(reader: Reader, request: BookingsRequest) -> BookingPage:
    start = EVER[0] if request.start is None else parse_time(request.start)
    end = EVER[1] if request.end is None else parse_time(request.end)
    found: list[Taken | OutsideEvent]
    if request.resource is None:
        within = "WHERE ends > ? AND starts < ?"
        sql = (
            f"SELECT starts, ends, resource, id, '' AS event FROM bookings {within} UNION ALL "
            f"SELECT starts, ends, resource, source, event FROM outside_events {within} "
            "ORDER BY resource, starts, id, event, ends LIMIT ? OFFSET ?"
        )
        rows = reader.rows(sql, (start, end, start, end, request.limit + 1, request.cursor))
        found = [
            OutsideEvent(*row) if row[4] else Taken._make((*row[:4], None, "", 0)) for row in rows
        ]
    else:
        streams: list[Iterator[Taken | OutsideEvent]] = [
            _slots_from(reader, request.resource, start),
            _events_from(reader, request.resource, start),
        ]
        slots = takewhile(lambda each: each.starts < end, heapq.merge(*streams, key=itemgetter(0)))
        found = list(islice(islice(slots, request.cursor, None), request.limit + 1))
    return BookingPage(
        [
            (each, tickets.find(reader, each.id) if isinstance(each, Taken) else None)
            for each in found[: request.limit]
        ],
        request.cursor + request.limit if len(found) > request.limit else None,
    )
