"""`sync`: keeps a record in step with a row of the user's, which people change too.

The record holds what has been decided, and `Row.seen` what the row held at its last load. A row
that differs from `seen` was changed outside. A record that differs from it has values to save.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from rightofway.handlers.records import merges, sql, strategies
from rightofway.handlers.records.state import FieldChange, Loss, StoredRecord, Version, Writer
from rightofway.policy import admission
from rightofway.policy.conditions import Facts
from rightofway.policy.spec import Strategy
from rightofway.protocol.decisions import (
    NOTHING_TO_DO,
    AbortRequest,
    Decision,
    FieldOutcome,
    answer,
    ok,
)
from rightofway.protocol.records import OUTSIDE, TURN_KEPT, UNSAVED, SyncRequest, UpdateRequest
from rightofway.state.context import Context
from rightofway.state.effects import Effects
from rightofway.store.base import Reader, Transaction
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import decode, is_number, same, to_json

# The writer of every outside change. No caller can have this name.
_OUTSIDER = "(outside)"
_SAVE = (
    "INSERT INTO record_rows (resource, seen, saving, turn, renewed) VALUES (?, ?, ?, ?, ?) "
    "ON CONFLICT (resource) DO UPDATE SET seen = excluded.seen, saving = excluded.saving, "
    "turn = excluded.turn, renewed = excluded.renewed"
)


@dataclass
class OutsideRow:
    """What is known of the user's row. The table `record_rows` explains each field."""

    resource: str
    seen: dict[str, Any] | None = None
    saving: dict[str, Any] = field(default_factory=dict)
    turn: str | None = None
    renewed: int = 0

    def save(self, tx: Transaction) -> None:
        values = (to_json(self.seen), to_json(self.saving))
        tx.run(_SAVE, (self.resource, *values, self.turn, self.renewed))


class RowState(NamedTuple):
    request: SyncRequest
    row: OutsideRow
    record: StoredRecord
    head: sql.RecordHead
    # The loaded values that the record may have to take in.
    news: dict[str, Any]


def load(reader: Reader, context: Context, request: SyncRequest) -> RowState:
    resource = request.resource
    found = reader.row(
        "SELECT seen, saving, turn, renewed FROM record_rows WHERE resource = ?", (resource,)
    )
    row = (
        OutsideRow(resource, decode(found[0]), decode(found[1]), *found[2:])
        if found
        else OutsideRow(resource)
    )
    head = sql.load_head(reader, resource)
    record = StoredRecord(context.policy, resource, head.revision, head.values)
    expected = (row.seen or {}) | (row.saving if request.saved else {})
    news = {
        name: value
        for name, value in sorted((request.values or {}).items())
        if row.seen is None or not same(value, expected.get(name))
    }
    record.contests = {name: sql.load_field(reader, resource, name) for name in news}
    return RowState(request, row, record, head, news)


def sync(effects: Effects, state: RowState) -> Decision:
    request, row, record, head, news = state
    if (refusal := _take_turn(effects.context, request, row)) is not None:
        return refusal
    effects.save(row)
    if request.values is None and request.saving is None:
        return ok(f"The turn at {row.resource} is {'over' if request.release else 'yours'}.")
    _check_allowed(effects.context, state)
    columns = _new_null_columns(request, row)
    is_news = bool(news or columns or row.saving or row.seen is None)
    if request.saved is False:
        row.saving = {}
    if request.values is not None:
        _take_in(effects.context, state)
        loaded = (columns | (row.seen or {})).items()
        row.seen = {name: value for name, value in loaded if name not in (request.absent or ())}
    seen = row.seen or {}
    unsaved = sorted(
        name
        for name in {*seen, *record.values}
        if not same(record.values.get(name), seen.get(name))
    )
    if request.saving is not None:
        # A caller who loads only some columns leaves the others to those who load them.
        unsaved = [name for name in unsaved if name in request.saving or name not in seen]
        unsaved = sorted(set(unsaved).difference(request.skip or ()))
        row.saving = {name: record.values.get(name) for name in unsaved}

    if record.versions:
        effects.save(sql.SaveRecord(record, head.waiting))
        effects.recheck(id for id, names in head.waiting.items() if news.keys() & names)
    if is_news or row.saving:
        changed = None if request.values is None else columns | news
        details = {"resource": row.resource, "revision": record.revision, "loaded": changed}
        effects.log("synced", [row.resource], **details)
    fields = {name: FieldOutcome(status="pending", rule=UNSAVED) for name in unsaved}
    fields |= {loss.field: FieldOutcome(status="lost", rule=OUTSIDE) for loss in record.losses}
    return ok(
        f"This is revision {record.revision} of {row.resource}.",
        "Save its pending fields to the row." if unsaved else NOTHING_TO_DO,
        resource=row.resource,
        revision=record.revision,
        values=dict(sorted(record.values.items())),
        fields=fields,
        disputed=head.disputed,
    )


