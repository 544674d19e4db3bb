"""A claim in hand: its decision, kept alive while a `with` block runs."""

from __future__ import annotations

import contextlib
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import msgspec

from rightofway.api import renewals
from rightofway.api.plans import CHECKPOINT, Plan, Send, Span, Transport, follow_up, run, run_async
from rightofway.api.refusals import LeaseLost, refusal
from rightofway.api.renewals import Renewal
from rightofway.api.waits import Wait, read_status
from rightofway.protocol.acts import DEFAULT_TTL
from rightofway.protocol.claims import PLACE_KEPT
from rightofway.protocol.decisions import Decision, FullDecision, answer
from rightofway.protocol.views import ClaimDecision
from rightofway.values.errors import StoreError
from rightofway.values.times import SECOND, parse_duration

_logger = logging.getLogger("rightofway")
# A claim is checked three times in this span, so that a takeover is noticed long before its ttl.
_LONGEST_RENEWAL = 6 * SECOND
_ASKS_AGAIN_SECONDS = PLACE_KEPT / SECOND / 3
_HOLDER = ("agent", "person", "instance")

# Each holder's blocks in this process, so that an inner one does not free an outer one's claim.
_blocks: dict[tuple[object, ...], set[LeaseManager]] = {}


class Lease(ClaimDecision, kw_only=True, dict=True, weakref=True):
    """A claim's decision, which also works in `with` and `async with`.

    Entering raises a subclass of `Refused` unless it is granted. The claim is then renewed until
    the block ends, and released. A block that lost its claim ends by raising `LeaseLost`.
    """

    def __bool__(self) -> bool:
        """Whether the claim is held, as far as this process knows."""
        is_granted = self.status == "granted" and not self.dry_run
        # A copy has no manager.
        return is_granted and ("manager" not in vars(self) or not self._manager.has_ended())

    @property
    def lost(self) -> bool:
        """Whether the block's claim has been taken away, or has gone a whole ttl unrenewed."""
        return self._manager.loss() is not None

    def check(self) -> None:
        """Asks the store now, and raises `LeaseLost` unless the claim is still held."""
        self._manager.renew()
        if (loss := self._manager.loss()) is not None:
            raise LeaseLost(loss)

    @property
    def _manager(self) -> LeaseManager:
        manager: LeaseManager = vars(self)["manager"]
        return manager

    def __enter__(self) -> Self:
        run(self._manager.enter(renewals.watch(self)), self._manager.transport)
        return self

    @renewals.ending
    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> None:
        run(self._manager.leave(error), self._manager.transport)

    async def __aenter__(self) -> Self:
        is_open = renewals.watch(self, is_async=True)
        await run_async(self._manager.enter(is_open), self._manager.transport)
        return self

    @renewals.ending
    async def __aexit__(
        self, kind: type | None, error: BaseException | None, traceback: object
    ) -> None:
        await run_async(self._manager.leave(error), self._manager.transport)


class WaitingLease(Lease, kw_only=True):
    """A lease that waits its turn on first use, which shows whether the wait may block."""

    def __getattribute__(self, name: str) -> Any:
        # A copy has no manager.
        if not name.startswith("_") and "manager" in vars(self):
            run(self._manager.ask(), self._manager.transport)
        return super().__getattribute__(name)


class _Claimed(NamedTuple):
    names: list[str]
    worktree: str | None


