"""`/mcp`: requests as MCP tools, for the agent that a token speaks for."""

from __future__ import annotations

import asyncio
import sys
from importlib import import_module
from typing import Any

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from rightofway.access.calls import Submission
from rightofway.protocol.admin import WRONG_IDENTITY
from rightofway.protocol.decisions import Decision
from rightofway.server.app_state import bearer_of, state_of
from rightofway.server.replies import HttpError
from rightofway.server.routes import decide, read_body
from rightofway.values.errors import how_to_install

_TOOLS = "rightofway.integrations.mcp.requests"


class _Endpoint:
    """Serves MCP with no session, so that any of several servers can take the next call."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        state = state_of(request)
        token = await state.authenticate(bearer_of(request))
        state.rate.spend(token.id)
        if token.agent is None:
            raise HttpError.because(
                403,
                WRONG_IDENTITY,
                "This token is a person's, and a model may not speak as a person.",
                "Use one from `rightofway token create --agent NAME`.",
            )

        async def submit(sent: dict[str, Any]) -> Decision:
            return (await decide(request, [Submission(sent, token)]))[0]

        with state.calls.take(token.id):
            unread: list[Message] = [{"type": "http.request", "body": await read_body(request)}]

            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            await _load_sdk()
            from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

            from rightofway.integrations.mcp.requests import build_server

            # No check of Host or Origin is needed: a web page cannot send the token.
            server = build_server(submit, lambda: state.engine.policy, None)
            manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
            async with manager.run():
                await manager.handle_request(scope, receive_again, send)


async def _load_sdk() -> None:
    """Imports the MCP SDK on first use and off the event loop, because it is slow to import."""
    if hasattr(sys.modules.get(_TOOLS), "build_server"):
        return
    try:
        await asyncio.to_thread(import_module, _TOOLS)
    except ModuleNotFoundError:
        cure = f"Whoever runs it must add the `mcp` extra. {how_to_install('mcp')}"
        raise HttpError.because(501, "not_installed", "This server has no MCP.", cure) from None


ROUTE = Route("/mcp", _Endpoint(), methods=["POST"])
