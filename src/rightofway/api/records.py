"""Reading and changing records. docs/records.md describes how updates merge."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from types import TracebackType
from typing import Any, Unpack

import msgspec

from rightofway.api.plans import Identity, Plan, Send, Span, Transport, run, run_async
from rightofway.api.refusals import Lost, refusal
from rightofway.api.requests import BaseHandle, Common, sends
from rightofway.api.rows import Load, Save, UserRow
from rightofway.api.waits import Wait, ask, is_unsettled, read_status
from rightofway.protocol.decisions import Decision, FieldOutcome, FullDecision
from rightofway.protocol.records import OUTSIDE
from rightofway.protocol.views import Record, UpdateDecision
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import same
from rightofway.values.text import listing


class RecordRequests(BaseHandle):
    @sends
    def get(
        self,
        resource: str,
        *,
        revision: int | None = None,
        field: str | None = None,
        cursor: int | None = None,
        limit: int | None = None,
    ) -> Plan[Record]:
        """Reads a record, with the values that lost.

        Args:
            resource: The record.
            revision: An earlier revision to read.
            field: The one field whose shadow to list.
            cursor: The `cursor` of the previous page.
            limit: The most items on a page.

        Returns:
            `ok` with the record, or a refusal with an empty one.
        """
        page = {"field": field, "cursor": cursor, "limit": limit}
        return self._send(Record, "get", resource=resource, revision=revision, **page)

    @sends
    def update(
        self,
        resource: str,
        set: Mapping[str, Any],
        *,
        base: int,
        key: str | None = None,
        atomic: bool = False,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Plan[UpdateDecision]:
        """Merges new values into a record.

        Args:
            resource: The record.
            set: The new values, by field. None clears a field.
            base: The revision that was read.
            key: Makes a retry safe. Without one, a `sum` or `append` counts each time it is sent.
            atomic: Writes all the fields or none.
            concern: What is lost if this request does not go.
            wait: How long to wait for the request to be settled.

        Returns:
            `done`, `partial`, `pending`, `lost` or `denied`. `fields` has each field's outcome.
        """
        fields = {"resource": resource, "set": set, "base": base, "key": key, "atomic": atomic}
        return self._send(UpdateDecision, "update", wait, concern=concern, **fields, **common)

    def edit(
        self,
        resource: str,
        *,
        load: Load | None = None,
        save: Save | None = None,
        atomic: bool = False,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Editing:
        """Reads a record for a `with` or `async with` block, then merges what the block changed.

        Args:
            resource: The record.
            load: Returns the fields of your own row, if the record lives there.
            save: Writes a `dict` of changed fields to that row. It may return False to say that
                the row has changed since `load`. In `async with`, both may be async.
            atomic: Writes all the changes or none.
            concern: What is lost if this request does not go.
            wait: How long to wait for the request to be settled.

        Returns:
            A context manager that gives a `RecordDraft`. Nothing is sent if the block raises.
            Unless every change is written, leaving the block raises a subclass of `Refused`, whose
            `decision.fields` says what became of each.
        """
        terms = {"atomic": atomic, "concern": concern, **common}
        row = None
        if load is not None and save is not None:
            row = UserRow(self._transport, self._identity, resource, load, save, terms)
        elif load is not None or save is not None:
            raise InvalidValueError("`load` and `save` go together. Give both, or neither.")
        return Editing(self._transport, self._identity, resource, terms, wait, row)

    @sends
    def sync(
        self, resource: str, *, load: Load, save: Save, **common: Unpack[Common]
    ) -> Plan[Record]:
        """Takes in a row's outside changes, and saves what it lacks, such as an approved value.

        Args:
            resource: The record.
            load: Returns the fields of your own row.
            save: Writes a `dict` of changed fields to that row, as in `edit`.

        Returns:
            `ok` with the record.

        Raises:
            Refused: The caller may not update the record, or the row stayed busy.
        """
        row = UserRow(self._transport, self._identity, resource, load, save, common)
        return Record.of((yield from row.in_turn(row.catch_up())))


class RecordDraft(dict[str, Any]):
    """A record's values, to be changed like any `dict`. Deleting a field clears it.

    `revision` and `disputed` are as read. `decision` answers the read, and then the update.
    """

    def __init__(self, read: FullDecision, values: Mapping[str, Any]) -> None:
        super().__init__(deepcopy(values))
        self.revision = read.revision or 0
        self.disputed = read.disputed or []
        self.decision = read


class Editing:
    """What `edit` returns, for one `with` or `async with` block at a time."""

    def __init__(
        self,
        transport: Transport,
        identity: Identity,
        resource: str,
        terms: Mapping[str, Any],
        wait: Span | None,
        row: UserRow | None,
    ) -> None:
        self._transport, self._identity, self._resource = transport, identity, resource
        self._terms, self._wait, self._row = terms, wait, row
        self._read: Mapping[str, Any] = {}
        self._draft: RecordDraft | None = None

    def _enter(self) -> Plan[RecordDraft]:
        if (row := self._row) is not None:
            read = yield from row.in_turn(row.load(release=True))
            self._read = row.values(read)
        else:
            read = yield Send(self._identity.request("get", resource=self._resource, limit=1))
            if read.refused:
                raise refusal(read)
            self._read = read.values or {}
        self._draft = RecordDraft(read, self._read)
        return self._draft

    def _exit(self, error: BaseException | None) -> Plan[None]:
        draft, read, row = self._draft, self._read, self._row
        assert draft is not None
        if error is not None:
            return
        sent = {name: draft.get(name) for name in {**read, **draft}}
        if row is None:
            changed = {name: item for name, item in sent.items() if not same(item, read.get(name))}
        else:
            changed = row.changes(read, sent)
        if not changed:
            if row is not None and draft.decision.fields:
                yield from row.in_turn(row.catch_up())
            return
        request = self._identity.request(
            "update", resource=self._resource, base=draft.revision, set=changed, **self._terms
        )
        wait = Wait(self._wait, self._transport.timer)
        if row is None:
            decision = yield from ask(request, wait)
        else:
            decision = yield from _update(row, draft.decision, dict(request), wait)
        draft.decision = FullDecision.of(decision)
        if decision.status != "done":
            raise Lost(decision) if decision.status == "partial" else refusal(decision)

    def __enter__(self) -> RecordDraft:
        return run(self._enter(), self._transport)

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run(self._exit(error), self._transport)

    async def __aenter__(self) -> RecordDraft:
        return await run_async(self._enter(), self._transport)

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await run_async(self._exit(error), self._transport)


def _update(
    row: UserRow, read: FullDecision, request: dict[str, Any], wait: Wait
) -> Plan[Decision]:
    """Merges an update into the row as it is now, and saves the result."""

    def merge_and_save() -> Plan[Decision]:
        request["base"] = row.base_for(request["set"], read, (yield from row.load()))
        row.overruled.clear()
        decision: Decision = yield Send(request)
        yield from row.save(request["set"])
        return decision

    decision = yield from row.in_turn(merge_and_save())
    # Waiting is done out of turn, so that others can go on editing the row.
    if wait.seconds_left() > 0 and (is_unsettled(decision) or decision.rule == "held"):
        if is_unsettled(decision):
            decision = yield from wait.poll(decision, is_unsettled, partial(read_status, request))
        else:
            decision = yield from ask(request, wait)
        yield from row.in_turn(row.catch_up(request["set"]))
    return _overrule(FullDecision.of(decision), row.overruled)


def _overrule(decision: FullDecision, overruled: set[str]) -> FullDecision:
    """Corrects a decision whose values gave way to an outside change before they were saved."""
    fields = decision.fields or {}
    lost = sorted(name for name in overruled if name in fields and fields[name].status == "done")
    if not lost:
        return decision
    fields = fields | dict.fromkeys(lost, FieldOutcome(status="lost", rule=OUTSIDE))
    decision = msgspec.structs.replace(decision, fields=fields)
    if decision.status == "pending":
        return decision
    return msgspec.structs.replace(
        decision,
        status="partial" if any(each.status == "done" for each in fields.values()) else "lost",
        rule=OUTSIDE,
        message=f"The row of {decision.resource} did not take {listing(lost)}: it was changed just "
        "before the save, or ignored it.",
        next="Read the record again. Your value is kept in the shadow.",
    )
