"""The engine: runs each request in a transaction, starting again until nothing is in its way."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol, TypeVar

from rightofway.engine import activation, clock_leaps, deadlines, groups
from rightofway.engine.activation import Active
from rightofway.engine.commit_queue import CommitQueue
from rightofway.engine.jobs import Call, Job, Outcome, Task, only_reads
from rightofway.engine.session import ClockStepped, DeadlineFailed, Overdue, PolicyReplaced, Session
from rightofway.policy.model import Policy
from rightofway.protocol.base import Canonicalizer, FollowUpRequest, KeyedRequest, Request
from rightofway.protocol.decisions import AbortRequest, Decision, FullDecision, invalid
from rightofway.store.base import WHOLE_WORLD, Lock, OutOfOrder, Store, Transaction
from rightofway.values.errors import InvalidValueError, StoreError
from rightofway.values.fate import TASK_FATE, Fate

Result = TypeVar("Result")
# After this many fresh starts for more locks, a transaction takes the whole store instead.
_MOST_RESTARTS = 3
# Deadlines are applied in batches, which grow from the first size to the second.
_FEW_DEADLINES, _MANY_DEADLINES = 4, 128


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
        # Is told the number of requests in each group.
        self.on_group: Callable[[int], None] | None = None
        self._writes = CommitQueue(is_concurrent=store.concurrent)
        # Reads that cannot run on their caller's thread queue apart, so that no write delays them.
        self._reads = CommitQueue(is_concurrent=store.concurrent)
        self._in_flight: set[Call] = set()
        # Locks must be taken in order. A store with only one need not plan them for a group.
        self._group_locks = () if store.concurrent else (WHOLE_WORLD,)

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
        call = self._new_call(jobs)
        # A signal handler that queued behind its own thread's transaction would never return.
        try:
            self._in_flight.add(call)
            if call.only_reads or self.store.is_mine():
                self._commit([call])
            elif not self._writes.try_alone(call, self._commit):
                self._writes.wait_for(call, self._commit)
        finally:
            self._in_flight.discard(call)
        return call.outcomes()

    def start(self, jobs: Sequence[Job], notify: Callable[[], object]) -> Call:
        """Like `submit_many`, but returns at once. Another thread calls `notify` at the end."""
        call = self._new_call(jobs)
        call.notify = notify
        (self._reads if call.only_reads else self._writes).add(call, self._commit)
        return call

    def transact(self, work: Callable[[Session], Result], locks: Iterable[Lock] = ()) -> Result:
        """Runs `work` and commits it with its log entries. `work` may be run more than once."""
        return self._attempt(work, locks)

    def read(self, work: Callable[[Session], Result]) -> Result:
        """Runs `work`, which must write nothing, on a snapshot that takes no lock."""
        return self._attempt(work, None)

    def settle(self) -> None:
        """Applies every deadline that has passed, in order. With none, it takes no lock."""
        if self.read(Session.read_clock) is not None:
            self._apply_deadlines()

    def new_key(self) -> str:
        """Makes a key for a request that came without one."""
        return "~" + os.urandom(12).hex()

    def close(self) -> None:
        if self.notifier is not None:
            self.notifier.dismiss()
        self._writes.dismiss()
        self._reads.dismiss()
        calls = self._in_flight.copy()
        # A cancelled call may still wait for a locked store, and will decide nothing there.
        if calls and all(call.is_cancelled for call in calls):
            self.store.close_without_waiting()
        else:
            self.store.close()

    def _attempt(self, work: Callable[[Session], Result], locks: Iterable[Lock] | None) -> Result:
        """Starts again until nothing is in the way. `locks` is None for work that only reads."""
        restarts = 0
        while True:
            store = self.store
            transaction = store.reading() if locks is None else store.transaction(locks)
            try:
                with transaction as tx:
                    session = self._new_session(tx)
                    result = work(session)
                    session.append_entries()
                self._any_claims = session.any_claims
                if session.notified and (notifier := self.notifier) is not None:
                    notifier.wake(session.policy, session.notified)
                return result
            except OutOfOrder as needed:
                restarts += 1
                locks = needed.locks if restarts <= _MOST_RESTARTS else [WHOLE_WORLD]
            except PolicyReplaced:
                self.active = activation.current(self.store)
            except Overdue:
                self._apply_deadlines()
            except ClockStepped:
                self.transact(partial(clock_leaps.follow_clock, self.store), [WHOLE_WORLD])
            except BaseException:
                store.abandon(transaction)
                raise

    def _new_session(self, tx: Transaction) -> Session:
        return Session(
            tx, self.active, self.store_id, simulated=self.simulated, any_claims=self._any_claims
        )

    def _new_call(self, jobs: Sequence[Job]) -> Call:
        if (fate := TASK_FATE.get()) is None:
            fate = Fate()
        return Call([self._decode(job, fate) for job in jobs], fate)

    def _decode(self, job: Job, fate: Fate) -> Task | Outcome:
        try:
            request = job.decode()
            if job.is_local and self.localize is not None:
                request.canonicalize(self.localize)
        except Exception as error:
            return self._complete(error)
        return Task(job, request, self._ticket_id(request), fate)

    def _ticket_id(self, request: Request) -> str | None:
        if isinstance(request, KeyedRequest):
            return f"{request.caller}:{request.key or self.new_key()}"
        return request.subject if isinstance(request, FollowUpRequest) else None

    def _commit(self, calls: Sequence[Call]) -> None:
        tasks = [task for call in calls for task in call.tasks]
        if self.on_group is not None:
            self.on_group(len(tasks))
        for task, outcome in zip(tasks, groups.commit(tasks, self._commit_together), strict=True):
            task.outcome = self._complete(self._purge_after(task.request, outcome))

    def _commit_together(self, tasks: Sequence[Task]) -> list[Outcome]:
        work = partial(groups.run, tasks)
        if all(only_reads(task.request) for task in tasks):
            return self.read(work)
        return self.transact(work, self._group_locks if len(tasks) > 1 else ())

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

    def _apply_deadlines(self) -> None:
        """Applies the deadlines in batches, each about as long as the last one turned out to be."""
        most = _FEW_DEADLINES
        while True:
            try:
                applied = self.transact(partial(deadlines.apply, most=most), self._group_locks)
            except DeadlineFailed as failed:
                self._put_off(failed.ticket_id)
                applied = 0
            if applied is None:
                return
            most = min(max(applied * _FEW_DEADLINES, 1), _MANY_DEADLINES)

    def _put_off(self, ticket_id: str) -> None:
        """Every request settles deadlines first, so one that fails would stop them all."""
        import logging

        self.transact(partial(deadlines.put_off, ticket_id=ticket_id))
        logging.getLogger("rightofway").exception(
            "The deadline of %s cannot be applied, and will be tried again.", ticket_id
        )
