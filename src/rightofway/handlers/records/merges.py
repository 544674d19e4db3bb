"""Merges updates into a record, the same with a store and without.

A field that waits is judged again after everything that happens to its record, so what a reviewer
is asked is always what a yes would do.
"""

from __future__ import annotations

from typing import Any

import msgspec

from rightofway.handlers.records import strategies
from rightofway.handlers.records.rules import UNOPPOSED, judge
from rightofway.handlers.records.state import (
    Defeat,
    Edit,
    FieldChange,
    FieldVerdict,
    Loss,
    StoredRecord,
    Version,
    Writer,
)
from rightofway.policy.modes import OBSERVED
from rightofway.protocol.decisions import Status
from rightofway.protocol.records import RECORD_FIELDS
from rightofway.state.ties import PICKED
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import encode, same

ATOMIC = "atomic"
RECORD_BYTES = 4 * limits.REQUEST_BYTES
WRITERS_KEPT = 50


def merge(record: StoredRecord, edit: Edit) -> None:
    """Decides what it can of an update. `settle` must follow."""
    if edit not in record.waiting:
        record.waiting.append(edit)
    _decide(record, edit)
    if edit.changes and len(record.waiting) + record.waiting_elsewhere > limits.OPEN_RIVALS:
        end(record, edit, "lost", "too_many_rivals")


def foresee(record: StoredRecord, edit: Edit) -> dict[str, FieldVerdict]:
    """The verdict that each open field would get if the update were merged now."""
    is_waiting = edit in record.waiting
    if not is_waiting:
        record.waiting.append(edit)
    verdicts = {name: _judge(record, edit, change) for name, change in edit.changes.items()}
    if not is_waiting:
        record.waiting.remove(edit)
    return verdicts


def settle(record: StoredRecord) -> None:
    """Judges the waiting updates again, until none of them moves."""
    has_moved = True
    while has_moved:
        has_moved = False
        for edit in list(record.waiting):
            has_moved |= _decide(record, edit)


def _decide(record: StoredRecord, edit: Edit) -> bool:
    """Decides the update's open fields. True if that changed anything."""
    changes = list(edit.changes.values())
    judged = [(change, _judge(record, edit, change)) for change in changes]
    _check_room(record, edit, judged)
    # Sending back what was read is no attempt to change it, so it cannot lose.
    for change, outcome in judged:
        if change.is_echo and outcome.status == "lost":
            del edit.changes[change.field]
    judged = [each for each in judged if each[0].field in edit.changes]
    statuses = {outcome.status for _, outcome in judged}
    if edit.request.atomic and statuses != {"done"}:
        held = FieldVerdict("lost" if "lost" in statuses else "pending", ATOMIC)
        judged = [(change, own if own.status == held.status else held) for change, own in judged]

    if any(outcome.status == "done" and not outcome.is_quiet for _, outcome in judged):
        record.revision += 1
    has_moved = False
    for change, outcome in judged:
        if outcome.status == "pending":
            has_moved |= change.is_tied != (outcome.tie is not None)
            change.wait = outcome
            change.has_tied |= change.is_tied
        elif outcome.status == "done":
            _write(record, edit, change, outcome)
        else:
            _lose(record, edit, change, outcome)
    if not edit.changes:
        withdraw(record, edit)
    return has_moved or len(edit.changes) < len(changes)


def _judge(record: StoredRecord, edit: Edit, change: FieldChange) -> FieldVerdict:
    try:
        verdict = judge(record, edit, change)
    except InvalidValueError:
        if edit.is_new:
            raise
        return FieldVerdict("lost", "unmergeable")
    if verdict.status == "done" or not edit.is_observed:
        return verdict
    if change.is_echo:
        return FieldVerdict("lost", OBSERVED)
    agrees = same(change.value, record.values.get(change.field))
    return FieldVerdict("done", OBSERVED, value=change.value, agrees=agrees)


def _check_room(
    record: StoredRecord, edit: Edit, judged: list[tuple[FieldChange, FieldVerdict]]
) -> None:
    written = {change.field: own.value for change, own in judged if own.status == "done"}
    if not written:
        return
    values = {name: item for name, item in (record.values | written).items() if item is not None}
    try:
        check_size(record.resource, values)
    except InvalidValueError:
        if edit.is_new:
            raise
        full = FieldVerdict("lost", "unmergeable")
        judged[:] = [(change, full if own.status == "done" else own) for change, own in judged]


def check_size(resource: str, values: dict[str, Any]) -> None:
    if len(values) > RECORD_FIELDS or len(encode(values)) > RECORD_BYTES:
        raise InvalidValueError(
            f"{resource} would have more than {RECORD_FIELDS} fields or {RECORD_BYTES} "
            "bytes. Clear some fields, or split the record."
        )


