"""Merging updates that are all in hand, by the same admission and rules as a store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from rightofway.handlers.records import merges, rules, summary
from rightofway.handlers.records.state import Edit, FieldState, StoredRecord, Version
from rightofway.policy.admission import Denial, admit, gather_facts
from rightofway.policy.gates import last_gate
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import FullDecision, answer
from rightofway.protocol.decoding import decode_request
from rightofway.protocol.records import UpdateRequest
from rightofway.values import names
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import to_json_value

_BASE = 1
_ASK = "Ask a person. If they agree, write the value yourself."


class Merged(msgspec.Struct):
    """The record after a merge, and a decision for each update in the order given.

    Nothing that is `pending` has been written, and it is the caller who must ask a person.
    """

    values: dict[str, Any]
    shadow: dict[str, list[dict[str, Any]]]
    disputed: list[str]
    decisions: list[FullDecision]


def merge(
    policy: Policy, kind: str, base: Mapping[str, Any], updates: Iterable[Mapping[str, Any]]
) -> Merged:
    resource = kind if ":" in kind else f"{kind}:record"
    names.check_resource("kind", resource)
    if not isinstance(base, Mapping):
        raise InvalidValueError("`base` must be a mapping of the record's fields, or {} if new.")
    before = {name: value for name, value in to_json_value(base).items() if value is not None}
    record = StoredRecord(policy, policy.canonical_name(resource), _BASE, dict(before))
    results: list[Edit | FullDecision] = []
    for index, sent in enumerate(updates):
        try:
            results.append(_take(policy, record, before, index, sent))
        except InvalidValueError as error:
            raise InvalidValueError(f"Update {index}: {error}") from None

    shadow: dict[str, list[dict[str, Any]]] = {}
    for name, value, writer, rule, *_ in record.losses:
        entry = summary.shadow_entry(writer.name, writer.is_person, rule, value)
        shadow.setdefault(name, []).append(entry)
    decisions = [each if isinstance(each, FullDecision) else _decision(each) for each in results]
    for decision in decisions:
        decision.policy_version = policy.version
    disputed = sorted(name for name in record.contests if record.tied(name))
    return Merged(record.values, shadow, disputed, decisions)


def _take(
    policy: Policy,
    record: StoredRecord,
    before: dict[str, Any],
    index: int,
    sent: Mapping[str, Any],
) -> Edit | FullDecision:
    if not isinstance(sent, Mapping):
        raise InvalidValueError('It must be a mapping, such as {"agent": "a", "set": {...}}.')
    request = decode_request({**sent, "op": "update", "resource": record.resource, "base": _BASE})
    assert isinstance(request, UpdateRequest)
    admitted = admit(policy, request, [gather_facts(policy, request)])
    if isinstance(admitted, Denial):
        return answer("denied", *admitted)
    edit = rules.new_edit(record, f"{request.caller}:{index}", request, admitted.facts, is_new=True)
    bases = {name: Version(before.get(name)) for name in request.set}
    rules.find_changes(policy, record, edit, bases)
    if edit.denial is not None:
        return answer("denied", *edit.denial)
    last = last_gate(policy, request, admitted.facts, confirms=admitted.confirms)
    if gates := admitted.hard_gates + last:
        message = f"It needs a review, since {gates[0].reason.rstrip('.')}."
        return answer("pending", gates[0].rule, message, _ASK)
    for name in edit.changes:
        record.contests.setdefault(name, FieldState())
    merges.merge(record, edit)
    edit.is_new = False
    merges.settle(record)
    return edit


def _decision(edit: Edit) -> FullDecision:
    fields = summary.field_outcomes(edit)
    if waits := [name for name in edit.changes if fields[name].rule != merges.ATOMIC]:
        message = f"Its {summary.few(waits)} would need a review."
        result = summary.Summary("pending", fields[waits[0]].rule, message, _ASK)
    else:
        result = summary.summarise(edit)
    rivals = summary.rivals(edit) or None
    return answer(*result, fields=fields, rivals=rivals, writeup=summary.write_up(edit))
