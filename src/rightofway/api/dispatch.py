"""Sends a task's request from another thread, and says what a cancellation does to it."""

from __future__ import annotations

import asyncio
import contextvars
import os
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from typing import Any

from rightofway.api.threads import DaemonThreads
from rightofway.protocol.decisions import Decision
from rightofway.protocol.decoder import OPS
from rightofway.values.fate import TASK_FATE, Fate

# A cancelled request has this long to be decided, which is ample unless the store is locked.
_GRACE_SECONDS = 0.2
# These give back what the caller has or record what it did, so they are never taken back.
_WINDING_UP = ("finish", "release", "cancel")
_MOST_THREADS = 64

Sent = Mapping[str, Any]


class Dispatch:
    """A request on its way. Making one raises `RuntimeError` if there is no loop or no thread."""

    def __init__(self, submit: Callable[[Sent], Decision], request: Sent, heeds_fate: bool) -> None:
        op = request.get("op") if isinstance(request, Mapping) else None
        shape = OPS.get(op) if isinstance(op, str) else None
        self._only_reads = shape is not None and (
            shape.min_role == "reader" or request.get("dry_run") is True
        )
        self._winds_up = op in _WINDING_UP
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()
        # The context carries the caller's trace to the thread.
        context, self._fate = contextvars.copy_context(), Fate()
        context.run(TASK_FATE.set, self._fate)
        if not heeds_fate:
            self._fate.begin()
        threads = _threads(os.getpid(), self._only_reads, self._winds_up)
        self._sending = threads.submit(context.run, submit, request)
        self._sending.add_done_callback(self._wake)

    def result(self) -> Decision:
        return self._sending.result()

    async def wait(self) -> BaseException | None:
        """Waits for the decision, and returns any cancellation that came meanwhile.

        The cancellation is raised instead if the request only reads, or can still be taken back.
        """
        try:
            await self._woken.wait()
        except asyncio.CancelledError as cancellation:
            with _shield():
                if not self._winds_up:
                    grace = self._loop.call_later(_GRACE_SECONDS, self._woken.set)
                    await self._wait_despite_cancellations()
                    grace.cancel()
                    if not self._sending.done() and self._take_back():
                        raise
                while not self._sending.done():
                    self._woken.clear()
                    await self._wait_despite_cancellations()
            return cancellation
        return None

    def _take_back(self) -> bool:
        return self._sending.cancel() or self._fate.cancel() or self._only_reads

    async def _wait_despite_cancellations(self) -> None:
        while not self._woken.is_set():
            with suppress(asyncio.CancelledError):
                await self._woken.wait()

    def _wake(self, sending: object) -> None:
        # The loop may have closed since its task gave the request up.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._woken.set)


@cache
def _threads(pid: int, only_reads: bool, winds_up: bool) -> Executor:
    """A forked child needs threads of its own, and so do reads, which must not wait for writes.

    The process waits at exit only for a request that winds up. Any other may have been given up.
    """
    return (ThreadPoolExecutor if winds_up else DaemonThreads)(_MOST_THREADS, "rightofway-send")


def _shield() -> AbstractContextManager[object]:
    """Keeps anyio from cancelling the task again at every turn of the loop, which burns a core."""
    anyio = sys.modules.get("anyio")
    return nullcontext() if anyio is None else anyio.CancelScope(shield=True)
