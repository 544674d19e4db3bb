"""Opening a store in this process."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any, Self

from rightofway.access.tokens import Tokens
from rightofway.api import locate, stores
from rightofway.api.handles import Agent
from rightofway.api.plans import Identity, Transport, run_async, send
from rightofway.engine.core import Engine
from rightofway.protocol.decisions import Decision

Location = str | PathLike[str] | None


class RightOfWay(Transport):
    """An open store. Share it freely between threads, tasks and forked processes."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def agent(self, name: str, *, instance: str | None = None, channel: str | None = None) -> Agent:
        """A handle that sends requests as this agent.

        With no `instance`, each thread, task and process that uses it is a holder of its own.
        """
        return Agent(self, Identity({"agent": name}, instance, channel))

    def person(
        self, name: str, *, instance: str | None = None, channel: str | None = None
    ) -> Agent:
        """A handle that sends requests as this person. Never give one to a model."""
        return Agent(self, Identity({"person": name}, instance, channel))

    @property
    def tokens(self) -> Tokens:
        """What a server knows its callers by: `create`, `list`, `expire` and `revoke`."""
        return Tokens(self.engine)

    def submit(self, request: Mapping[str, Any]) -> Decision:
        """Sends one request as it would be written in JSON. Raises only `StoreError`."""
        return self.engine.submit(request)

    async def submit_async(self, request: Mapping[str, Any]) -> Decision:
        """The async form of `submit`. A cancellation waits for the decision."""
        return await run_async(send(request), self)

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def open(policy: Location = None, *, store: Location = None, create: bool = False) -> RightOfWay:
    """Opens a store, and has it adopt the policy if that is newer.

    `policy` defaults to `RIGHTOFWAY_POLICY`, then to the nearest `rightofway.yaml`. `store`
    defaults to the variable that the policy names, then to `RIGHTOFWAY_STORE`, then to
    `.rightofway/store.db` beside the policy.

    A missing store is an error, since a new one would pay everything again. `create` makes it, for
    tests and set-up scripts, and a draft makes it when it first writes.
    Raises `PolicyError` or `StoreError`.
    """
    path = locate.deciding_policy(locate.find_policy(policy))
    engine = stores.open_engine(locate.find_site(path, store), create=create)
    engine.localize = partial(locate.from_root, locate.in_main_worktree(path).parent)
    return RightOfWay(engine)


def simulate(policy: Location = None) -> RightOfWay:
    """A throwaway store for tests, whose clock moves only when a request has `at` or `after`."""
    from rightofway.engine.simulation import Simulation

    return RightOfWay(Simulation(stores.load_held_policy(locate.find_policy(policy))))
