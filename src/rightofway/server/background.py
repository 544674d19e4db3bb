"""Work that runs beside the routes: group commits, long polls and the sender of notices."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from rightofway.engine import monitor
from rightofway.engine.core import Engine
from rightofway.engine.jobs import Job, Outcome
from rightofway.notices.sender import Sender
from rightofway.values.errors import StoreError

# The store is polled, since a change may come from another process or from a deadline.
_LOOK_EVERY_SECONDS = 0.1


async def decide(engine: Engine, jobs: Sequence[Job]) -> list[Outcome]:
    """Returns the jobs' outcomes, from a commit that they may share with other callers'."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    call = engine.start(jobs, partial(loop.call_soon_threadsafe, done.set))
    await done.wait()
    return call.outcomes()


class Watcher:
    """Serves long polls. Each waiting caller is a future, and one task reads the store for all."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # The id of each waiter's request, and the status that the waiter last saw.
        self._waiters: dict[asyncio.Future[None], tuple[str, str]] = {}
        self._has_newcomer = False
        self._looking: asyncio.Task[None] | None = None
        self.is_closed = False

    def __len__(self) -> int:
        return len(self._waiters)

    async def until_changed(self, ticket_id: str, status: str, seconds: float) -> None:
        """Returns when the request may have another status, or the time is up."""
        changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters[changed] = (ticket_id, status)
        self._has_newcomer = True
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look())
        try:
            await asyncio.wait([changed], timeout=seconds)
        finally:
            self._waiters.pop(changed, None)

    async def close(self) -> None:
        """Wakes every waiter, so that a server answers its long polls before it stops."""
        self.is_closed = True
        while self._waiters:
            self._waiters.popitem()[0].set_result(None)
        if self._looking is not None:
            await self._looking

    async def _look(self) -> None:
        last_entry = None
        while self._waiters:
            waiters = dict(self._waiters)
            ids = list({ticket_id for ticket_id, _ in waiters.values()})
            since, self._has_newcomer = None if self._has_newcomer else last_entry, False
            try:
                last_entry, now = await asyncio.to_thread(
                    monitor.statuses, self._engine, ids, since
                )
            except StoreError:
                # Each waiter then asks for its own status, and gets the error.
                last_entry, now = None, dict.fromkeys(ids, "error")
            for changed, (ticket_id, status) in waiters.items():
                if now.get(ticket_id, status) != status and changed in self._waiters:
                    del self._waiters[changed]
                    changed.set_result(None)
            await asyncio.sleep(_LOOK_EVERY_SECONDS)


@asynccontextmanager
async def sending_notices(sender: Sender) -> AsyncIterator[None]:
    """Runs the sender on its own threads, so that a slow receiver never delays a decision."""
    stop = threading.Event()
    thread = threading.Thread(
        target=sender.run, args=(stop,), name="rightofway-sender", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stop.set()
        await asyncio.to_thread(thread.join)
        await asyncio.to_thread(sender.close)
