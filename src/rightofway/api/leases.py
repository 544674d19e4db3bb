"""A claim in hand: its decision, kept alive while a `with` block runs."""

from __future__ import annotations

import contextlib
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Self

import msgspec

from rightofway.api.heartbeat import Beat
from rightofway.api.plans import CHECKPOINT, Plan, Send, Transport, run, run_async
from rightofway.api.refusals import LeaseLost, refusal
from rightofway.api.waiting import Span, follow_up, pauses
from rightofway.protocol.acts import DEFAULT_TTL
from rightofway.protocol.claims import PLACE_KEPT
from rightofway.protocol.decisions import Decision, answer
from rightofway.values.errors import StoreError
from rightofway.values.times import SECOND, parse_duration

_logger = logging.getLogger("rightofway")
# A beat comes three times in this. Most only look, so that a takeover is noticed long before a ttl.
_LONGEST_BEAT = 6 * SECOND
_ASKS_AGAIN_SECONDS = PLACE_KEPT / SECOND / 3
_HOLDER = ("agent", "person", "instance", "worktree")

# A holder in this process, and a resource.
_Name = tuple[tuple[object, ...], str]
# How many open blocks hold each resource, so that an inner one does not free an outer one's.
_blocks: Counter[_Name] = Counter()


class Lease(Decision, kw_only=True, dict=True):
    """A claim's decision, which also works in `with` and `async with`.

    Entering raises a subclass of `Refused` unless it is granted. The claim is then renewed until
    the block ends, and released. A block that lost its claim ends by raising `LeaseLost`.
    """

    @property
    def lost(self) -> bool:
        """Whether the block's claim has been taken away, or has gone a whole ttl unrenewed."""
        return self._keeper.loss() is not None

    def check(self) -> None:
        """Asks the store now, and raises `LeaseLost` unless the claim is still held."""
        self._keeper.renew()
        if (loss := self._keeper.loss()) is not None:
            raise LeaseLost(loss)

    @property
    def _keeper(self) -> Keeper:
        keeper: Keeper = vars(self)["keeper"]
        return keeper

    def _show(self, decision: Decision) -> None:
        for name, value in msgspec.structs.asdict(decision).items():
            setattr(self, name, value)

    def __enter__(self) -> Self:
        run(self._keeper.enter(), self._keeper.transport)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> None:
        run(self._keeper.leave(error), self._keeper.transport)

    async def __aenter__(self) -> Self:
        await run_async(self._keeper.enter(), self._keeper.transport)
        return self

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, traceback: object
    ) -> None:
        await run_async(self._keeper.leave(error), self._keeper.transport)


class _UnaskedLease(Lease, kw_only=True):
    """Asks when it is first used. Only then is it known whether waiting may block the thread."""

    def __getattribute__(self, name: str) -> Any:
        # A copy has no keeper.
        if not name.startswith("_") and "keeper" in vars(self):
            run(self._keeper.ask(), self._keeper.transport)
        return super().__getattribute__(name)


