"""Requests that arrive while one commit is syncing go to the store together in the next."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from rightofway.engine.core import Engine, Submission
from rightofway.engine.groups import Outcome
from rightofway.server.metrics import Metrics

# Bounds how long one transaction keeps other processes from the store.
_GROUP_REQUESTS = 128

_Call = tuple[Sequence[Submission], asyncio.Future[list[Outcome]]]


class Committer:
    """Nobody waits for company: a request that finds it idle goes at once, alone."""

    def __init__(self, engine: Engine, metrics: Metrics) -> None:
        self._engine, self._metrics = engine, metrics
        self._queue: deque[_Call] = deque()
        self._thread = ThreadPoolExecutor(1, "rightofway-commit")
        self._draining: asyncio.Task[None] | None = None

    async def run(self, jobs: Sequence[Submission]) -> list[Outcome]:
        """Returns once they are committed, in order and with no other caller's in between."""
        outcomes: asyncio.Future[list[Outcome]] = asyncio.get_running_loop().create_future()
        self._queue.append((jobs, outcomes))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await outcomes

    async def close(self) -> None:
        if self._draining is not None:
            await self._draining
        self._thread.shutdown()

    async def _drain(self) -> None:
        loop, queue = asyncio.get_running_loop(), self._queue
        while queue:
            calls = [queue.popleft()]
            jobs = list(calls[0][0])
            while queue and len(jobs) + len(queue[0][0]) <= _GROUP_REQUESTS:
                calls.append(queue.popleft())
                jobs += calls[-1][0]
            self._metrics.groups.observe(len(jobs))
            outcomes = iter(
                await loop.run_in_executor(self._thread, self._engine.submit_many, jobs)
            )
            for own, waiter in calls:
                share = [next(outcomes) for _ in own]
                if not waiter.done():
                    waiter.set_result(share)
