"""A handle's methods for acts, money, reviews, instructions and memory."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import (
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

from rightofway.api.plans import Identity, Plan, Span, Transport, Unsent, run, run_async
from rightofway.api.waits import Wait, ask
from rightofway.protocol.decisions import Decision, FullDecision
from rightofway.protocol.views import Balance, BeliefDecision, History, Inbox, Recall
from rightofway.values.levels import Level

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


class ActRequests(BaseHandle):
    @sends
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
        total: Amount | None = None,
        ttl: Span | None = None,
        concern: str | None = None,
        urgent: bool | Level = False,
        begin: bool = False,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Asks to carry out an action.

        Args:
            action: The action's name in the policy.
            resource: What it acts on, such as "invoice:4471".
            key: Names this job. A retry with the same key gets the same request's state.
            account: The account that pays.
            amount: The money to reserve.
            currency: The amount's currency, which must be the account's.
            payee: Who is paid.
            total: All that is to be paid on the resource, if this is one instalment of it.
            ttl: How long the grant lasts unless it is renewed.
            concern: What is lost if this request does not go.
            urgent: `low`, `medium` or `high`, for the policy's rules and queues. True is `high`.
            begin: Starts the act as soon as it is granted.
            wait: How long to wait for the request to be settled.

        Returns:
            `granted`, or `started` with `begin`; otherwise `pending`, `lost` or `denied`. A retry
            may also get `running`, `unknown` or `done`. Carry the act out only on `started`.
        """
        return self._send(
            Decision,
            "act",
            wait,
            action=action,
            resource=resource,
            key=key,
            account=account,
            amount=amount,
            currency=currency,
            payee=payee,
            total=total,
            ttl=ttl,
            concern=concern,
            urgent=urgent,
            begin=begin,
            **common,
        )

    @sends
    def defer(
        self,
        resource: str,
        *,
        key: str,
        ttl: Span | None = None,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Says "not now" to acts on a resource.

        Args:
            resource: The resource to hold back.
            key: Names this job. A retry with the same key gets the same request's state.
            ttl: How long the deferral lasts.
            concern: What is lost if this request does not go.
            wait: How long to wait for the request to be settled.

        Returns:
            `granted` while the deferral stands; otherwise `pending`, `lost` or `denied`.
        """
        return self._send(
            Decision, "defer", wait, resource=resource, key=key, ttl=ttl, concern=concern, **common
        )

    @sends
    def propose(
        self,
        topic: str,
        choice: str,
        *,
        key: str,
        concern: str,
        ttl: Span | None = None,
        urgent: bool | Level = False,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Takes a position in a dispute.

        Args:
            topic: What is disputed.
            choice: The position taken.
            key: Names this job. A retry with the same key gets the same request's state.
            concern: What is lost if it is not chosen.
            ttl: How long the grant lasts unless it is renewed.
            urgent: `low`, `medium` or `high`, for the policy's rules and queues. True is `high`.
            wait: How long to wait for the request to be settled.

        Returns:
            `granted` if the choice stands; otherwise `pending`, `lost` or `denied`.
        """
        fields = {"topic": topic, "choice": choice, "key": key, "concern": concern}
        return self._send(Decision, "propose", wait, ttl=ttl, urgent=urgent, **fields, **common)

    @sends
    def begin(
        self,
        key: str | None = None,
        *,
        id: str | None = None,
        amount: Amount | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Starts a granted act.

        Args:
            key: The key of the caller's own request.
            id: Any request's id, in place of `key`.
            amount: What is about to be paid. It is needed if a reviewer has lowered the payment.

        Returns:
            `started` for exactly one caller, with `attempt` and `provider_key`. Any other caller
            gets the act's present state, and must not carry it out.
        """
        return self._send(Decision, "begin", key=key, id=id, amount=amount, **common)

    @sends
    def renew(
        self,
        key: str | None = None,
        *,
        id: str | None = None,
        ttl: Span | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Extends a granted or running act, or a deferral.

        Args:
            key: The key of the caller's own request.
            id: Any request's id, in place of `key`.
            ttl: How long it lasts from now.

        Returns:
            The request's state, with its new `expires` if it was still live.
        """
        return self._send(Decision, "renew", key=key, id=id, ttl=ttl, **common)

    @sends
    def finish(
        self,
        key: str | None = None,
        *,
        id: str | None = None,
        outcome: Literal["done", "failed", "unknown"],
        attempt: int | None = None,
        result: Any = None,
        amount: Amount | None = None,
        reference: str | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Reports how an attempt ended.

        Args:
            key: The key of the caller's own request.
            id: Any request's id, in place of `key`.
            outcome: `failed` means that the effect definitely did not happen. If in doubt, say
                `unknown`.
            attempt: The `attempt` that `begin` gave.
            result: A JSON value for retries to get back.
            amount: What was really spent, if not the amount reserved.
            reference: What the bank calls the payment.

        Returns:
            `done`, `failed` or `unknown`; `error` if the act is in no state to be finished.
        """
        fields = {"outcome": outcome, "attempt": attempt, "result": result, "amount": amount}
        return self._send(
            Decision, "finish", key=key, id=id, reference=reference, **fields, **common
        )

    @sends
    def balance(self, account: str) -> Plan[Balance]:
        """Reads an account.

        Args:
            account: The account's name in the policy.

        Returns:
            `ok` with the amounts, or a refusal with none.
        """
        return self._send(Balance, "balance", account=account)

    @sends
    def deposit(
        self, account: str, amount: Amount, *, key: str, **common: Unpack[Common]
    ) -> Plan[Balance]:
        """Adds money to an account. Only an admin may.

        Args:
            account: The account's name in the policy.
            amount: The money to add.
            key: Names this job. A retry with the same key gets the same request's state.

        Returns:
            `done` with the new `balance`, or `denied`.
        """
        return self._send(Balance, "deposit", account=account, amount=amount, key=key, **common)

    @sends
    def assign(self, resource: str, owner: str | None, **common: Unpack[Common]) -> Plan[Decision]:
        """Makes an agent a resource's owner. Only an admin may.

        Args:
            resource: The resource.
            owner: The agent, or None to go back to the policy's owner.

        Returns:
            `ok`; `denied`; or `error` if the policy has no such agent.
        """
        return self._submit({"op": "assign", "resource": resource, "owner": owner, **common})


class ReviewRequests(BaseHandle):
    @sends
    def status(
        self, key: str | None = None, *, id: str | None = None, wait: Span | None = None
    ) -> Plan[FullDecision]:
        """Reads a request's present state.

        Args:
            key: The key of the caller's own request.
            id: Any request's id, in place of `key`.
            wait: How long to wait for the request to be settled.

        Returns:
            The request's decision as it stands, or `error` if there is no such request.
        """
        return self._send(FullDecision, "status", wait, key=key, id=id)

    @sends
    def cancel(
        self, key: str | None = None, *, id: str | None = None, **common: Unpack[Common]
    ) -> Plan[FullDecision]:
        """Withdraws a request that has not begun. Only its author or a person may.

        Args:
            key: The key of the caller's own request.
            id: Any request's id, in place of `key`.

        Returns:
            `cancelled`; `denied`; or `error` if the request has begun.
        """
        return self._send(FullDecision, "cancel", key=key, id=id, **common)

    @sends
    def inbox(
        self,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        queue: str | None = None,
        type: Literal["tie", "gate", "unknown"] | None = None,
        resource: str | None = None,
    ) -> Plan[Inbox]:
        """Reads the reviews that this caller may answer, and the acts that it may begin.

        Args:
            limit: The most items in each list.
            cursor: The `cursor` of the previous page.
            queue: List only the reviews in this queue.
            type: List only the reviews of this type.
            resource: List only the reviews and acts that are about this resource or topic.

        Returns:
            `ok` with the lists, or a refusal with empty ones.
        """
        return self._send(
            Inbox, "inbox", limit=limit, cursor=cursor, queue=queue, type=type, resource=resource
        )

    @sends
    def approve(
        self,
        id: str,
        *,
        review: str | None = None,
        amount: Amount | None = None,
        **common: Unpack[Common],
    ) -> Plan[FullDecision]:
        """Says yes to a request that waits in a review.

        Args:
            id: The id of the request.
            review: The id of the review that was read. Only a simulation may leave it out.
            amount: A lower amount to allow, for a payment.

        Returns:
            The request's new state, which is `pending` if more must approve; `denied` if the caller
            may not answer; or `error` if the question has changed.
        """
        return self._send(FullDecision, "approve", id=id, review=review, amount=amount, **common)

    @sends
    def reject(
        self, id: str, *, review: str | None = None, all: bool = False, **common: Unpack[Common]
    ) -> Plan[FullDecision]:
        """Says no to a request that waits in a review.

        Args:
            id: The id of the request.
            review: The id of the review that was read. Only a simulation may leave it out.
            all: Rejects every side of a tie. Without it, a side that is left alone goes ahead.

        Returns:
            `rejected`; `denied` if the caller may not answer; or `error` if the question has
            changed.
        """
        return self._send(FullDecision, "reject", id=id, review=review, all=all, **common)

    @sends
    def recommend(
        self, id: str, *, review: str | None = None, **common: Unpack[Common]
    ) -> Plan[FullDecision]:
        """Names one side of a tie as its default. Only the manager or a reviewer may.

        Args:
            id: The id of the request.
            review: The id of the review that was read. Only a simulation may leave it out.

        Returns:
            `pending`, since the review stays open; `denied` if the caller may not answer; or
            `error` if the request is in no tie, or the question has changed.
        """
        return self._send(FullDecision, "recommend", id=id, review=review, **common)

    @sends
    def history(
        self, resource: str, *, cursor: int | None = None, limit: int | None = None
    ) -> Plan[History]:
        """Reads what happened to a resource, oldest first.

        Args:
            resource: The resource.
            cursor: The `cursor` of the previous page.
            limit: The most items on a page.

        Returns:
            `ok` with a page of `entries`, or a refusal with none.
        """
        return self._send(History, "history", resource=resource, cursor=cursor, limit=limit)

    @sends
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
    ) -> Plan[Decision]:
        """Tells agents to hold their requests.

        Args:
            to: The agents' names, which may be globs.
            text: The instruction in words.
            key: Names this job. A retry with the same key gets the same request's state.
            actions: The actions or ops to hold, by default all.
            except_: The actions or ops to let through.
            ttl: How long the instruction lasts.

        Returns:
            `granted` while the instruction is in force, or `denied`.
        """
        fields = {"to": [to] if isinstance(to, str) else to, "except": except_, "text": text}
        return self._send(
            Decision, "instruct", key=key, actions=actions, ttl=ttl, **fields, **common
        )

    @sends
    def correct(
        self, id: str, *, wait: Span | None = None, **common: Unpack[Common]
    ) -> Plan[Decision]:
        """Records that a decision was wrong.

        Args:
            id: The id of the request.
            wait: The timeout to use from now on for whoever the request waited on.

        Returns:
            `ok`; `denied`; or `error` if `wait` is given for a request that never waited.
        """
        return self._send(Decision, "correct", id=id, wait=wait, **common)

    @sends
    def calibrate(
        self,
        *,
        instructor: str | None = None,
        queue: str | None = None,
        waits: Sequence[Mapping[str, Any]] | None = None,
        spells: Sequence[Span] | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Replaces the imported history from which timeouts are learnt. Only an admin may.

        Args:
            instructor: The instructor whose history it is.
            queue: The queue whose history it is, in place of `instructor`.
            waits: Past waits, each with a `length` and `answered`.
            spells: The lengths of past work sessions.

        Returns:
            `ok`; `denied`; or `error` if the policy has no such instructor or queue.
        """
        fields = {"instructor": instructor, "queue": queue, "waits": waits, "spells": spells}
        return self._send(Decision, "calibrate", **fields, **common)


class MemoryRequests(BaseHandle):
    @sends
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
        ttl: Span | None = None,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Plan[BeliefDecision]:
        """States a belief.

        Args:
            subject: Who or what the belief is about.
            slot: The property that it gives a value.
            value: A JSON value.
            key: Names this job. A retry with the same key gets the same request's state.
            as_of: When it was said, by default now.
            zone: The time zone of a time that has no UTC offset.
            confidence: How sure the caller is, from 0 to 1.
            relayed: Marks what someone else said.
            retract: Says that the value does not hold.
            ttl: How long the belief counts after it was said. The policy may set less.
            concern: What is lost if this request does not go.
            wait: How long to wait for the request to be settled.

        Returns:
            `done` while its value is the slot's; otherwise `lost`, `pending` or `denied`.
        """
        return self._send(
            BeliefDecision,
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
            ttl=ttl,
            concern=concern,
            **common,
        )

    @sends
    def recall(
        self,
        subject: str,
        slot: str | None = None,
        *,
        as_of: datetime | str | None = None,
        zone: str | None = None,
        min_trust: Decimal | float | None = None,
        cursor: int | None = None,
        limit: int | None = None,
    ) -> Plan[Recall]:
        """Reads what is believed about a subject.

        Args:
            subject: Who or what the beliefs are about.
            slot: One slot to read with its history, by default the values of all.
            as_of: Counts only what had been said by then.
            zone: The time zone of a time that has no UTC offset.
            min_trust: Leaves out the values and history that have less trust, from 0 to 1.
            cursor: The `cursor` of the previous page.
            limit: The most items on a page.

        Returns:
            `ok` with the beliefs, or a refusal with none.
        """
        shown = {"min_trust": min_trust, "cursor": cursor, "limit": limit}
        return self._send(
            Recall, "recall", subject=subject, slot=slot, as_of=as_of, zone=zone, **shown
        )
