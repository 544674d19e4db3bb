"""An attempt in hand: kept alive while the user's code runs, and reported when that ends."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from decimal import Decimal
from functools import partial
from types import TracebackType
from typing import Any, NoReturn

from rightofway.api import renewals, results
from rightofway.api.plans import (
    CHECKPOINT,
    Identity,
    Plan,
    Sleep,
    Span,
    Transport,
    follow_up,
    run,
    run_async,
)
from rightofway.api.refusals import refusal
from rightofway.api.renewals import Renewal
from rightofway.api.waits import Wait, ask
from rightofway.protocol.acts import DEFAULT_TTL
from rightofway.protocol.decisions import Decision
from rightofway.values import limits
from rightofway.values.amounts import format_units, parse_amount, places_in, to_units
from rightofway.values.errors import InvalidValueError, RightOfWayError, StoreError
from rightofway.values.text import printable
from rightofway.values.times import parse_duration

Failures = type[BaseException] | tuple[type[BaseException], ...]

_logger = logging.getLogger("rightofway")
_REPORT_PAUSES_SECONDS = (0.05, 0.5, 2.0, None)

running: ContextVar[Attempt] = ContextVar("rightofway.attempt")


class DidNotHappen(RightOfWayError):  # noqa: N818 - it is a finding, not a fault
    """Raise it from `reconcile` when the effect did not happen, and no longer can."""


def as_tuple(kinds: Failures) -> tuple[type[BaseException], ...]:
    return kinds if isinstance(kinds, tuple) else (kinds,)


def check_failures(fails_on: Failures) -> Failures:
    kinds = as_tuple(fails_on)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise TypeError("`fails_on` must be an exception class, or a tuple of them.")
    return fails_on


def current() -> Attempt:
    """The attempt that the calling code is carrying out, inside a guarded function."""
    try:
        return running.get()
    except LookupError:
        raise RightOfWayError(
            "rightofway.current() works only inside a function guarded by `action`."
        ) from None


class Attempt:
    """One try at an effect.

    Give `provider_key` to the provider as its idempotency key. It stays the same when an attempt
    with an unknown outcome is tried again, and is new after a definite failure.
    """

    def __init__(self, request: Mapping[str, Any], decision: Decision) -> None:
        self.decision = decision
        self.id = str(decision.id)
        self.attempt = decision.attempt or 1
        self.provider_key = str(decision.provider_key)
        self._request = request
        self._amount: Decimal | None = None
        self._reference: str | None = None
        self._renewal: Renewal | None = None
        self._pid = os.getpid()

    @property
    def amount(self) -> Decimal | None:
        """The amount really spent. Set it, and it is rounded up to the currency's decimals."""
        return self._amount

    @amount.setter
    def amount(self, value: Decimal | str | int | float) -> None:
        decimals = places_in(self.decision.amount)
        units = to_units(parse_amount(value), decimals, round_up=True)
        if units < 0 or self.decision.amount is None:
            raise InvalidValueError("`amount` must not be negative, and needs an act with money.")
        self._amount = Decimal(format_units(units, decimals))

    @property
    def reference(self) -> str | None:
        """What the bank calls the payment. Set it, and it is kept with any outcome."""
        return self._reference

    @reference.setter
    def reference(self, value: str | int | None) -> None:
        # The money has usually moved by now, so an odd reference is tidied and never refused.
        text = "" if value is None else printable(" ".join(str(value).split()))
        self._reference = text[: limits.KEY_CHARS].strip() or None

    def take_up(
        self, transport: Transport, is_wanted: Callable[[], bool] = lambda: True
    ) -> Plan[None]:
        """Renews the attempt while `is_wanted`. If it was cancelled already, it fails."""
        try:
            yield CHECKPOINT
        except BaseException:
            yield from self.report("failed", reason="It was cancelled before it was called.")
            raise
        ttl = parse_duration(self._request.get("ttl", DEFAULT_TTL))
        renew = partial(_renew, transport, self._request, self.id)
        self._renewal = Renewal(ttl, lambda: is_wanted() and renew(), transport)
        self._renewal.start()

    def let_lapse(self) -> None:
        """Stops renewing. An attempt that is not reported becomes `unknown` when its ttl ends."""
        if self._renewal is not None:
            self._renewal.stop()
            self._renewal = None

    def report_error(self, error: BaseException, fails_on: Failures) -> Plan[None]:
        # Only the type is logged: an exception's text can hold a card number or a secret.
        reason = f"it raised {type(error).__name__}"
        outcome = "failed" if _is_definite(error, fails_on) else "unknown"
        yield from self.report(outcome, reason=reason)
        if self.decision.status == "unknown":
            error.add_note(f"rightofway: the outcome of {self.id} is unknown. {self.decision.next}")

    def report_success(self, result: object) -> Plan[None]:
        """Stores the result. The effect has happened, so no fault here may look like a failure."""
        for kept in results.ways_to_keep(result):
            yield from self.report("done", amount=self._amount, **kept)
            if self.decision.rule != "invalid_request":
                break
        if kept["python_result"] == results.NOT_KEPT:
            _logger.warning(
                "The result of %s is not stored whole, so a replay will raise.", self.id
            )
        if self.decision.status in ("error", "denied"):
            _logger.warning("%s took effect, but is not settled. %s", self.id, self.decision)
            yield from self.report("unknown", reason=self.decision.message)

    def report(self, outcome: str, **fields: Any) -> Plan[None]:
        if self._pid != os.getpid():
            # A forked child that leaves the function knows nothing of how its parent fares.
            return
        self.let_lapse()
        if self._reference is not None:
            fields["reference"] = self._reference
        finish = follow_up(
            self._request, "finish", self.id, outcome=outcome, attempt=self.attempt, **fields
        )
        for pause in _REPORT_PAUSES_SECONDS:
            try:
                self.decision = yield finish
                return
            except StoreError as error:
                if pause is None:
                    # The act stays `running`, and becomes `unknown` when its ttl ends.
                    _logger.error("%s is %s, but that is not stored. %s", self.id, outcome, error)
                    return
            yield Sleep(pause)


def _is_definite(error: BaseException, fails_on: Failures) -> bool:
    """`fails_on=ValueError` speaks of the provider, and not of setting `amount` after it paid."""
    kinds = as_tuple(fails_on)
    if isinstance(error, RightOfWayError):
        kinds = tuple(kind for kind in kinds if issubclass(kind, RightOfWayError))
    return isinstance(error, kinds)


def _renew(transport: Transport, request: Mapping[str, Any], subject: str) -> bool:
    return transport.submit(follow_up(request, "renew", subject).request).status == "running"


class Spending:
    """What `spend` returns, for one `with` or `async with` block at a time."""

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
        decision = yield from ask(request, Wait(self._wait, self._transport.timer))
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
        return run(self._enter(renewals.watch(self)), self._transport)

    @renewals.ending
    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run(self._exit(error), self._transport)

    async def __aenter__(self) -> Attempt:
        return await run_async(self._enter(renewals.watch(self, is_async=True)), self._transport)

    @renewals.ending
    async def __aexit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await run_async(self._exit(error), self._transport)
