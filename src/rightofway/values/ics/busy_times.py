"""Works out the times at which an iCalendar file says that its owner is busy."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from icalendar import vDuration

from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.ics import zones
from rightofway.values.ics.components import Component, Property, read_calendars
from rightofway.values.ics.recurrence import Expander
from rightofway.values.ics.zones import Zone, Zones
from rightofway.values.times import find_zone
from rightofway.values.uids import event_digest

_EPOCH = datetime(1970, 1, 1)
_EARLIEST = datetime(1001, 1, 1)
_SECOND, _DAY, _YEAR = timedelta(seconds=1), timedelta(days=1), timedelta(days=366)
_FURTHEST_DEFAULT = 10 * _YEAR
_TIME = re.compile(r"\d{8}(T\d{4}(\d\d)?)?Z?")

# Times here are naive. Each is in UTC unless it is called local.
Span = tuple[datetime, datetime]


class BusyTimes(NamedTuple):
    # The digest of an event's UID, its start and its end, in seconds from the Unix epoch.
    events: list[tuple[str, int, int]]
    since: datetime | None
    until: datetime
    # The digest of the name that the calendar gives itself, if it has one.
    title: str | None


class Moment(NamedTuple):
    local: datetime
    zone: Zone
    is_date: bool
    is_floating: bool

    @property
    def utc(self) -> datetime:
        return self.zone(self.local)


class Length(NamedTuple):
    # Whole days follow the local clock, and the rest is elapsed time.
    days: timedelta
    elapsed: timedelta

    def span(self, local: datetime, zone: Zone) -> Span:
        start, end = zone(local), zone(local + self.days) + self.elapsed
        return min(start, end), max(start, end)


def read_busy_times(
    text: str, since: datetime | None, until: datetime | None, zone: str | None, now: datetime
) -> BusyTimes:
    """Reads the busy times that touch a period. The times given have a UTC offset.

    The period is by default the one that the file says it covers. If it says none, `until` is a
    year after the later of `now` and the last event's start.
    """
    calendars, expander = read_calendars(text), Expander()
    if all(periods := [_stated_period(each) for each in calendars]):
        starts, ends = zip(*filter(None, periods), strict=True)
        since, until = since or min(starts), until or max(ends)
    first = _EARLIEST if since is None else _naive(since)
    last = _default_end(calendars, max(first, _naive(now))) if until is None else _naive(until)
    found: set[tuple[str, int, int]] = set()
    for calendar in calendars:
        for uid, (start, end) in _CalendarReader(calendar, expander, zone, last).spans():
            if start < end and first < end and start < last:
                start, end = max(start, _EARLIEST), min(end, last + _FURTHEST_DEFAULT)
                found.add((uid, (start - _EPOCH) // _SECOND, (end - _EPOCH) // _SECOND))
                if len(found) > limits.CALENDAR_EVENTS:
                    raise InvalidValueError(
                        f"It has more than {limits.CALENDAR_EVENTS:,} busy times. "
                        "Import a shorter period, with `since` and `until`."
                    )
    title = "".join(each.text("X-WR-CALNAME") + each.text("X-WR-RELCALID") for each in calendars)
    return BusyTimes(
        sorted(found), since, last.replace(tzinfo=UTC), event_digest(title) if title else None
    )


def _naive(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)


def _stated_period(calendar: Component) -> tuple[datetime, datetime] | None:
    """The dates that Outlook was asked to export, or the period of a lone free/busy listing."""
    ends = [calendar.first("X-CLIPSTART"), calendar.first("X-CLIPEND")]
    if len(listings := calendar.named("VFREEBUSY")) == 1 and not calendar.named("VEVENT"):
        ends = [listings[0].first("DTSTART"), listings[0].first("DTEND")]
    times = []
    for each in filter(None, ends):
        with each.reading():
            times.append(datetime.fromisoformat(each.value.strip().upper()).replace(tzinfo=UTC))
    return (times[0], times[1]) if len(times) == 2 and times[0] < times[1] else None


def _default_end(calendars: list[Component], now: datetime) -> datetime:
    latest = now
    for calendar in calendars:
        for event in calendar.named("VEVENT"):
            for start in event.every("DTSTART"):
                with start.reading():
                    latest = max(latest, datetime.fromisoformat(start.value[:8]))
    end = min(latest, now + _FURTHEST_DEFAULT - _YEAR) + _YEAR
    return datetime(end.year, end.month, end.day)


def _is_busy(event: Component) -> bool:
    shown_as = event.text("TRANSP") or event.text("X-MICROSOFT-CDO-BUSYSTATUS")
    is_free = shown_as.upper() in ("TRANSPARENT", "FREE")
    return not is_free and event.text("STATUS").upper() != "CANCELLED"


def _latest(versions: list[Component]) -> list[Component]:
    """The versions of an event that have the highest SEQUENCE."""
    numbers = [
        int(n) if re.fullmatch(r"\d{1,18}", n := v.text("SEQUENCE")) else 0 for v in versions
    ]
    highest = max(numbers, default=0)
    return [each for each, number in zip(versions, numbers, strict=True) if number == highest]


def _instance(named: Moment, first: Moment | None) -> date:
    """What identifies an instance of the series that starts at `first`: its day, or its time."""
    if named.is_date or (first is not None and first.is_date):
        # A local midnight that is written in UTC can fall on the day before.
        is_eve = named.zone is zones.utc and named.local.hour > 12
        return named.local.date() + is_eve * _DAY
    return first.zone(named.local) if first is not None and named.is_floating else named.utc


def _names_only_a_day(named: Moment, first: Moment, master: Component) -> bool:
    """Whether an instance is named by its day's midnight, as Outlook does, and not by its time."""
    has_other_times = master.first("RDATE") or re.search(
        "HOUR|MINUTE|SECOND", master.text("RRULE").upper()
    )
    return named.zone is first.zone and named.local.time() == time() and not has_other_times


