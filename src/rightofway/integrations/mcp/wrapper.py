"""An MCP server that stands in front of another, and passes on all but its guarded calls."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import mcp_types as types
from mcp import Client
from mcp.server import Server
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPError

from rightofway import __version__
from rightofway.integrations.mcp.calls import Calls
from rightofway.integrations.mcp.downstream import Context, Downstream, call_options, is_stateless
from rightofway.integrations.mcp.upstream import Introduction, Upstream, UpstreamError

# The requests that only read, with the capability that offers each.
_READS: list[tuple[str, Any, Any, Any]] = [
    (
        "resources",
        types.ListResourcesRequest,
        types.PaginatedRequestParams,
        types.ListResourcesResult,
    ),
    (
        "resources",
        types.ListResourceTemplatesRequest,
        types.PaginatedRequestParams,
        types.ListResourceTemplatesResult,
    ),
    ("prompts", types.ListPromptsRequest, types.PaginatedRequestParams, types.ListPromptsResult),
    ("completions", types.CompleteRequest, types.CompleteRequestParams, types.CompleteResult),
]


class Wrapper:
    def __init__(self, calls: Calls, upstream: Upstream, downstream: Downstream) -> None:
        self._upstream, self._downstream = upstream, downstream
        self._calls = calls
        self._listen = ListenHandler(downstream.changes)
        self._has_met = False

    def server(self, client: Client) -> Server[Any]:
        """Builds the MCP server. It has no tool of its own, so a model cannot settle its calls."""
        offered = client.server_capabilities
        has_resources = offered.resources is not None
        can_watch = offered.resources is not None and offered.resources.subscribe
        server: Server[Any] = Server(
            client.server_info.name if client.server_info else "rightofway",
            version=__version__,
            instructions=client.instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._interactive(self._calls.call),
            on_read_resource=self._interactive(self._read_resource) if has_resources else None,
            on_get_prompt=None if offered.prompts is None else self._interactive(self._get_prompt),
            on_subscribe_resource=self._subscribe if can_watch else None,
            on_unsubscribe_resource=self._unsubscribe if can_watch else None,
            on_subscriptions_listen=self._listen_for_changes,
        )
        for capability, request, params, result in _READS:
            if getattr(offered, capability) is not None:
                method = request.model_fields["method"].default
                server.add_request_handler(method, params, partial(self._pass, request, result))
        for method, handler in {
            "notifications/initialized": self._start,
            "notifications/roots/list_changed": self._roots_changed,
        }.items():
            server.add_notification_handler(method, types.NotificationParams, handler)
        server.middleware.append(self._meet)
        return server

    async def _meet(self, ctx: Context, call_next: Callable[[Context], Awaitable[Any]]) -> Any:
        able = ctx.session.client_capabilities
        if not self._has_met and able is not None and ctx.method != "server/discover":
            self._has_met = True
            self._downstream.session = None if is_stateless(ctx) else ctx.session
            self._upstream.introduce(
                Introduction(
                    is_stateless(ctx), able.roots is not None, able.elicitation, able.sampling
                )
            )
        try:
            return await call_next(ctx)
        except UpstreamError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from error

    def _interactive(self, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        """Passes on a request during which the server may ask the client something."""

        async def handle(ctx: Context, params: Any) -> Any:
            return await self._downstream.serve(ctx, params, partial(handler, params))

        return handle

    async def _start(self, ctx: Context, params: Any) -> None:
        """Connects the server to its client. Many ask for their roots before the first call."""
        with suppress(UpstreamError):
            await self._upstream.reach()

    async def _roots_changed(self, ctx: Context, params: Any) -> None:
        client = await self._upstream.reach()
        if not self._upstream.is_stateless:
            await client.session.send_notification(types.RootsListChangedNotification())

    async def _list_tools(self, ctx: Context, params: Any) -> types.ListToolsResult:
        await self._upstream.reach()
        return types.ListToolsResult(tools=self._calls.tools())

    async def _pass(self, request: Any, result: Any, ctx: Context, params: Any) -> Any:
        client = await self._upstream.reach()
        sent = request(params=params.model_copy(update={"meta": None}))
        return await client.session.send_request(sent, result)

    async def _read_resource(self, params: types.ReadResourceRequestParams) -> Any:
        client = await self._upstream.reach()
        return await client.read_resource(params.uri, meta=call_options()["meta"])

    async def _get_prompt(self, params: types.GetPromptRequestParams) -> Any:
        client = await self._upstream.reach()
        return await client.get_prompt(params.name, params.arguments, meta=call_options()["meta"])

    async def _subscribe(self, ctx: Context, params: types.SubscribeRequestParams) -> Any:
        self._downstream.subscribed.add(params.uri)
        await self._upstream.watch([params.uri])
        return types.EmptyResult()

    async def _unsubscribe(self, ctx: Context, params: types.UnsubscribeRequestParams) -> Any:
        self._downstream.subscribed.discard(params.uri)
        return types.EmptyResult()

    async def _listen_for_changes(
        self, ctx: Context, params: types.SubscriptionsListenRequestParams
    ) -> Any:
        await self._upstream.watch(params.notifications.resource_subscriptions or ())
        return await self._listen(ctx, params)
