"""Sends a task's request without blocking its event loop, and says what a cancellation does."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Protocol

from rightofway.protocol.decisions import Decision
from rightofway.protocol.decoding import OPS

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Executor

# A cancelled request has this long to be decided, which is ample unless the store is locked.
_GRACE_SECONDS = 0.2
# These give back what the caller has or record what it did, so they are never taken back.
_WINDING_UP = ("finish", "release", "cancel")
_MOST_THREADS = 64


class Dispatch(Protocol):
    """A request that another thread is sending."""

    def cancel(self) -> bool:
        """Takes the request back, and returns True, unless it is too late."""

    def done(self) -> bool: ...

    def result(self) -> Decision: ...


Notify = Callable[[], object]


def in_thread(send: Callable[[], Decision], notify: Notify) -> Dispatch:
    """Calls `send` on one of the library's own threads, and then `notify`."""
    sending = _threads(os.getpid()).submit(send)
    sending.add_done_callback(lambda _: notify())
    return sending


@cache
def _threads(pid: int) -> Executor:
    """The threads of one process. A forked child has none of its parent's."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MOST_THREADS, "rightofway-send")


def start(begin: Callable[[Notify], Dispatch]) -> tuple[Dispatch, asyncio.Event]:
    """Returns the dispatch, and an event that its end sets. Raises `RuntimeError` with no loop."""
    import asyncio

    ended = asyncio.Event()
    return begin(partial(_wake, asyncio.get_running_loop(), ended)), ended


def _wake(loop: asyncio.AbstractEventLoop, ended: asyncio.Event) -> None:
    # The loop may have closed since its task gave the request up.
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(ended.set)


async def wait_out(
    dispatch: Dispatch, ended: asyncio.Event, request: Mapping[str, Any]
) -> BaseException | None:
    """Waits for the decision, and returns any cancellation that came meanwhile.

    The cancellation is raised instead if the request only reads, or can still be taken back.
    """
    import asyncio

    try:
        await ended.wait()
    except asyncio.CancelledError as cancellation:
        with _shield():
            if request.get("op") not in _WINDING_UP:
                grace = asyncio.get_running_loop().call_later(_GRACE_SECONDS, ended.set)
                await _despite_cancellations(ended)
                grace.cancel()
                if not dispatch.done() and (dispatch.cancel() or _only_reads(request)):
                    raise
            while not dispatch.done():
                ended.clear()
                await _despite_cancellations(ended)
        return cancellation
    return None


async def _despite_cancellations(event: asyncio.Event) -> None:
    import asyncio

    while not event.is_set():
        with suppress(asyncio.CancelledError):
            await event.wait()


def _shield() -> AbstractContextManager[object]:
    """Keeps anyio from cancelling the task again at every turn of the loop, which burns a core."""
    anyio = sys.modules.get("anyio")
    return nullcontext() if anyio is None else anyio.CancelScope(shield=True)


def _only_reads(request: Mapping[str, Any]) -> bool:
    shape = OPS.get(str(request.get("op")))
    return request.get("dry_run") is True or (shape is not None and shape.min_role == "reader")
