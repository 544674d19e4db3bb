"""Handles: one caller's way to send requests."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from rightofway.api.attempts import Failures, Spending
from rightofway.api.claims import AsyncClaims, SyncClaims
from rightofway.api.guard import Guard, Template
from rightofway.api.plans import Plan, Span, Unsent, run, run_async
from rightofway.api.records import RecordRequests
from rightofway.api.requests import ActRequests, Amount, MemoryRequests, Reply, ReviewRequests
from rightofway.protocol.decisions import Decision


class Handle(
    ActRequests[Reply], MemoryRequests[Reply], RecordRequests[Reply], ReviewRequests[Reply]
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
        reason: Template | None = None,
        params: Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None = None,
        observation: Callable[..., Mapping[str, Any]] | None = None,
        reconcile: Callable[..., Any] | None = None,
        ttl: Span | None = None,
        urgent: bool = False,
        wait: Span | None = None,
    ) -> Guard:
        """A decorator, for a plain or an async function, that runs it at most once for each key.

        A call reserves, runs and settles. A repeated call returns the stored result without
        running, or raises `ResultNotKept`. If it may not run, it raises a subclass of `Refused`.

        A template is text such as "invoice:{invoice}", or a function of the same arguments. The
        arguments become `params`, which are stored without their secrets: pass `params` to keep
        anything else out, such as a client.

        `fails_on` names the exceptions that mean "definitely did not happen". Any other leaves
        the outcome unknown, and later calls raise `OutcomeUnknown` until that is settled.
        `reconcile` can settle it: given the same arguments, it returns the result if the effect
        happened, and raises `DidNotHappen` if it did not. Any other exception, and a false or
        empty result, leave the outcome unknown.
        """
        fields = {
            "action": action,
            "key": key,
            "resource": resource,
            "account": account,
            "amount": amount,
            "currency": currency,
            "payee": payee,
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
        """Holds `up_to` of a metered account while a `with` or `async with` block runs.

        Set `amount` on what it yields to the real cost. If that is never set, all of `up_to` is
        charged, unless the block raises one of `fails_on`.
        """
        fields = {"account": account, "amount": up_to, "action": action, "key": key}
        terms = {**fields, "reason": reason, "ttl": ttl}
        return Spending(self._transport, self._identity, terms, fails_on, wait)


class AsyncAgent(Handle[Coroutine[Any, Any, Decision]], AsyncClaims):
    """The same methods as `Agent`, to be awaited."""

    def _run(self, plan: Plan[Decision]) -> Coroutine[Any, Any, Decision]:
        return Unsent(run_async(plan, self._transport))


class Agent(Handle[Decision], SyncClaims):
    """Sends requests as one agent or person. Safe across threads, tasks and `fork`.

    Methods named after requests return a `Decision`, whatever it says. `wait=` blocks while the
    request is pending, held or in progress.
    """

    @property
    def aio(self) -> AsyncAgent:
        """The async form: `await agent.aio.act(...)`."""
        return AsyncAgent(self._transport, self._identity)

    def _run(self, plan: Plan[Decision]) -> Decision:
        return run(plan, self._transport)
