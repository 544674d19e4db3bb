"""Runs a call to a wrapped tool as an act. A retry has a new id, so arguments name the job."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import anyio
import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError

from rightofway.api.handles import Agent
from rightofway.api.plans import run_async
from rightofway.api.refusals import InvalidRequest, Refused, ResultNotKept
from rightofway.engine import monitor
from rightofway.engine.core import Engine
from rightofway.integrations.actions import Action, MisfitError, ToolCall
from rightofway.integrations.mcp.downstream import NO_ANSWER, call_options
from rightofway.integrations.mcp.failures import says_it_failed
from rightofway.integrations.mcp.tool_map import (
    ANY_TOOL,
    FILE_NAME,
    KEY_PREFIX,
    ToolMapping,
    ToolSpec,
)
from rightofway.integrations.mcp.upstream import Upstream, UpstreamError
from rightofway.integrations.schemas import essence_of, shape_of, understood
from rightofway.integrations.tools import ToolGuard, origin_of
from rightofway.integrations.wording import refusal_text
from rightofway.protocol.decisions import answer, invalid
from rightofway.values import limits, secrets
from rightofway.values.arguments import parse_instant
from rightofway.values.errors import InvalidValueError, StoreError
from rightofway.values.json_values import encode, to_json_value
from rightofway.values.text import quote

# The rest of a request needs some room too.
_ARGUMENT_BYTES = limits.REQUEST_BYTES - 16 * 1024
# The guard takes a null argument for one left out, which it is not if it has another default.
_CLEARED = "(null)"


def as_call(name: str, sent: dict[str, Any], schema: dict[str, Any], spec: ToolSpec) -> ToolCall:
    """Builds the guard's call. Raises `InvalidRequest` if a naming argument cannot be stored."""
    naming, shape = spec.naming_arguments(), shape_of(schema)
    try:
        stored = _storable(sent, naming)
    except InvalidValueError as error:
        raise InvalidRequest(invalid(str(error))) from error
    arguments = understood(stored, shape)
    essence = essence_of(arguments, shape)
    spellings = (stored, dict(essence), dict(arguments))
    essence[_CLEARED] = sorted(name for name, value in essence.items() if value is None) or None
    arguments |= {name: _with_instants(arguments[name]) for name in naming & arguments.keys()}
    return ToolCall(name, arguments, schema=schema, spellings=spellings, essence=essence)


def _storable(sent: dict[str, Any], naming: Collection[str]) -> dict[str, Any]:
    """Hides each argument that the store cannot hold, so that it still tells jobs apart."""
    stored: dict[str, Any] = {}
    for name, value in sent.items():
        try:
            # As deep as it will lie in a request.
            stored[name] = to_json_value([[value]])[0][0]
        except InvalidValueError:
            if name in naming:
                raise
            stored[name] = _hidden(value)
    sizes = {name: len(encode(value)) for name, value in stored.items()}
    excess = sum(sizes.values()) - _ARGUMENT_BYTES
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        if excess > 0 and name not in naming:
            stored[name], excess = _hidden(sent[name]), excess - sizes[name]
    return stored


def _hidden(value: Any) -> Any:
    short = hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
    return secrets.conceal({"value": short}, hide=["value"])["value"]


def _with_instants(value: Any) -> Any:
    """Turns times into `datetime`s, which a template writes in one zone, unlike text."""
    if isinstance(value, dict):
        return {name: _with_instants(each) for name, each in value.items()}
    if isinstance(value, str) and parse_instant(value) is not None:
        return datetime.fromisoformat(value.upper())
    return value


_logger = logging.getLogger("rightofway")

_REPEAT = "repeat_id"
_REPEAT_SCHEMA = {
    "type": "string",
    "description": "Leave it out, unless you mean to do again what an identical call has already "
    "done. Then give a new label, and keep that label if you retry.",
}
_HOW_TO_REPEAT = f"To do it again on purpose, add the argument `{_REPEAT}` with a new label."
_NO_LONGER_STANDS = ("superseded", "reversed")
_NO_REPLY = (ConnectionClosedError, RequestTimeoutError)
_NEEDS_MAPPING = (
    f"The policy is now enforced, and this wrapper started with no {FILE_NAME}, so it cannot tell "
    "which calls move money. Write that file, and restart the wrapper."
)
_REPLAYED = "An identical call was carried out earlier, so nothing was done this time."


class _NoSuccessError(Exception):
    """The tool may have had its effect. `said` is its own error, if one came."""

    def __init__(self, said: types.CallToolResult | MCPError | None = None) -> None:
        self.said = said


class _DidNotHappenError(_NoSuccessError):
    """The tool definitely had no effect."""


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def _with_note(result: types.CallToolResult, note: str) -> types.CallToolResult:
    return result.model_copy(update={"content": [*result.content, types.TextContent(text=note)]})


