"""Opening a store in this process."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial
from os import PathLike
from typing import Any, Self

from rightofway.access import links
from rightofway.access.feeds import Feeds
from rightofway.access.tokens import Tokens
from rightofway.api import last_policy, locate, outages, stores, telemetry
from rightofway.api.handles import Agent
from rightofway.api.plans import Identity, Span, Timer, Transport, run_async, send
from rightofway.audit.explain import Explanation, explain
from rightofway.audit.report import Costs, Report, build
from rightofway.audit.search import Query, parse_moment, search
from rightofway.engine import monitor
from rightofway.engine.core import Engine
from rightofway.engine.simulation import Simulation
from rightofway.policy import modes
from rightofway.protocol.base import KeyedRequest
from rightofway.protocol.decisions import FullDecision
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import SECOND, parse_duration, to_datetime

Location = str | PathLike[str] | None


class RightOfWay(Transport):
    """An open store. Share it freely between threads, tasks and forked processes."""

    heeds_fate = True

    def __init__(self, engine: Engine, location: str | None = None) -> None:
        self.engine = engine
        self._location, self._noted = location, engine.active
        self.place = location
        self.store_id = lambda: engine.store_id
        self._outage = outages.Outage(self._is_observed, self.store_id)

    def _is_observed(self, sent: Mapping[str, Any], request: KeyedRequest) -> bool:
        engine = self.engine
        if engine.localize is not None:
            request.canonicalize(engine.localize)
        return outages.policy_allows(engine.policy, request)

    def agent(self, name: str, *, instance: str | None = None, channel: str | None = None) -> Agent:
        """Makes a handle that sends requests as an agent.

        Args:
            name: The agent's name in the policy.
            instance: Names the holder of its claims. By default each thread, task and process is a
                holder of its own.
            channel: The channel that its requests come over.

        Returns:
            The handle. A name that the policy does not know is denied at its first request.
        """
        return Agent(self, Identity({"agent": name}, instance, channel))

    def person(
        self, name: str, *, instance: str | None = None, channel: str | None = None
    ) -> Agent:
        """Makes a handle that sends requests as a person. Never give one to a model.

        Args:
            name: The person's name in the policy.
            instance: Names the holder of their claims.
            channel: The channel that their requests come over.

        Returns:
            The handle. A name that the policy does not know is denied at its first request.
        """
        return Agent(self, Identity({"person": name}, instance, channel))

    @property
    def tokens(self) -> Tokens:
        """What a server knows its callers by: `create`, `list`, `expire` and `revoke`."""
        return Tokens(self.engine)

    @property
    def feeds(self) -> Feeds:
        """The links under which a server offers bookings as a calendar: `create` and `revoke`."""
        return Feeds(self.engine)

    def submit(self, request: Mapping[str, Any]) -> FullDecision:
        """Sends one request as it would be written in JSON.

        Args:
            request: The `op`, the `agent` or `person`, and the op's fields.

        Returns:
            The decision, whatever it says. A malformed request gets the status `error`.

        Raises:
            StoreError: The store cannot be used, and the request is not one that is observed.
        """
        if not telemetry.is_on():
            return self._submit(request)
        with telemetry.span(request, "INTERNAL") as span:
            decision = self._submit(telemetry.with_trace_id(request, span.trace_id))
            span.record(decision)
        return decision

    def _submit(self, request: Mapping[str, Any]) -> FullDecision:
        engine = self.engine
        decision = self._outage.submit(request, engine.submit)
        if engine.active is not self._noted and self._location is not None:
            self._noted = engine.active
            last_policy.note(self._location, engine.policy, engine.store_id)
        return FullDecision.of(decision)

    async def submit_async(self, request: Mapping[str, Any]) -> FullDecision:
        """The async form of `submit`. A cancellation waits for a decision that has begun."""
        return FullDecision.of(await run_async(send(request), self))

    def log(
        self,
        *,
        resource: str | None = None,
        id: str | None = None,
        agent: str | None = None,
        person: str | None = None,
        type: str | None = None,
        outcome: str | None = None,
        rule: str | None = None,
        account: str | None = None,
        policy_version: int | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        after: int = 0,
    ) -> Iterator[dict[str, Any]]:
        """Reads the log entries that meet every filter. A name may be a glob.

        Args:
            resource: The resource that the entry is about.
            id: The request's id.
            agent: The agent who made the request, or sent the one that caused the entry.
            person: The person who did so.
            type: The entry's type, such as an op or `timeout`.
            outcome: The status that the request was left in.
            rule: The rule that decided.
            account: The account whose money is concerned.
            policy_version: The version that was active.
            since: The earliest time: a time with an offset, a date in UTC, or an age such as "7d".
            until: The time before which the entries took effect, written like `since`.
            after: The `seq` after which to start.

        Returns:
            The entries, oldest first, as `rightofway log --json` prints them. They are read a page
            at a time, so use them before the store is closed.

        Raises:
            InvalidValueError: A time is malformed.
        """
        query = Query(
            resource=resource,
            id=id,
            agent=agent,
            person=person,
            type=type,
            outcome=outcome,
            rule=rule,
            account=account,
            policy_version=policy_version,
            since=_instant(since),
            until=_instant(until),
            after=after,
        )
        return search(self.engine, query)

    def explain(self, id: str) -> Explanation:
        """Says why a request is as it is.

        Args:
            id: The request's id, `NAME:KEY`.

        Returns:
            Its state, each comparison with a rival, its reviews and its steps.

        Raises:
            InvalidValueError: The store has no such request.
        """
        return explain(self.engine, id)

    def report(self, *, since: datetime | str | None = None, costs: Costs | None = None) -> Report:
        """Works out from the log what should change in the policy.

        Args:
            since: The start of the period, written as for `log`.
            costs: What an approval costs, for the suggested thresholds.

        Returns:
            The figures of `rightofway report`.
        """
        return build(self.engine, since=_instant(since), costs=costs)

    def link(self, review: str, *, person: str, url: str, ttl: Span = "1d") -> str:
        """Makes a link with which one person can answer one review without signing in.

        Args:
            review: The review's id.
            person: Who answers.
            url: Where the server is reached. It need not be running.
            ttl: How long the link works.

        Returns:
            The link. Keep it secret: whoever has it can answer as `person`.

        Raises:
            InvalidValueError: An argument is malformed.
        """
        if (length := parse_duration(ttl)) <= 0:
            raise InvalidValueError("`ttl` must be longer than zero, such as 1d.")
        return links.make_link(self.engine, url, person, review, monitor.now(self.engine) + length)

    def close(self) -> None:
        """Closes the store's connections."""
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class _SimulatedTimer(Timer):
    """Waits by moving a simulation's clock, from one deadline straight to the next."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._start = simulation.now

    def now(self) -> float:
        return (self._simulation.now - self._start) / SECOND

    def pause(self, usual: float) -> float:
        return max((self._simulation.next_deadline() - self._simulation.now) / SECOND, usual)

    def sleep(self, seconds: float) -> None:
        self._simulation.advance(round(seconds * SECOND))

    async def sleep_async(self, seconds: float) -> None:
        import asyncio

        self.sleep(seconds)
        await asyncio.sleep(0)


class SimulatedRightOfWay(RightOfWay):
    """A throwaway store with a clock of its own. `wait=` moves that clock, and never sleeps."""

    engine: Simulation

    def __init__(self, engine: Simulation) -> None:
        super().__init__(engine)
        self.timer = _SimulatedTimer(engine)

    @property
    def now(self) -> datetime:
        """The simulated time. It starts at the beginning of 2030, in UTC."""
        return to_datetime(self.engine.now)

    def advance(self, duration: Span) -> None:
        """Moves the clock forward, and applies each deadline that it passes, in order.

        Args:
            duration: How far, such as "61m", a number of seconds or a `timedelta`.

        Raises:
            InvalidValueError: The duration is malformed or negative.
        """
        self.engine.advance(parse_duration(duration))


def _instant(when: datetime | str | None) -> int | None:
    if when is None:
        return None
    return parse_moment(when.isoformat() if isinstance(when, datetime) else when)


def open(policy: Location = None, *, store: Location = None, create: bool = False) -> RightOfWay:
    """Opens a store, and has it adopt the policy if that is newer.

    Args:
        policy: The policy file. It defaults to `RIGHTOFWAY_POLICY`, then to the nearest
            `rightofway.yaml`.
        store: A path or a PostgreSQL URL. It defaults to the variable that the policy names, then
            to `RIGHTOFWAY_STORE`, then to `.rightofway/store.db` beside the policy.
        create: Makes a missing store, for tests and set-up scripts. A draft policy makes its store
            when it first writes.

    Returns:
        The open store.

    Raises:
        PolicyError: The policy is missing or broken.
        StoreError: The store cannot be used. A missing store is an error, since a new one would pay
            everything again.
    """
    row = open_quietly(policy, store=store, create=create)
    if (notice := modes.notice(row.engine.policy.spec)) is not None:
        logging.getLogger("rightofway").warning("%s", notice)
    return row


def open_quietly(policy: Location, *, store: Location, create: bool = False) -> RightOfWay:
    """`open`, for a caller that says in its own way what is not enforced."""
    path = locate.deciding_policy(locate.find_policy(policy))
    site = locate.find_site(path, store)
    return _at_site(stores.open_engine(site, create=create), site)


def open_to_read(site: locate.Site) -> RightOfWay | None:
    """Opens a store under the policy that it holds. None if it is missing, or holds none."""
    engine = stores.engine_as_stored(site)
    return None if engine is None else _at_site(engine, site)


def _at_site(engine: Engine, site: locate.Site) -> RightOfWay:
    if site.policy is not None:
        engine.localize = partial(locate.from_root, locate.in_main_worktree(site.policy).parent)
    return RightOfWay(engine, site.location)


def simulate(policy: Location = None) -> SimulatedRightOfWay:
    """Makes a throwaway store for tests, whose clock moves only when it is told to.

    Args:
        policy: The policy file, found as by `open`.

    Returns:
        The open store.

    Raises:
        PolicyError: The policy is missing or broken.
    """
    return SimulatedRightOfWay(Simulation(stores.load_held_policy(locate.find_policy(policy))))
