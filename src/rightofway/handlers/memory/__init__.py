"""Memory: beliefs about a subject compete for its slots, and none is ever deleted."""

from __future__ import annotations

from rightofway.handlers.memory import decide
from rightofway.handlers.memory.decide import read_standing, refresh
from rightofway.protocol.decisions import Decision
from rightofway.protocol.memory import RecallRequest, RememberRequest
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.handler import resource_locks
from rightofway.store.base import Reader

__all__ = ["load", "locks", "read_standing", "refresh", "step"]

locks = resource_locks


def _recall(context: Context) -> RecallRequest:
    assert isinstance(context.event, Submitted) and isinstance(context.event.request, RecallRequest)
    return context.event.request


def load(reader: Reader, context: Context) -> decide.RememberState | decide.RecallState:
    ticket = context.event.ticket
    if ticket is None:
        return decide.load_recall(reader, context.policy, _recall(context))
    assert isinstance(ticket.request, RememberRequest)
    return decide.load_remember(reader, context.policy, ticket.request)


def step(effects: Effects, state: decide.RememberState | decide.RecallState) -> Decision | None:
    context = effects.context
    if isinstance(state, decide.RecallState):
        return decide.recall(effects, _recall(context), state)
    assert context.event.ticket is not None
    decide.remember(effects, context.event.ticket, state)
    return None
