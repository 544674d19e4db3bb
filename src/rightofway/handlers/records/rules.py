"""The rules for single fields: which ones an update changes, and the verdict on each."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from rightofway.handlers.records import strategies
from rightofway.handlers.records.state import (
    Edit,
    FieldChange,
    FieldVerdict,
    StoredRecord,
    Version,
    Writer,
)
from rightofway.policy.admission import Denial
from rightofway.policy.conditions import PARAMS, Facts
from rightofway.policy.model import Policy
from rightofway.protocol.records import UpdateRequest
from rightofway.state.ties import PICKED
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import same
from rightofway.values.text import closest, quote

_CONCERN_CHARS = 200


def new_edit(
    record: StoredRecord, id: str, request: UpdateRequest, facts: Facts, *, is_new: bool
) -> Edit:
    """An edit with no changes yet. Its writer is stored with each field, and so is kept small."""
    read = " ".join(f"{rung.spec.when} {rung.spec.compare}" for rung in record.ladder.rungs)
    params = {name: item for name, item in facts.params.items() if PARAMS + name in read}
    concern = request.concern_text and request.concern_text[:_CONCERN_CHARS]
    writer = Writer(id, msgspec.structs.replace(facts, params=params), concern)
    return Edit(request, writer, is_new=is_new)


def find_changes(
    policy: Policy, record: StoredRecord, edit: Edit, bases: Mapping[str, Version]
) -> None:
    """Fills in `edit.changes` for the fields in `bases`, and `edit.denial` if it cannot merge."""
    for name, base in sorted(bases.items()):
        sent = edit.request.set.get(name)
        strategy = policy.strategy(record.resource, name)
        change = FieldChange(name, strategy or "ladder", sent, base, edit.request.base)
        if not same(sent, base.value):
            if strategy is None:
                edit.denial = edit.denial or _no_merge_rule(policy, record, name)
            _tidy(edit, change)
        if same(change.value, change.base.value):
            change.is_echo = True
            if strategy != "freshest" or not _is_newer(record, edit, change):
                continue
        edit.changes[name] = change


def _tidy(edit: Edit, change: FieldChange) -> None:
    try:
        change.value = strategies.tidy(change.strategy, change.value)
    except InvalidValueError as error:
        if edit.is_new:
            raise unfit(change, str(error)) from None
        message = f"The policy has changed. {unfit(change, str(error))}"
        edit.denial = Denial("out_of_scope", message, "Read the record again, and send it anew.")
    # A base from another strategy's time may not fit this one, and can still be written over.
    with suppress(InvalidValueError):
        change.base = change.base._replace(
            value=strategies.tidy(change.strategy, change.base.value)
        )


def unfit(change: FieldChange, why: str) -> InvalidValueError:
    strategy = strategies.name_of(change.strategy)
    return InvalidValueError(f"The field {quote(change.field)} is merged by `{strategy}`. {why}")


def _is_newer(record: StoredRecord, edit: Edit, change: FieldChange) -> bool:
    if change.base.writer is None:
        return edit.writer.facts.sequence_number is not None
    return record.compare(change, edit.writer, change.base.writer).sign > 0


def _no_merge_rule(policy: Policy, record: StoredRecord, name: str) -> Denial:
    kind, table = record.resource.partition(":")[0], policy.strategies(record.resource)
    hint = f"Did you mean {quote(match)}? " if (match := closest(name, table)) else ""
    return Denial(
        "no_merge_rule",
        f"The policy does not say how to merge the field {quote(name)} of a {kind}.",
        f"{hint}Leave it out, or have the policy's owner add it to merge.records.{kind}.",
    )


UNOPPOSED = "unopposed"
HUMAN_VALUE = "human_value"
RANKED = "ranked"


def judge(record: StoredRecord, edit: Edit, change: FieldChange) -> FieldVerdict:
    """The verdict on one field. Raises `InvalidValueError` if the values cannot be combined."""
    writer = edit.writer
    if change.strategy == "owner" and not writer.is_person and writer.name != writer.facts.owner:
        return FieldVerdict("lost", "owner")
    if change.strategy in strategies.CONTESTED:
        return _contest(record, edit, change)
    contest = record.contests[change.field]
    try:
        if contest.written > change.read_at:
            return _merge(record, edit, change)
        if change.strategy == "intervals":
            strategies.check_apart(change.value)
        return FieldVerdict("done", UNOPPOSED, value=change.value)
    except strategies.MergeOverlap as overlap:
        return FieldVerdict("lost", str(overlap), contest.backers[-1] if contest.backers else None)
    except InvalidValueError as error:
        raise unfit(change, str(error)) from None


def _merge(record: StoredRecord, edit: Edit, change: FieldChange) -> FieldVerdict:
    strategy, contest = change.strategy, record.contests[change.field]
    rule = strategies.name_of(strategy)
    current = _stored(change, record.values.get(change.field))
    if rule in strategies.BY_VALUE:
        if same(change.value, current):
            return FieldVerdict("done", UNOPPOSED, value=current, agrees=True)
        if strategies.outranks(strategy, change.value, current):
            return FieldVerdict("done", rule, value=change.value)
        return FieldVerdict("lost", rule, contest.backers[0] if contest.backers else None)
    # Two writers who clear the same total must not take it away twice.
    if rule == "sum" and change.value is None and contest.cleared > change.read_at:
        return FieldVerdict("done", rule, value=current)
    base = _stored(change, change.base.value)
    return FieldVerdict(
        "done", rule, value=strategies.combine(strategy, base, current, change.value)
    )


def _stored(change: FieldChange, value: Any) -> Any:
    try:
        return strategies.tidy(change.strategy, value)
    except InvalidValueError:
        raise InvalidValueError(
            "It has held a value that this strategy cannot merge. Read the record again, and "
            "send the update with that revision as `base`."
        ) from None


def _contest(record: StoredRecord, edit: Edit, change: FieldChange) -> FieldVerdict:
    me, base, contest = edit.writer, change.read_at, record.contests[change.field]
    disputing = record.tied(change.field)
    # An atomic update that waits has written nothing, so it beats nobody yet.
    rivals = [each for each in disputing if not each.request.atomic]
    is_open = bool(
        contest.written > base or disputing or change.has_tied or change.strategy == "freshest"
    )
    backers = contest.backers if is_open else []
    beaten = None
    if is_open:
        beaten = _beaten_by_backers(record, edit, change) or record.beaten(
            change,
            me,
            [*(each.writer for each in rivals), *(w for w in contest.writers if w.revision > base)],
        )

    if same(change.value, record.values.get(change.field)):
        is_quiet = change.is_echo or (beaten is not None and not me.is_person)
        return FieldVerdict("done", UNOPPOSED, value=change.value, agrees=True, is_quiet=is_quiet)
    is_approved = change.approved_at == contest.written
    if change.strategy == "review" and not me.is_person:
        if not is_approved:
            return FieldVerdict("pending", "review")
    elif beaten is not None:
        return beaten
    if is_approved:
        return FieldVerdict("done", "approved", value=change.value)
    if base < contest.horizon:
        return FieldVerdict("lost", "stale_base")
    overrides_person = change.base.is_human and not me.is_person
    if change.strategy == RANKED and (stronger := record.beaten(change, me, contest.backers)):
        return FieldVerdict("pending", HUMAN_VALUE if overrides_person else RANKED, stronger.rival)
    if again := _loses_again(record, edit, change, is_open=is_open):
        return again
    if overrides_person and change.strategy != "freshest":
        return FieldVerdict("pending", HUMAN_VALUE)
    return _survive(record, edit, change, backers, rivals)


def _beaten_by_backers(
    record: StoredRecord, edit: Edit, change: FieldChange
) -> FieldVerdict | None:
    contest = record.contests[change.field]
    lost = record.beaten(change, edit.writer, contest.backers)
    # A pick settles the contest that it was made in. A writer who read it starts another.
    if lost is None and contest.written > change.read_at:
        for backer in contest.backers:
            if backer.picked and record.compare(change, backer, edit.writer).sign == 0:
                lost = FieldVerdict("lost", PICKED, backer)
    return lost and lost._replace(is_lasting=True)


def _loses_again(
    record: StoredRecord, edit: Edit, change: FieldChange, *, is_open: bool
) -> FieldVerdict | None:
    """Repeats an earlier defeat. Only a better rank gets past one, and reading again does not.

    While the contest is open, a rank that now ties asks a reviewer, unless one has ruled.
    """
    contest, defeat = record.contests[change.field], change.defeat
    if edit.writer.is_person or defeat is None or defeat.at != contest.changed:
        return None
    for backer in contest.backers:
        sign = record.compare(change, edit.writer, backer).sign
        if sign < 0 or (sign == 0 and (backer.picked or not is_open)):
            return FieldVerdict("lost", defeat.rule, backer, is_lasting=True)
    return None


def _survive(
    record: StoredRecord, edit: Edit, change: FieldChange, backers: list[Writer], rivals: list[Edit]
) -> FieldVerdict:
    """Lets an unbeaten change be written, unless an earlier unbeaten one wants another value."""
    me = edit.writer
    challengers = [me, *(each.writer for each in rivals)]
    ahead = [backer for backer in backers if not record.beaten(change, backer, challengers)]
    if not ahead:
        earlier = record.waiting[: record.waiting.index(edit)]
        unbeaten = (
            each
            for each in rivals
            if each in earlier and not record.beaten(change, each.writer, challengers)
        )
        first = next(unbeaten, None)
        if first is not None and not same(first.changes[change.field].value, change.value):
            ahead = [first.writer]
    if ahead:
        tie = record.ladder_of(change).highest(record.compare(change, me, each) for each in ahead)
        return FieldVerdict("pending", tie.rung.id, ahead[0], tie)
    wins = (record.beaten(change, backer, challengers) for backer in backers)
    rule = next((win.rule for win in wins if win), UNOPPOSED)
    if not record.tied(change.field) and all(b.revision <= change.read_at for b in backers):
        rule = UNOPPOSED
    displaced = () if rule == UNOPPOSED else tuple(backers[: limits.RIVALS_LISTED])
    return FieldVerdict("done", rule, value=change.value, displaced=displaced)
