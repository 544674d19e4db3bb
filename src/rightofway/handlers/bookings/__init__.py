"""Bookings: slots of time on a resource, which never overlap."""

from __future__ import annotations

from rightofway.handlers.bookings import decide, sql
from rightofway.handlers.bookings.state import BookingPage, BookingState, replaced_id
from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.bookings import BookingsRequest, BookRequest
from rightofway.protocol.decisions import Decision
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.handler import resource_locks
from rightofway.store.base import KEY, Lock, Reader


def locks(request: Request, policy: Policy) -> list[Lock]:
    if not isinstance(request, BookRequest):
        return []
    old = replaced_id(request)
    return resource_locks(request, policy) + ([] if old is None else [(KEY, old)])


def load(reader: Reader, context: Context) -> BookingState | BookingPage:
    event = context.event
    if isinstance(event, Submitted) and isinstance(event.request, BookingsRequest):
        return sql.page(reader, event.request)
    return sql.load(reader, context)


def step(effects: Effects, state: BookingState | BookingPage) -> Decision | None:
    if isinstance(state, BookingPage):
        return decide.show(state)
    decide.book_slot(effects, state)
    return None
