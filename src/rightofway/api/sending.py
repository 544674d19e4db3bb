"""What every handle is built on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Generic, TypedDict, TypeVar

from rightofway.api.plans import Identity, Plan, Transport
from rightofway.api.waiting import Span, ask, pauses
from rightofway.protocol.decisions import Decision

# A `Decision`, or a coroutine that returns one.
Reply = TypeVar("Reply")
Amount = Decimal | str | int | float


class Common(TypedDict, total=False):
    """What any request may carry."""

    reason: str | None
    params: Mapping[str, Any] | None
    observation: Mapping[str, Any] | None
    instance: str | None
    channel: str | None
    dry_run: bool


class Sender(ABC, Generic[Reply]):
    def __init__(self, transport: Transport, identity: Identity) -> None:
        self._transport = transport
        self._identity = identity

    @property
    def caller(self) -> Mapping[str, str]:
        """`{"agent": NAME}` or `{"person": NAME}`."""
        return dict(self._identity.caller)

    @abstractmethod
    def _run(self, plan: Plan[Decision]) -> Reply: ...

    def _send(self, op: str, wait: Span | None = None, /, **fields: Any) -> Reply:
        def plan() -> Plan[Decision]:
            # Built when it runs, so that its instance is that of the task which awaits it.
            return (yield from ask(self._identity.request(op, **fields), pauses(wait)))

        return self._run(plan())

    def submit(self, request: Mapping[str, Any], *, wait: Span | None = None) -> Reply:
        """Sends a request as it would be written in JSON, but always as this handle's caller."""

        def plan() -> Plan[Decision]:
            own = self._identity.request("", instance=request.get("instance"))
            del own["op"]
            others = {k: v for k, v in request.items() if k not in ("agent", "person")}
            return (yield from ask({**others, **own}, pauses(wait)))

        return self._run(plan())


def parts_of(sender: Sender[Any]) -> tuple[Transport, Identity]:
    """For a door that runs plans of its own. They are kept off the handle that users see."""
    return sender._transport, sender._identity
