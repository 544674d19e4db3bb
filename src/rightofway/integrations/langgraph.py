"""For LangGraph: a state key that merges parallel writes, and a store that referees memory."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypedDict, cast

from rightofway.api.merges import Merged
from rightofway.api.rules import Rules
from rightofway.integrations.langgraph_store import RefereedStore
from rightofway.values.errors import InvalidValueError, needing
from rightofway.values.json_values import canonical, same, to_json_value
from rightofway.values.text import quote

with needing("langgraph", __name__, ImportError):
    from langgraph.channels import BaseChannel
    from langgraph.types import Overwrite

__all__ = ["MergeReducer", "Record", "RefereedStore"]

Update = Mapping[str, Any]

_SHAPE = 'Write {"agent": NAME, "set": {...}}, or start it with {"values": {...}}.'


class Record(TypedDict):
    values: dict[str, Any]
    # Field -> the values that lost, each with `value`, `agent` and `rule`.
    shadow: dict[str, list[dict[str, Any]]]
    disputed: list[str]
    # Updates that the policy denies or holds for a person, with `status`, `rule` and `message`.
    unwritten: list[dict[str, Any]]
    # Field -> the update that would give it its value, so that a subgraph's result can be merged.
    sources: dict[str, dict[str, Any]]


def _new(values: Mapping[str, Any]) -> Record:
    return Record(values=dict(values), shadow={}, disputed=[], unwritten=[], sources={})


class MergeReducer(BaseChannel[Record, Any, Record]):
    """Merges parallel writes: `customer: Annotated[Record, MergeReducer(rules, "customer")]`.

    It is a channel, since a plain reducer sees one write at a time, and cannot tell rivals that
    read the same state from a later writer who knew better.
    """

    def __init__(self, rules: Rules, kind: str) -> None:
        super().__init__(Record)
        tables = rules.policy.spec.merge.records
        if kind.partition(":")[0] not in tables and "*" not in tables:
            raise InvalidValueError(f"The policy has no table for {quote(kind)} in merge.records.")
        self._rules, self._kind = rules, kind
        self._record: Record | None = None

    @property
    def ValueType(self) -> Any:  # noqa: N802 - LangGraph's name
        return Record

    @property
    def UpdateType(self) -> Any:  # noqa: N802
        return dict[str, Any]

    def get(self) -> Record:
        # A node that edits what it read must not move the base under its rivals.
        return copy.deepcopy(self._record or _new({}))

    def checkpoint(self) -> Any:
        return self._record

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = copy.copy(self)
        channel._record = cast(Record, checkpoint) if isinstance(checkpoint, dict) else None
        return channel

    def update(self, values: Sequence[Any]) -> bool:
        if not values:
            return False
        record, writes = self._record, []
        for write in values:
            if isinstance(write, Overwrite):
                record = self._whole(write.value)
            elif record is None and len(values) == 1 and not _is_update(write):
                record = self._whole(write)
            else:
                writes.append(write if _is_update(write) else self._whole(write))
        self._record = self._merge(record or _new({}), writes)
        return True

    def _whole(self, write: Any) -> Record:
        if not (isinstance(write, Mapping) and isinstance(write.get("values"), Mapping)):
            raise InvalidValueError(f"{quote(write)} cannot be written to `{self.key}`. {_SHAPE}")
        whole: Record = {**_new({}), **to_json_value(write)}
        return whole

    def _merge(self, base: Record, writes: Sequence[Any]) -> Record:
        wholes = [write for write in writes if not _is_update(write)]
        updates = [
            update
            for write in writes
            for update in ([write] if _is_update(write) else self._changes(base, write))
        ]
        merged = self._rules.merge(self._kind, base["values"], updates)
        sources = _sources(base, updates, merged)
        unwritten = [
            {
                **to_json_value(update),
                "status": each.status,
                "rule": each.rule,
                "message": each.message,
            }
            for update, each in zip(updates, merged.decisions, strict=True)
            if each.status in ("denied", "pending")
        ]
        shadow: dict[str, list[dict[str, Any]]] = {}
        for losses in (*(each["shadow"] for each in (base, *wholes)), merged.shadow):
            for name, lost in losses.items():
                shadow[name] = _distinct([*shadow.get(name, ()), *lost])
        disputed = {name for each in (base, *wholes) for name in each["disputed"]}
        disputed -= sources.keys() & set(base["disputed"])
        earlier = [entry for each in (base, *wholes) for entry in each["unwritten"]]
        return Record(
            values=merged.values,
            shadow=shadow,
            disputed=sorted(disputed.union(merged.disputed)),
            unwritten=_distinct([*earlier, *unwritten]),
            sources={**base["sources"], **sources},
        )

    def _changes(self, base: Record, whole: Record) -> Iterator[Update]:
        """The fields that changed.

        A subgraph returns the whole record, but only these are writes.
        """
        for name in sorted({*base["values"], *whole["values"]}):
            value, source = whole["values"].get(name), whole["sources"].get(name)
            if same(value, base["values"].get(name)):
                continue
            if source is None or not same(source["set"][name], value):
                raise InvalidValueError(
                    f"The field {quote(name)} of `{self.key}` was changed by nobody in particular. "
                    'Write {"agent": NAME, "set": {...}}, or wrap a new record in `Overwrite`.'
                )
            yield source


def _is_update(write: Any) -> bool:
    return isinstance(write, Mapping) and "set" in write


def _sources(base: Record, updates: Sequence[Update], merged: Merged) -> dict[str, dict[str, Any]]:
    """For each field written: the update whose value stands, or else the first that added to it."""
    sources: dict[str, dict[str, Any]] = {}
    for update, decision in zip(map(to_json_value, updates), merged.decisions, strict=True):
        for name, outcome in (decision.fields or {}).items():
            value, sent = merged.values.get(name), update["set"].get(name)
            if outcome.status == "done" and not same(sent, base["values"].get(name)):
                if name not in sources or same(sent, value):
                    sources[name] = {**update, "set": {name: value}}
    return sources


def _distinct(entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({canonical(entry): entry for entry in entries}.values())
