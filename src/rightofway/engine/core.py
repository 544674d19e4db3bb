"""The engine: runs each request in a transaction, starting again until nothing is in its way."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import msgspec

from rightofway.engine import activation
from rightofway.engine.activation import Active
from rightofway.engine.clock import ClockStepped
from rightofway.engine.session import DeadlineFailed, Overdue, PolicyReplaced, Session
from rightofway.notices.background import NoticeSubprocess
from rightofway.policy.model import Policy
from rightofway.protocol.admin import Token
from rightofway.protocol.base import Canonicalizer, FollowUpRequest, KeyedRequest, Request
from rightofway.protocol.decisions import AbortRequest, Decision, invalid
from rightofway.protocol.decoding import decode_request
from rightofway.state.log_entries import ERASED
from rightofway.store.base import Lock, OutOfOrder, Store
from rightofway.values.errors import InvalidValueError, StoreError

# What only a server needs is imported where it is used, so that a hook does not pay for it.
if TYPE_CHECKING:
    from rightofway.engine import groups

Result = TypeVar("Result")


class Submission(msgspec.Struct):
    """Something that a caller sent, and what the door knows about it."""

    sent: object
    # With a token, the caller is not trusted: the token says who it is, and what it may see.
    token: Token | None = None
    # The same on each retry of one call, and on nothing else. It holds no colon.
    call: str | None = None


class Engine:
    simulated = False

    def __init__(self, store: Store, active: Active) -> None:
        self.store = store
        self.active = active
        # Review ids and provider keys are made from it.
        self.store_id = store.id
        # Whether the last request found any. It only says what is worth reading ahead.
        self.saw_claims = False
        # With none, notices wait for a sender.
        self.notice_process: NoticeSubprocess | None = None
        # Renames what a caller on this machine knows by a local name, such as an absolute path.
        self.localize: Canonicalizer | None = None

    @property
    def policy(self) -> Policy:
        """The active policy, as of the last request."""
        return self.active.policy

    def canonical_name(self, resource: str) -> str:
        """A resource as a request from this machine would have it stored."""
        return self.policy.canonical_name(self.localize(resource) if self.localize else resource)

    def submit(self, sent: object) -> Decision:
        """Answers anything that a caller sends. Raises only `StoreError`."""
        try:
            request, ticket_id = self._decode(sent)
            if self.localize is not None:
                request.canonicalize(self.localize)
            decision = self.transact(partial(_answer, request, ticket_id))
        except InvalidValueError as error:
            decision = invalid(str(error))
        return self._complete(decision)

    def submit_many(self, jobs: Sequence[Submission]) -> list[groups.Outcome]:
        """Answers each job as if they had come one after another, in one commit where it can.

        Nothing is returned before it is on disk. What one job raises, such as `StoreError`, takes
        the place of its decision, and does not undo the others.
        """
        from rightofway.engine import groups

        prepared = [self._prepare_or_refuse(job) for job in jobs]
        results = iter(groups.commit(self, [each for each in prepared if callable(each)]))
        outcomes: list[groups.Outcome] = []
        for each in prepared:
            outcome = next(results) if callable(each) else each
            if isinstance(outcome, InvalidValueError):
                outcome = invalid(str(outcome))
            elif isinstance(outcome, AbortRequest):
                outcome = outcome.decision
            if isinstance(outcome, Decision):
                try:
                    outcome = self._complete(outcome)
                except StoreError as error:
                    outcome = error
            outcomes.append(outcome)
        return outcomes

    def settle(self) -> None:
        """Applies every deadline that has passed, in order, each in a transaction of its own."""
        while self._settle_next():
            pass

    def _settle_next(self) -> bool:
        try:
            return self.transact(Session.settle_next_deadline)
        except DeadlineFailed as failed:
            import logging

            # Every request settles deadlines first, so this one would stop them all.
            self.transact(partial(Session.put_off, ticket_id=failed.ticket_id))
            logging.getLogger("rightofway").exception(
                "The deadline of %s cannot be applied, and will be tried again.", failed.ticket_id
            )
            return True

    def transact(self, work: Callable[[Session], Result], locks: Iterable[Lock] = ()) -> Result:
        """Runs `work` and commits it with its log entries. `work` may be run more than once."""
        while True:
            transaction = self.store.transaction(locks)
            try:
                with transaction as tx:
                    session = Session(self, tx)
                    result = work(session)
                    if session.drafts:
                        tx.append(session.drafts)
                if session.notified and (notice_process := self.notice_process) is not None:
                    notice_process.call(session.policy, session.notified)
                return result
            except OutOfOrder as needed:
                locks = needed.locks
            except PolicyReplaced:
                self.active = activation.current(self.store)
            except Overdue:
                self.settle()
            except ClockStepped:
                from rightofway.engine import clock_leaps

                clock_leaps.follow_clock(self)
            except BaseException:
                self.store.abandon(transaction)
                raise

    def close(self) -> None:
        if self.notice_process is not None:
            self.notice_process.dismiss()
        self.store.close()

    def new_key(self) -> str:
        """For a request that came with none."""
        return "~" + os.urandom(12).hex()

    def _decode(self, sent: object) -> tuple[Request, str | None]:
        """The request, and the id of its ticket. Raises `InvalidValueError`."""
        request = decode_request(sent)
        if isinstance(request, KeyedRequest):
            return request, f"{request.caller}:{request.key or self.new_key()}"
        return request, request.subject if isinstance(request, FollowUpRequest) else None

    def _prepare(self, job: Submission) -> groups.Work:
        """All that needs no transaction. Raises `InvalidValueError` or `AbortRequest`."""
        from rightofway.access import redaction, tokens
        from rightofway.engine import receipts

        token = job.token
        request, ticket_id = self._decode(
            job.sent if token is None else redaction.bind(token, job.sent)
        )
        call = None if request.min_role == "reader" or request.dry_run else job.call

        def work(session: Session) -> Decision:
            decision = None if call is None else receipts.recall(session, call, request, ticket_id)
            if decision is None:
                decision = _answer(request, ticket_id, session)
                if call is not None:
                    receipts.keep(session, call, decision)
            return decision if token is None else redaction.screen(session, request, decision)

        return work if token is None else partial(tokens.honour, token, work)

    def _prepare_or_refuse(self, job: Submission) -> groups.Work | Exception:
        try:
            return self._prepare(job)
        except Exception as error:
            return error

    def _complete(self, decision: Decision) -> Decision:
        # An erasure is complete once the old bytes are gone, which no transaction can see to.
        if decision.rule == ERASED and decision.status == "ok" and not decision.dry_run:
            try:
                self.store.purge()
            except StoreError as error:
                raise StoreError(
                    "The values are erased, but old copies may be left in the store's files. "
                    f"Erase it again once this is put right: {error}"
                ) from error
        if decision.policy_version is None:
            decision.policy_version = self.policy.version
        return decision


def _answer(request: Request, ticket_id: str | None, session: Session) -> Decision:
    request.canonicalize(session.policy.canonical_name)
    try:
        decision = session.submit(request, ticket_id)
    except AbortRequest as rebuff:
        # Steps save nothing, so there is nothing to undo.
        decision = rebuff.decision
        decision.policy_version = session.policy.version
        if decision.id is None and (
            isinstance(request, FollowUpRequest) or getattr(request, "key", None)
        ):
            decision.id = ticket_id
        if decision.status == "denied" and request.min_role != "reader" and not request.dry_run:
            session.log_denial(request, decision)
    return msgspec.structs.replace(decision, dry_run=True) if request.dry_run else decision
