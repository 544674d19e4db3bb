"""Requests that take and list slots of time."""

from __future__ import annotations

from rightofway.protocol.base import Canonicalizer, KeyedRequest, Request, check_page, in_utc
from rightofway.values import limits, names
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import DAY, parse_time


class BookRequest(KeyedRequest, kw_only=True):
    """Takes a resource from `start` up to `end`. `replaces` moves the caller's booking so keyed."""

    handler = "bookings"
    governed = True
    confirmable = True
    yields_to_claims = True

    resource: str
    start: str
    end: str
    zone: str | None = None
    replaces: str | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.resource,)

    @property
    def span(self) -> tuple[int, int]:
        return parse_time(self.start), parse_time(self.end)

    def check(self) -> None:
        super().check()
        names.check_resource("resource", self.resource)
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
        self.resource = canonical(self.resource)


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


def _check_order(start: str, end: str) -> None:
    if parse_time(end) <= parse_time(start):
        raise InvalidValueError(f"`end` ({end}) must be later than `start` ({start}).")
