"""Decides an import of outside events, and writes bookings as iCalendar."""

from __future__ import annotations

import msgspec

from rightofway.handlers.bookings.calendar_sql import KeepPart, Replace, busy_time, whole_seconds
from rightofway.handlers.bookings.state import EVER, REOPENED, Calendar, ExportState, ImportState
from rightofway.protocol.bookings import ExportRequest, ImportRequest
from rightofway.protocol.decisions import NOTHING_TO_DO, AbortRequest, Decision, ok
from rightofway.state import reviews
from rightofway.state.effects import Effects
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import listing, printable
from rightofway.values.times import SECOND, parse_time, to_datetime
from rightofway.values.uids import booking_uid, erased_source


def import_events(effects: Effects, request: ImportRequest, state: ImportState) -> Decision:
    resource, source, now = request.resource, state.source, effects.context.now
    if state.events is None:
        effects.save(KeepPart(request, now))
        message = f"Part {request.part} of {request.parts} is kept."
        return ok(message, "Send the next part.", resource=resource)
    own = (source, erased_source(source))
    others = [each.source for each in state.calendars if each.source not in own]
    if len(others) >= limits.CALENDAR_SOURCES:
        raise InvalidValueError(f"{resource} has {len(others)} calendars, the most. Forget one.")
    added, removed = sorted(state.events - state.stored), sorted(state.stored - state.events)
    if len(state.events) > limits.CALENDAR_EVENTS:
        raise InvalidValueError(
            f"A calendar has {limits.CALENDAR_EVENTS} busy times at most. Import a shorter period."
        )
    # The log has the request that makes the same changes, so an unchanged calendar adds little.
    changes = msgspec.structs.replace(request, source=source, upload=None, part=1, parts=1)
    if request.until is not None:
        changes.events, changes.gone = list(map(busy_time, added)), list(map(busy_time, removed))
        since = EVER[0] if request.since is None else parse_time(request.since)
        calendar = Calendar(since, parse_time(request.until), resource, source, request.title)
        message = (
            f"{resource} has the calendar {source} up to {request.until} "
            f"(busy times: {len(state.events)}, new: {len(added)}, gone: {len(removed)})."
        )
        next = "Import it again when it changes."
    elif len(others) < len(state.calendars):
        calendar, next = None, NOTHING_TO_DO
        message = f"{resource} no longer has the calendar {source}."
    else:
        cure = f"It has {listing(others)}." if others else "Check the resource's name."
        raise AbortRequest("error", "not_found", f"{resource} has no calendar {source}.", cure)
    effects.log(request.op, [resource], request=changes)
    effects.save(Replace(request, source, calendar, added, removed, now))
    if others:
        message += f" It also has {listing(others)}."
    if state.akin:
        message += (
            f" This is a new calendar, but it shares events with {listing(state.akin)}. If that is "
            "an earlier copy, its deleted events go on blocking until you remove it with "
            "`rightofway calendar forget`. Give one `--source` to each import of a calendar."
        )
    rivals = []
    for ticket in state.landed_on:
        # The recheck opens the review, with the booking's own context.
        ticket.notes[REOPENED] = True
        words = "An imported event overlaps it."
        effects.move(ticket, "pending", "outside_event", words, reviews.WAIT)
        rivals.append(ticket.as_rival("outside_event"))
    effects.recheck([*(ticket.id for ticket in state.landed_on), *state.pending])
    if rivals:
        message += f" New events overlap agents' bookings: {len(rivals)}."
        next = "Answer their reviews in the inbox."
    return ok(message, next, resource=resource, rivals=rivals[: limits.RIVALS_LISTED] or None)


def export(request: ExportRequest, state: ExportState) -> Decision:
    import icalendar

    calendar = icalendar.Calendar()
    calendar.add("version", "2.0")
    calendar.add("prodid", "-//rightofway//bookings//EN")
    calendar.add("x-wr-calname", printable(request.resource))
    # A pending move shares its UID with the booking that still stands.
    standing = {slot.series for slot, _ in state.bookings if slot.successor}
    for slot, ticket in state.bookings:
        if slot.series in standing and not slot.successor:
            continue
        event = icalendar.Event()
        event.add("uid", booking_uid(slot.series))
        event.add("sequence", slot.moves)
        event.add("dtstamp", to_datetime(ticket.arrived))
        start, end = whole_seconds(slot.starts, slot.ends)
        event.add("dtstart", to_datetime(start * SECOND))
        event.add("dtend", to_datetime(end * SECOND))
        event.add("summary", printable(ticket.request.reason or f"Booked by {ticket.author}"))
        event.add("description", printable(f"The booking {ticket.id}."))
        event.add("status", "CONFIRMED" if ticket.status == "granted" else "TENTATIVE")
        calendar.add_component(event)
    message = f"The bookings of {request.resource} are in `ics`."
    return ok(message, resource=request.resource, ics=calendar.to_ical().decode())