def _new_null_columns(request: SyncRequest, row: OutsideRow) -> dict[str, None]:
    """The null fields that the row really has, and that no earlier load has shown."""
    known = {*(row.seen or ()), *(request.absent or ())}
    values = (request.values or {}).items()
    return {name: None for name, value in values if value is None and name not in known}


def _take_turn(context: Context, request: SyncRequest, row: OutsideRow) -> Decision | None:
    """Gives, renews or ends the caller's turn. Returns the refusal if the turn is another's."""
    turn = request.turn and f"{request.caller}:{request.turn}"
    # A turn that was renewed far in the future is from before the clock was set back.
    is_free = row.turn is None or abs(context.now - row.renewed) >= TURN_KEPT
    may_take = request.take or turn is None
    if not ((turn and turn == row.turn) or (may_take and is_free)):
        if may_take:
            message = f"Someone else is loading or saving {row.resource}."
            return answer("lost", "held", message, "Try again in a moment.")
        message = f"The turn at {row.resource} ran out, so someone else may have saved meanwhile."
        return answer("lost", "turn_lost", message, "Call `sync`, and check the row.")
    # An ended turn keeps its name, so that its last request can be sent again.
    has_ended = request.release or not (request.take or row.renewed)
    row.turn, row.renewed = turn, 0 if has_ended else context.now
    return None


def _check_allowed(context: Context, state: RowState) -> None:
    """A load is believed, so it must be no way round the rules on updates."""
    request = state.request
    shared = ("agent", "person", "resource", "channel", "params", "observation")
    update = UpdateRequest(base=0, set={}, **{name: getattr(request, name) for name in shared})
    admitted = admission.admit(context.policy, update, context.facts(update), waives=True)
    if isinstance(admitted, admission.Denial):
        raise AbortRequest("denied", *admitted)
    if state.row.seen is None and state.record.values and request.person is None:
        raise AbortRequest(
            "denied",
            "not_allowed",
            f"{request.resource} has values of its own, which a row's would replace.",
            "Have a person call `sync` on it once, or edit it without `load` and `save`.",
        )


def _take_in(context: Context, state: RowState) -> None:
    """Brings the record up to date with a load."""
    request, row, record, _, news = state
    seen = (row.seen or {}) | (row.saving if request.saved else {})
    revision = record.revision + 1
    for name, value in news.items():
        strategy = context.policy.strategy(record.resource, name) or "ladder"
        decided, before = record.values.get(name), seen.get(name)
        is_in_doubt = name in row.saving and not request.saved
        is_own = request.saved or (is_in_doubt and _is_tidied(value, row.saving[name]))
        if is_in_doubt and (is_own or _has_additions(value, before, row.saving[name])):
            before, is_in_doubt = row.saving[name], False

        if row.seen is None:
            if not same(value, decided):
                record.contests[name].backers = []
                _put(record, name, value, revision)
        elif is_own and same(decided, before):
            if _was_not_taken(request, row, name):
                backers = record.contests[name].backers
                record.losses += [Loss(name, decided, backer, OUTSIDE) for backer in backers]
            if not same(value, decided):
                _put(record, name, value, revision)
        elif not (is_own and name in row.saving):
            change = FieldChange(name, strategy, value, Version(before))
            # After a save that wrote nothing, an equal total is someone else's equal increment.
            is_theirs = request.saved is False and strategy == "sum"
            is_echo = same(decided, value) and not is_theirs
            _change_outside(
                context, record, change, revision, is_echo=is_echo, is_in_doubt=is_in_doubt
            )
    if record.versions:
        record.revision = revision
        merges.check_size(record.resource, record.values)
    row.seen, row.saving = seen | news, {}


