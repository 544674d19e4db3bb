"""Long polls. A waiting caller is a future, and one task looks at the store for all of them."""

from __future__ import annotations

import asyncio

from rightofway.engine import monitor
from rightofway.engine.core import Engine
from rightofway.values.errors import StoreError

# The change may come from another server or process, or from a deadline, so the store is asked.
_LOOK_EVERY_SECONDS = 0.1


class Watcher:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Each waiter's request, and the status in which it last saw that.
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
        """Lets every waiter go, so that a server that is stopping answers them first."""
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
                # Each waiter then asks for itself, and is told.
                last_entry, now = None, dict.fromkeys(ids, "error")
            for changed, (ticket_id, status) in waiters.items():
                if now.get(ticket_id, status) != status and changed in self._waiters:
                    del self._waiters[changed]
                    changed.set_result(None)
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