class _CalendarReader:
    def __init__(
        self, calendar: Component, expander: Expander, zone: str | None, last: datetime
    ) -> None:
        self._calendar, self._expander = calendar, expander
        # No zone is two days ahead of UTC.
        self._last_local = last + 2 * _DAY
        self._zones = Zones(calendar, expander, last + _YEAR)
        self._own_zone = zones.iana_name(calendar.text("X-WR-TIMEZONE"))
        zone = zone or self._own_zone
        self._floating = None if zone is None else zones.iana(zone)

    def spans(self) -> Iterator[tuple[str, Span]]:
        """Yields each busy time, with the digest of its UID."""
        if self._calendar.text("METHOD").upper() == "CANCEL":
            return
        by_uid: dict[str, list[Component]] = {}
        for event in self._calendar.named("VEVENT"):
            by_uid.setdefault(event.text("UID") or f"line {event.line}", []).append(event)
        for uid, events in by_uid.items():
            if busy := next(filter(_is_busy, events), None):
                digest = event_digest(uid)
                with busy.require("DTSTART").reading():
                    yield from ((digest, span) for span in self._series(events))
        for listing in self._calendar.named("VFREEBUSY"):
            for periods in listing.every("FREEBUSY"):
                if periods.params.get("FBTYPE", "").upper() != "FREE":
                    for start, length in self._periods(periods, Length(_DAY, timedelta())):
                        yield event_digest(""), length.span(start.local, start.zone)

    def _series(self, events: list[Component]) -> Iterator[Span]:
        """The busy times of the events that share a UID."""
        masters = _latest([each for each in events if not each.first("RECURRENCE-ID")])
        masters = [each for each in masters if _is_busy(each) or each.first("DTSTART")]
        first = self._start(masters[0]) if masters else None
        versions: dict[date, list[Component]] = {}
        for event in events:
            if named := event.first("RECURRENCE-ID"):
                moment = self._moment(named)
                if first is not None and _names_only_a_day(moment, first, masters[0]):
                    moment = moment._replace(
                        local=datetime.combine(moment.local, first.local.time())
                    )
                versions.setdefault(_instance(moment, first), []).append(event)
        changed = {instance: _latest(each)[-1] for instance, each in versions.items()}
        onward = [
            (self._moment(named).utc, event)
            for event in changed.values()
            if (named := event.require("RECURRENCE-ID")).params.get("RANGE") == "THISANDFUTURE"
        ]
        onward.sort(key=lambda change: change[0])
        removed: set[date] = set()
        for master in masters:
            excluded = self._excluded(master)
            removed |= excluded
            for start, length in self._instances(master, onward):
                if not any(
                    name in excluded or name in changed for name in (start.local.date(), start.utc)
                ):
                    yield from self._place(master, start, length, onward)
        for instance, event in changed.items():
            if instance not in removed and _is_busy(event):
                start = self._start(event)
                has_end = event.first("DTEND") or event.first("DURATION") or not masters
                yield self._length(event if has_end else masters[0]).span(start.local, start.zone)

    def _place(
        self,
        master: Component,
        start: Moment,
        length: Length,
        onward: list[tuple[datetime, Component]],
    ) -> Iterator[Span]:
        """Yields an instance's time if it is busy, after any change to "this and future" ones."""
        index = bisect_right(onward, start.utc, key=lambda change: change[0])
        event = onward[index - 1][1] if index else master
        if _is_busy(event):
            local = start.local
            if index:
                local += self._start(event).utc - onward[index - 1][0]
                length = self._length(event)
            yield length.span(local, start.zone)

    def _instances(
        self, master: Component, onward: list[tuple[datetime, Component]]
    ) -> Iterator[tuple[Moment, Length]]:
        first, length = self._start(master), self._length(master)
        yield first, length
        # A change to future instances can bring some in from beyond the period.
        shifts = (was - self._start(event).utc for was, event in onward if _is_busy(event))
        last = self._last_local + max([timedelta(), *shifts])
        for rule in master.every("RRULE"):
            for local in self._repeat(rule, first, last):
                yield Moment(local, *first[1:]), length
        for dates in master.every("RDATE"):
            for start, own_length in self._periods(dates, length):
                if start.is_date:
                    start = first._replace(local=datetime.combine(start.local, first.local.time()))
                yield start._replace(zone=first.zone) if start.is_floating else start, own_length

    def _repeat(self, rule: Property, first: Moment, last: datetime) -> Iterator[datetime]:
        def earlier(local: datetime) -> datetime:
            # Programs end a series of whole days at midnight in UTC, or at the local midnight.
            return min(local, first.zone(local))

        return self._expander.expand(
            rule, first.local, last, earlier if first.is_date else first.zone
        )

    def _excluded(self, master: Component) -> set[date]:
        first = self._start(master)
        named = [
            self._moment(dates, text)
            for dates in master.every("EXDATE")
            for text in filter(None, dates.value.split(","))
        ]
        for rule in master.every("EXRULE"):
            named += (
                first._replace(local=at) for at in self._repeat(rule, first, self._last_local)
            )
        return {_instance(each, first) for each in named}

    def _periods(self, dates: Property, usual: Length) -> Iterator[tuple[Moment, Length]]:
        for text in filter(None, dates.value.split(",")):
            begins, _, ends = text.partition("/")
            start = self._moment(dates, begins)
            if "P" in ends:
                yield start, _duration(dates, ends)
            else:
                yield start, _between(start, self._moment(dates, ends)) if ends else usual

    def _start(self, event: Component) -> Moment:
        start = self._moment(event.require("DTSTART"))
        if start.zone is zones.utc and self._own_zone and event.first("RRULE"):
            # Google repeats a time that is written in UTC by the clock of the calendar's zone.
            there = start.local.replace(tzinfo=UTC).astimezone(find_zone(self._own_zone))
            return Moment(there.replace(tzinfo=None), zones.iana(self._own_zone), False, False)
        return start

    def _length(self, event: Component) -> Length:
        start, length = self._start(event), Length(timedelta(), timedelta())
        if ends := event.first("DTEND"):
            length = _between(start, self._moment(ends))
        elif lasts := event.first("DURATION"):
            length = _duration(lasts, lasts.value)
        return Length(_DAY, timedelta()) if start.is_date and not any(length) else length

    def _moment(self, source: Property, text: str | None = None) -> Moment:
        text = (source.value if text is None else text).strip().upper()
        if not _TIME.fullmatch(text):
            raise source.fault("A time is written as 20300301T090000, and a day as 20300301.")
        with source.reading():
            local = datetime.fromisoformat(text.rstrip("Z"))
        is_date = "T" not in text
        if not is_date and text.endswith("Z"):
            return Moment(local, zones.utc, False, False)
        if not is_date and (name := source.params.get("TZID")):
            return Moment(local, self._zones.find(name, source), False, False)

        def unknown(local: datetime) -> datetime:
            raise source.fault(
                "It has no time zone, and the file names none. "
                "Give the calendar's `zone`, as in --zone Europe/Brussels."
            )

        return Moment(local, self._floating or unknown, is_date, True)


def _between(start: Moment, end: Moment) -> Length:
    if end.is_floating:
        return Length(end.local - start.local, timedelta())
    return Length(timedelta(), end.utc - start.utc)


def _duration(source: Property, text: str) -> Length:
    with source.reading():
        whole: timedelta = vDuration.from_ical(text.upper())
        days = text.upper().partition("T")[0]
        nominal = timedelta() if days.endswith("P") else vDuration.from_ical(days)
    return Length(nominal, whole - nominal)
