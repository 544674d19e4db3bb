"""The wrapped server: a child process, started again if it has died."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

import anyio
import mcp_types as types
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, StdioServerParameters
from mcp.client.session import MessageHandlerFnT
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from rightofway.values.errors import RightOfWayError
from rightofway.values.text import quote

_logger = logging.getLogger("rightofway")

_START_SECONDS = 120
_MOST_PAGES = 100


class UpstreamError(RightOfWayError):
    """The wrapped server cannot be started, or does not list its tools."""


class Introduction(NamedTuple):
    """What the server is told of its client: which protocol it speaks, and what it can answer."""

    is_stateless: bool = True
    roots: bool = False
    elicitation: types.ElicitationCapability | None = None
    sampling: types.SamplingCapability | None = None


class Upstream:
    """The wrapped server. `ask` answers its requests, and `hear` takes its notifications."""

    def __init__(
        self,
        tasks: TaskGroup,
        command: Sequence[str],
        env: Mapping[str, str],
        seconds: float,
        ask: Callable[[types.InputRequest, bool], Awaitable[Any]],
        hear: MessageHandlerFnT,
    ) -> None:
        self._tasks, self._seconds, self._ask, self._hear = tasks, seconds, ask, hear
        self._command = StdioServerParameters(
            command=command[0], args=list(command[1:]), env=dict(env)
        )
        self._starting = anyio.Lock()
        self._finished, self._ended = anyio.Event(), anyio.Event()
        self._ended.set()
        self._client: Client | None = None
        self._introduction = Introduction()
        self._watched: set[str] = set()
        self.is_stateless = False
        self.tools: dict[str, types.Tool] = {}

    def introduce(self, client: Introduction) -> None:
        """Tells the server about its client, restarting it if it was first told otherwise."""
        told = self._introduction._replace(is_stateless=self.is_stateless)
        self._introduction = client._replace(is_stateless=client.is_stateless and self.is_stateless)
        if self._introduction != told:
            self._client = None

    async def reach(self) -> Client:
        """A client that has answered just now, with `tools` up to date. Raises `UpstreamError`.

        Had it died earlier, a call to it would be an unknown outcome for no reason.
        """
        name, client = quote(self._command.command), self._client
        try:
            try:
                if client is not None:
                    return await self._list_tools(client)
            except MCPError as error:
                if error.code != types.CONNECTION_CLOSED:
                    raise
            return await self._list_tools(await self._replace(client))
        except Exception as error:
            if isinstance(error, OSError) and error.strerror:
                fault = f"{name} cannot be started: {error.strerror}. Check the command."
            else:
                fault = f"{name} did not answer as an MCP server over stdio. Try it by itself."
            raise UpstreamError(fault) from error

    async def watch(self, uris: Sequence[str]) -> None:
        """Has the server report changes to these resources, even once it has started again."""
        client = await self.reach()
        if new := [uri for uri in uris if uri not in self._watched]:
            self._watched.update(new)
            await self._subscribe(client, new, to_lists=False)

    async def _subscribe(self, client: Client, uris: list[str], *, to_lists: bool) -> None:
        if self.is_stateless:
            await self._tasks.start(_listen, client, uris, to_lists, self._finished)
            return
        for uri in uris:
            request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
            try:
                await client.session.send_request(request, types.EmptyResult)
            except MCPError as error:
                _logger.warning("The server will not report changes to %s. %s", quote(uri), error)

    async def _list_tools(self, client: Client) -> Client:
        tools, cursor = {}, None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor, cache_mode="bypass")
            tools.update({tool.name: tool for tool in page.tools})
            if (cursor := page.next_cursor) is None:
                break
        self.tools = tools
        return client

    async def _replace(self, dead: Client | None) -> Client:
        async with self._starting:
            if self._client is None or self._client is dead:
                self._client = None
                self._finished.set()
                with anyio.fail_after(_START_SECONDS):
                    # The old process may hold a port or a lock that the new one needs.
                    await self._ended.wait()
                    self._finished, self._ended = anyio.Event(), anyio.Event()
                    client = await self._tasks.start(self._hold, self._finished, self._ended)
                    self.is_stateless = client.protocol_version in MODERN_PROTOCOL_VERSIONS
                    await self._subscribe(client, sorted(self._watched), to_lists=True)
                self._client = client
            assert self._client is not None
            return self._client

    async def _hold(
        self, finished: anyio.Event, ended: anyio.Event, *, task_status: TaskStatus[Client]
    ) -> None:
        """Keeps a client open, since one task must both open and close it."""
        try:
            async with AsyncExitStack() as stack:
                try:
                    client = await stack.enter_async_context(self._connect(self._introduction))
                except* MCPError as refusals:
                    if refusals.subgroup(_is_about_the_version) is None:
                        raise
                    # The server has no handshake, though the wrapper's own client has.
                    stateless = self._introduction._replace(is_stateless=True)
                    client = await stack.enter_async_context(self._connect(stateless))
                task_status.started(client)
                await finished.wait()
        finally:
            ended.set()

    def _connect(self, told: Introduction) -> Client:
        async def list_roots(context: Any) -> Any:
            return await self._ask(types.ListRootsRequest(), self.is_stateless)

        async def elicit(context: Any, params: types.ElicitRequestParams) -> Any:
            return await self._ask(types.ElicitRequest(params=params), self.is_stateless)

        async def sample(context: Any, params: types.CreateMessageRequestParams) -> Any:
            return await self._ask(types.CreateMessageRequest(params=params), self.is_stateless)

        return Client(
            self._command,
            mode="auto" if told.is_stateless else "legacy",
            read_timeout_seconds=self._seconds,
            # A result that misfits its schema still took effect. The real client is its judge.
            validate_tool_results=False,
            cache=None,
            message_handler=self._hear,
            list_roots_callback=list_roots if told.roots else None,
            elicitation_callback=None if told.elicitation is None else elicit,
            elicitation_capabilities=told.elicitation,
            sampling_callback=None if told.sampling is None else sample,
            sampling_capabilities=told.sampling,
        )

    def close(self) -> None:
        self._finished.set()


def _is_about_the_version(error: BaseException) -> bool:
    codes = (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND)
    return isinstance(error, MCPError) and error.code in codes


async def _listen(
    client: Client,
    uris: list[str],
    to_lists: bool,
    finished: anyio.Event,
    *,
    task_status: TaskStatus[None],
) -> None:
    """Passes changes to `hear`. A stateless server reports them only while it is asked to."""
    offered = client.server_capabilities
    lists = {
        f"{name}_list_changed": True
        for name in ("tools", "prompts", "resources")
        if to_lists and getattr(getattr(offered, name), "list_changed", False)
    }
    async with AsyncExitStack() as stack:
        if lists or uris:
            try:
                await stack.enter_async_context(client.listen(**lists, resource_subscriptions=uris))
            except (MCPError, RuntimeError, TimeoutError) as error:
                _logger.warning("The server will not report its changes. %s", error)
        task_status.started()
        await finished.wait()
