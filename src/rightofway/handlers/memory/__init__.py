"""Memory: beliefs about a subject compete for its slots, and none is ever deleted."""

from __future__ import annotations

from rightofway.handlers.memory import decide, recall
from rightofway.handlers.memory.decide import read_standing, refresh
from rightofway.protocol.decisions import Decision
from rightofway.protocol.memory import RecallRequest
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.handler import resource_locks
from rightofway.store.base import Reader

__all__ = ["load", "locks", "read_standing", "refresh", "step"]

locks = resource_locks


def _recall(context: Context) -> RecallRequest:
    assert isinstance(context.event, Submitted) and isinstance(context.event.request, RecallRequest)
    return context.event.request


def load(reader: Reader, context: Context) -> decide.RememberState | recall.RecallState:
    ticket = context.event.ticket
    if ticket is None:
        return recall.load(reader, context.policy, _recall(context), context.now)
    return decide.load_remember(reader, context.policy, ticket, context.now)


def step(effects: Effects, state: decide.RememberState | recall.RecallState) -> Decision | None:
    context = effects.context
    if isinstance(state, recall.RecallState):
        return recall.answer(effects, _recall(context), state)
    assert context.event.ticket is not None
    decide.remember(effects, context.event.ticket, state)
    return None
