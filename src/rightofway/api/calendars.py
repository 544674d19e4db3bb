"""A handle's methods for importing and exporting calendars."""

from __future__ import annotations

import os
from datetime import UTC, date, datetime, time
from hashlib import sha256
from pathlib import Path

from rightofway.api.plans import Plan
from rightofway.api.requests import BaseHandle, sends
from rightofway.protocol.base import in_utc
from rightofway.protocol.decisions import Decision
from rightofway.protocol.views import ExportedCalendar
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import find_zone


class CalendarRequests(BaseHandle):
    @sends
    def import_calendar(
        self,
        file: str | os.PathLike[str] | bytes,
        resource: str,
        *,
        since: str | date | None = None,
        until: str | date | None = None,
        zone: str | None = None,
        source: str | None = None,
    ) -> Plan[Decision]:
        """Enters the events of an iCalendar file as busy times, all or none. It takes a person.

        Args:
            file: The path of an .ics file, or its bytes. Only its times leave this process.
            resource: Whose calendar it is.
            since: Events that end by this day or time are left out.
            until: The horizon. By default it is the end of the period that the file says it
                covers, or else a year after today or the last event's start.
            zone: The time zone of all-day events, floating times, `since` and `until`.
            source: Names the calendar, whose earlier import this one replaces. By default the
                name comes from the file's path, or from an earlier copy of the same calendar.

        Returns:
            `ok`, with the bookings that new events landed on in `rivals`; or `denied`. It raises
            `InvalidValueError` if the file cannot be read.
        """
        from rightofway.values.ics.busy_times import read_busy_times

        if zone is not None:
            find_zone(zone)
        first, last = _moment("since", since, zone), _moment("until", until, zone)
        is_named, source = bool(source), source or _source_of(file)
        try:
            now = datetime.now(UTC)
            events, first, last, title = read_busy_times(_read(file), first, last, zone, now)
        except InvalidValueError as error:
            name = source if isinstance(file, bytes) else os.fspath(file)
            raise InvalidValueError(f"{name}: {error}") from None
        size = limits.EVENTS_A_PART
        parts = [events[start : start + size] for start in range(0, len(events) or 1, size)]
        terms = {"resource": resource, "source": source, "since": first, "until": last}
        terms["title"] = None if is_named else title
        upload = os.urandom(12).hex() if len(parts) > 1 else None
        for number, part in enumerate(parts, 1):
            place = {"upload": upload, "part": number, "parts": len(parts)}
            decision = yield from self._send(Decision, "import", events=part, **terms, **place)
            if decision.status != "ok":
                break
        return decision

    @sends
    def forget_calendar(self, resource: str, source: str) -> Plan[Decision]:
        """Removes an imported calendar's busy times and its horizon. It takes a person.

        Args:
            resource: Whose calendar it is.
            source: The calendar's name, as its import gave it.

        Returns:
            `ok`, or `denied`.
        """
        return self._send(Decision, "import", resource=resource, source=source, forget=True)

    @sends
    def export_calendar(self, resource: str) -> Plan[ExportedCalendar]:
        """Writes a resource's bookings as iCalendar, without the events that were imported.

        Args:
            resource: What is booked.

        Returns:
            `ok` with the file's text in `ics`, or a refusal with none.
        """
        return self._send(ExportedCalendar, "export", resource=resource)


def _moment(field: str, when: str | date | None, zone: str | None) -> datetime | None:
    if when is None:
        return None
    if isinstance(when, date) and not isinstance(when, datetime):
        when = datetime.combine(when, time())
    return datetime.fromisoformat(in_utc(field, str(when), zone or "UTC"))


def _source_of(file: str | os.PathLike[str] | bytes) -> str:
    """Names a calendar by its file. The folder counts, since many exports share one file name."""
    if isinstance(file, bytes):
        raise InvalidValueError("A calendar that is given as bytes needs a `source`, such as work.")
    path = Path(file).absolute()
    folder = sha256(os.fsencode(path.parent.resolve())).hexdigest()[:6]
    return f"{path.name[-limits.NAME_CHARS :]}@{folder}"


def _read(file: str | os.PathLike[str] | bytes) -> str:
    if not isinstance(file, bytes):
        try:
            with open(file, "rb") as opened:
                file = opened.read(limits.CALENDAR_BYTES + 1)
        except OSError as error:
            raise InvalidValueError(f"It cannot be read: {error.strerror}.") from None
    if len(file) > limits.CALENDAR_BYTES:
        raise InvalidValueError(f"It has more than {limits.CALENDAR_BYTES} bytes. Export less.")
    # Only times are read, so a title in another encoding does no harm.
    return file.decode("utf-8-sig", errors="replace")
