"""The engine: runs each request in a transaction, starting again until nothing is in its way."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import ClassVar, Protocol, TypeVar

import msgspec

from rightofway.engine import activation, clock_leaps, groups
from rightofway.engine.activation import Active
from rightofway.engine.session import ClockStepped, DeadlineFailed, Overdue, PolicyReplaced, Session
from rightofway.policy.model import Policy
from rightofway.protocol.base import Canonicalizer, FollowUpRequest, KeyedRequest, Request
from rightofway.protocol.decisions import AbortRequest, Decision, FullDecision, invalid
from rightofway.protocol.decoding import decode_request
from rightofway.store.base import WHOLE_WORLD, Lock, OutOfOrder, Store, Transaction
from rightofway.values.errors import InvalidValueError, StoreError

Result = TypeVar("Result")
# A job's decision, or the error that kept the job from getting one.
Outcome = Decision | Exception


class Job(msgspec.Struct):
    """One request as a trusted caller sent it.

    A job carries all that the engine needs to know of its caller, so the jobs of different callers
    can share a commit. `access.calls.Submission` extends it for callers who are not trusted.
    """

    sent: object

    # Whether the caller is on this machine, so that `Engine.localize` applies to its names.
    is_local: ClassVar[bool] = True

    def decode(self) -> Request:
        """Checks the request, before any transaction. Raises `InvalidValueError`."""
        return decode_request(self.sent)

    def run(self, request: Request, ticket_id: str | None, session: Session) -> Decision:
        """Decides the request inside a transaction, which may be rolled back and run again."""
        request.canonicalize(session.policy.canonical_name)
        try:
            decision = session.submit(request, ticket_id)
        except AbortRequest as aborted:
            # Steps save nothing, so there is nothing to undo.
            decision = aborted.decision
            decision.policy_version = session.policy.version
            if decision.id is None and (
                isinstance(request, FollowUpRequest) or getattr(request, "key", None)
            ):
                decision.id = ticket_id
            if decision.status == "denied" and request.min_role != "reader" and not request.dry_run:
                session.log_denial(request, decision)
        return msgspec.structs.replace(decision, dry_run=True) if request.dry_run else decision


class Notifier(Protocol):
    """Whatever gets the outbox's notices sent for this process."""

    def wake(self, policy: Policy, labels: set[str]) -> None:
        """Follows a commit that left notices for these targets. It neither waits nor raises."""

    def dismiss(self) -> None:
        """Ends the notifier's work for this engine."""


