"""Bookings: slots of time on a resource, which never overlap."""

from __future__ import annotations

from rightofway.books.turn import Submitted, Turn, resource_locks
from rightofway.kinds.bookings import calendar, rules
from rightofway.kinds.bookings.calendar import Diary, Page
from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.bookings import Book, Bookings
from rightofway.protocol.decisions import Decision
from rightofway.store.base import KEY, Lock, Reader


def locks(request: Request, policy: Policy) -> list[Lock]:
    if not isinstance(request, Book):
        return []
    old = calendar.replaced_id(request)
    return resource_locks(request, policy) + ([] if old is None else [(KEY, old)])


def load(reader: Reader, turn: Turn) -> Diary | Page:
    event = turn.event
    if isinstance(event, Submitted) and isinstance(event.request, Bookings):
        return calendar.page(reader, event.request)
    return calendar.load(reader, turn)


def step(turn: Turn, state: Diary | Page) -> Decision | None:
    if isinstance(state, Page):
        return rules.show(state)
    rules.decide(turn, state)
    return None
