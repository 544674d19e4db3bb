"""The methods for claims and bookings."""

from __future__ import annotations

import sys
from collections.abc import Callable, Coroutine, Iterable
from datetime import datetime
from typing import Any, Unpack

from rightofway.api import blocks, callsite
from rightofway.api.leases import Keeper, Lease, WaitingLease
from rightofway.api.plans import Plan, Unsent, run, run_async
from rightofway.api.sending import Common, Reply, Sender
from rightofway.api.waiting import Span
from rightofway.protocol.decisions import Decision

# One resource, or several.
Resources = str | Iterable[str]
Time = str | datetime


class ClaimOptions(Common, total=False):
    ttl: Span | None
    shared: bool
    concern: str | None
    worktree: str | None
    parent: str | None
    renew: bool
    wait: Span | None
    on_lost: Callable[[Decision], object] | None


class ClaimRequests(Sender[Reply]):
    def release(
        self,
        *resources: Resources,
        worktree: str | None = None,
        own: bool = False,
        **common: Unpack[Common],
    ) -> Reply:
        """Frees this holder's claims: by default all, its subagents' too.

        A person frees anyone's claims on or within the resources, or with `own` only their own.
        """
        named = _flat(resources) if resources else None
        return self._send("release", resources=named, worktree=worktree, own=own, **common)

    def claims(
        self,
        *resources: Resources,
        worktree: str | None = None,
        cursor: int | None = None,
        limit: int | None = None,
    ) -> Reply:
        """A page of the live claims: all, or those that collide with the resources."""
        named = _flat(resources) if resources else None
        return self._send("claims", resources=named, worktree=worktree, cursor=cursor, limit=limit)

    def book(
        self,
        resource: str,
        start: Time,
        end: Time,
        *,
        key: str,
        zone: str | None = None,
        replaces: str | None = None,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Takes a slot, from `start` up to `end`. `replaces` is the key of a booking to move."""
        times = {"start": start, "end": end, "zone": zone}
        terms = {"key": key, "replaces": replaces, "concern": concern}
        return self._send("book", wait, resource=resource, **terms, **times, **common)

    def bookings(
        self,
        resource: str | None = None,
        start: Time | None = None,
        end: Time | None = None,
        *,
        zone: str | None = None,
        cursor: int | None = None,
        limit: int | None = None,
    ) -> Reply:
        """A page of the slots that are taken, by granted and pending bookings."""
        times = {"start": start, "end": end, "zone": zone}
        return self._send("bookings", resource=resource, cursor=cursor, limit=limit, **times)

    def _keeper(self, resources: Iterable[Resources], options: ClaimOptions) -> Keeper:
        fields = {k: v for k, v in options.items() if k not in ("wait", "on_lost")}
        request = self._identity.request("claim", resources=_flat(resources), **fields)
        wait, on_lost = options.get("wait"), options.get("on_lost")
        return Keeper(self._transport, request, wait, on_lost)


class Claiming(ClaimRequests[Decision]):
    def claim(self, *resources: Resources, **options: Unpack[ClaimOptions]) -> Lease:
        """Takes resources for `ttl`, all or none. Claiming again renews.

        Returns the decision, which is true only while the claim is held. In `with` or
        `async with`, it raises unless it is granted, renews the claim while the block runs, and
        then releases it. `on_lost` is called, from another thread, if the claim is lost meanwhile.
        `wait=` queues for resources that are held.
        """
        keeper = self._keeper(resources, options)
        use = "sync" if options.get("wait") is None else callsite.use_of_result(sys._getframe(1))
        lease = keeper.hand_out(Lease if use == "sync" else WaitingLease)
        if use != "async with":
            run(keeper.ask(waits=use == "sync"), self._transport)
        return lease


class AsyncClaiming(ClaimRequests[Coroutine[Any, Any, Decision]]):
    def claim(self, *resources: Resources, **options: Unpack[ClaimOptions]) -> AwaitedLease:
        """`Agent.claim`, to be awaited or used in `async with`."""

        def plan() -> Plan[Lease]:
            # Built when it runs, so that its instance is that of the task which awaits it.
            keeper = self._keeper(resources, options)
            lease = keeper.hand_out(Lease)
            yield from keeper.ask()
            return lease

        return AwaitedLease(run_async(plan(), self._transport))


class AwaitedLease(Unsent[Lease]):
    """A coroutine that `async with` can use as it is."""

    async def __aenter__(self) -> Lease:
        is_open = blocks.watch(self, is_async=True)
        self._lease = await self
        await run_async(self._lease._keeper.enter(is_open), self._lease._keeper.transport)
        return self._lease

    @blocks.ending
    async def __aexit__(
        self, kind: type | None, error: BaseException | None, traceback: object
    ) -> None:
        await self._lease.__aexit__(kind, error, traceback)


def _flat(resources: Iterable[Resources]) -> list[str]:
    return [name for each in resources for name in ([each] if isinstance(each, str) else each)]