class Engine:
    """Decides requests against one store, by the policy that the store holds."""

    simulated = False

    def __init__(self, store: Store, active: Active, notifier: Notifier | None = None) -> None:
        self.store = store
        self.active = active
        # Without a notifier, notices wait in the outbox for a sender.
        self.notifier = notifier
        # Review ids and provider keys are made from the store's id.
        self.store_id = store.id
        # Renames what a caller on this machine knows by a local name, such as an absolute path.
        self.localize: Canonicalizer | None = None
        # Whether the last transaction found any claims. This only guides PostgreSQL's read-ahead.
        self._any_claims = False

    @property
    def policy(self) -> Policy:
        """The active policy, as of the last request."""
        return self.active.policy

    def canonical_name(self, resource: str) -> str:
        """The name under which a request from this machine would store the resource."""
        return self.policy.canonical_name(self.localize(resource) if self.localize else resource)

    def submit(self, sent: object) -> FullDecision:
        """Answers one request from a trusted caller. Raises only `StoreError`."""
        (outcome,) = self.submit_many([Job(sent)])
        if isinstance(outcome, Exception):
            raise outcome
        return FullDecision.of(outcome)

    def submit_many(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Answers the jobs as if they had come one after another, in as few commits as it can.

        Every request takes this path, and nothing is returned before it is on disk. An error that
        one job raises, such as `StoreError`, takes the place of its decision and undoes no other.
        """
        decoded = [self._decode(job) for job in jobs]
        works = [
            partial(job.run, request, self._ticket_id(request))
            for job, request in zip(jobs, decoded, strict=True)
            if isinstance(request, Request)
        ]
        committed = iter(groups.commit(works, self.transact, self._commit_together))
        return [
            self._complete(self._purge_after(each, next(committed)))
            if isinstance(each, Request)
            else self._complete(each)
            for each in decoded
        ]

    def transact(self, work: Callable[[Session], Result], locks: Iterable[Lock] = ()) -> Result:
        """Runs `work` and commits it with its log entries. `work` may be run more than once."""
        while True:
            transaction = self.store.transaction(locks)
            try:
                with transaction as tx:
                    session = self._new_session(tx)
                    result = work(session)
                    if session.drafts:
                        tx.append(session.drafts)
                self._any_claims = session.any_claims
                if session.notified and (notifier := self.notifier) is not None:
                    notifier.wake(session.policy, session.notified)
                return result
            except OutOfOrder as needed:
                locks = needed.locks
            except PolicyReplaced:
                self.active = activation.current(self.store)
            except Overdue:
                self.settle()
            except ClockStepped:
                self.transact(partial(clock_leaps.follow_clock, self.store), [WHOLE_WORLD])
            except BaseException:
                self.store.abandon(transaction)
                raise

    def settle(self) -> None:
        """Applies every deadline that has passed, in order, each in a transaction of its own."""
        while self._settle_next():
            pass

    def new_key(self) -> str:
        """Makes a key for a request that came without one."""
        return "~" + os.urandom(12).hex()

    def close(self) -> None:
        if self.notifier is not None:
            self.notifier.dismiss()
        self.store.close()

    def _new_session(self, tx: Transaction) -> Session:
        return Session(
            tx, self.active, self.store_id, simulated=self.simulated, any_claims=self._any_claims
        )

    def _decode(self, job: Job) -> Request | Exception:
        try:
            request = job.decode()
            if job.is_local and self.localize is not None:
                request.canonicalize(self.localize)
        except Exception as error:
            return error
        return request

    def _ticket_id(self, request: Request) -> str | None:
        if isinstance(request, KeyedRequest):
            return f"{request.caller}:{request.key or self.new_key()}"
        return request.subject if isinstance(request, FollowUpRequest) else None

    def _commit_together(self, works: Sequence[groups.Work]) -> list[Decision]:
        # Locks must be taken in order, and a request's locks are not all known until it runs.
        return self.transact(partial(groups.run_all, works, self._new_session), [WHOLE_WORLD])

    def _purge_after(self, request: Request, outcome: Outcome) -> Outcome:
        """Removes old copies of values from the store's files, which no transaction can do."""
        is_done = isinstance(outcome, Decision) and outcome.status == "ok" and not outcome.dry_run
        if request.purges_store and is_done:
            try:
                self.store.purge()
            except StoreError as error:
                return StoreError(
                    "The values are erased, but old copies may be left in the store's files. "
                    f"Erase it again once this is put right: {error}"
                )
        return outcome

    def _complete(self, outcome: Outcome) -> Outcome:
        """Turns a caller's mistake into a decision, and names the policy in every decision."""
        if isinstance(outcome, InvalidValueError):
            outcome = invalid(str(outcome))
        elif isinstance(outcome, AbortRequest):
            outcome = outcome.decision
        if isinstance(outcome, Decision) and outcome.policy_version is None:
            outcome.policy_version = self.policy.version
        return outcome

    def _settle_next(self) -> bool:
        try:
            return self.transact(Session.settle_next_deadline)
        except DeadlineFailed as failed:
            import logging

            # Every request settles deadlines first, so one that fails would stop them all.
            self.transact(partial(Session.put_off, ticket_id=failed.ticket_id))
            logging.getLogger("rightofway").exception(
                "The deadline of %s cannot be applied, and will be tried again.", failed.ticket_id
            )
            return True
