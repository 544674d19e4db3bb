"""Records: three-way merges by field, in which no value is lost."""

from __future__ import annotations

from typing import Any, NamedTuple

from rightofway.handlers.records import sql
from rightofway.handlers.records.decide import update
from rightofway.handlers.records.sql import RecordState, check_revision, load_update
from rightofway.protocol.decisions import Decision, ok
from rightofway.protocol.records import GetRequest
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.handler import resource_locks
from rightofway.store.base import Reader

__all__ = ["load", "locks", "step"]

locks = resource_locks


class RecordPage(NamedTuple):
    resource: str
    head: sql.RecordHead
    shadow: dict[str, list[dict[str, Any]]]
    cursor: int | None


def load(reader: Reader, context: Context) -> RecordState | RecordPage:
    event = context.event
    if event.ticket is not None:
        return load_update(reader, context, event.ticket)
    assert isinstance(event, Submitted) and isinstance(event.request, GetRequest)
    resource, revision = event.request.resource, event.request.revision
    head = sql.load_head(reader, resource)
    if revision is not None:
        check_revision("revision", revision, resource, head.revision)
        head = head._replace(revision=revision, values=sql.values_at(reader, resource, revision))
    return RecordPage(resource, head, *sql.load_shadow(reader, event.request))


def step(effects: Effects, state: RecordState | RecordPage) -> Decision | None:
    if isinstance(state, RecordState):
        update(effects, state)
        return None
    head = state.head
    older = " Send `cursor` back for older values in the shadow." if state.cursor else ""
    return ok(
        f"This is revision {head.revision} of {state.resource}.",
        f"To change it, send `update` with base {head.revision}.{older}",
        resource=state.resource,
        revision=head.revision,
        values=dict(sorted(head.values.items())),
        shadow=state.shadow,
        disputed=head.disputed,
        cursor=state.cursor,
    )
