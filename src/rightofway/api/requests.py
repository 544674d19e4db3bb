"""A handle's methods for acts, money, reviews, instructions and memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from rightofway.api.plans import Identity, Plan, Span, Transport
from rightofway.api.waits import Wait, ask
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


class BaseHandle(ABC, Generic[Reply]):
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
            return (
                yield from ask(
                    self._identity.request(op, **fields), Wait(wait, self._transport.timer)
                )
            )

        return self._run(plan())

    def submit(self, request: Mapping[str, Any], *, wait: Span | None = None) -> Reply:
        """Sends a request as it would be written in JSON, but always as this handle's caller."""

        def plan() -> Plan[Decision]:
            own = self._identity.request("", instance=request.get("instance"))
            del own["op"]
            others = {k: v for k, v in request.items() if k not in ("agent", "person")}
            return (yield from ask({**others, **own}, Wait(wait, self._transport.timer)))

        return self._run(plan())


def parts_of(sender: BaseHandle[Any]) -> tuple[Transport, Identity]:
    """For a door that runs plans of its own. They are kept off the handle that users see."""
    return sender._transport, sender._identity


class ActRequests(BaseHandle[Reply]):
    def act(
        self,
        action: str,
        resource: str | None = None,
        *,
        key: str,
        account: str | None = None,
        amount: Amount | None = None,
        currency: str | None = None,
        payee: str | None = None,
        ttl: Span | None = None,
        concern: str | None = None,
        urgent: bool = False,
        begin: bool = False,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Asks to carry out an action. Go ahead only on `started`, from `begin`."""
        return self._send(
            "act",
            wait,
            action=action,
            resource=resource,
            key=key,
            account=account,
            amount=amount,
            currency=currency,
            payee=payee,
            ttl=ttl,
            concern=concern,
            urgent=urgent,
            begin=begin,
            **common,
        )

    def defer(
        self,
        resource: str,
        *,
        key: str,
        ttl: Span | None = None,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Says "not now" to acts on a resource."""
        return self._send(
            "defer", wait, resource=resource, key=key, ttl=ttl, concern=concern, **common
        )

    def propose(
        self,
        topic: str,
        choice: str,
        *,
        key: str,
        concern: str,
        ttl: Span | None = None,
        urgent: bool = False,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Takes a position in a dispute. `concern` is what is lost if it is not chosen."""
        fields = {"topic": topic, "choice": choice, "key": key, "concern": concern}
        return self._send("propose", wait, ttl=ttl, urgent=urgent, **fields, **common)

    def begin(
        self, key: str | None = None, *, id: str | None = None, **common: Unpack[Common]
    ) -> Reply:
        """Starts a granted act. Exactly one caller gets `started`."""
        return self._send("begin", key=key, id=id, **common)

    def renew(
        self,
        key: str | None = None,
        *,
        id: str | None = None,
        ttl: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Extends a granted or running act, or a deferral."""
        return self._send("renew", key=key, id=id, ttl=ttl, **common)

    def finish(
        self,
        key: str | None = None,
        *,
        id: str | None = None,
        outcome: Literal["done", "failed", "unknown"],
        attempt: int | None = None,
        result: Any = None,
        amount: Amount | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Reports how an attempt ended. `failed` means that it definitely did not happen."""
        fields = {"outcome": outcome, "attempt": attempt, "result": result, "amount": amount}
        return self._send("finish", key=key, id=id, **fields, **common)

    def balance(self, account: str) -> Reply:
        return self._send("balance", account=account)

    def deposit(self, account: str, amount: Amount, *, key: str, **common: Unpack[Common]) -> Reply:
        """Adds money to an account. Admins only."""
        return self._send("deposit", account=account, amount=amount, key=key, **common)

    def reverse(
        self, id: str, *, minutes: Decimal | float | None = None, **common: Unpack[Common]
    ) -> Reply:
        """Returns a done payment's money, and lets its resource be paid again. Admins only."""
        return self._send("reverse", id=id, minutes=minutes, **common)

    def assign(self, resource: str, owner: str | None, **common: Unpack[Common]) -> Reply:
        """Makes an agent a resource's owner; None goes back to the policy's. Admins only."""
        return self.submit({"op": "assign", "resource": resource, "owner": owner, **common})


class ReviewRequests(BaseHandle[Reply]):
    def status(
        self, key: str | None = None, *, id: str | None = None, wait: Span | None = None
    ) -> Reply:
        return self._send("status", wait, key=key, id=id)

    def cancel(
        self, key: str | None = None, *, id: str | None = None, **common: Unpack[Common]
    ) -> Reply:
        """Withdraws a request that has not begun."""
        return self._send("cancel", key=key, id=id, **common)

    def inbox(self, *, limit: int | None = None) -> Reply:
        """The reviews that this caller may answer, and the acts that it may begin."""
        return self._send("inbox", limit=limit)

    def approve(self, id: str, *, review: str | None = None, **common: Unpack[Common]) -> Reply:
        """`review` is the id of the review that was read. Only a simulation may leave it out."""
        return self._send("approve", id=id, review=review, **common)

    def reject(self, id: str, *, review: str | None = None, **common: Unpack[Common]) -> Reply:
        """`review` is the id of the review that was read. Only a simulation may leave it out."""
        return self._send("reject", id=id, review=review, **common)

    def history(
        self, resource: str, *, cursor: int | None = None, limit: int | None = None
    ) -> Reply:
        """A page of what happened to a resource, oldest first."""
        return self._send("history", resource=resource, cursor=cursor, limit=limit)

    def instruct(
        self,
        to: str | Sequence[str],
        text: str | None = None,
        *,
        key: str,
        actions: Sequence[str] | None = None,
        except_: Sequence[str] | None = None,
        ttl: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Tells agents (globs) to hold these actions or ops, by default all, but for `except_`."""
        fields = {"to": [to] if isinstance(to, str) else to, "except": except_, "text": text}
        return self._send("instruct", key=key, actions=actions, ttl=ttl, **fields, **common)

    def correct(self, id: str, *, wait: Span | None = None, **common: Unpack[Common]) -> Reply:
        """Records that a decision was wrong. `wait` is the timeout to use from now on."""
        return self._send("correct", id=id, wait=wait, **common)

    def calibrate(
        self,
        *,
        instructor: str | None = None,
        queue: str | None = None,
        waits: Sequence[Mapping[str, Any]] | None = None,
        spells: Sequence[Span] | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Replaces imported history. Each wait has a `length` and `answered`. Admins only."""
        fields = {"instructor": instructor, "queue": queue, "waits": waits, "spells": spells}
        return self._send("calibrate", **fields, **common)


class MemoryRequests(BaseHandle[Reply]):
    def remember(
        self,
        subject: str,
        slot: str,
        value: Any = None,
        *,
        key: str | None = None,
        as_of: datetime | str | None = None,
        zone: str | None = None,
        confidence: Decimal | float | None = None,
        relayed: bool = False,
        retract: bool = False,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """States a belief. It is `done` while its value is the slot's, and otherwise `lost`.

        `as_of` is when it was said, by default now. Set `relayed` for what someone else said,
        and `retract` to say that the value does not hold.
        """
        return self._send(
            "remember",
            wait,
            subject=subject,
            slot=slot,
            value=value,
            key=key,
            as_of=as_of,
            zone=zone,
            confidence=confidence,
            relayed=relayed,
            retract=retract,
            concern=concern,
            **common,
        )

    def recall(
        self,
        subject: str,
        slot: str | None = None,
        *,
        as_of: datetime | str | None = None,
        zone: str | None = None,
        cursor: int | None = None,
        limit: int | None = None,
    ) -> Reply:
        """A slot's `value`, `agent`, `trust` and `history`, or with no slot, all `values`.

        With `as_of`, only what had been said by then counts.
        """
        page = {"cursor": cursor, "limit": limit}
        return self._send("recall", subject=subject, slot=slot, as_of=as_of, zone=zone, **page)
