"""Decides an import of outside events, and writes bookings as iCalendar."""

from __future__ import annotations

from rightofway.handlers.bookings.calendar_sql import KeepPart, Replace, whole_seconds
from rightofway.handlers.bookings.state import EVER, REOPENED, Calendar, ExportState, ImportState
from rightofway.protocol.bookings import ExportRequest, ImportRequest
from rightofway.protocol.decisions import AbortRequest, Decision, ok
from rightofway.state import reviews
from rightofway.state.effects import Effects
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import listing, printable
from rightofway.values.times import SECOND, parse_time, to_datetime
from rightofway.values.uids import booking_uid


def import_events(effects: Effects, request: ImportRequest, state: ImportState) -> Decision:
    resource, source, now = request.resource, request.source, effects.context.now
    effects.log(request.op, [resource])
    if state.events is None:
        effects.save(KeepPart(request, now))
        message = f"Part {request.part} of {request.parts} is kept."
        return ok(message, "Send the next part.", resource=resource)
    others = [each.source for each in state.calendars if each.source != source]
    if len(others) >= limits.CALENDAR_SOURCES:
        raise InvalidValueError(f"{resource} has {len(others)} calendars, the most. Forget one.")
    added, removed = sorted(state.events - state.stored), sorted(state.stored - state.events)
    if request.until is not None:
        since = EVER[0] if request.since is None else parse_time(request.since)
        calendar = Calendar(since, parse_time(request.until), resource, source)
        message = (
            f"{resource} has the calendar {source} up to {request.until} "
            f"(busy times: {len(state.events)}, new: {len(added)}, gone: {len(removed)})."
        )
        next = "Import it again when it changes."
    elif len(others) < len(state.calendars):
        calendar, next = None, "Nothing to do."
        message = f"{resource} no longer has the calendar {source}."
    else:
        cure = f"It has {listing(others)}." if others else "Check the resource's name."
        raise AbortRequest("error", "not_found", f"{resource} has no calendar {source}.", cure)
    effects.save(Replace(request, calendar, added, removed, now))
    if others:
        message += f" It also has {listing(others)}."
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