def _write(record: StoredRecord, edit: Edit, change: FieldChange, outcome: FieldVerdict) -> None:
    name, contest = change.field, record.contests[change.field]
    is_picked = change.has_tied and outcome.rule == "approved"
    writer = msgspec.structs.replace(edit.writer, revision=record.revision, picked=is_picked)
    if outcome.agrees:
        contest.backers = _with_backer(record, change, writer)
    else:
        if outcome.rule != UNOPPOSED:
            _depose(record, edit, change, PICKED if is_picked else outcome.rule)
        contest.backers, contest.changed = [writer], record.revision
        record.values[name] = outcome.value
        if outcome.value is None:
            del record.values[name]
    if not outcome.is_quiet:
        contest.written = record.revision
        if change.value is None:
            contest.cleared = record.revision
        if change.strategy in strategies.CONTESTED:
            remember(record, change, writer)
        is_human = any(backer.is_person for backer in contest.backers)
        record.versions.append((name, record.revision, Version(outcome.value, writer, is_human)))
    del edit.changes[name]
    if not (change.is_echo and outcome.agrees):
        edit.outcomes[name] = outcome


def _depose(record: StoredRecord, edit: Edit, change: FieldChange, rule: str) -> None:
    """Shadows the value that stood, unless the new writer had read it and so did not beat it."""
    name, strategy = change.field, strategies.name_of(change.strategy)
    if rule != OBSERVED and strategy not in (*strategies.CONTESTED, *strategies.BY_VALUE):
        return
    is_disputed = rule == OBSERVED or change.has_tied or bool(record.tied(name))
    for backer in record.contests[name].backers:
        if is_disputed or backer.revision > change.read_at:
            lost = strategy in strategies.CONTESTED and record.beaten(change, backer, [edit.writer])
            own = lost.rule if lost else rule
            defeat = Defeat(record.revision, own)
            record.losses.append(Loss(name, record.values.get(name), backer, own, defeat))


def _covers(record: StoredRecord, change: FieldChange, writer: Writer, other: Writer) -> bool:
    """Whether `writer` beats everyone whom `other` does."""
    is_equal = record.rank(change, writer) == record.rank(change, other)
    return (is_equal and not other.picked) or record.compare(change, writer, other).sign > 0


def _with_backer(record: StoredRecord, change: FieldChange, writer: Writer) -> list[Writer]:
    backers = [
        each
        for each in record.contests[change.field].backers
        if each.name != writer.name or not _covers(record, change, writer, each)
    ] + [writer]
    if len(backers) > WRITERS_KEPT:
        spare = (
            each
            for each in reversed(backers)
            if any(other is not each and _covers(record, change, other, each) for other in backers)
        )
        backers.remove(next(spare, backers[0]))
    return backers


def remember(record: StoredRecord, change: FieldChange, writer: Writer) -> None:
    """Adds to the writers whom an update with an older base has to face."""
    contest = record.contests[change.field]
    # One writer of each role is kept, since a later policy may order the roles another way.
    contest.writers = [
        each
        for each in contest.writers
        if each.facts.role != writer.facts.role or not _covers(record, change, writer, each)
    ] + [msgspec.structs.replace(writer, picked=False, concern=None)]
    if len(contest.writers) > WRITERS_KEPT:
        contest.horizon = contest.writers.pop(0).revision


def _lose(
    record: StoredRecord,
    edit: Edit,
    change: FieldChange,
    outcome: FieldVerdict,
    *,
    is_refused: bool = False,
) -> None:
    name = change.field
    defeat = Defeat(record.contests[name].changed, outcome.rule) if outcome.is_lasting else None
    del edit.changes[name]
    if change.is_echo and same(change.value, record.values.get(name)):
        return
    record.losses.append(Loss(name, change.value, edit.writer, outcome.rule, defeat, is_refused))
    edit.outcomes[name] = outcome


def withdraw(record: StoredRecord, edit: Edit) -> None:
    """Takes an update out of every dispute, and leaves its open fields undecided."""
    if edit in record.waiting:
        record.waiting.remove(edit)


def end(
    record: StoredRecord, edit: Edit, status: Status, rule: str, *, is_refused: bool = False
) -> None:
    """Shadows all of an update's open fields. `settle` must follow."""
    for change in list(edit.changes.values()):
        outcome = FieldVerdict(status, rule)
        if change.wait and status == "rejected":
            outcome = _rejection(change, rule, change.wait.rival, by_person=is_refused)
        _lose(record, edit, change, outcome, is_refused=is_refused)
    withdraw(record, edit)


def _rejection(
    change: FieldChange, rule: str, rival: Writer | None, *, by_person: bool
) -> FieldVerdict:
    """A person's no gates the value from then on. An agent's, in a tie, is a defeat that lasts."""
    return FieldVerdict("rejected", rule, rival, is_lasting=change.is_tied and not by_person)


def reject_rivals(
    record: StoredRecord, winner: Edit, name: str, rule: str, *, by_person: bool
) -> None:
    """Rejects the other values for a field, once a reviewer has chosen `winner`'s."""
    chosen = winner.request.set.get(name)
    for edit in record.tied(name):
        change = edit.changes[name]
        if edit is not winner and not same(change.value, chosen):
            outcome = _rejection(change, rule, winner.writer, by_person=by_person)
            _lose(record, edit, change, outcome, is_refused=by_person)
            if edit.request.atomic:
                end(record, edit, "lost", ATOMIC)


def uphold(record: StoredRecord, name: str) -> None:
    """Lets a field's value win later ties, once all who disputed it are rejected."""
    if not record.tied(name):
        for backer in record.contests[name].backers:
            backer.picked = True
