"""What the engine is handed: a caller's jobs, and the call that waits for their outcomes."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, cast

import msgspec

from rightofway.engine.session import Session
from rightofway.protocol.base import FollowUpRequest, Request
from rightofway.protocol.decisions import AbortRequest, Decision
from rightofway.protocol.decoder import decode_request
from rightofway.store.base import Lock, Reader
from rightofway.values.errors import RightOfWayError
from rightofway.values.fate import Fate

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

    def locks(self, request: Request) -> list[Lock]:
        """The locks that `run` takes besides the request's own."""
        return []

    def read_ahead(self, reader: Reader, request: Request) -> None:
        """Asks the queries that `run` will ask besides the request's own."""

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
            if decision.status == "denied" and not only_reads(request):
                session.log_denial(request, decision)
        return msgspec.structs.replace(decision, dry_run=True) if request.dry_run else decision


def only_reads(request: Request) -> bool:
    return request.min_role == "reader" or request.dry_run


class Task(msgspec.Struct):
    """A job that has been decoded, on its way to a transaction."""

    job: Job
    request: Request
    ticket_id: str | None
    fate: Fate
    outcome: Outcome | None = None

    def run(self, session: Session) -> Outcome:
        """Decides the request, unless it was cancelled while the transaction waited for locks."""
        if not self.fate.begin():
            return RightOfWayError("The request was cancelled before it was sent.")
        return self.job.run(self.request, self.ticket_id, session)


class Call:
    """One caller's jobs, which are decided in order, with no other caller's between them."""

    __slots__ = ("_entries", "_fate", "is_done", "notify", "only_reads", "tasks")

    def __init__(self, entries: list[Task | Outcome], fate: Fate) -> None:
        """`entries` has each job's task, or its outcome if it could not be decoded."""
        self._entries, self._fate = entries, fate
        self.tasks = [each for each in entries if isinstance(each, Task)]
        self.only_reads = all(only_reads(each.request) for each in self.tasks)
        self.is_done = False
        # Called from another thread, once a call that was queued has its outcomes.
        self.notify: Callable[[], object] = _do_nothing

    def cancel(self) -> bool:
        """Takes the call back, and returns True, unless the store has begun to decide it."""
        return self._fate.cancel()

    @property
    def is_cancelled(self) -> bool:
        return self._fate.is_cancelled

    def fail(self, error: Exception) -> None:
        for task in self.tasks:
            if task.outcome is None:
                task.outcome = error

    def outcomes(self) -> list[Outcome]:
        found = [each.outcome if isinstance(each, Task) else each for each in self._entries]
        return cast("list[Outcome]", found)


def _do_nothing() -> None:
    pass