class LeaseManager:
    """Asks for one claim, renews it and gives it back."""

    def __init__(
        self,
        transport: Transport,
        request: Mapping[str, Any],
        wait: Span | None,
        on_lost: Callable[[Decision], object] | None,
    ) -> None:
        self.transport = transport
        # Weak, so that the heartbeat does not keep alive a lease that nobody can release.
        self._lease: Callable[[], Lease | None] = lambda: None
        self._request, self._wait, self._on_lost = request, wait, on_lost
        self._decision: ClaimDecision | None = None
        # What is left of `wait`, from the first request until the last answer.
        self._waiting: Wait | None = None
        self._is_open: Callable[[], bool] = lambda: False
        self._loss: Decision | None = None
        self._renewal: Renewal | None = None
        self._has_left = False
        # The names that inner blocks could not release without freeing this one, by worktree.
        self._left_over: dict[str | None, set[str]] = {}
        # When the last request that prolonged it was sent.
        self._renewed = 0.0
        self._pid = os.getpid()
        # Renewals come from the heartbeat and from `check`.
        self._renewing = threading.RLock()

    def hand_out(self, kind: type[Lease]) -> Lease:
        unasked = answer("pending", "held", "It has not been sent yet.", "Use it to send it.")
        lease = kind(**msgspec.structs.asdict(ClaimDecision.of(unasked)))
        vars(lease)["manager"] = self
        self._lease = weakref.ref(lease)
        return lease

    def _note(self, decision: Decision) -> None:
        self._decision = ClaimDecision.of(decision)
        self._show(**msgspec.structs.asdict(self._decision))

    def _show(self, **fields: object) -> None:
        if (lease := self._lease()) is not None:
            for name, value in fields.items():
                setattr(lease, name, value)

    @property
    def _ttl(self) -> int:
        """The ttl that was granted, which may be less than was asked."""
        granted = None if self._decision is None else self._decision.ttl
        return parse_duration(granted or self._request.get("ttl", DEFAULT_TTL))

    def ask(self, *, waits: bool = True) -> Plan[None]:
        """Sends the claim and waits. Without `waits`, it queues and the next call waits."""
        if self._decision is not None and self._waiting is None:
            return
        try:
            if self._wait is None or self._request.get("dry_run"):
                yield from self._send()
            elif self._waiting is None:
                self._waiting = Wait(self._wait, self.transport.timer)
                yield from self._send(queue=True)
            if waits and self._waiting is not None:
                wait, self._waiting = self._waiting, None
                yield from self._queue(wait)
            yield CHECKPOINT
        except GeneratorExit:
            raise
        except BaseException:
            yield from self._withdraw()
            raise

    def _send(self, **fields: bool) -> Plan[Decision]:
        self._renewed = time.monotonic()
        if self._request.get("shared") and self._other_blocks():
            fields["keep_exclusive"] = True
        decision: Decision = yield Send({**self._request, **fields})
        self._note(decision)
        return decision

    def _queue(self, wait: Wait) -> Plan[None]:
        assert self._decision is not None
        decision = yield from wait.poll(self._decision, _is_waiting, self._keep_place)
        if decision.rule == "held":
            # Time is up. Sent without `queue`, the claim leaves the queue.
            yield from self._send()

    def _keep_place(self, earlier: Decision) -> Plan[Decision]:
        """Reads the claim's state, and sends it again if its turn has come or its place is old."""
        state = yield from read_status(self._request, earlier)
        was_dropped = earlier.rule == "held" and state.status == "expired"
        is_stale = state.rule == "held" and self._age() > _ASKS_AGAIN_SECONDS
        if state.status == "granted" or is_stale or was_dropped:
            return (yield from self._send(queue=True))
        self._note(state)
        return state

    def _withdraw(self) -> Plan[None]:
        """Gives back the claim of a caller who was interrupted before learning the answer."""
        decision, self._waiting = self._decision, None
        if decision is None or decision.dry_run:
            return
        with contextlib.suppress(StoreError):
            if decision.status == "granted":
                self._has_left = True
                yield from self._release(self._leave_to_others(self._resources, self._worktree))
            elif decision.status == "pending":
                yield follow_up(self._request, "cancel", decision.id)

    def _age(self) -> float:
        return time.monotonic() - self._renewed

    @property
    def _holder(self) -> tuple[object, ...]:
        place = self.transport.place or id(self.transport)
        return self._pid, place, *map(self._request.get, _HOLDER)

    def _other_blocks(self) -> list[LeaseManager]:
        managers = list(_blocks.get(self._holder, ()))
        return [each for each in managers if each is not self and each._is_open()]

    @property
    def _resources(self) -> list[str]:
        return [] if self._decision is None else self._decision.resources or []

    @property
    def _worktree(self) -> str | None:
        return self._request.get("worktree")

    def _leave_to_others(self, names: Iterable[str], worktree: str | None) -> _Claimed:
        """Returns what no other block holds. Releasing the rest could free that block's claim."""
        # In a kind with paths, `lib` and `lib/` are one name.
        held = {name.rstrip("/"): each for each in self._other_blocks() for name in each._resources}
        last = []
        for name in names:
            if (block := held.get(name.rstrip("/"))) is None:
                last.append(name)
            elif block._worktree != worktree or name not in block._resources:
                block._left_over.setdefault(worktree, set()).add(name)
        return _Claimed(last, worktree)

    def enter(self, is_open: Callable[[], bool]) -> Plan[None]:
        if self._decision is not None and self._decision.status == "granted":
            # The claim may have been granted a while ago, or have been through a block.
            if self._has_left or self._age() > self._ttl / SECOND / 3:
                self._decision = self._waiting = None
        yield from self.ask()
        assert self._decision is not None
        if self._decision.status != "granted" or self._decision.dry_run:
            raise refusal(self._decision)
        try:
            self._stop()
            self._loss, self._has_left, self._is_open = None, False, is_open
            _blocks.setdefault(self._holder, set()).add(self)
            self._renewal = Renewal(
                min(self._ttl, _LONGEST_RENEWAL), self._on_renewal, self.transport
            )
            self._renewal.start()
        except BaseException:
            self._stop()
            yield from self._withdraw()
            raise

    def _stop(self) -> None:
        if self._renewal is not None:
            self._renewal.stop()
        holder = self._holder
        managers = _blocks.get(holder, set())
        managers.discard(self)
        # Another thread of this holder may enter a block meanwhile, and must not be forgotten.
        if not managers and (late := _blocks.pop(holder, None)):
            _blocks.setdefault(holder, set()).update(late)

    def _on_renewal(self) -> bool:
        if not self._is_open():
            # Its holder may have claimed the same again since, so it is left to expire.
            self._stop()
            return False
        with contextlib.suppress(StoreError):
            self.renew()
        # A renewal can overlap the block's end, and must not take its release for a loss.
        if self._has_left or (loss := self.loss()) is None:
            return True
        if self._on_lost is not None:
            # `on_lost` may block or exit, and one heartbeat serves every lease on the store.
            threading.Thread(target=self._on_lost, args=(loss,), daemon=True).start()
        return False

    def renew(self) -> None:
        """Renews the claim. While most of the ttl is left, a dry run only checks it."""
        with self._renewing:
            if self._loss is not None:
                return
            sent, only_looks = time.monotonic(), self._age() < self._ttl / SECOND / 4
            decision = self.transport.submit(
                {**self._request, "renew": True, "dry_run": only_looks}
            )
            if decision.status != "granted":
                self._loss = msgspec.structs.replace(decision, dry_run=None)
            elif only_looks:
                # An inner block's claim can have raised it.
                self._show(token=ClaimDecision.of(decision).token)
            else:
                self._renewed = sent
                self._note(decision)
                if self._renewal is not None:
                    self._renewal.pace(min(self._ttl, _LONGEST_RENEWAL))

    def loss(self) -> Decision | None:
        if self._loss is None and not self._has_left and self._age() >= self._ttl / SECOND:
            self._loss = _lost("It could not be renewed in time.")
        return self._loss

    def has_ended(self) -> bool:
        return self._has_left or self.loss() is not None

    def leave(self, error: BaseException | None) -> Plan[None]:
        if self._pid != os.getpid():
            return
        self._stop()
        loss, self._has_left = self.loss(), True
        last = self._leave_to_others(self._resources, self._worktree)
        try:
            if (yield from self._release(last)) < len(last.names) and loss is None:
                loss = _lost("It was no longer held when its block ended.")
            while self._left_over:
                worktree, names = self._left_over.popitem()
                yield from self._release(self._leave_to_others(sorted(names), worktree))
        except StoreError as fault:
            _logger.warning("A claim is not released, and will expire instead. %s", fault)
        if loss is not None and error is None:
            raise LeaseLost(loss)

    def _release(self, claimed: _Claimed) -> Plan[int]:
        """Releases the resources, and returns how many of them were still held."""
        if not claimed.names:
            return 0
        caller = {name: value for name, value in self._request.items() if name in _HOLDER}
        if claimed.worktree is not None:
            caller["worktree"] = claimed.worktree
        released: FullDecision = yield Send(
            {"op": "release", **caller, "resources": claimed.names, "own": True}
        )
        return len(released.resources or ())


def _is_waiting(decision: Decision) -> bool:
    return decision.status == "pending" or decision.rule == "held"


def _lost(message: str) -> Decision:
    next = "Someone else may have changed its resources. Claim them again, then read them."
    return answer("lost", "lease_lost", message, next)
