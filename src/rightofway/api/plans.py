"""Plans: the steps of a call, written once and run with or without asyncio."""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping
from datetime import timedelta
from decimal import Decimal
from types import GeneratorType
from typing import Any, NoReturn, Protocol, TypeVar

import msgspec

from rightofway.protocol.decisions import Decision

Result = TypeVar("Result")
# A length of time: text such as "30s", a number of seconds, or a `timedelta`.
Span = str | int | float | Decimal | timedelta


class Timer:
    """The time in which a transport's callers wait. This one is real time."""

    def now(self) -> float:
        """Seconds from an arbitrary start."""
        return time.monotonic()

    def pause(self, usual: float) -> float:
        """How many seconds to let pass before looking at a decision again."""
        return usual

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def sleep_async(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)


class Transport(Protocol):
    """Where a handle's requests go: a store in this process, or a server."""

    timer: Timer = Timer()
    # Whether `submit` asks `TASK_FATE` before it decides, so that a request can be taken back.
    heeds_fate: bool = False
    # Equal for two transports to one store, as when a helper function opens it again.
    place: object = None
    # Sets apart the provider keys of work that its store does not record.
    store_id: Callable[[], str]

    def submit(self, request: Mapping[str, Any]) -> Decision: ...


class Send(msgspec.Struct):
    """Submit this request, and resume with its decision."""

    request: Mapping[str, Any]


class Sleep(msgspec.Struct):
    """Have the timer sleep, and then resume. By default it is the transport's timer."""

    seconds: float
    timer: Timer | None = None


class RunFunction(msgspec.Struct):
    """Call the user's function, and resume with what it returns or raises."""

    function: Callable[[], Any]


Plan = Generator[Send | Sleep | RunFunction, Any, Result]
# Raises, in the plan, a cancellation that came while a request was on its way.
CHECKPOINT = Sleep(0)


class Identity(msgspec.Struct, frozen=True):
    """Who a handle speaks as. A request's own fields cannot change it."""

    caller: Mapping[str, str]
    instance: str | None = None
    channel: str | None = None

    def request(self, op: str, **fields: Any) -> dict[str, Any]:
        """Builds a request from this caller, leaving out the fields that are None."""
        request = {name: value for name, value in fields.items() if value is not None}
        return self.sign(op, request)

    def sign(self, op: str, request: dict[str, Any]) -> dict[str, Any]:
        request |= self.caller
        request["op"] = op
        if "instance" not in request:
            request["instance"] = self.instance or _own_instance()
        if self.channel is not None:
            request["channel"] = self.channel
        return request


class _Holders(threading.local):
    """Names for this thread and its tasks that no other will ever have, as ids are reused."""

    def __init__(self) -> None:
        self.thread = _new_name()
        self.tasks: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()


def _new_name() -> str:
    return f"{os.getpid()}-{os.urandom(6).hex()}"


_holders = _Holders()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Holders.__init__(_holders))


def _own_instance() -> str:
    asyncio = sys.modules.get("asyncio")
    task = asyncio and asyncio._get_running_loop() and asyncio.current_task()
    if task is None:
        return _holders.thread
    if task not in _holders.tasks:
        _holders.tasks[task] = _new_name()
    return _holders.tasks[task]


def run(plan: Plan[Result], transport: Transport) -> Result:
    """Runs a plan to its end. An error in a step, or from a signal, is raised inside the plan."""
    assert isinstance(plan, GeneratorType)
    error: BaseException | None = None
    while True:
        try:
            step = next(plan) if error is None else plan.throw(error)
            while True:
                value = None
                if isinstance(step, Send):
                    value = transport.submit(step.request)
                elif isinstance(step, RunFunction):
                    value = step.function()
                elif step.seconds:
                    (step.timer or transport.timer).sleep(step.seconds)
                step = plan.send(value)
        except BaseException as raised:
            if plan.gi_suspended:
                error = raised
            elif isinstance(raised, StopIteration):
                result: Result = raised.value
                return result
            else:
                raise


async def run_async(plan: Plan[Result], transport: Transport) -> Result:
    """Runs a plan to its end without blocking the event loop.

    A cancellation waits for the decision of a request that can no longer be taken back.
    """
    from rightofway.api.dispatch import Dispatch

    value: Any = None
    error: BaseException | None = None
    cancelled: BaseException | None = None
    while True:
        try:
            step = plan.send(value) if error is None else plan.throw(error)
        except StopIteration as finished:
            if cancelled is not None:
                raise cancelled from None
            result: Result = finished.value
            return result
        except Exception:
            if cancelled is not None:
                raise cancelled from None
            raise
        value, error = None, None
        try:
            if isinstance(step, Send):
                try:
                    sending = Dispatch(transport.submit, step.request, transport.heeds_fate)
                except RuntimeError:
                    # Executors close when the main thread ends, even with an outcome to store, and
                    # a coroutine that is collected has no loop.
                    value = transport.submit(step.request)
                    continue
                cancelled = await sending.wait() or cancelled
                value = sending.result()
            elif cancelled is not None:
                error, cancelled = cancelled, None
            elif isinstance(step, RunFunction):
                value = step.function()
                value = await value if isinstance(value, Awaitable) else value
            elif step.seconds:
                await (step.timer or transport.timer).sleep_async(step.seconds)
        except BaseException as raised:
            error = raised


class Unsent(Coroutine[Any, Any, Result]):
    """A request's coroutine. A plain one is true, so a forgotten `await` would pass for a yes."""

    def __init__(self, sending: Coroutine[Any, Any, Result]) -> None:
        self._sending = sending

    def send(self, value: Any) -> Any:
        return self._sending.send(value)

    def throw(self, *error: Any) -> Any:
        return self._sending.throw(*error)

    def close(self) -> None:
        self._sending.close()

    def __await__(self) -> Generator[Any, None, Result]:
        return self._sending.__await__()

    def __bool__(self) -> NoReturn:
        raise TypeError("This request has not been sent. Put `await` before it.")


def send(request: Mapping[str, Any]) -> Plan[Decision]:
    """The plan that sends one request and returns its decision."""
    decision: Decision = yield Send(request)
    return decision


def follow_up(request: Mapping[str, Any], op: str, subject: str | None, **fields: Any) -> Send:
    """A request by the same caller about the one whose id is `subject`."""
    sent = {name: value for name, value in fields.items() if value is not None}
    for name in ("agent", "person", "instance"):
        if name in request:
            sent[name] = request[name]
    sent["op"], sent["id"] = op, subject
    return Send(sent)
