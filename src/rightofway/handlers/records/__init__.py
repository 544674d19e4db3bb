"""Records: three-way merges by field, in which no value is lost."""

from __future__ import annotations

from typing import Any, NamedTuple

from rightofway.handlers.records import history, rows, sql
from rightofway.handlers.records.decide import update
from rightofway.handlers.records.sql import RecordState, check_revision, load_update
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import Decision, ok
from rightofway.protocol.records import GetRequest, SyncRequest
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects, Write
from rightofway.state.handler import resource_locks
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader

__all__ = ["load", "locks", "refresh", "restore_entry", "step"]

locks = resource_locks
restore_entry = history.restore_entry


class RecordPage(NamedTuple):
    resource: str
    head: sql.RecordHead
    shadow: dict[str, list[dict[str, Any]]]
    cursor: int | None


def refresh(reader: Reader, policy: Policy, ticket: Ticket, now: int) -> list[Write]:
    history.restore_ticket(reader, ticket)
    return []


def load(reader: Reader, context: Context) -> RecordState | RecordPage | rows.RowState:
    event = context.event
    if event.ticket is not None:
        return load_update(reader, context, event.ticket)
    assert isinstance(event, Submitted)
    if isinstance(event.request, SyncRequest):
        return rows.load(reader, context, event.request)
    assert isinstance(event.request, GetRequest)
    resource, revision = event.request.resource, event.request.revision
    head = sql.load_head(reader, resource)
    if revision is not None:
        check_revision("revision", revision, resource, head.revision)
        head = head._replace(
            revision=revision, values=history.values_at(reader, resource, revision)
        )
    return RecordPage(resource, head, *sql.load_shadow(reader, event.request))


def step(effects: Effects, state: RecordState | RecordPage | rows.RowState) -> Decision | None:
    if isinstance(state, RecordState):
        update(effects, state)
        return None
    if isinstance(state, rows.RowState):
        return rows.sync(effects, state)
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
