"""Reading and changing records. docs/records.md describes how updates merge."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from types import TracebackType
from typing import Any, Unpack

from rightofway.api.plans import Identity, Plan, Send, Span, Transport, run, run_async
from rightofway.api.refusals import Lost, refusal
from rightofway.api.requests import BaseHandle, Common, sends
from rightofway.api.waits import Wait, ask
from rightofway.protocol.decisions import FullDecision
from rightofway.protocol.views import Record, UpdateDecision
from rightofway.values.json_values import same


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
        atomic: bool = False,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Editing:
        """Reads a record for a `with` or `async with` block, then merges what the block changed.

        Args:
            resource: The record.
            atomic: Writes all the changes or none.
            concern: What is lost if this request does not go.
            wait: How long to wait for the request to be settled.

        Returns:
            A context manager that gives a `RecordDraft`. Nothing is sent if the block raises.
            Unless every change is written, leaving the block raises a subclass of `Refused`, whose
            `decision.fields` says what became of each.
        """
        terms = {"atomic": atomic, "concern": concern, **common}
        return Editing(self._transport, self._identity, resource, terms, wait)


class RecordDraft(dict[str, Any]):
    """A record's values, to be changed like any `dict`. Deleting a field clears it.

    `revision` and `disputed` are as read. `decision` answers the read, and then the update.
    """

    def __init__(self, read: FullDecision) -> None:
        super().__init__(deepcopy(read.values or {}))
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
    ) -> None:
        self._transport, self._identity, self._resource = transport, identity, resource
        self._terms, self._wait = terms, wait
        self._draft: RecordDraft | None = None

    def _enter(self) -> Plan[RecordDraft]:
        read = yield Send(self._identity.request("get", resource=self._resource, limit=1))
        if read.refused:
            raise refusal(read)
        self._draft = RecordDraft(read)
        return self._draft

    def _exit(self, error: BaseException | None) -> Plan[None]:
        draft = self._draft
        assert draft is not None
        if error is not None:
            return
        read = draft.decision.values or {}
        sent = {name: draft.get(name) for name in {**read, **draft}}
        changed = {name: item for name, item in sent.items() if not same(item, read.get(name))}
        if not changed:
            return
        request = self._identity.request(
            "update", resource=self._resource, base=draft.revision, set=changed, **self._terms
        )
        decision = yield from ask(request, Wait(self._wait, self._transport.timer))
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
