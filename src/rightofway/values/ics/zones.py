"""The time zones of one calendar. Each is a function from a local time to UTC, both naive."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from icalendar import vUTCOffset
from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from rightofway.values.errors import InvalidValueError
from rightofway.values.ics.components import Component, Property
from rightofway.values.ics.recurrence import Expander
from rightofway.values.text import quote
from rightofway.values.times import find_zone

Zone = Callable[[datetime], datetime]

# Exchange writes this name for UTC, and does not define it.
_ALIASES = {**WINDOWS_TO_OLSON, "tzone://Microsoft/Utc": "UTC"}


def utc(local: datetime) -> datetime:
    return local


def iana(name: str) -> Zone:
    zone = find_zone(name)
    return lambda local: local - (zone.utcoffset(local) or timedelta())


def iana_name(name: str) -> str | None:
    """The IANA zone that a name stands for, as Windows or an old Thunderbird writes it too."""
    parts = name.split("/")
    for each in (_ALIASES.get(name, name), "/".join(parts[-3:]), "/".join(parts[-2:])):
        with suppress(InvalidValueError):
            find_zone(each)
            return each
    return None


class Zones:
    def __init__(self, calendar: Component, expander: Expander, last: datetime) -> None:
        self._defined = {each.text("TZID"): each for each in calendar.named("VTIMEZONE")}
        self._expander, self._last = expander, last
        self._found: dict[str, Zone] = {}

    def find(self, name: str, used_by: Property) -> Zone:
        if name not in self._found:
            self._found[name] = self._build(name, used_by)
        return self._found[name]

    def _build(self, name: str, used_by: Property) -> Zone:
        known, defined = iana_name(name), self._defined.get(name)
        # A file often has only today's rules of an IANA zone, so the database counts first.
        # A short name such as EST may mean something else in the file.
        is_iana = known == name and "/" in name
        if defined is not None and defined.children and not is_iana:
            return self._follow(defined)
        if known is None:
            raise used_by.fault(
                f"The file does not define the time zone {quote(name)}. "
                "Replace that name with an IANA name, such as Europe/Brussels."
            )
        return iana(known)

    def _follow(self, definition: Component) -> Zone:
        changes = []
        for observance in definition.children:
            before, after = (_offset(observance.require(f"TZOFFSET{x}")) for x in ("FROM", "TO"))
            onsets = _local_times(observance.require("DTSTART"))
            for rule in observance.every("RRULE"):
                to_utc = partial(_less, before)
                onsets += self._expander.expand(rule, onsets[0], self._last, to_utc)
            for dates in observance.every("RDATE"):
                onsets += _local_times(dates)
            # A time that a change skips is read with the offset from before the change.
            skipped = max(after - before, timedelta())
            changes += [(onset + skipped, before, after) for onset in onsets]
        changes.sort()
        times = [change[0] for change in changes]
        offsets = [changes[0][1], *(change[2] for change in changes)]
        return lambda local: local - offsets[bisect_right(times, local)]


def _less(offset: timedelta, local: datetime) -> datetime:
    return local - offset


def _offset(offset: Property) -> timedelta:
    with offset.reading():
        found: timedelta = vUTCOffset.from_ical(offset.value)
        return found


def _local_times(times: Property) -> list[datetime]:
    with times.reading():
        return [datetime.fromisoformat(each.rstrip("Z")) for each in times.value.split(",")]
