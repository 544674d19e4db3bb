"""Records: three-way merges by field, in which no value is lost."""

from __future__ import annotations

from typing import Any, NamedTuple

from rightofway.books.turn import Submitted, Turn, resource_locks
from rightofway.kinds.records import tables
from rightofway.kinds.records.loading import Docket, check_revision, load_docket
from rightofway.kinds.records.updating import update
from rightofway.protocol.decisions import Decision, ok
from rightofway.protocol.records import Get
from rightofway.store.base import Reader

__all__ = ["load", "locks", "step"]

locks = resource_locks


class Page(NamedTuple):
    resource: str
    head: tables.Head
    shadow: dict[str, list[dict[str, Any]]]
    cursor: int | None


def load(reader: Reader, turn: Turn) -> Docket | Page:
    event = turn.event
    if event.ticket is not None:
        return load_docket(reader, turn, event.ticket)
    assert isinstance(event, Submitted) and isinstance(event.request, Get)
    resource, revision = event.request.resource, event.request.revision
    head = tables.head(reader, resource)
    if revision is not None:
        check_revision("revision", revision, resource, head.revision)
        head = head._replace(revision=revision, values=tables.values_at(reader, resource, revision))
    return Page(resource, head, *tables.shadow(reader, event.request))


def step(turn: Turn, state: Docket | Page) -> Decision | None:
    if isinstance(state, Docket):
        update(turn, state)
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
