"""Ends the connections and long polls whose callers have gone quiet or gone away."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from rightofway.server import limits

Result = TypeVar("Result")


class TimedHeaders(HttpToolsProtocol):
    """Closes a connection whose headers do not arrive in time. Uvicorn would wait for ever."""

    _headers_due: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def data_received(self, data: bytes) -> None:
        # Any byte stops the keep-alive timer, even a blank line that begins no request.
        if self.cycle is None or self.cycle.response_complete:
            self._start_timer()
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._stop_timer()
        super().on_headers_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def _start_timer(self) -> None:
        if self._headers_due is None:
            self._headers_due = self.loop.call_later(limits.HEADER_SECONDS, self.transport.close)

    def _stop_timer(self) -> None:
        if self._headers_due is not None:
            self._headers_due.cancel()
            self._headers_due = None


async def while_connected(request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """Awaits `work`, or cancels it and raises `ClientDisconnect` if the caller hangs up first."""
    working, listening = asyncio.create_task(work), asyncio.create_task(_hang_up(request))
    try:
        await asyncio.wait([working, listening], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        listening.cancel()


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
