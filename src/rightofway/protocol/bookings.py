"""Requests that take and list slots of time, and that import and export calendars."""

from __future__ import annotations

import re

from rightofway.protocol.acts import ResourceRequest
from rightofway.protocol.base import (
    Canonicalizer,
    KeyedRequest,
    Request,
    check_bytes,
    check_page,
    in_utc,
)
from rightofway.values import limits, names
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import DAY, parse_time
from rightofway.values.uids import DIGEST_CHARS

# The digest of an event's UID, and its start and end in seconds from the Unix epoch.
BusyTime = tuple[str, int, int]
_DIGEST = re.compile(f"[0-9a-f]{{{DIGEST_CHARS}}}")
# The years 1000 and 9000.
_FIRST_SECOND, _LAST_SECOND = -30_610_224_000, 221_845_392_000


class BookRequest(KeyedRequest, kw_only=True):
    """Takes a `resource`, or all of several `resources`, from `start` up to `end`.

    `replaces` moves the caller's booking so keyed. With `displace`, a person takes the slot from
    agents' bookings.
    """

    handler = "bookings"
    governed = True
    confirmable = True
    yields_to_claims = True

    resource: str | None = None
    resources: list[str] | None = None
    start: str
    end: str
    zone: str | None = None
    replaces: str | None = None
    displace: bool = False

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.resources or ()) if self.resource is None else (self.resource,)

    @property
    def span(self) -> tuple[int, int]:
        return parse_time(self.start), parse_time(self.end)

    def check(self) -> None:
        super().check()
        if (self.resource is None) == (self.resources is None):
            raise InvalidValueError("`book` needs `resource`, or else a list of `resources`.")
        if not 1 <= len(self.targets) <= limits.BOOKED_RESOURCES:
            raise InvalidValueError(f"`resources` takes from 1 to {limits.BOOKED_RESOURCES} names.")
        for each in self.targets:
            names.check_resource("resource" if self.resources is None else "resources", each)
        self.start, self.end = (
            in_utc("start", self.start, self.zone),
            in_utc("end", self.end, self.zone),
        )
        self.zone = None
        _check_order(self.start, self.end)
        start, end = self.span
        if end - start > limits.DURATION_DAYS * DAY:
            raise InvalidValueError(
                f"A booking lasts {limits.DURATION_DAYS}d at most. Check `end`."
            )
        if self.replaces is not None:
            names.check_label("replaces", self.replaces)
            if self.replaces == self.key:
                raise InvalidValueError("A move needs a new `key`, with the old one in `replaces`.")

    def canonicalize(self, canonical: Canonicalizer) -> None:
        # The same resources in another order or form are still a retry.
        named = sorted(set(map(canonical, self.targets)))
        self.resource, self.resources = (None, named) if len(named) > 1 else (named[0], None)


class BookingsRequest(Request, kw_only=True):
    """Lists the slots that are taken: on one resource or all, between two times or ever."""

    handler = "bookings"
    min_role = "reader"

    resource: str | None = None
    start: str | None = None
    end: str | None = None
    zone: str | None = None
    limit: int = limits.PAGE
    cursor: int = 0

    @property
    def targets(self) -> tuple[str, ...]:
        return () if self.resource is None else (self.resource,)

    def check(self) -> None:
        super().check()
        if self.resource is not None:
            names.check_resource("resource", self.resource)
        if self.start is not None:
            self.start = in_utc("start", self.start, self.zone)
        if self.end is not None:
            self.end = in_utc("end", self.end, self.zone)
        if self.start and self.end:
            _check_order(self.start, self.end)
        check_page(self.limit, self.cursor)

    def canonicalize(self, canonical: Canonicalizer) -> None:
        self.resource = self.resource and canonical(self.resource)


class CalendarRequest(ResourceRequest, kw_only=True):
    """A request about the calendar of one resource."""

    handler = "bookings"


class ImportRequest(CalendarRequest, kw_only=True):
    """Replaces the busy times of one `source`, which are known from `since` up to `until`.

    A large calendar comes in `parts` that share an `upload`, and the last part applies them all.
    With `gone`, only those busy times go, and `events` are added to the rest. `title` is a digest
    of the calendar's own name, by which a new `source` is known for an old one. `forget` removes
    the source.
    """

    min_role = "person"

    source: str
    since: str | None = None
    until: str | None = None
    events: list[BusyTime] = []
    gone: list[BusyTime] | None = None
    title: str | None = None
    upload: str | None = None
    part: int = 1
    parts: int = 1
    forget: bool = False

    def check(self) -> None:
        super().check()
        names.check_label("source", self.source)
        if self.forget == (self.until is not None):
            raise InvalidValueError("`import` needs `until`, or else `forget`.")
        if self.forget and (self.events or self.gone is not None or self.parts > 1):
            raise InvalidValueError("`forget` takes no `events`, `gone` or `parts`.")
        if self.title is not None and not _DIGEST.fullmatch(self.title):
            raise InvalidValueError(f"`title` must be {DIGEST_CHARS} hexadecimal digits.")
        if self.since is not None:
            self.since = in_utc("since", self.since, None)
        if self.until is not None:
            self.until = in_utc("until", self.until, None)
        if self.since and self.until and parse_time(self.until) <= parse_time(self.since):
            raise InvalidValueError("`until` must be later than `since`.")
        most = limits.CALENDAR_EVENTS // limits.EVENTS_A_PART
        # The log holds an import's changes as one request, which a replay sends whole.
        size = limits.CALENDAR_EVENTS if self.parts == 1 else limits.EVENTS_A_PART
        longest = max(len(self.events), len(self.gone or ()))
        if not 1 <= self.part <= self.parts <= most or longest > size:
            raise InvalidValueError(
                f"An import has up to {most} `parts` of {limits.EVENTS_A_PART} `events`, "
                "and `part` counts from 1."
            )
        if self.parts > 1 or self.upload is not None:
            names.check_label("upload", self.upload or "")
        _check_busy_times("events", self.events)
        _check_busy_times("gone", self.gone or [])

    def check_size(self) -> None:
        named = self.resource + self.source + (self.upload or "")
        check_bytes("The resource, source and upload", named, limits.NAMES_BYTES)


class ExportRequest(CalendarRequest, kw_only=True):
    """Writes the bookings of a resource as iCalendar."""

    min_role = "reader"


def _check_busy_times(field: str, times: list[BusyTime]) -> None:
    for index, (event, start, end) in enumerate(times):
        if not (_DIGEST.fullmatch(event) and _FIRST_SECOND <= start < end <= _LAST_SECOND):
            raise InvalidValueError(
                f"`{field}[{index}]` must be {DIGEST_CHARS} hexadecimal digits, a start and a "
                "later end, in seconds from 1970."
            )


def _check_order(start: str, end: str) -> None:
    if parse_time(end) <= parse_time(start):
        raise InvalidValueError(f"`end` ({end}) must be later than `start` ({start}).")
