"""A handle's methods for claims and bookings."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType
from typing import Literal, Unpack

from rightofway.api import renewals
from rightofway.api.leases import Lease, LeaseManager, WaitingLease
from rightofway.api.plans import Plan, Span, Unsent, run, run_async
from rightofway.api.requests import AsyncHandle, BaseHandle, Common, SyncHandle, sends
from rightofway.protocol.decisions import Decision
from rightofway.protocol.views import BookingDecision, Bookings, ClaimDecision, Claims

_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def use_of_result(caller: FrameType) -> Literal["sync", "async with", "either"]:
    """How `caller` will use its call's result. A coroutine that keeps it can do `either`."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or asyncio._get_running_loop() is None:
        return "sync"
    while True:
        then = _next_instruction(caller.f_code, caller.f_lasti)
        if caller.f_code.co_flags & _ASYNC:
            if then == "BEFORE_ASYNC_WITH":
                return "async with"
            return "sync" if then == "POP_TOP" else "either"
        if then != "RETURN_VALUE" or caller.f_back is None:
            return "sync"
        caller = caller.f_back


@lru_cache(maxsize=256)
def _next_instruction(code: CodeType, offset: int) -> str:
    later = (each for each in dis.get_instructions(code) if each.offset > offset)
    following = list(islice(later, 2))
    # From Python 3.14, `async with` copies its manager and then looks up the exit method.
    if any(each.opname == "LOAD_SPECIAL" and each.argrepr == "__aexit__" for each in following):
        return "BEFORE_ASYNC_WITH"
    return following[0].opname if following else ""


# One resource, or several.
Resources = str | Iterable[str]
Time = str | datetime


class ClaimOptions(Common, total=False):
    """The keyword arguments of `claim`, besides those of `Common`.

    `ttl` is how long the claim lasts unrenewed, and `wait` how long to queue for held resources.
    `shared` lets other shared claims in. `renew` only extends a claim that is still held. `parent`
    is the instance whose subagent this is. `on_lost` is called, from another thread, if the claim
    is lost while its block runs.
    """

    ttl: Span | None
    shared: bool
    concern: str | None
    worktree: str | None
    parent: str | None
    renew: bool
    wait: Span | None
    on_lost: Callable[[Decision], object] | None