class Keeper:
    """Asks for one claim, renews it and gives it back."""

    def __init__(
        self,
        transport: Transport,
        request: Mapping[str, Any],
        wait: Span | None,
        on_lost: Callable[[Decision], object] | None,
        *,
        defers: bool = False,
    ) -> None:
        self.transport = transport
        unasked = answer("pending", "held", "It has not been sent yet.", "Use it to send it.")
        self.lease = (_UnaskedLease if defers else Lease)(**msgspec.structs.asdict(unasked))
        vars(self.lease)["keeper"] = self
        self._request, self._wait, self._on_lost = request, wait, on_lost
        self._decision: Decision | None = None
        self._loss: Decision | None = None
        self._beat: Beat | None = None
        self._has_left = False
        # When the last request that prolonged it was sent.
        self._renewed = 0.0
        self._pid = os.getpid()
        # Renewals come from the heartbeat and from `check`.
        self._renewing = threading.RLock()

    @property
    def _ttl(self) -> int:
        return parse_duration(self._request.get("ttl", DEFAULT_TTL))

    def ask(self) -> Plan[Lease]:
        if self._decision is not None:
            return self.lease
        try:
            if self._wait is None or self._request.get("dry_run"):
                yield from self._send()
            else:
                yield from self._queue()
            yield CHECKPOINT
        except GeneratorExit:
            raise
        except BaseException:
            yield from self._withdraw()
            raise
        return self.lease

    def _send(self, **fields: bool) -> Plan[Decision]:
        self._renewed = time.monotonic()
        if self._request.get("shared") and self._is_inside_a_block():
            fields["keep_exclusive"] = True
        decision: Decision = yield Send({**self._request, **fields})
        self._decision = decision
        self.lease._show(decision)
        return decision

    def _queue(self) -> Plan[None]:
        patience = pauses(self._wait)
        decision = yield from self._send(queue=True)
        while decision.status == "pending" or decision.rule == "held":
            if (pause := next(patience, None)) is None:
                if decision.rule == "held":
                    # Without `queue`, this leaves the queue.
                    yield from self._send()
                return
            yield pause
            state: Decision = yield follow_up(self._request, "status", decision.id)
            was_queued = decision.rule == "held"
            is_stale = state.rule == "held" and self._age() > _ASKS_AGAIN_SECONDS
            if state.status == "granted" or is_stale or (was_queued and state.status == "expired"):
                decision = yield from self._send(queue=True)
            else:
                decision = self._decision = state
                self.lease._show(state)

    def _withdraw(self) -> Plan[None]:
        """The caller was interrupted, and will never learn what it got."""
        decision = self._decision
        if decision is None or decision.dry_run:
            return
        with contextlib.suppress(StoreError):
            if decision.status == "granted":
                yield from self._release([n for n in self._names() if not _blocks[n]])
            elif decision.status == "pending":
                yield follow_up(self._request, "cancel", decision.id)

    def _age(self) -> float:
        return time.monotonic() - self._renewed

    @property
    def _holder(self) -> tuple[object, ...]:
        return self._pid, id(self.transport), *map(self._request.get, _HOLDER)

    def _is_inside_a_block(self) -> bool:
        return any(holder == self._holder for holder, _ in list(_blocks))

    def _names(self) -> list[_Name]:
        assert self._decision is not None
        return [(self._holder, resource) for resource in self._decision.resources or ()]

    def enter(self) -> Plan[None]:
        if self._decision is not None and self._decision.status == "granted":
            # It may have been granted a while ago, or have been through a block already.
            if self._has_left or self._age() > self._ttl / SECOND / 3:
                self._decision = None
        yield from self.ask()
        assert self._decision is not None
        if self._decision.status != "granted" or self._decision.dry_run:
            raise refusal(self._decision)
        self._loss, self._has_left = None, False
        _blocks.update(self._names())
        self._beat = Beat(min(self._ttl, _LONGEST_BEAT), self._on_beat)
        self._beat.start()

    def _on_beat(self) -> bool:
        with contextlib.suppress(StoreError):
            self.renew()
        # A beat can overlap the block's end, and must not take its release for a loss.
        if self._has_left or (loss := self.loss()) is None:
            return True
        if self._on_lost is not None:
            # It may block or exit, and the one heartbeat serves every lease in this process.
            threading.Thread(target=self._on_lost, args=(loss,), daemon=True).start()
        return False

    def renew(self) -> None:
        """A dry run, which writes nothing, while most of the ttl is still left."""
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
                self.lease.token = decision.token
            else:
                self._renewed = sent
                self.lease._show(decision)

    def loss(self) -> Decision | None:
        if self._loss is None and not self._has_left and self._age() >= self._ttl / SECOND:
            self._loss = _lost("It could not be renewed in time.")
        return self._loss

    def leave(self, error: BaseException | None) -> Plan[None]:
        assert self._beat is not None
        if self._pid != os.getpid():
            return
        self._beat.stop()
        loss, self._has_left = self.loss(), True
        names = self._names()
        _blocks.subtract(names)
        last = [name for name in names if _blocks[name] <= 0]
        for name in last:
            _blocks.pop(name, None)
        try:
            if (yield from self._release(last)) < len(last):
                loss = loss or _lost("It was no longer held when its block ended.")
        except StoreError as fault:
            _logger.warning("A claim is not released, and will expire instead. %s", fault)
        if loss is not None and error is None:
            raise LeaseLost(loss)

    def _release(self, names: list[_Name]) -> Plan[int]:
        """How many of them were still held."""
        if not names:
            return 0
        caller = {name: value for name, value in self._request.items() if name in _HOLDER}
        resources = [resource for _, resource in names]
        released: Decision = yield Send(
            {"op": "release", **caller, "resources": resources, "own": True}
        )
        return len(released.resources or ())


def _lost(message: str) -> Decision:
    next = "Someone else may have changed its resources. Claim them again, then read them."
    return answer("lost", "lease_lost", message, next)
