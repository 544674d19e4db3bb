"""Guarding an effect: reserve, run at most once, and settle."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Coroutine, Iterator, Mapping
from inspect import Parameter
from typing import Any, TypeVar, cast

import msgspec

from rightofway.api import results, templates
from rightofway.api.attempts import Attempt, DidNotHappen, Failures, check_failures, running
from rightofway.api.malformed import let_pass
from rightofway.api.plans import Identity, Plan, RunFunction, Span, Transport, run, run_async
from rightofway.api.refusals import refusal
from rightofway.api.waits import Wait, ask
from rightofway.protocol.acts import REVERSED
from rightofway.protocol.decisions import invalid
from rightofway.values import secrets
from rightofway.values.errors import InvalidValueError

_NO_GENERATORS = "A generator runs after it has returned, so it cannot be guarded."

Function = TypeVar("Function", bound=Callable[..., Any])
# Text with `{argument}` in it, or a function that takes the guarded function's arguments.
Template = str | Callable[..., Any]
_Varying = templates.Template | Callable[..., Any]


class Effect(msgspec.Struct):
    call: Callable[[], Any]
    fails_on: Failures
    reconcile: Callable[[], Any] | None = None
    # Turns a result stored as JSON into what the door returns. With none, it is the first call's.
    revive: Callable[[Any], Any] | None = None
    # Its return annotation types a result that someone else reported.
    function: Callable[..., Any] | None = None


def perform(
    transport: Transport, request: Mapping[str, Any], effect: Effect, wait: Span | None = None
) -> Plan[Any]:
    """The effect's result, from running it now or from the store.

    Raises `Refused`, or `ResultNotKept`.
    """
    waiting = Wait(wait, transport.timer)
    decision = yield from ask(request, waiting)
    if decision.status == "unknown" and effect.reconcile is not None:
        earlier = Attempt(request, decision)
        try:
            found = yield from _look_up(earlier, effect.reconcile)
        # Not `fails_on`: a refused connection means that the look-up failed, not the payment.
        except DidNotHappen:
            yield from earlier.report("failed", reason="`reconcile` found that it did not happen")
            decision = yield from ask(request, waiting)
        except Exception as error:
            raise refusal(decision) from error
        else:
            if found is not None:
                yield from earlier.report_success(found)
                return found
    if decision.status == "done" and decision.rule != REVERSED:
        if effect.revive is not None and decision.result is not None:
            return effect.revive(decision.result)
        return results.restore(decision, effect.function)
    if decision.rule == "invalid_request" and (
        stand_in := (yield from let_pass(request, decision, transport.store_id()))
    ):
        return (yield from _call(stand_in, effect.call))
    if decision.status != "started":
        raise refusal(decision)

    attempt = Attempt(request, decision)
    try:
        yield from attempt.take_up(transport)
        return (yield from _carry_out(attempt, effect))
    finally:
        # A signal can raise anywhere, and a renewal that went on would keep it `running` for ever.
        attempt.let_lapse()


def _carry_out(attempt: Attempt, effect: Effect) -> Plan[Any]:
    try:
        result = yield from _call(attempt, effect.call)
    except BaseException as error:
        yield from attempt.report_error(error, effect.fails_on)
        raise
    if isinstance(result, Coroutine):
        result.close()
        yield from attempt.report("unknown", reason="it returned a coroutine that nobody awaited")
        raise TypeError("A guarded function that returns a coroutine must be `async def`.")
    is_tool = effect.function is None
    if is_tool and (inspect.isgenerator(result) or inspect.isasyncgen(result)):
        yield from attempt.report("unknown", reason="it returned a generator that nobody ran")
        raise TypeError(_NO_GENERATORS)
    if _is_future(result):
        yield from attempt.report("unknown", reason="it returned a future, and did not wait for it")
        raise TypeError("A guarded function must wait for its future, and return the result.")
    yield from attempt.report_success(result)
    return result


def _call(attempt: Attempt, function: Callable[[], Any]) -> Plan[Any]:
    token = running.set(attempt)
    try:
        return (yield RunFunction(function))
    finally:
        running.reset(token)


def _look_up(attempt: Attempt, reconcile: Callable[[], Any]) -> Plan[Any]:
    """The result that `reconcile` found, or None. False or an empty list proves no result."""
    found = yield from _call(attempt, reconcile)
    if isinstance(found, Coroutine):
        found.close()
        raise TypeError("`reconcile` can be async only if the guarded function is.")
    # A returned exception or a lazy result is true, whatever it stands for.
    is_error = isinstance(found, BaseException) or found is DidNotHappen
    return None if is_error or isinstance(found, Iterator) or _is_future(found) else found or None


def _is_future(result: object) -> bool:
    return hasattr(type(result), "add_done_callback")


class Guard:
    """What `Agent.action` returns. `fields` are those of an act, each a value or a template."""

    def __init__(
        self,
        transport: Transport,
        identity: Identity,
        fields: Mapping[str, Any],
        *,
        fails_on: Failures,
        reconcile: Callable[..., Any] | None,
        wait: Span | None,
    ) -> None:
        self._transport, self._identity = transport, identity
        self._fields = {name: value for name, value in fields.items() if value is not None}
        self._fails_on, self._reconcile, self._wait = check_failures(fails_on), reconcile, wait

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(_NO_GENERATORS)
        is_async = inspect.iscoroutinefunction(function)
        if inspect.iscoroutinefunction(self._reconcile) and not is_async:
            raise TypeError("`reconcile` can be async only if the guarded function is.")
        signature = _signature(function)
        kinds = {name: each.kind for name, each in signature.parameters.items()}
        names = list(kinds)
        rest = next((name for name in names if kinds[name] is Parameter.VAR_KEYWORD), None)
        fixed, varying = self._split(names)
        texts = [each for each in varying.values() if isinstance(each, templates.Template)]
        used = {name for each in texts for name in each.names if secrets.is_credential_name(name)}

        def plan(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Plan[Any]:
            call = functools.partial(function, *args, **kwargs)
            reconcile = self._reconcile and functools.partial(self._reconcile, *args, **kwargs)
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            arguments, args, kwargs = bound.arguments, bound.args, bound.kwargs
            fields = {"begin": True, **fixed}
            if "params" not in self._fields:
                fields["params"] = _params(arguments, rest)
            for name, source in varying.items():
                value = source(*args, **kwargs) if callable(source) else _fill(source, arguments)
                if value is not None:
                    fields[name] = value
            if used and fields.get("params") is not None:
                fields["params"] = _conceal(fields["params"], used)
            request = self._identity.sign("act", fields)
            effect = Effect(call, self._fails_on, reconcile, function=function)
            return perform(self._transport, request, effect, self._wait)

        def guarded(*args: Any, **kwargs: Any) -> Any:
            return run(plan(args, kwargs), self._transport)

        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            return await run_async(plan(args, kwargs), self._transport)

        return cast(Function, _standing_in(guarded_async if is_async else guarded, function))

    def _split(self, arguments: list[str]) -> tuple[dict[str, Any], dict[str, _Varying]]:
        """The fields that are the same on every call, and those that are not."""
        varying: dict[str, _Varying] = {}
        for name, value in self._fields.items():
            if callable(value):
                varying[name] = value
            elif isinstance(value, str) and "{" in value:
                varying[name] = templates.Template(name, value, arguments)
            elif isinstance(value, str):
                templates.check_constant(name, value, arguments)
        fixed = {name: value for name, value in self._fields.items() if name not in varying}
        return fixed, varying


def _standing_in(guarded: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """As `wraps`, less any methods: Tenacity's `retry_with` would run it unguarded."""
    own = getattr(function, "__dict__", {})
    vars(guarded).update((name, each) for name, each in own.items() if not inspect.isroutine(each))
    return functools.update_wrapper(guarded, function, updated=())


def _fill(template: templates.Template, arguments: Mapping[str, Any]) -> str | None:
    try:
        return template.fill(arguments)
    except InvalidValueError as error:
        raise refusal(invalid(str(error))) from None


def _conceal(params: object, used: set[str]) -> Any:
    try:
        return secrets.conceal(params, used=used)
    except InvalidValueError as error:
        raise refusal(invalid(str(error))) from None


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """Reads the parameters, though their annotations may name types that are not defined yet."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _params(arguments: Mapping[str, Any], rest: str | None) -> dict[str, Any]:
    """The arguments without `self` or `cls`, and with `**rest` spread out."""
    own = {name: value for name, value in arguments.items() if name not in ("self", "cls", rest)}
    return {**own, **arguments[rest]} if rest else own
