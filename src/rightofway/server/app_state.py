"""The state that all routes share, with which they identify a caller and reach the engine."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from starlette.requests import HTTPConnection

from rightofway.access import calls, tokens
from rightofway.access.calls import Submission
from rightofway.api.waits import is_unsettled
from rightofway.engine.core import Engine
from rightofway.protocol.admin import BAD_TOKEN, NEEDS_TOKEN, Token
from rightofway.protocol.decisions import Decision
from rightofway.server import limits
from rightofway.server.background import Watcher, decide
from rightofway.server.metrics import Metrics
from rightofway.server.replies import HttpError, public_error
from rightofway.values.errors import StoreError

Found = TypeVar("Found")

_SWEEP_EVERY_SECONDS = 60
_LOOKUPS_AT_ONCE = 2


class AppState:
    """One server's limits, metrics and tasks. None of it must outlive a restart."""

    def __init__(self, engine: Engine, requests_per_second: int) -> None:
        self.engine = engine
        self.metrics = Metrics()
        self.watcher = Watcher(engine)
        self.rate = limits.RateLimit(requests_per_second)
        self.calls = limits.ConcurrencyLimit(limits.CALLS_AT_ONCE, "calls")
        self.waits = limits.ConcurrencyLimit(limits.WAITS_AT_ONCE, "long polls")
        engine.on_group = self.metrics.groups.observe
        self._seen: dict[str, Token] = {}
        self._lookups = asyncio.Semaphore(_LOOKUPS_AT_ONCE)
        self.metrics.waiting.set_function(self.watcher.__len__)

    async def read_unauthenticated(self, read: Callable[[Engine], Found]) -> Found:
        """Reads the store for a caller with no checked token. Few such reads run at once."""
        async with self._lookups:
            return await asyncio.to_thread(read, self.engine)

    async def authenticate(self, secret: str) -> Token:
        """Returns the token, if the store says that it is active. Raises `HttpError`."""
        token = await self.read_unauthenticated(lambda engine: tokens.Tokens(engine).find(secret))
        if token is None or token.state != "active":
            self._seen.pop(tokens.digest(secret), None)
            why = f"The token is {token.state if token else 'not known here'}."
            raise HttpError.because(401, BAD_TOKEN, why, NEEDS_TOKEN)
        self._seen[tokens.digest(secret)] = token
        return token

    async def recognise(self, secret: str) -> Token:
        """Returns the token from a cache. Use it only in a `Submission`, where it is rechecked."""
        return self._seen.get(tokens.digest(secret)) or await self.authenticate(secret)

    async def submit(self, jobs: Sequence[Submission]) -> list[Decision]:
        """Returns each job's decision once it is on disk. A failure is an `error` decision."""
        outcomes = await decide(self.engine, jobs)
        errors = {each for each in outcomes if isinstance(each, Exception)}
        told = {error: public_error(error) for error in errors}
        decisions = [told[each] if isinstance(each, Exception) else each for each in outcomes]
        for job, decision in zip(jobs, decisions, strict=True):
            self.metrics.count(job.sent, decision)
            if job.token is not None and (decision.status, decision.rule) == ("error", BAD_TOKEN):
                self._seen = {k: seen for k, seen in self._seen.items() if seen is not job.token}
        return decisions

    async def follow(self, token: Token, decision: Decision, seconds: float) -> Decision:
        """Waits while a request is pending or running, and returns its latest decision."""
        ends = time.monotonic() + seconds
        while is_unsettled(decision) and (left := ends - time.monotonic()) > 0:
            if decision.id is None or self.watcher.is_closed:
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

    async def _sweep(self) -> None:
        while True:
            with suppress(StoreError):
                await asyncio.to_thread(calls.forget_old, self.engine)
            await asyncio.sleep(_SWEEP_EVERY_SECONDS)


def state_of(connection: HTTPConnection) -> AppState:
    state: AppState = connection.app.state.shared
    return state


def bearer_of(connection: HTTPConnection) -> str:
    """Returns the secret in the `Authorization` header. Raises `HttpError`."""
    scheme, _, secret = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise HttpError.because(401, BAD_TOKEN, "The call has no token.", NEEDS_TOKEN)
    return secret.strip()
