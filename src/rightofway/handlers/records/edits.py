"""Reads an update against its base: which fields it changes, and whether they can be merged."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import msgspec

from rightofway.handlers.records import strategies
from rightofway.handlers.records.state import Edit, FieldChange, StoredRecord, Version, Writer
from rightofway.policy.admission import Denial
from rightofway.policy.conditions import PARAMS, Facts
from rightofway.policy.model import Policy
from rightofway.protocol.records import UpdateRequest
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import same
from rightofway.values.text import closest, quote

_CONCERN_CHARS = 200


def new_edit(
    record: StoredRecord, id: str, request: UpdateRequest, facts: Facts, *, is_new: bool
) -> Edit:
    """One with no changes yet. Its writer is kept with each field, so it is kept small."""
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
        change = FieldChange(name, strategy or "ladder", sent, base)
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
