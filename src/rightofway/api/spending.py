"""`spend`: holding a budget while a block runs, and charging what it cost."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, NoReturn

from rightofway.api import blocks
from rightofway.api.attempts import Attempt, Failures, check_failures
from rightofway.api.plans import Identity, Plan, Transport, run, run_async
from rightofway.api.refusals import refusal
from rightofway.api.waiting import Span, ask, pauses


class Spending:
    """Works with both `with` and `async with`. One block at a time may use it."""

    def __init__(
        self,
        transport: Transport,
        identity: Identity,
        fields: Mapping[str, Any],
        fails_on: Failures,
        wait: Span | None,
    ) -> None:
        self._transport, self._identity, self._fields = transport, identity, fields
        self._fails_on, self._wait = check_failures(fails_on), wait
        self._attempt: Attempt | None = None

    def __bool__(self) -> NoReturn:
        raise TypeError("`spend` holds nothing until it is entered. Use it in `with`.")

    def _enter(self, is_open: Callable[[], bool]) -> Plan[Attempt]:
        fields = {**self._fields, "key": self._fields["key"] or f"spend-{os.urandom(12).hex()}"}
        request = self._identity.request("act", begin=True, **fields)
        decision = yield from ask(request, pauses(self._wait))
        if decision.status != "started":
            raise refusal(decision)
        self._attempt = attempt = Attempt(request, decision)
        try:
            yield from attempt.take_up(self._transport, is_open)
        except BaseException:
            attempt.let_lapse()
            raise
        return attempt

    def _exit(self, error: BaseException | None) -> Plan[None]:
        attempt = self._attempt
        assert attempt is not None
        # Once the cost is known, what the block went on to do with the answer cannot change it.
        if error is None or attempt.amount is not None:
            yield from attempt.report_success(None)
        else:
            yield from attempt.report_error(error, self._fails_on)

    def __enter__(self) -> Attempt:
        return run(self._enter(blocks.watch(self)), self._transport)

    @blocks.ending
    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run(self._exit(error), self._transport)

    async def __aenter__(self) -> Attempt:
        return await run_async(self._enter(blocks.watch(self, is_async=True)), self._transport)

    @blocks.ending
    async def __aexit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await run_async(self._exit(error), self._transport)
