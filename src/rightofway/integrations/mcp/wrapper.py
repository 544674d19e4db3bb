"""An MCP server that stands in front of another, and puts its tool calls under the policy."""

from __future__ import annotations

import dataclasses
import json
import logging
from typing import Any

import anyio
import mcp_types as types
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from mcp import Client
from mcp.server import Server
from mcp.shared.exceptions import MCPError
from referencing import Registry
from referencing.exceptions import Unresolvable

from rightofway import __version__
from rightofway.api.handles import Agent
from rightofway.api.plans import run_async
from rightofway.api.refusals import InvalidRequest, Refused
from rightofway.integrations.mcp.mapping import KEY_PREFIX, ToolMapping, ToolSpec
from rightofway.integrations.mcp.upstream import Upstream, UpstreamError
from rightofway.integrations.tools import Action, ToolCall, ToolGuard, refusal_text
from rightofway.protocol.decisions import answer, invalid
from rightofway.values.errors import StoreError
from rightofway.values.plain import digest, encode, plain
from rightofway.values.spelling import quote

_logger = logging.getLogger("rightofway")

_REPEAT = "repeat_id"
_REPEAT_SCHEMA = {
    "type": "string",
    "description": "Leave it out, unless you mean to do again what an identical call has already "
    "done. Then give a new label, and keep that label if you retry.",
}
_REPLAYED = "An identical call was carried out earlier, so nothing was done this time."
# The protocol's own ways to say that a call never reached its tool.
_NEVER_RAN = (types.METHOD_NOT_FOUND, types.INVALID_PARAMS, types.INVALID_REQUEST)


class _NoSuccessError(Exception):
    """The tool may have had its effect. `said` is its own error, if one came."""

    def __init__(self, said: types.CallToolResult | None = None) -> None:
        self.said = said


class _DidNotHappenError(_NoSuccessError):
    """The tool definitely had no effect."""


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def _with_note(result: types.CallToolResult, note: str) -> types.CallToolResult:
    return result.model_copy(update={"content": [*result.content, types.TextContent(text=note)]})


