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
from rightofway.protocol.decoder import decode_request
from rightofway.protocol.records import UpdateRequest
from rightofway.values import names
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import same, to_json_value
from rightofway.values.text import quote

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
    before, updates = to_json_value(base), list(updates)
    present = {name: value for name, value in before.items() if value is not None}
    record = StoredRecord(policy, policy.canonical_name(resource), _first(before, updates), present)
    history = _History(record, before)
    results: list[Edit | FullDecision] = []
    for index, sent in enumerate(updates):
        try:
            results.append(_take(policy, record, history, index, sent))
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
    nulls = dict.fromkeys([*before, *(name for name, _, _ in record.versions)])
    return Merged(nulls | record.values, shadow, disputed, decisions)


def _first(before: Mapping[str, Any], updates: list[Mapping[str, Any]]) -> int:
    """The revision of the values given: the one that all updates name, or else as in a store."""
    named = [each.get("base") if isinstance(each, Mapping) else None for each in updates]
    if named and type(named[0]) is int and named[0] > 0 and named.count(named[0]) == len(named):
        return named[0]
    return 1 if before or any(isinstance(each, Mapping) for each in named) else 0


class _History:
    """Finds what an update had read, from its own `base`."""

    def __init__(self, record: StoredRecord, before: dict[str, Any]) -> None:
        self._record, self._before = record, before
        self.first = record.revision

    def read(self, name: str, base: Any) -> tuple[int, Version]:
        """The revision at which a field was read, and its version then."""
        given = (self.first, Version(self._before.get(name)))
        if base is None or base == self.first:
            return given
        later = [(at, version) for own, at, version in self._record.versions if own == name]
        if isinstance(base, Mapping) or base == 0:
            value = to_json_value(base.get(name)) if base else None
            matches = (each for each in (given, *reversed(later)) if same(each[1].value, value))
            return next(matches, (0, Version(value)))
        if type(base) is not int or not self.first <= base <= self._record.revision:
            raise InvalidValueError(
                f"`base` is {quote(base)}, whose values are not known. Give the values that the "
                "update read, as a mapping, or leave `base` out."
            )
        return base, [given, *(each for each in later if each[0] <= base)][-1][1]


def _take(
    policy: Policy,
    record: StoredRecord,
    history: _History,
    index: int,
    sent: Mapping[str, Any],
) -> Edit | FullDecision:
    if not isinstance(sent, Mapping):
        raise InvalidValueError('It must be a mapping, such as {"agent": "a", "set": {...}}.')
    request = decode_request({**sent, "op": "update", "resource": record.resource, "base": 0})
    assert isinstance(request, UpdateRequest)
    admitted = admit(policy, request, [gather_facts(policy, request)])
    if isinstance(admitted, Denial):
        return answer("denied", *admitted)
    edit = rules.new_edit(record, f"{request.caller}:{index}", request, admitted.facts, is_new=True)
    reads = {name: history.read(name, sent.get("base")) for name in request.set}
    rules.find_changes(policy, record, edit, {name: each[1] for name, each in reads.items()})
    if edit.denial is not None:
        return answer("denied", *edit.denial)
    last = last_gate(policy, request, admitted.facts, confirms=admitted.confirms)
    if gates := admitted.hard_gates + last:
        message = f"It needs a review, since {gates[0].reason.rstrip('.')}."
        return answer("pending", gates[0].rule, message, _ASK)
    for name, change in edit.changes.items():
        change.read_at = reads[name][0]
        # Nobody knows who wrote the values given, so an older base cannot be ranked against them.
        record.contests.setdefault(name, FieldState(written=history.first, horizon=history.first))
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
