"""Memory: beliefs about a subject compete for its slots, and none is ever deleted."""

from __future__ import annotations

from rightofway.books.turn import Submitted, Turn, resource_locks
from rightofway.kinds.memory import recalling, remembering
from rightofway.kinds.memory.remembering import refresh
from rightofway.protocol.decisions import Decision
from rightofway.protocol.memory import Recall, Remember
from rightofway.store.base import Reader

__all__ = ["load", "locks", "refresh", "step"]

locks = resource_locks


def _recall(turn: Turn) -> Recall:
    assert isinstance(turn.event, Submitted) and isinstance(turn.event.request, Recall)
    return turn.event.request


def load(reader: Reader, turn: Turn) -> remembering.State | recalling.State:
    ticket = turn.event.ticket
    if ticket is None:
        return recalling.load(reader, turn.policy, _recall(turn))
    assert isinstance(ticket.request, Remember)
    return remembering.load(reader, turn.policy, ticket.request)


def step(turn: Turn, state: remembering.State | recalling.State) -> Decision | None:
    if isinstance(state, recalling.State):
        return recalling.step(turn, _recall(turn), state)
    assert turn.event.ticket is not None
    remembering.step(turn, turn.event.ticket, state)
    return None