class Wrapper:
    def __init__(self, agent: Agent, mapping: ToolMapping, upstream: Upstream) -> None:
        self._guard = ToolGuard(agent, mapping.actions)
        self._mapping, self._upstream = mapping, upstream

    def server(self, client: Client) -> Server[Any]:
        """It has no tool of its own, so a model cannot settle its own calls."""
        return Server(
            client.server_info.name if client.server_info else "rightofway",
            version=__version__,
            instructions=client.instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            **_passed_on(self._upstream, client.server_capabilities),
        )

    def _spec_of(self, tool: str) -> ToolSpec | None:
        return self._mapping.spec.tools.get(self._mapping.entry_for(tool) or "")

    async def _list_tools(self, ctx: Any, params: Any) -> types.ListToolsResult:
        await self._upstream.reach()
        shown = []
        for name, tool in self._upstream.tools.items():
            if (spec := self._spec_of(name)) is not None and spec.repeatable:
                tool = tool.model_copy(deep=True)
                tool.input_schema.setdefault("properties", {})[_REPEAT] = _REPEAT_SCHEMA
            if self._mapping.entry_for(name) is not None:
                shown.append(tool)
        return types.ListToolsResult(tools=shown)

    async def _call_tool(
        self, ctx: Any, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        name, arguments = params.name, dict(params.arguments or {})
        try:
            action, spec = self._guard.action_for(name), self._spec_of(name)
            if action is None or spec is None:
                return await (await self._upstream.reach()).call_tool(name, arguments)
            return await self._perform(action, spec, name, arguments)
        except Refused as refused:
            return _error(refusal_text(refused.decision))
        except UpstreamError as error:
            return _error(f"This call was not carried out. {error}")
        except StoreError as error:
            _logger.error("%s", error)
            return _error("This call was not carried out: the policy's store is out of reach.")

    async def _perform(
        self, action: Action, spec: ToolSpec, name: str, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        repeat = arguments.pop(_REPEAT, None) if spec.repeatable else None
        call = ToolCall(name, arguments)
        action = _for_call(action, spec, call, repeat)
        self._check(call)
        fresh: list[types.CallToolResult] = []

        async def tool() -> dict[str, Any]:
            fresh.append(await self._forward(spec, call))
            return fresh[0].model_dump(mode="json", by_alias=True, exclude_unset=True)

        plan = self._guard.perform(action, call, tool, (_DidNotHappenError, UpstreamError))
        try:
            stored = await run_async(plan, self._guard.transport)
        except _DidNotHappenError as failure:
            assert failure.said is not None
            return failure.said
        except _NoSuccessError as failure:
            why = (
                "The tool's reply was lost." if failure.said is None else "The tool gave an error."
            )
            note = refusal_text(answer("unknown", "outcome_unknown", why, ""))
            return _error(note) if failure.said is None else _with_note(failure.said, note)
        if fresh:
            return fresh[0]
        again = f" To do it again on purpose, give a new `{_REPEAT}`." * spec.repeatable
        if not isinstance(stored, dict) or "content" not in stored:
            # A client rejects a success that lacks the tool's structured output.
            return _error(f"{_REPLAYED} It succeeded, but its result is not kept.{again}")
        result = types.CallToolResult.model_validate(json.loads(encode(stored)))
        return _with_note(result, f"{_REPLAYED} This is its result.{again}")

    def _check(self, call: ToolCall) -> None:
        """The server would report bad arguments as it reports any error, leaving it in doubt."""
        tool = self._upstream.tools.get(call.name)
        if tool is None:
            raise InvalidRequest(invalid(f"The server has no tool {quote(call.name)}."))
        schema = tool.input_schema
        # With an empty registry, no `$ref` is fetched.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        try:
            misfit = best_match(validator.iter_errors(call.arguments))
        except Unresolvable:
            return
        if misfit is not None:
            raise InvalidRequest(invalid(f"At {misfit.json_path}: {misfit.message[:300]}."))
        # A server that ignores an extra argument would take a retry with one for a new call.
        known = schema.get("properties")
        if known and not (schema.get("additionalProperties") or schema.get("patternProperties")):
            for name in call.arguments.keys() - known.keys():
                raise InvalidRequest(invalid(f"The tool takes no argument {quote(name)}."))

    async def _forward(self, spec: ToolSpec, call: ToolCall) -> types.CallToolResult:
        # A client that gives up does not stop the effect, so its outcome is still waited for.
        with anyio.CancelScope(shield=True):
            client = await self._upstream.reach()
            try:
                result = await client.session.call_tool(call.name, dict(call.arguments))
            except MCPError as error:
                if error.code in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT):
                    raise _NoSuccessError from error
                if error.code in _NEVER_RAN:
                    raise _DidNotHappenError(_error(error.message)) from error
                result = _error(error.message)
            except Exception as error:
                raise _NoSuccessError from error
        if not result.is_error:
            return result
        said = " ".join(part.text for part in result.content if isinstance(part, types.TextContent))
        if any(words == "*" or words.casefold() in said.casefold() for words in spec.fails_on):
            raise _DidNotHappenError(result)
        raise _NoSuccessError(result)


def _for_call(action: Action, spec: ToolSpec, call: ToolCall, repeat: object) -> Action:
    """MCP gives a retry a new id, so by default the arguments are what makes two calls one job."""
    fields = action.fields(call)
    given = {name: value for name, value in plain(call.arguments).items() if value is not None}
    about = f"{fields['action']} {fields.get('resource')} {fields.get('account')}"
    key = fields["key"] if spec.key else ToolCall(call.name, given, scope=about).key
    key = KEY_PREFIX + key + (f".{digest(str(repeat))[:12]}" if repeat else "")
    # The stand-in changes with the value, so that an approval still covers only what it was for.
    hidden = {name: f"hidden {digest(given)[:8]}" for name in spec.hide if name in given}
    return dataclasses.replace(action, key=lambda _: key, params=given | hidden)


def _passed_on(upstream: Upstream, offered: types.ServerCapabilities) -> dict[str, Any]:
    """Handlers for resources and prompts, which are only ever read."""

    def listing(method: str) -> Any:
        async def handle(ctx: Any, params: types.PaginatedRequestParams | None) -> Any:
            return await getattr(await upstream.reach(), method)(cursor=params and params.cursor)

        return handle

    async def read(ctx: Any, params: types.ReadResourceRequestParams) -> Any:
        return await (await upstream.reach()).read_resource(params.uri, cache_mode="bypass")

    async def prompt(ctx: Any, params: types.GetPromptRequestParams) -> Any:
        return await (await upstream.reach()).get_prompt(params.name, params.arguments)

    handlers: dict[str, Any] = {}
    if offered.resources is not None:
        handlers["on_list_resources"] = listing("list_resources")
        handlers["on_list_resource_templates"] = listing("list_resource_templates")
        handlers["on_read_resource"] = read
    if offered.prompts is not None:
        handlers |= {"on_list_prompts": listing("list_prompts"), "on_get_prompt": prompt}
    return handlers
