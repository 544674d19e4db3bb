"""Handles: one caller's way to send requests."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from rightofway.api.acts import ActRequests
from rightofway.api.attempts import Failures, Spending
from rightofway.api.calendars import CalendarRequests
from rightofway.api.claims import AsyncClaims, SyncClaims
from rightofway.api.guard import Guard, Template
from rightofway.api.ledger import LedgerRequests
from rightofway.api.memory import MemoryRequests
from rightofway.api.plans import Span
from rightofway.api.records import RecordRequests
from rightofway.api.requests import Amount
from rightofway.api.reviews import ReviewRequests
from rightofway.values.levels import Level


class Handle(
    ActRequests, CalendarRequests, LedgerRequests, MemoryRequests, RecordRequests, ReviewRequests
):
    def action(
        self,
        action: str,
        *,
        key: Template,
        fails_on: Failures,
        resource: Template | None = None,
        account: Template | None = None,
        amount: Template | Amount | None = None,
        currency: Template | None = None,
        payee: Template | None = None,
        total: Template | Amount | None = None,
        reason: Template | None = None,
        params: Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None = None,
        observation: Callable[..., Mapping[str, Any]] | None = None,
        reconcile: Callable[..., Any] | None = None,
        ttl: Span | None = None,
        urgent: bool | Level = False,
        wait: Span | None = None,
    ) -> Guard:
        """Makes a decorator that runs a plain or an async function at most once for each key.

        A call reserves, runs and settles. A repeated call returns the stored result without
        running. `key` and the fields from `resource` to `reason` may be templates. A template is
        text such as "invoice:{invoice}", or a function of the same arguments.

        Args:
            action: The action's name in the policy.
            key: Names this job. A retry with the same key gets the same request's state.
            fails_on: The exceptions that mean "definitely did not happen". Any other leaves the
                outcome unknown, and later calls raise `OutcomeUnknown` until that is settled.
            resource: What the function acts on.
            account: The account that pays.
            amount: The money to reserve.
            currency: The amount's currency, which must be the account's.
            payee: Who is paid.
            total: All that is to be paid on the resource, if a call pays one instalment of it.
            reason: Why, for reviewers and the log.
            params: What to store in place of the arguments, which are otherwise stored without
                their secrets. Use it to keep out something else, such as a client.
            observation: A function of the arguments that gives what the caller last saw.
            reconcile: Settles an unknown outcome. Given the same arguments, it returns the result
                if the effect happened, and raises `DidNotHappen` if it did not. Any other
                exception, and a false or empty result, leave the outcome unknown.
            ttl: How long after a crash the outcome becomes unknown.
            urgent: `low`, `medium` or `high`, for the policy's rules and queues. True is `high`.
            wait: How long to wait for the request to be settled.

        Returns:
            The decorator. The decorated function raises a subclass of `Refused` if it may not run,
            and `ResultNotKept` if it has run and its result is gone.
        """
        fields = {
            "action": action,
            "key": key,
            "resource": resource,
            "account": account,
            "amount": amount,
            "currency": currency,
            "payee": payee,
            "total": total,
            "reason": reason,
            "params": params,
            "observation": observation,
            "ttl": ttl,
            "urgent": urgent or None,
        }
        transport, identity = self._transport, self._identity
        return Guard(transport, identity, fields, fails_on=fails_on, reconcile=reconcile, wait=wait)

    def spend(
        self,
        account: str,
        *,
        up_to: Amount,
        action: str = "spend",
        key: str | None = None,
        reason: str | None = None,
        fails_on: Failures = (),
        ttl: Span | None = None,
        wait: Span | None = None,
    ) -> Spending:
        """Holds money of a metered account while a `with` or `async with` block runs.

        Args:
            account: The account's name in the policy.
            up_to: The most that the block may cost.
            action: The action's name in the policy.
            key: Names this job, by default at random.
            reason: Why, for reviewers and the log.
            fails_on: The exceptions that mean that nothing was spent.
            ttl: How long after a crash the outcome becomes unknown.
            wait: How long to wait for the request to be settled.

        Returns:
            A context manager that gives an `Attempt`, or raises a subclass of `Refused`. Set the
            attempt's `amount` to the real cost, or all of `up_to` is charged.
        """
        fields = {"account": account, "amount": up_to, "action": action, "key": key}
        terms = {**fields, "reason": reason, "ttl": ttl}
        return Spending(self._transport, self._identity, terms, fails_on, wait)


class AsyncAgent(Handle, AsyncClaims):
    """The same methods as `Agent`, to be awaited."""


class Agent(Handle, SyncClaims):
    """Sends requests as one agent or person. Safe across threads, tasks and `fork`.

    A method named after a request returns its decision, whatever that says, and raises only
    `StoreError`. `wait=` blocks while the request is pending, held or in progress.
    """

    @property
    def aio(self) -> AsyncAgent:
        """The async form: `await agent.aio.act(...)`."""
        return AsyncAgent(self._transport, self._identity)
