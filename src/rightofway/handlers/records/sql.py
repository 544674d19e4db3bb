"""The SQL of records. An update reads only by key, so a long history does not slow it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rightofway.handlers.records import history, rules
from rightofway.handlers.records.merges import RECORD_BYTES
from rightofway.handlers.records.state import (
    Defeat,
    Edit,
    FieldChange,
    FieldState,
    FieldVerdict,
    StoredRecord,
    Version,
    Writer,
)
from rightofway.handlers.records.summary import shadow_entry
from rightofway.protocol.decisions import AbortRequest
from rightofway.protocol.records import GetRequest, UpdateRequest
from rightofway.state import tickets
from rightofway.state.context import Context, Submitted
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader, Transaction
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import decode, decoder, digest, encode, same, to_json

_decode_contest = decoder(FieldState).decode


class RecordHead(NamedTuple):
    revision: int
    # Update's id -> its open fields, in order of arrival.
    waiting: dict[str, list[str]]
    values: dict[str, Any]
    disputed: list[str]
    erased_at: int = 0


def load_head(reader: Reader, resource: str) -> RecordHead:
    sql = "SELECT revision, waiting, erased_at FROM records WHERE resource = ?"
    row = reader.row(sql, (resource,))
    if row is None:
        return RecordHead(0, {}, {}, [])
    rows = reader.rows(
        "SELECT field, value, disputed FROM record_fields WHERE resource = ? AND live = 1",
        (resource,),
    )
    values = {name: decode(value) for name, value, _ in rows if value != "null"}
    disputed = sorted(each[0] for each in rows if each[2])
    return RecordHead(row[0], decode(row[1]), values, disputed, row[2])


def load_field(reader: Reader, resource: str, name: str) -> FieldState:
    sql = "SELECT contest FROM record_fields WHERE resource = ? AND field = ?"
    row = reader.row(sql, (resource, name))
    return FieldState() if row is None else _decode_contest(row[0])


def load_past(
    reader: Reader, resource: str, change: FieldChange, author: str
) -> tuple[Defeat | None, str | None]:
    """How this author last lost with this value, and a request for it that a person refused."""
    where = "FROM record_shadows WHERE resource = ? AND field = ? AND digest = ? AND"
    key = (resource, change.field, digest(change.value))
    lost = reader.row(f"SELECT beaten_at, beaten_by {where} author = ?", (*key, author))
    refused = reader.row(
        f"SELECT refused {where} refused IS NOT NULL ORDER BY refused LIMIT 1", key
    )
    return Defeat(*lost) if lost and lost[1] else None, refused[0] if refused else None


def load_shadow(
    reader: Reader, request: GetRequest
) -> tuple[dict[str, list[dict[str, Any]]], int | None]:
    """The latest page, or the one before `cursor`, with the cursor of the page before that."""
    where = "FROM record_shadows WHERE resource = ?" + " AND field = ?" * bool(request.field)
    key = [request.resource, *filter(None, [request.field])]
    sizes = reader.rows(
        f"SELECT seq, size {where} AND seq < ? ORDER BY seq DESC LIMIT ?",
        (*key, request.cursor or 2**63 - 1, request.limit + 1),
    )
    page: list[int] = []
    room = RECORD_BYTES
    for seq, size in sizes[: request.limit]:
        room -= size
        if page and room < 0:
            break
        page.append(seq)
    if not page:
        return {}, None
    rows = reader.rows(
        f"SELECT field, author, is_person, rule, value, ticket, revision {where} "
        "AND seq >= ? AND seq <= ? ORDER BY seq",
        (*key, page[-1], page[0]),
    )
    found: dict[str, list[dict[str, Any]]] = {}
    for name, author, is_person, rule, value, ticket, revision in rows:
        entry = shadow_entry(author, bool(is_person), rule, decode(value))
        found.setdefault(name, []).append({**entry, "id": ticket, "revision": revision})
    return found, page[-1] if len(sizes) > len(page) else None


_SAVE_HEAD = (
    "INSERT INTO records (resource, revision, waiting) VALUES (?, ?, ?) ON CONFLICT (resource) "
    "DO UPDATE SET revision = excluded.revision, waiting = excluded.waiting"
)
_SAVE_FIELD = (
    "INSERT INTO record_fields (resource, field, value, disputed, live, contest) "
    "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (resource, field) DO UPDATE SET value = excluded.value, "
    "disputed = excluded.disputed, live = excluded.live, contest = excluded.contest"
)
# A later loss of another sort must not wipe out a defeat or a refusal.
_SAVE_LOSS = (
    "INSERT INTO record_shadows (resource, field, digest, author, is_person, ticket, rule, "
    "revision, beaten_at, beaten_by, refused, size, value) "
    "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (resource, field, digest, author) "
    "DO UPDATE SET ticket = excluded.ticket, rule = excluded.rule, revision = excluded.revision, "
    "size = excluded.size, value = excluded.value, "
    "beaten_at = coalesce(excluded.beaten_at, record_shadows.beaten_at), "
    "beaten_by = coalesce(excluded.beaten_by, record_shadows.beaten_by), "
    "refused = coalesce(excluded.refused, record_shadows.refused)"
)


class SaveRecord(NamedTuple):
    """All that a step has done to a record."""

    record: StoredRecord
    waiting: dict[str, list[str]]

    def save(self, tx: Transaction) -> None:
        record, resource = self.record, self.record.resource
        tx.run(_SAVE_HEAD, (resource, record.revision, to_json(self.waiting)))
        for name, own in record.contests.items():
            if not (own.backers or own.written):
                continue
            value, is_disputed = record.values.get(name), bool(record.tied(name))
            flags = (int(is_disputed), int(is_disputed or value is not None))
            tx.run(_SAVE_FIELD, (resource, name, to_json(value), *flags, to_json(own)))
        for name, revision, version in record.versions:
            history.save_version(tx, resource, name, revision, version)
        for loss in record.losses:
            author, text = loss.writer, to_json(loss.value)
            key = (resource, loss.field, digest(loss.value), author.name)
            how = (author.id, loss.rule, record.revision, *(loss.defeat or (None, None)))
            refused = author.id if loss.is_refused else None
            tx.run(_SAVE_LOSS, (*key, int(author.is_person), *how, refused, len(text), text))


# In the `notes` of a ticket that waits: its open fields, and whom its other fields lost to.
_OPEN = "open"
_RIVALS = "rivals"
_decode_rivals = decoder(dict[str, Writer]).decode


@dataclass(eq=False)
class OpenUpdate:
    """An update's ticket, with what the rules work on."""

    ticket: Ticket
    edit: Edit
    # The open fields as they were at the update's base.
    bases: dict[str, Version]
    # A request for one of the same values that a person has refused.
    refused: str | None = None


