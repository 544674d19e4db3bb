"""A handle's methods for acts, deferrals, proposals and accounts."""

from __future__ import annotations

from typing import (
    Any,
    Literal,
    Unpack,
)

from rightofway.api.plans import Plan, Span
from rightofway.api.requests import Amount, BaseHandle, Common, sends
from rightofway.protocol.decisions import Decision
from rightofway.protocol.views import Balance
from rightofway.values.levels import Level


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