class Calls:
    """Lists and calls the wrapped server's tools. `announce` notifies the client."""

    def __init__(
        self,
        engine: Engine,
        agent: Agent,
        mapping: ToolMapping,
        upstream: Upstream,
        announce: Callable[[Any], Awaitable[None]],
    ) -> None:
        self._engine = engine
        self._guard = ToolGuard(agent, mapping.actions, key_prefix=KEY_PREFIX)
        self._mapping, self._upstream, self._announce = mapping, upstream, announce
        # Tools that are not `repeatable`, but whose model has been told how to repeat a call.
        self._told_to_repeat: set[str] = set()

    def _spec_of(self, tool: str) -> ToolSpec | None:
        return self._mapping.spec.tools.get(self._mapping.entry_for(tool) or "")

    def tools(self) -> list[types.Tool]:
        shown = []
        for name, tool in self._upstream.tools.items():
            spec = self._spec_of(name)
            if spec is not None and (spec.repeatable or name in self._told_to_repeat):
                tool = tool.model_copy(deep=True)
                tool.input_schema.setdefault("properties", {}).setdefault(_REPEAT, _REPEAT_SCHEMA)
            if self._mapping.entry_for(name) is not None:
                shown.append(tool)
        return shown

    async def call(self, params: types.CallToolRequestParams) -> types.CallToolResult:
        name, arguments = params.name, dict(params.arguments or {})
        try:
            action, spec = self._guard.action_for(name), self._spec_of(name)
            client = await self._upstream.reach()
            if action is None or spec is None:
                return await client.call_tool(name, arguments, **call_options())
            if not self._mapping.has_file and await anyio.to_thread.run_sync(self._is_enforced):
                raise MisfitError(_NEEDS_MAPPING)
            return await self._perform(action, spec, name, arguments)
        except Refused as refused:
            return _error(refusal_text(refused.decision))
        except UpstreamError as error:
            return _error(f"This call was not carried out. {error}")
        except MisfitError as error:
            _logger.error("%s", error)
            return _error(f"This call was not carried out. The developer must mend this: {error}")
        except StoreError as error:
            _logger.error("%s", error)
            return _error("This call was not carried out: the policy's store is out of reach.")

    def _is_enforced(self) -> bool:
        with suppress(StoreError):
            monitor.now(self._engine)
        return not self._engine.policy.observes_kind(ANY_TOOL)

    async def _perform(
        self, action: Action, spec: ToolSpec, name: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        """Runs a call as an act.

        A label repeats a `repeatable` tool's call. It repeats another tool's call only if that call
        no longer stands.
        """
        if (tool := self._upstream.tools.get(name)) is None:
            raise InvalidRequest(invalid(f"The server has no tool {quote(name)}."))
        shape = shape_of(tool.input_schema)
        label = arguments.get(_REPEAT) if _REPEAT in shape.names else arguments.pop(_REPEAT, None)
        call = as_call(name, arguments, tool.input_schema, spec)
        run = partial(self._run, action, spec, arguments)
        again = call._replace(conversation=str(label)) if label else call
        try:
            return await run(again if spec.repeatable else call._replace(label=again.conversation))
        except Refused as refused:
            is_respelt = refused.decision.rule == "key_reused" and spec.key is None
            if not (is_respelt or refused.decision.rule in _NO_LONGER_STANDS):
                raise
            if not spec.repeatable:
                if label and refused.decision.origin != origin_of(again.conversation):
                    return await run(again)
                if name not in self._told_to_repeat:
                    self._told_to_repeat.add(name)
                    await self._announce(types.ToolListChangedNotification())
            return _error(refusal_text(refused.decision) + f" {_HOW_TO_REPEAT}" * is_respelt)

    async def _run(
        self, action: Action, spec: ToolSpec, sent: dict[str, Any], call: ToolCall
    ) -> types.CallToolResult:
        fresh: list[types.CallToolResult] = []

        async def tool() -> dict[str, Any]:
            fresh.append(await self._forward(spec, call.name, sent))
            return fresh[0].model_dump(mode="json", by_alias=True, exclude_unset=True)

        plan = self._guard.perform(
            action,
            call,
            tool,
            (_DidNotHappenError, UpstreamError),
            how_to_repeat=_HOW_TO_REPEAT,
        )
        try:
            stored = await run_async(plan, self._guard.transport)
        except _NoSuccessError as failure:
            return _told(failure)
        except ResultNotKept:
            stored = None
        if fresh:
            return fresh[0]
        again = f" {_HOW_TO_REPEAT}" * spec.repeatable
        if not isinstance(stored, dict) or "content" not in stored:
            # A client rejects a success that lacks the tool's structured output.
            return _error(f"{_REPLAYED} It succeeded, but its result is not kept.{again}")
        result = types.CallToolResult.model_validate(json.loads(encode(stored)))
        return _with_note(result, f"{_REPLAYED} This is its result.{again}")

    async def _forward(
        self, spec: ToolSpec, name: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        """Sends the call to the server. No error code proves that the call did not run."""
        said: types.CallToolResult | MCPError
        # A client that gives up does not stop the effect, so its outcome is still waited for.
        with anyio.CancelScope(shield=True):
            client = await self._upstream.reach()
            try:
                said = await client.call_tool(name, arguments, **call_options())
            except MCPError as error:
                # These are not the tool's word, so `fails_on` does not speak of them.
                if isinstance(error, _NO_REPLY) or error.error == NO_ANSWER:
                    raise _NoSuccessError from error
                said = error
            except Exception as error:
                raise _NoSuccessError from error
        if isinstance(said, MCPError):
            text = said.message
        elif said.is_error:
            text = " ".join(
                each.text for each in said.content if isinstance(each, types.TextContent)
            )
        else:
            return said
        if says_it_failed(text, spec.fails_on, arguments):
            raise _DidNotHappenError(said)
        raise _NoSuccessError(said)


def _told(failure: _NoSuccessError) -> types.CallToolResult:
    """The tool's own error, with a warning if it may have had its effect all the same."""
    said = failure.said
    why = "The tool's reply was lost." if said is None else "The tool gave an error."
    warning = refusal_text(answer("unknown", "outcome_unknown", why, ""))
    if said is None:
        return _error(warning)
    is_in_doubt = not isinstance(failure, _DidNotHappenError)
    if isinstance(said, MCPError) and said.code == types.URL_ELICITATION_REQUIRED:
        # The client needs this one as it came, to send its user to the URL.
        raise MCPError(said.code, said.message + f" {warning}" * is_in_doubt, said.data)
    result = _error(said.message) if isinstance(said, MCPError) else said
    return _with_note(result, warning) if is_in_doubt else result
