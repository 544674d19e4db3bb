"""Serving one client over standard input and output, until it hangs up."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

import anyio
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types import METHOD_NOT_FOUND, ErrorData, JSONRPCError, JSONRPCRequest

from rightofway.api.embedded import RightOfWay
from rightofway.integrations.mcp.calls import Calls
from rightofway.integrations.mcp.downstream import Downstream
from rightofway.integrations.mcp.requests import build_server
from rightofway.integrations.mcp.tool_map import ToolMapping
from rightofway.integrations.mcp.upstream import Upstream
from rightofway.integrations.mcp.wrapper import Wrapper
from rightofway.policy import queues
from rightofway.protocol.decisions import Decision, answer
from rightofway.values.errors import RightOfWayError, StoreError
from rightofway.values.times import SECOND

_logger = logging.getLogger("rightofway")


async def _serve(server: Server[Any]) -> None:
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def serve_requests(
    row: RightOfWay, name: str, instance: str | None, channel: str | None
) -> None:
    """Serves requests as tools. An unnamed instance's claims end with the connection."""
    holder = instance or f"mcp-{os.urandom(8).hex()}"
    agent = row.agent(name, instance=holder, channel=channel)

    async def submit(request: dict[str, Any]) -> Decision:
        try:
            return await agent.aio.submit(request)
        except StoreError as error:
            _logger.error("%s", error)
            cure = "Nothing is granted. Send it again later, with the same key."
            return answer("error", "store_error", "The store cannot be used just now.", cure)

    try:
        await _serve(build_server(submit, lambda: row.engine.policy, holder))
    finally:
        if instance is None:
            with suppress(StoreError):
                agent.release()


async def serve_wrapped(
    row: RightOfWay,
    name: str,
    instance: str | None,
    channel: str | None,
    mapping: ToolMapping,
    command: Sequence[str],
    store_variable: str | None,
    warn: Callable[[str], None],
) -> None:
    """Serves a wrapped server. Raises `RightOfWayError` if it does not start or fit the map."""
    agent = row.agent(name, instance=instance or f"mcp-{os.urandom(8).hex()}", channel=channel)
    seconds = mapping.spec.timeout / SECOND
    async with anyio.create_task_group() as tasks:
        downstream = Downstream(seconds)
        upstream = Upstream(
            tasks,
            command,
            _environment(row, store_variable),
            seconds,
            downstream.ask,
            downstream.hear,
        )
        with closing(upstream):
            try:
                client = await upstream.reach()
                schemas = {name: tool.input_schema for name, tool in upstream.tools.items()}
                hints = {name: tool.annotations for name, tool in upstream.tools.items()}
                mapping.cover({name: bool(h and h.read_only_hint) for name, h in hints.items()})
                for warning in mapping.compare(schemas):
                    warn(warning)
            except RightOfWayError as error:
                # An error raised in here would come out wrapped in a group.
                fault = error
            else:
                calls = Calls(row.engine, agent, mapping, upstream, downstream.hear)
                server = Wrapper(calls, upstream, downstream).server(client)
                async with downstream.serving():
                    return await _serve_wrapper(server, upstream.is_stateless)
    raise fault


async def _serve_wrapper(server: Server[Any], is_stateless: bool) -> None:
    """Serves the client, and tells it to shake hands if the wrapped server would have."""
    options = server.create_initialization_options(NotificationOptions(True, True, True))
    sending, passed = anyio.create_memory_object_stream[SessionMessage | Exception]()
    async with stdio_server() as (reading, writing), anyio.create_task_group() as tasks:
        tasks.start_soon(server.run, passed, writing, options)
        async with reading, sending:
            async for item in reading:
                asked = item.message if isinstance(item, SessionMessage) else None
                is_probe = isinstance(asked, JSONRPCRequest) and asked.method == "server/discover"
                if is_stateless or not is_probe:
                    await sending.send(item)
                    continue
                assert isinstance(asked, JSONRPCRequest)
                error = ErrorData(code=METHOD_NOT_FOUND, message="Method not found")
                refusal = JSONRPCError(jsonrpc="2.0", id=asked.id, error=error)
                await writing.send(SessionMessage(refusal))


def _environment(row: RightOfWay, store_variable: str | None) -> dict[str, str]:
    """The wrapped server's environment: the wrapper's own, without the wrapper's secrets."""
    own = {each.variable for each in queues.targets_of(row.engine.policy.queues.values()).values()}
    return {
        name: value
        for name, value in os.environ.items()
        if name not in {*own, store_variable} and not name.startswith("RIGHTOFWAY_")
    }
