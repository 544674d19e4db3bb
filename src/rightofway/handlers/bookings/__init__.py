"""Bookings: slots of time on resources, which never overlap, and the calendars around them."""

from __future__ import annotations

from rightofway.handlers.bookings import calendar_sql, calendars, decide, sql
from rightofway.handlers.bookings.state import (
    BookingPage,
    BookingState,
    ExportState,
    ImportState,
    replaced_id,
)
from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.bookings import BookingsRequest, BookRequest, ExportRequest, ImportRequest
from rightofway.protocol.decisions import Decision
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.handler import resource_locks
from rightofway.store.base import KEY, Lock, Reader

State = BookingState | BookingPage | ImportState | ExportState


def locks(request: Request, policy: Policy) -> list[Lock]:
    if request.min_role == "reader":
        return []
    old = replaced_id(request) if isinstance(request, BookRequest) else None
    return resource_locks(request, policy) + ([] if old is None else [(KEY, old)])


def _sent(context: Context) -> Request | None:
    return context.event.request if isinstance(context.event, Submitted) else None


def load(reader: Reader, context: Context) -> State:
    request = _sent(context)
    if isinstance(request, BookingsRequest):
        return sql.page(reader, request)
    if isinstance(request, ImportRequest):
        return calendar_sql.load_import(reader, request, context.now)
    if isinstance(request, ExportRequest):
        return calendar_sql.load_export(reader, request)
    return sql.load(reader, context)


def step(effects: Effects, state: State) -> Decision | None:
    request = _sent(effects.context)
    if isinstance(state, BookingPage):
        return decide.show(state)
    if isinstance(state, ImportState):
        assert isinstance(request, ImportRequest)
        return calendars.import_events(effects, request, state)
    if isinstance(state, ExportState):
        assert isinstance(request, ExportRequest)
        return calendars.export(request, state)
    decide.book_slot(effects, state)
    return None
