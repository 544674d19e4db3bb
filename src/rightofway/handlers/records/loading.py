"""Loads the update at hand, and those that wait on the same fields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from rightofway.handlers.records import edits, tables
from rightofway.handlers.records.state import Edit, FieldVerdict, StoredRecord, Writer
from rightofway.protocol.records import UpdateRequest
from rightofway.state import tickets
from rightofway.state.context import Context, Submitted
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import decoder, encode, same

# In the `notes` of a ticket that waits: its open fields, and whom its other fields lost to.
_OPEN = "open"
_RIVALS = "rivals"
_decode_rivals = decoder(dict[str, Writer]).decode


@dataclass(eq=False)
class OpenUpdate:
    """An update's ticket, with what the rules work on."""

    ticket: Ticket
    edit: Edit
    # A request for one of the same values that a person has refused.
    refused: str | None = None


@dataclass
class RecordState:
    record: StoredRecord
    # The event's own update.
    own: OpenUpdate
    # That one and those that wait beside it, by id.
    cases: dict[str, OpenUpdate] = field(default_factory=dict)
    # The other updates that wait on this record, each with its open fields.
    elsewhere: dict[str, list[str]] = field(default_factory=dict)


def check_revision(field: str, asked: int, resource: str, latest: int) -> None:
    if asked > latest:
        raise InvalidValueError(
            f"`{field}` is {asked}, but {resource} is only at revision {latest}. "
            "Send a revision that `get` returned for this record."
        )


def load_docket(reader: Reader, context: Context, ticket: Ticket) -> RecordState:
    request = ticket.request
    assert isinstance(request, UpdateRequest)
    head = tables.head(reader, request.resource)
    if isinstance(context.event, Submitted):
        check_revision("base", request.base, request.resource, head.revision)
    record = StoredRecord(context.policy, request.resource, head.revision, head.values)
    own = _load_case(reader, context, record, ticket)
    state = RecordState(record, own, {ticket.id: own})
    linked = _linked(head.waiting, set(record.contests))
    for id, names in head.waiting.items():
        if id != ticket.id and id not in linked:
            state.elsewhere[id] = names
            continue
        found = ticket if id == ticket.id else tickets.find(reader, id)
        if found is not None and found.is_open:
            if found is not ticket:
                state.cases[id] = _load_case(reader, context, record, found)
            record.waiting.append(state.cases[id].edit)
    record.waiting_elsewhere = len(state.elsewhere)
    return state


def _linked(waiting: dict[str, list[str]], names: set[str]) -> set[str]:
    """Those that wait on one of these fields, or beside one that does."""
    linked: set[str] = set()
    while more := [
        id for id, own in waiting.items() if id not in linked and names.intersection(own)
    ]:
        linked.update(more)
        names = names.union(*(waiting[id] for id in more))
    return linked


def _load_case(
    reader: Reader, context: Context, record: StoredRecord, ticket: Ticket
) -> OpenUpdate:
    request, resource = ticket.request, record.resource
    assert isinstance(request, UpdateRequest)
    is_new = isinstance(context.event, Submitted) and ticket is context.event.ticket
    edit = edits.new_edit(record, ticket.id, request, context.facts(request)[0], is_new=is_new)
    noted: dict[str, Any] = ticket.notes.get(_OPEN, {})
    bases = {
        name: tables.version(reader, resource, name, request.base) for name in noted or request.set
    }
    edits.find_changes(context.policy, record, edit, bases)
    shown = ticket.decision.fields or {}
    rivals = _decode_rivals(encode(ticket.notes.get(_RIVALS, {})))
    for name, each in shown.items() if noted else ():
        if each.status != "pending":
            edit.outcomes[name] = FieldVerdict(each.status, each.rule, rivals.get(name))

    for name in sorted({*edit.changes, *noted} - record.contests.keys()):
        record.contests[name] = tables.contest(reader, resource, name)
    case = OpenUpdate(ticket, edit)
    for name, change in edit.changes.items():
        change.defeat, refused = tables.past(reader, resource, change, ticket.author)
        if not (change.is_echo and same(change.value, record.values.get(name))):
            case.refused = case.refused or refused
        if name in noted:
            change.has_tied, change.approved_at, is_tied = noted[name]
            # Enough to keep its place in a dispute, until it is judged again.
            tie = record.ladder_of(change).compare(None, None) if is_tied else None
            change.wait = FieldVerdict("pending", shown[name].rule, None, tie)
    return case


def note_open_fields(case: OpenUpdate) -> None:
    notes, changes = case.ticket.notes, case.edit.changes
    notes.pop(_OPEN, None)
    notes.pop(_RIVALS, None)
    if changes and all(change.wait for change in changes.values()):
        notes[_RIVALS] = {name: own.rival for name, own in case.edit.outcomes.items() if own.rival}
        notes[_OPEN] = {
            name: [each.has_tied, each.approved_at, each.is_tied] for name, each in changes.items()
        }