class ClaimRequests(BaseHandle):
    @sends
    def release(
        self,
        *resources: Resources,
        worktree: str | None = None,
        own: bool = False,
        **common: Unpack[Common],
    ) -> Plan[ClaimDecision]:
        """Frees this holder's claims, and its subagents'. A person frees anyone's.

        Args:
            resources: What to free, by default everything held.
            worktree: The worktree in which the files were claimed.
            own: Makes a person free only their own claims.

        Returns:
            `ok`, with the `resources` that were freed.
        """
        named = _flat(resources) if resources else None
        return self._send(
            ClaimDecision, "release", resources=named, worktree=worktree, own=own, **common
        )

    @sends
    def claims(
        self,
        *resources: Resources,
        worktree: str | None = None,
        cursor: int | None = None,
        limit: int | None = None,
    ) -> Plan[Claims]:
        """Lists the live claims.

        Args:
            resources: Lists only the claims that collide with these.
            worktree: The worktree that the files are in.
            cursor: The `cursor` of the previous page.
            limit: The most items on a page.

        Returns:
            `ok` with a page of `claims`, or a refusal with none.
        """
        named = _flat(resources) if resources else None
        return self._send(
            Claims, "claims", resources=named, worktree=worktree, cursor=cursor, limit=limit
        )

    @sends
    def book(
        self,
        resource: Resources | None = None,
        start: Time | None = None,
        end: Time | None = None,
        *,
        key: str,
        resources: Resources | None = None,
        zone: str | None = None,
        replaces: str | None = None,
        displace: bool = False,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Plan[BookingDecision]:
        """Takes a slot of time on a resource, or on all of several or none.

        Args:
            resource: What is booked: one name, or a list of names.
            start: The slot's first moment. It is required.
            end: The first moment after the slot. It is required.
            key: Names this job. A retry with the same key gets the same request's state.
            resources: The names to book, in place of `resource`.
            zone: The time zone of a time that has no UTC offset.
            replaces: The key of a booking to move.
            displace: Takes the slot from agents' bookings. Only a person may.
            concern: What is lost if this request does not go.
            wait: How long to wait for the request to be settled.

        Returns:
            `granted`; `lost`, perhaps with a `suggestion`; `pending`; or `denied`.
        """
        times = {"start": start, "end": end, "zone": zone}
        terms = {"key": key, "replaces": replaces, "concern": concern}
        if resources is None and resource is not None:
            named = _flat([resource])
            resource, resources = (named[0], None) if len(named) == 1 else (None, named)
        return self._send(
            BookingDecision,
            "book",
            wait,
            displace=displace or None,
            resource=resource,
            resources=None if resources is None else _flat([resources]),
            **terms,
            **times,
            **common,
        )

    @sends
    def bookings(
        self,
        resource: str | None = None,
        start: Time | None = None,
        end: Time | None = None,
        *,
        zone: str | None = None,
        cursor: int | None = None,
        limit: int | None = None,
    ) -> Plan[Bookings]:
        """Lists the slots that granted and pending bookings and imported events take.

        Args:
            resource: The resource, by default all.
            start: The start of the period to list.
            end: The end of the period to list.
            zone: The time zone of a time that has no UTC offset.
            cursor: The `cursor` of the previous page.
            limit: The most items on a page.

        Returns:
            `ok` with a page of `bookings`, or a refusal with none.
        """
        times = {"start": start, "end": end, "zone": zone}
        return self._send(
            Bookings, "bookings", resource=resource, cursor=cursor, limit=limit, **times
        )

    def _manager(self, resources: Iterable[Resources], options: ClaimOptions) -> LeaseManager:
        fields = {k: v for k, v in options.items() if k not in ("wait", "on_lost")}
        request = self._identity.request("claim", resources=_flat(resources), **fields)
        wait, on_lost = options.get("wait"), options.get("on_lost")
        return LeaseManager(self._transport, request, wait, on_lost)


class SyncClaims(ClaimRequests, SyncHandle):
    def claim(self, *resources: Resources, **options: Unpack[ClaimOptions]) -> Lease:
        """Takes resources, all or none. Claiming them again renews the claim.

        Args:
            resources: What to claim.
            options: See `ClaimOptions`.

        Returns:
            A lease, which is `granted`, `pending`, `lost` or `denied`, and true only while the
            claim is held. In `with` or `async with`, it raises a subclass of `Refused` unless it is
            granted, renews the claim while the block runs, and then releases it.
        """
        manager = self._manager(resources, options)
        use = "sync" if options.get("wait") is None else use_of_result(sys._getframe(1))
        lease = manager.hand_out(Lease if use == "sync" else WaitingLease)
        if use != "async with":
            run(manager.ask(waits=use == "sync"), self._transport)
        return lease


class AsyncClaims(ClaimRequests, AsyncHandle):
    def claim(self, *resources: Resources, **options: Unpack[ClaimOptions]) -> AwaitedLease:
        """`Agent.claim`, to be awaited or used in `async with`."""

        def plan() -> Plan[Lease]:
            # Built when it runs, so that its instance is that of the task which awaits it.
            manager = self._manager(resources, options)
            lease = manager.hand_out(Lease)
            yield from manager.ask()
            return lease

        return AwaitedLease(run_async(plan(), self._transport))


class AwaitedLease(Unsent[Lease]):
    """A coroutine that `async with` can use as it is."""

    async def __aenter__(self) -> Lease:
        is_open = renewals.watch(self, is_async=True)
        self._lease = await self
        await run_async(self._lease._manager.enter(is_open), self._lease._manager.transport)
        return self._lease

    @renewals.ending
    async def __aexit__(
        self, kind: type | None, error: BaseException | None, traceback: object
    ) -> None:
        await self._lease.__aexit__(kind, error, traceback)


def _flat(resources: Iterable[Resources]) -> list[str]:
    return [name for each in resources for name in ([each] if isinstance(each, str) else each)]
