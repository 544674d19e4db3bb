"""The SQL for importing and exporting calendars."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

import msgspec

from rightofway.handlers.bookings.sql import EVENTS, SLOTS, calendars_of, find_all
from rightofway.handlers.bookings.state import (
    Calendar,
    ExportState,
    ImportState,
    OutsideEvent,
    Taken,
    digest_of,
)
from rightofway.protocol.bookings import BusyTime, ExportRequest, ImportRequest
from rightofway.state import tickets
from rightofway.store.base import Reader, Transaction
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import DAY, SECOND
from rightofway.values.uids import erased_source

_ROWS_AT_ONCE = 100


class KeepPart(NamedTuple):
    request: ImportRequest
    now: int

    def save(self, tx: Transaction) -> None:
        request, events = self.request, msgspec.json.encode(self.request.events).decode()
        sql = (
            "INSERT INTO import_parts (resource, upload, part, arrived, events) "
            "VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (resource, upload, part) DO UPDATE SET events = excluded.events"
        )
        tx.run(sql, (request.resource, request.upload, request.part, self.now, events))


class Replace(NamedTuple):
    """Brings one source's events up to date. With no `calendar`, the source is forgotten."""

    request: ImportRequest
    source: str
    calendar: Calendar | None
    added: list[OutsideEvent]
    removed: list[OutsideEvent]
    now: int

    def save(self, tx: Transaction) -> None:
        resource, source = self.request.resource, self.source
        tx.run(
            "DELETE FROM import_parts WHERE resource = ? AND (upload = ? OR arrived < ?)",
            (resource, self.request.upload or "", self.now - DAY),
        )
        sql = "DELETE FROM calendars WHERE resource = ? AND source IN (?, ?)"
        tx.run(sql, (resource, source, erased_source(source)))
        if self.calendar is not None:
            sql = f"INSERT INTO calendars ({', '.join(Calendar._fields)}) VALUES (?, ?, ?, ?, ?)"
            tx.run(sql, self.calendar)
        for event in self.removed:
            tx.run(
                "DELETE FROM outside_events "
                "WHERE starts = ? AND ends = ? AND resource = ? AND source = ? AND event = ?",
                event,
            )
        rows = ((*each, int(each.ends - each.starts > DAY)) for each in self.added)
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            tx.run(
                "INSERT INTO outside_events (starts, ends, resource, source, event, is_long) "
                f"VALUES {', '.join(['(?, ?, ?, ?, ?, ?)'] * len(batch))}",
                [value for row in batch for value in row],
            )


def load_import(reader: Reader, request: ImportRequest, now: int) -> ImportState:
    if request.part < request.parts:
        return ImportState(None)
    resource, calendars = request.resource, calendars_of(reader, [request.resource])
    slots = list(map(Taken._make, reader.rows(SLOTS + "1 = 1 ORDER BY starts, id", (resource,))))
    own = [(slot.series, slot.starts, slot.ends) for slot in slots]
    freed = "SELECT series, starts, ends FROM freed_slots WHERE resource = ?"
    copies = {
        (digest_of(series), *whole_seconds(starts, ends))
        for series, starts, ends in (*own, *reader.rows(freed, (resource,)))
    }
    times = set(_every_part(reader, request)) - copies
    source, akin = _find_source(reader, request, calendars, {event for event, _, _ in times})
    stored = set(map(OutsideEvent._make, reader.rows(EVENTS + "source = ?", (resource, source))))
    if request.gone is not None:
        times |= set(map(busy_time, stored)) - set(request.gone) - copies
    events = {
        OutsideEvent(starts * SECOND, ends * SECOND, resource, source, event)
        for event, starts, ends in times
    }
    added = sorted(events - stored)
    reach = list(accumulate((each.ends for each in added), max))

    def is_landed_on(slot: Taken) -> bool:
        before = bisect_left(added, slot.ends, key=lambda each: each.starts)
        near = (added[index] for index in range(bisect_right(reach, slot.starts), before))
        return any(
            each.ends > slot.starts and each.event != digest_of(slot.series) for each in near
        )

    hit, landed_on, pending = {slot.id for slot in slots if is_landed_on(slot)}, [], []
    for ticket in find_all(reader, (slot.id for slot in slots if slot.ends > now)):
        if ticket.status == "pending":
            pending.append(ticket.id)
        elif ticket.id in hit and ticket.request.person is None and not ticket.is_observed:
            landed_on.append(ticket)
    return ImportState(events, source, akin, stored, calendars, landed_on, pending)


def _find_source(
    reader: Reader, request: ImportRequest, calendars: list[Calendar], uids: set[str]
) -> tuple[str, list[str]]:
    """The source to replace, and for a new one the sources that share events with it.

    Shared UIDs alone do not make two files one calendar, since an invitation is in several.
    """
    akin = []
    if request.gone is None and all(each.source != request.source for each in calendars):
        sql = "SELECT DISTINCT event FROM outside_events WHERE resource = ? AND source = ?"
        for calendar in calendars:
            known = {event for (event,) in reader.rows(sql, (calendar.resource, calendar.source))}
            is_namesake = request.title is not None and calendar.title == request.title
            if is_namesake and 2 * len(uids & known) > len(uids | known):
                return calendar.source, []
            if uids & known:
                akin.append(calendar.source)
    return request.source, akin


def busy_time(event: OutsideEvent) -> BusyTime:
    return event.event, event.starts // SECOND, event.ends // SECOND


def _every_part(reader: Reader, request: ImportRequest) -> Iterator[BusyTime]:
    sql = "SELECT events FROM import_parts WHERE resource = ? AND upload = ? AND part < ?"
    earlier = reader.rows(sql, (request.resource, request.upload or "", request.parts))
    if len(earlier) < request.parts - 1:
        raise InvalidValueError(
            f"Only {len(earlier)} of the {request.parts - 1} earlier parts have come, so nothing "
            "was imported. Send every part again, the last one last."
        )
    for (events,) in earlier:
        yield from msgspec.json.decode(events, type=list[BusyTime])
    yield from request.events


def whole_seconds(starts: int, ends: int) -> tuple[int, int]:
    """A slot as iCalendar can write it."""
    return starts // SECOND, -(-ends // SECOND)


def load_export(reader: Reader, request: ExportRequest) -> ExportState:
    slots = map(Taken._make, reader.rows(SLOTS + "1 = 1 ORDER BY starts, id", (request.resource,)))
    return ExportState([(slot, own) for slot in slots if (own := tickets.find(reader, slot.id))])
