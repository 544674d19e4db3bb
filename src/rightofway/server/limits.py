"""What one token or connection may ask of a server. docs/limits.md lists these for users."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from rightofway.server.replies import HttpError

REQUESTS_PER_SECOND = 1000
BATCH_REQUESTS = 100
CALLS_AT_ONCE = 256
WAITS_AT_ONCE = 256
WAIT_SECONDS = 60
HEADER_SECONDS = 10
BODY_SECONDS = 30
# This limit on pages that may read much of the log is for all tokens together.
LONG_READS_AT_ONCE = 2
_BURST_SECONDS = 2


def _too_many(message: str) -> HttpError:
    cure = "Wait a second, and send it again."
    return HttpError.because(429, "rate_limited", message, cure)


class RateLimit:
    """A bucket for each token, which refills at `per_second`."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, token_id: str) -> None:
        now, full = time.monotonic(), self._per_second * _BURST_SECONDS
        level, then = self._buckets.get(token_id, (full, now))
        level = min(full, level + (now - then) * self._per_second)
        if level < 1:
            raise _too_many(f"This token has sent more than {self._per_second} requests a second.")
        self._buckets[token_id] = (level - 1, now)

    def charge(self, token_id: str, more: int) -> None:
        """Charges the rest of a batch. It may overdraw, so that a low rate still admits one."""
        level, then = self._buckets[token_id]
        self._buckets[token_id] = (level - more, then)


class ConcurrencyLimit:
    """Counts what each token has open at once."""

    def __init__(self, most: int, what: str) -> None:
        self._most, self._what = most, what
        self._taken: Counter[str] = Counter()

    @contextmanager
    def take(self, token_id: str) -> Iterator[None]:
        if self._taken[token_id] >= self._most:
            raise _too_many(f"This token already has {self._most} {self._what} open.")
        self._taken[token_id] += 1
        try:
            yield
        finally:
            self._taken[token_id] -= 1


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
            self._headers_due = self.loop.call_later(HEADER_SECONDS, self.transport.close)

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
