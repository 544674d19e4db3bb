"""How a handle sends a request: the base class, and `sends` for the methods of its mixins."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping
from decimal import Decimal
from typing import (
    Any,
    Concatenate,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    cast,
    overload,
)

from rightofway.api.plans import Identity, Plan, Span, Transport, Unsent, run, run_async
from rightofway.api.waits import Wait, ask
from rightofway.protocol.decisions import Decision, FullDecision

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply", bound=Decision, covariant=True)
View = TypeVar("View", bound=Decision)
Amount = Decimal | str | int | float


class Common(TypedDict, total=False):
    """The keyword arguments that a method shown with `**common` also takes.

    `reason` is for reviewers and the log, and `params` for the policy's rules. `observation` is
    what the caller last saw. `dry_run` asks what would happen, and changes nothing.
    """

    reason: str | None
    params: Mapping[str, Any] | None
    observation: Mapping[str, Any] | None
    instance: str | None
    channel: str | None
    dry_run: bool


class RequestMethod(Protocol[Arguments, Reply]):
    """The type of a method that returns its decision, or a coroutine of it on an async handle."""

    @overload
    def __get__(self, handle: SyncHandle, owner: type, /) -> Callable[Arguments, Reply]: ...

    @overload
    def __get__(
        self, handle: AsyncHandle, owner: type, /
    ) -> Callable[Arguments, Coroutine[Any, Any, Reply]]: ...

    @overload
    def __get__(self, handle: None, owner: type, /) -> Callable[..., Any]: ...


def sends(
    plan: Callable[Concatenate[Any, Arguments], Plan[View]],
) -> RequestMethod[Arguments, View]:
    """Turns a method that returns a plan into one that has its handle run the plan."""

    @functools.wraps(plan)
    def method(self: BaseHandle, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        return self._run(plan(self, *args, **kwargs))

    return cast("RequestMethod[Arguments, View]", method)


class BaseHandle(ABC):
    """A caller's identity, and the transport that carries its requests."""

    def __init__(self, transport: Transport, identity: Identity) -> None:
        self._transport = transport
        self._identity = identity

    @property
    def caller(self) -> Mapping[str, str]:
        """Who the handle speaks as: `{"agent": NAME}` or `{"person": NAME}`."""
        return dict(self._identity.caller)

    @abstractmethod
    def _run(self, plan: Plan[Decision]) -> Any: ...

    def _send(
        self, view: type[View], op: str, wait: Span | None = None, /, **fields: Any
    ) -> Plan[View]:
        # The request is built when the plan runs, so that its instance is the awaiting task's.
        request = self._identity.request(op, **fields)
        return view.of((yield from ask(request, Wait(wait, self._transport.timer))))

    def _submit(self, request: Mapping[str, Any], wait: Span | None = None) -> Plan[FullDecision]:
        own = self._identity.request("", instance=request.get("instance"))
        del own["op"]
        others = {k: v for k, v in request.items() if k not in ("agent", "person")}
        decision = yield from ask({**others, **own}, Wait(wait, self._transport.timer))
        return FullDecision.of(decision)

    @sends
    def submit(self, request: Mapping[str, Any], *, wait: Span | None = None) -> Plan[FullDecision]:
        """Sends a request as it would be written in JSON, but always as this handle's caller.

        Args:
            request: The `op` and its fields.
            wait: How long to wait for the request to be settled.

        Returns:
            The decision, with the fields of any op. A malformed request gets the status `error`.
        """
        return self._submit(request, wait)


class SyncHandle(BaseHandle):
    def _run(self, plan: Plan[Decision]) -> Decision:
        return run(plan, self._transport)


class AsyncHandle(BaseHandle):
    def _run(self, plan: Plan[Decision]) -> Coroutine[Any, Any, Decision]:
        return Unsent(run_async(plan, self._transport))


def parts_of(sender: BaseHandle) -> tuple[Transport, Identity]:
    """A handle's private transport and identity, for an integration that runs its own plans."""
    return sender._transport, sender._identity
