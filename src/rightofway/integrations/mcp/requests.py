"""An MCP server whose tools are requests."""

from __future__ import annotations

import json
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import mcp_types as types
from mcp.server import Server

from rightofway import __version__
from rightofway.integrations.mcp import catalog
from rightofway.integrations.mcp.mapping import KEY_PREFIX
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import Decision, invalid
from rightofway.protocol.decoding import OPS
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest, to_json
from rightofway.values.text import quote, suggest

# Sends a request as the agent, over its channel.
Submit = Callable[[dict[str, Any]], Awaitable[Decision]]


def build_server(submit: Submit, policy: Callable[[], Policy], instance: str | None) -> Server[Any]:
    """`instance` holds the claims. With none, callers may be many, and each is given a `holder`."""

    async def list_tools(ctx: Any, params: Any) -> types.ListToolsResult:
        names = _offered(policy())
        return types.ListToolsResult(tools=[_listed(name, instance is None) for name in names])

    async def call_tool(ctx: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            request = _request(params.name, params.arguments or {}, instance is None)
            holder = None if instance else _holder(request)
        except InvalidValueError as error:
            return _result(invalid(str(error)))
        # Rivals are shown the instance, and must not be able to pass it as their own holder.
        decision = await submit({**request, "instance": instance or f"mcp-{digest(holder)[:16]}"})
        return _result(decision, holder if params.name == "claim" else None)

    return Server(
        "rightofway",
        version=__version__,
        instructions=catalog.INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _offered(policy: Policy) -> list[str]:
    """Every tool takes room in a model's context, so those that could only refuse are left out."""
    merge = policy.spec.merge
    min_role = {
        "balance": policy.accounts,
        **dict.fromkeys(("get", "update"), merge.records),
        **dict.fromkeys(("remember", "recall"), merge.memory.slots),
    }
    return [name for name in catalog.TOOLS if min_role.get(name, True)]


def _listed(name: str, with_holder: bool) -> types.Tool:
    tool = catalog.TOOLS[name]
    return types.Tool(
        name=name,
        description=tool.description,
        input_schema=tool.schema(with_holder=with_holder),
        output_schema=catalog.DECISION,
        annotations=types.ToolAnnotations(
            read_only_hint=OPS[name].min_role == "reader",
            destructive_hint=False,
            open_world_hint=False,
        ),
    )


def _request(name: str, arguments: Mapping[str, Any], with_holder: bool) -> dict[str, Any]:
    if name not in catalog.TOOLS:
        raise InvalidValueError(f"There is no tool {quote(name)}. {suggest(name, catalog.TOOLS)}")
    schema = catalog.TOOLS[name].schema(with_holder=with_holder)
    known = schema["properties"]
    for field in arguments:
        if field not in known:
            raise InvalidValueError(f"`{name}` takes no {quote(field)}. {suggest(field, known)}")
    # Some clients send null for each argument that the model left out.
    request = {field: value for field, value in arguments.items() if value is not None}
    for field in schema["required"]:
        if field not in request:
            raise InvalidValueError(f"`{name}` needs `{field}`. {known[field]['description']}")
    if name != "status" and str(request.get("key")).startswith(KEY_PREFIX):
        # Or a model could call a wrapped tool's effect failed, and have it run again.
        raise InvalidValueError(f"Keys that begin with {KEY_PREFIX} belong to wrapped tools.")
    return {**request, "op": name} | ({"begin": True} if name in ("act", "propose") else {})


def _holder(request: dict[str, Any]) -> str:
    """Takes it out of the request, or makes a new one."""
    holder = request.pop("holder", None)
    if holder is None and request["op"] == "release":
        raise InvalidValueError("`release` needs the `holder` that `claim` returned.")
    return str(holder or "h-" + os.urandom(8).hex())


def _result(decision: Decision, holder: str | None = None) -> types.CallToolResult:
    """A refusal is an answer. Only a request that could not be decided is an error."""
    text = to_json(decision.to_dict() | ({"holder": holder} if holder else {}))
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        structured_content=json.loads(text),
        is_error=decision.status == "error",
    )