@dataclass
class RecordState:
    record: StoredRecord
    # The event's own update.
    own: OpenUpdate
    # The event's update and those that wait beside it, by id.
    cases: dict[str, OpenUpdate] = field(default_factory=dict)
    # The other updates that wait on this record, each with its open fields.
    elsewhere: dict[str, list[str]] = field(default_factory=dict)


def check_revision(field: str, asked: int, resource: str, latest: int) -> None:
    if asked > latest:
        raise InvalidValueError(
            f"`{field}` is {asked}, but {resource} is only at revision {latest}. "
            "Send a revision that `get` returned for this record."
        )


def load_update(reader: Reader, context: Context, ticket: Ticket) -> RecordState:
    request = ticket.request
    assert isinstance(request, UpdateRequest)
    head = load_head(reader, request.resource)
    if isinstance(context.event, Submitted):
        check_revision("base", request.base, request.resource, head.revision)
        if 0 < request.base < head.erased_at:
            message = f"{request.resource} has been erased since revision {request.base}."
            next = "Read it again, and send only what is still to be changed."
            raise AbortRequest("error", "stale_base", message, next, resource=request.resource)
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
    """The updates that wait on one of these fields, or beside an update that does."""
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
    edit = rules.new_edit(record, ticket.id, request, context.facts(request)[0], is_new=is_new)
    noted: dict[str, Any] = ticket.notes.get(_OPEN, {})
    bases = {
        name: history.load_version(reader, resource, name, request.base)
        for name in noted or request.set
    }
    rules.find_changes(context.policy, record, edit, bases)
    shown = ticket.decision.fields or {}
    rivals = _decode_rivals(encode(ticket.notes.get(_RIVALS, {})))
    for name, each in shown.items() if noted else ():
        if each.status != "pending":
            edit.outcomes[name] = FieldVerdict(each.status, each.rule, rivals.get(name))

    for name in sorted({*edit.changes, *noted} - record.contests.keys()):
        record.contests[name] = load_field(reader, resource, name)
    case = OpenUpdate(ticket, edit, bases)
    for name, change in edit.changes.items():
        change.defeat, refused = load_past(reader, resource, change, ticket.author)
        if not (change.is_echo and same(change.value, record.values.get(name))):
            case.refused = case.refused or refused
        if name in noted:
            change.has_tied, change.approved_at, is_tied = noted[name]
            # This keeps the update's place in a dispute, until it is judged again.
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
