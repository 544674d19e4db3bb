"""The wrapped server: a child process, started again if it has died."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import anyio
import mcp_types as types
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from rightofway.values.errors import RightOfWayError
from rightofway.values.spelling import quote

_START_SECONDS = 120
_MOST_PAGES = 100


class UpstreamError(RightOfWayError):
    """The wrapped server cannot be started, or does not list its tools."""


class Upstream:
    def __init__(
        self, tasks: TaskGroup, command: Sequence[str], env: Mapping[str, str], seconds: float
    ) -> None:
        self._tasks, self._seconds = tasks, seconds
        self._command = StdioServerParameters(
            command=command[0], args=list(command[1:]), env=dict(env)
        )
        self._starting = anyio.Lock()
        self._finished = anyio.Event()
        self._client: Client | None = None
        self.tools: dict[str, types.Tool] = {}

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
            if self._client is dead:
                self._finished.set()
                self._finished = anyio.Event()
                with anyio.fail_after(_START_SECONDS):
                    self._client = await self._tasks.start(self._hold, self._finished)
        assert self._client is not None
        return self._client

    async def _hold(self, finished: anyio.Event, *, task_status: TaskStatus[Client]) -> None:
        """A client must be opened and closed by one task."""
        # A result that misfits its schema still took effect. The real client is its judge.
        async with Client(
            self._command, read_timeout_seconds=self._seconds, validate_tool_results=False
        ) as client:
            task_status.started(client)
            await finished.wait()

    def close(self) -> None:
        self._finished.set()
