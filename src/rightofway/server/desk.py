"""The desk: what every route uses to know its caller and to reach the engine."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from starlette.requests import HTTPConnection

from rightofway.access import tokens
from rightofway.engine import receipts
from rightofway.engine.core import Engine, Submission
from rightofway.protocol.admin import BAD_TOKEN, NEEDS_TOKEN, Token
from rightofway.protocol.decisions import Decision
from rightofway.server import limits
from rightofway.server.committer import Committer
from rightofway.server.metrics import Metrics
from rightofway.server.replies import TurnedAway, disguise
from rightofway.server.watcher import Watcher
from rightofway.values.errors import StoreError

Found = TypeVar("Found")

_SWEEP_EVERY_SECONDS = 60
_LOOKUPS_AT_ONCE = 2


class AppState:
    """It holds nothing that matters after a restart, so any number can share a store."""

    def __init__(self, engine: Engine, requests_per_second: int) -> None:
        self.engine = engine
        self.metrics = Metrics()
        self.watcher = Watcher(engine)
        self.rate = limits.RateLimit(requests_per_second)
        self.calls = limits.ConcurrencyLimit(limits.CALLS_AT_ONCE, "calls")
        self.waits = limits.ConcurrencyLimit(limits.WAITS_AT_ONCE, "long polls")
        self._committer = Committer(engine, self.metrics)
        self._seen: dict[str, Token] = {}
        self._lookups = asyncio.Semaphore(_LOOKUPS_AT_ONCE)
        self.metrics.waiting.set_function(self.watcher.__len__)

    async def look(self, read: Callable[[Engine], Found]) -> Found:
        """Reads the store for someone who has shown no token, and so must not take every thread."""
        async with self._lookups:
            return await asyncio.to_thread(read, self.engine)

    async def authenticate(self, secret: str) -> Token:
        """The token, if the store says that it works now. Raises `TurnedAway`."""
        token = await self.look(lambda engine: tokens.Tokens(engine).find(secret))
        if token is None or token.state != "active":
            self._seen.pop(tokens.digest(secret), None)
            why = f"The token is {token.state if token else 'not known here'}."
            raise TurnedAway.because(401, BAD_TOKEN, why, NEEDS_TOKEN)
        self._seen[tokens.digest(secret)] = token
        return token

    async def recognise(self, secret: str) -> Token:
        """Quicker, and only for a token that goes into a `Submission`: the engine checks it again."""
        return self._seen.get(tokens.digest(secret)) or await self.authenticate(secret)

    async def submit(self, jobs: Sequence[Submission]) -> list[Decision]:
        """One decision for each job, once it is on disk. A failure is an `error` decision."""
        outcomes = await self._committer.run(jobs)
        errors = {each for each in outcomes if isinstance(each, Exception)}
        told = {error: disguise(error) for error in errors}
        decisions = [told[each] if isinstance(each, Exception) else each for each in outcomes]
        for job, decision in zip(jobs, decisions, strict=True):
            self.metrics.count(job.sent, decision)
            if job.token is not None and (decision.status, decision.rule) == ("error", BAD_TOKEN):
                self._seen = {k: seen for k, seen in self._seen.items() if seen is not job.token}
        return decisions

    async def follow(self, token: Token, decision: Decision, seconds: float) -> Decision:
        """The decision once it is neither pending nor running, or as it is when time is up."""
        deadline = time.monotonic() + seconds
        while decision.status in ("pending", "running") and not decision.dry_run:
            left = deadline - time.monotonic()
            if left <= 0 or decision.id is None or self.watcher.is_closed:
                break
            await self.watcher.until_changed(decision.id, decision.status, left)
            (decision,) = await self.submit(
                [Submission({"op": "status", "id": decision.id}, token)]
            )
        return decision

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(self._sweep())
        try:
            yield
        finally:
            sweeping.cancel()
            await self.watcher.close()
            await self._committer.close()

    async def _sweep(self) -> None:
        while True:
            with suppress(StoreError):
                await asyncio.to_thread(receipts.forget_old, self.engine)
            await asyncio.sleep(_SWEEP_EVERY_SECONDS)


def desk_of(connection: HTTPConnection) -> AppState:
    desk: AppState = connection.app.state.desk
    return desk


def bearer_of(connection: HTTPConnection) -> str:
    """The secret in the `Authorization` header. Raises `TurnedAway`."""
    scheme, _, secret = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise TurnedAway.because(401, BAD_TOKEN, "The call has no token.", NEEDS_TOKEN)
    return secret.strip()