def _was_not_taken(request: SyncRequest, row: OutsideRow, name: str) -> bool:
    """Whether a field is as it was before a save that claimed to write it, or the row has gone."""
    values, absent = request.values or {}, request.absent or ()
    if name not in row.saving or _is_tidied(values[name], row.saving[name]):
        return False
    if name in absent:
        # A column that `save` writes and `load` leaves out shows nothing either way.
        return len(absent) == len(values)
    return same(values[name], (row.seen or {}).get(name))


def _is_tidied(found: Any, saved: Any) -> bool:
    """Whether the row holds an unreported save's value, perhaps rounded, trimmed or recased."""
    if isinstance(found, str) and isinstance(saved, str):
        return found.strip().casefold() == saved.strip().casefold()
    if not (is_number(found) and is_number(saved)):
        return same(found, saved)
    decimals = -min(int(Decimal(found).as_tuple().exponent), 0)
    return bool(2 * abs(found - saved) * 10**decimals <= 1)


def _has_additions(found: Any, before: Any, saved: Any) -> bool:
    """Whether a list has the items that an unreported save was adding."""
    if not all(isinstance(each, list) for each in (found, before or [], saved)):
        return False
    added = strategies.without(saved, before)
    return bool(added) and not strategies.without(added, strategies.without(found, before))


def _change_outside(
    context: Context,
    record: StoredRecord,
    change: FieldChange,
    revision: int,
    *,
    is_echo: bool,
    is_in_doubt: bool,
) -> None:
    """Writes the row's value as a person's, merged with any value that was still to be saved."""
    name, value, contest = change.field, change.value, record.contests[change.field]
    decided = record.values.get(name)
    if not (same(decided, change.base.value) or is_echo):
        # A total does not show whether it includes an unreported save, which must not count twice.
        can_merge = not (is_in_doubt and change.strategy == "sum")
        merged = _merged(change.strategy, change.base.value, decided, value) if can_merge else None
        if merged is None:
            record.losses += [Loss(name, decided, backer, OUTSIDE) for backer in contest.backers]
        else:
            value = merged
    facts = Facts(_OUTSIDER, None, "human", "update", resource=record.resource)
    kind, _, rest = record.resource.partition(":")
    owner = context.marks.owner or context.policy.owner_of(record.resource)
    facts = msgspec.structs.replace(facts, kind=kind, name=rest, owner=owner)
    writer = Writer(f"{_OUTSIDER}:{revision}", facts, revision=revision)
    contest.backers, contest.changed = [writer], revision
    if change.strategy in strategies.CONTESTED:
        merges.remember(record, change, writer)
    _put(record, name, value, revision)


def _merged(strategy: Strategy, base: Any, decided: Any, found: Any) -> Any:
    """Both sides' changes, or None where the strategy cannot keep both."""
    if strategies.name_of(strategy) not in (*strategies.CONTESTED, *strategies.BY_VALUE):
        with suppress(InvalidValueError, strategies.MergeOverlap):
            sides = (strategies.tidy(strategy, each) for each in (base, found, decided))
            return strategies.combine(strategy, *sides)
    return None


def _put(record: StoredRecord, name: str, value: Any, revision: int) -> None:
    """Gives a field a value, in the name of the backers that it has."""
    contest = record.contests[name]
    contest.written, record.values[name] = revision, value
    if value is None:
        contest.cleared = revision
        del record.values[name]
    is_human = any(backer.is_person for backer in contest.backers)
    writer = contest.backers[-1] if contest.backers else None
    record.versions.append((name, revision, Version(value, writer, is_human)))
