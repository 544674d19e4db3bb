"""Memory: beliefs about a subject compete for its slots, and none is ever deleted."""

from __future__ import annotations

from rightofway.handlers.memory import recalling, remembering
from rightofway.handlers.memory.remembering import refresh
from rightofway.protocol.decisions import Decision
from rightofway.protocol.memory import RecallRequest, RememberRequest
from rightofway.state.context import Submitted, Turn, resource_locks
from rightofway.store.base import Reader

__all__ = ["load", "locks", "refresh", "step"]

locks = resource_locks


def _recall(turn: Turn) -> RecallRequest:
    assert isinstance(turn.event, Submitted) and isinstance(turn.event.request, RecallRequest)
    return turn.event.request


def load(reader: Reader, turn: Turn) -> remembering.RememberState | recalling.RecallState:
    ticket = turn.event.ticket
    if ticket is None:
        return recalling.load(reader, turn.policy, _recall(turn))
    assert isinstance(ticket.request, RememberRequest)
    return remembering.load(reader, turn.policy, ticket.request)


def step(turn: Turn, state: remembering.RememberState | recalling.RecallState) -> Decision | None:
    if isinstance(state, recalling.RecallState):
        return recalling.step(turn, _recall(turn), state)
    assert turn.event.ticket is not None
    remembering.step(turn, turn.event.ticket, state)
    return None
