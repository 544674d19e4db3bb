"""One transaction's work: replay the key, admit, load, step, then save and log."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

from rightofway.engine import admission, answers, idempotency, journal, observation
from rightofway.engine.activation import Active
from rightofway.engine.router import handler_of, locks_of, read_standing, refresh_of
from rightofway.policy.model import Caller
from rightofway.protocol.base import FollowUpRequest, KeyedRequest, Request
from rightofway.protocol.decisions import AbortRequest, Decision, Would, invalid
from rightofway.protocol.reviews import ALL_INSTRUCTIONS
from rightofway.state import gates, holdings, resources, reviews, tickets, timeouts
from rightofway.state.context import Answered, Context, Due, Event, Rechecked, Submitted
from rightofway.state.effects import Effects, Search
from rightofway.state.outbox import Notice
from rightofway.state.tickets import Ticket
from rightofway.store.base import KEY, Head, NewEntry, OutOfOrder, Transaction, read_each
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import encode

# What a step can raise that is neither the store's fault nor a signal to the engine.
_STEP_FAULTS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    AbortRequest,
)


class PolicyReplaced(Exception):  # noqa: N818 - a signal to the engine, not a fault
    """Another process has adopted a policy. Load it, and start again."""


class ClockStepped(Exception):  # noqa: N818 - a signal to the engine, not a fault
    """The clock has stepped back. Follow it in a transaction of its own, and start again."""


class Overdue(Exception):  # noqa: N818 - a signal to the engine, not a fault
    """A deadline has passed. Settle it in a transaction of its own, and start again."""


class DeadlineFailed(Exception):  # noqa: N818 - a signal to the engine, not a fault
    """Applying this ticket's deadline raised. Roll back, and put it off."""

    def __init__(self, ticket_id: str) -> None:
        self.ticket_id = ticket_id


class Session:
    """The requests and deadlines of one transaction, decided under one policy version."""

    def __init__(
        self,
        tx: Transaction,
        active: Active,
        store_id: str,
        *,
        simulated: bool = False,
        any_claims: bool = False,
    ) -> None:
        self.tx = tx
        self.revision, self.policy = active
        self.store_id = store_id
        self.simulated = simulated
        self.now = 0
        self._instructed = True
        self._is_rehearsal = False
        # Whether the store holds any claim. Until `read_clock` it is a guess, for the read-ahead.
        self.any_claims = any_claims
        self.entries: list[NewEntry] = []
        # The targets that it has left notices for.
        self.notified: set[str] = set()
        # The tickets that it has saved, and the earliest deadline that it gave one.
        self.saved: set[str] = set()
        self.soonest_saved = math.inf
        # The ticket of the latest follow-up, which need not be read again to screen its result.
        self._followed: Ticket | None = None
        self._appended = 0
        self._is_shared = False
        # The head that a group shares, until one of its requests outdates it.
        self._head: Head | None = None

    def share_among(self, requests: int) -> None:
        """Prepares for several requests or deadlines, which share one reading of the clock."""
        self._is_shared = True
        self.tx.make_room(requests)

    def log(self, type: str, subject: str, body: dict[str, Any], at: int | None = None) -> None:
        """Logs something that is no request, such as a new token."""
        effective = self.now if at is None else at
        self.entries.append(NewEntry(type, effective, self.policy.version, encode(body), [subject]))

    def append_entries(self) -> None:
        """Logs the entries of the request or deadline that has just been decided."""
        if len(self.entries) > self._appended:
            self.tx.append(self.entries[self._appended :])
            self._appended = len(self.entries)

    def read_clock(self) -> int | None:
        """Reads the clock, after the locks. Returns the earliest deadline that has passed."""
        if self._head is not None and self.soonest_saved > self.now:
            head = self._head
        else:
            head = self.tx.head()
            self._head = head if self._is_shared else None
        if head.policy_revision != self.revision:
            raise PolicyReplaced
        if head.has_stepped:
            raise ClockStepped
        self.now, self._instructed, self.any_claims = head.now, head.instructed, head.claimed
        return head.due if head.due is not None and head.due <= head.now else None

    def submit(self, request: Request, ticket_id: str | None) -> Decision:
        decision = self._submit(admission.seal(self.tx, request, ticket_id), ticket_id)
        return self.screen_result(request, decision)

    def screen_result(self, request: Request, decision: Decision) -> Decision:
        """Removes a decision's result, unless the caller is the request's author or executor."""
        bare = decision.without_result()
        if bare is decision:
            return bare
        ticket = self._followed
        if ticket is None or ticket.decision is not decision:
            ticket = tickets.find(self.tx, decision.id or "")
        if ticket is None:
            return bare
        caller = admission.identify(self.policy, request)
        owners = (ticket.author, ticket.executor)
        return decision if any(reviews.is_caller(caller, ticket, n) for n in owners) else bare

    def _submit(self, request: Request, ticket_id: str | None) -> Decision:
        tx, policy = self.tx, self.policy
        request.check_size()
        earlier = None
        if ticket_id is not None:
            tx.lock([(KEY, ticket_id)])
            earlier = tickets.find(tx, ticket_id)
        first = earlier
        if first is not None and first.last_repeat:
            earlier = observation.ticket_meant(tx, request, first)
        earlier = self._lock(request, earlier)
        if self.read_clock() is not None:
            raise Overdue

        caller = admission.identify(policy, request)
        if earlier is not None:
            if (due := earlier.due) and due <= self.now and not request.ends_ticket:
                raise _stuck(earlier)
            if refresh := refresh_of(earlier.request):
                changes = refresh(tx, policy, earlier, self.now)
                for change in () if request.dry_run or tx.is_read_only else changes:
                    change.save(tx)
        if (subject := observation.subject_of(policy, request, earlier)) is None:
            decision = self._answer(request, caller, ticket_id, earlier)
            is_asking = request.governed or request.begins
            return (
                observation.without_would(decision) if is_asking and decision.replayed else decision
            )
        rehearsed = self._rehearse(request, caller, ticket_id, earlier)
        would = observation.as_would(policy, subject, rehearsed)
        if first is not None and earlier is not None:
            again = observation.go_again(
                tx, policy, request, caller, first, earlier, would, self.now
            )
            if again is not None:
                return self._decide(again, would)
        return self._answer(request, caller, ticket_id, earlier, would)

    def _rehearse(
        self, request: Request, caller: Caller, ticket_id: str | None, earlier: Ticket | None
    ) -> Decision:
        """What the request would be told if the policy enforced all that it observes."""
        self._is_rehearsal = True
        try:
            return self._answer(request, caller, ticket_id, observation.stand_in(earlier))
        except AbortRequest as aborted:
            return aborted.decision
        except InvalidValueError as error:
            return invalid(str(error))
        finally:
            self._is_rehearsal = False

    def _answer(
        self,
        request: Request,
        caller: Caller,
        ticket_id: str | None,
        earlier: Ticket | None,
        would: Would | None = None,
    ) -> Decision:
        """Answers from the request's key if it is a retry, and decides it otherwise."""
        if isinstance(request, KeyedRequest):
            assert ticket_id is not None
            if earlier is None or not idempotency.is_retry(
                admission.as_first_sent(self.tx, request, earlier), earlier
            ):
                ticket = idempotency.file(
                    earlier.id if earlier else ticket_id, request, earlier, self.now
                )
                return self._decide(Submitted(request, caller, ticket, earlier is None), would)
            follow_up = request.on_retry()
            if follow_up is None or not reviews.is_caller(caller, earlier, earlier.executor):
                return earlier.replay()
            request = follow_up
        if isinstance(request, FollowUpRequest):
            return self._follow_up(request, caller, earlier, would)
        return self._decide(Submitted(request, caller, None))

    def _lock(self, request: Request, ticket: Ticket | None) -> Ticket | None:
        """Returns the ticket as it is once locked: a rival may have displaced it meanwhile."""
        if not self.tx.orders_locks or self.tx.is_read_only:
            return ticket
        locks = locks_of(request, self.policy)
        if ticket is None:
            self.tx.lock(locks)
            return None
        self.tx.lock([*locks, *locks_of(ticket.request, self.policy)])
        return tickets.find(self.tx, ticket.id) if self.tx.concurrent else ticket

    def _follow_up(
        self, request: FollowUpRequest, caller: Caller, ticket: Ticket | None, would: Would | None
    ) -> Decision:
        if ticket is None:
            raise AbortRequest(
                "error",
                "not_found",
                f"There is no request {request.subject}.",
                "Check the key. Someone else's request is named by `id`, as NAME:KEY.",
            )
        self._followed = ticket
        event = Submitted(request, caller, ticket)
        if request.handler is not None:
            return self._decide(event, would)
        if request.min_role == "reader":
            return answers.status(self.policy, caller, ticket)
        effects = Effects(self._load_context(event, self.now, request))
        outcome = answers.follow_up(effects, request, caller, ticket)
        if isinstance(outcome, Decision):
            return self._commit(effects, request, outcome)
        effects.context.event = outcome
        return self._commit(effects, request, self._step(effects, ticket.request))

    def _decide(self, event: Submitted, would: Would | None = None) -> Decision:
        request = event.request
        if not self._is_rehearsal:
            observation.note(self.policy, event, would)
        effects = Effects(self._load_context(event, self.now, request))
        refusal = admission.admit(self.tx, effects, event, any_claims=self.any_claims)
        decision = self._step(effects, request) if refusal is None else refusal
        return self._commit(effects, request, decision)

    def apply_deadline(self, ticket: Ticket) -> None:
        """Applies the deadline of a ticket that was read under its locks."""
        assert ticket.due is not None
        self.tx.lock(locks_of(ticket.request, self.policy))
        try:
            self._apply_deadline(ticket, ticket.due)
        except _STEP_FAULTS as error:
            raise DeadlineFailed(ticket.id) from error

    def _apply_deadline(self, ticket: Ticket, earliest: int) -> None:
        effects = Effects(self._load_context(Due(ticket), earliest))
        review = ticket.review
        if review is not None and review.basis == "ttl":
            # The instruction ends at this same instant, and that lets its ticket go on.
            effects.context.event = Rechecked(ticket)
        elif review is not None and earliest not in ticket.timers:
            others = [
                each for each in tickets.in_review(self.tx, review.id) if each.id != ticket.id
            ]
            verdict = reviews.time_out(effects, [ticket, *others], self.now)
            if verdict is None:
                self._commit(effects, None, ticket.decision)
                return
            effects.end_review(ticket, verdict)
            effects.context.event = Answered(ticket, verdict, review)
        self._commit(effects, None, self._step(effects, ticket.request))
        assert ticket.id in effects.touched, "a deadline that changes nothing would come for ever"

    def _load_context(self, event: Event, now: int, sent: Request | None = None) -> Context:
        """Loads what the policy's rules and gates will ask about."""
        tx, policy = self.tx, self.policy
        dry_run = sent is not None and sent.dry_run
        context = Context(policy, event, now, self.store_id, self.simulated, dry_run)
        context.is_rehearsal = self._is_rehearsal
        request = sent if event.ticket is None else event.ticket.request
        assert request is not None
        if request.min_role == "reader":
            context.read_standing = read_standing
            return context
        if (about := request.filed_under) is not None:
            context.marks = resources.load(tx, about)
            if request.governed and len(request.targets) > 1:
                context.other_marks = read_each(tx, resources.load, request.targets[1:])
            if request.has_precedent:
                context.precedent = resources.load_precedent(tx, policy, about)
        # A recheck may come of an instruction that this very transaction gave.
        if self._instructed or isinstance(event, Rechecked):
            context.instructions = gates.load_instructions(tx, now)
        if context.instructions or policy.calibrates:
            context.thresholds = timeouts.load(tx)
        return context

    def _step(self, effects: Effects, request: Request) -> Decision:
        handler = handler_of(request)
        decision = handler.step(effects, handler.load(self.tx, effects.context))
        for ticket_id, refused_id in effects.repeats.items():
            ticket = effects.touched.get(ticket_id)
            if ticket is not None and ticket.review is not None and refused_id != ticket_id:
                refused = effects.touched.get(refused_id) or tickets.find(self.tx, refused_id)
                ticket.earlier = (refused and refused.as_earlier()) or ticket.earlier
        if decision is not None:
            return decision
        assert effects.context.event.ticket is not None
        return effects.context.event.ticket.decision

    def _commit(self, effects: Effects, request: Request | None, decision: Decision) -> Decision:
        """Saves a step's effects, then those of each recheck that it asked for."""
        if decision.policy_version is None:
            decision.policy_version = self.policy.version
        if effects.context.dry_run or self._is_rehearsal:
            return decision
        self._save(effects, request, decision)
        if not (effects.rechecks or effects.calibration_samples):
            return decision
        again = deque(effects.rechecks)
        for ticket_id in self._take_each(again):
            found = tickets.find(self.tx, ticket_id)
            ticket = found and self._lock(found.request, found)
            if ticket is not None and ticket.is_open:
                later = Effects(self._load_context(Rechecked(ticket), effects.context.now))
                self._step(later, ticket.request)
                self._save(later, None, None)
                again.extend(later.rechecks)
                for subject, calibration_samples in later.calibration_samples.items():
                    effects.calibration_samples.setdefault(subject, []).extend(calibration_samples)
                if ticket.id == decision.id and ticket.id in later.touched:
                    decision = ticket.decision
        # Samples are saved together, since lifting one instruction can end thousands of waits.
        if effects.calibration_samples:
            self.entries += journal.learn(
                self.tx,
                effects.calibration_samples,
                effects.context.now,
                effects.context.policy.version,
            )
        return decision

    def _take_each(self, rechecks: deque[str | Search]) -> Iterator[str]:
        while rechecks:
            first = rechecks.popleft()
            yield from [first] if isinstance(first, str) else first(self.tx)

    def _save(self, effects: Effects, request: Request | None, decision: Decision | None) -> None:
        if self.tx.is_read_only and (effects.changes or effects.notes):
            # A read has worked out something worth keeping, so it starts again as a write.
            raise OutOfOrder(())
        journal.save(self.tx, effects)
        if self._is_shared:
            self._note_saved(effects)
        self.entries += journal.entries_for(effects, request, decision)
        for change in effects.changes:
            if isinstance(change, Notice):
                self.notified.add(change.target)

    def _note_saved(self, effects: Effects) -> None:
        for ticket in effects.touched.values():
            self.saved.add(ticket.id)
            if (due := ticket.due) is not None and due < self.soonest_saved:
                self.soonest_saved = due
            if ticket.request.filed_under == ALL_INSTRUCTIONS:
                self._head = None
        if not self.any_claims and any(isinstance(each, holdings.Put) for each in effects.changes):
            self._head = None

    def log_denial(self, request: Request, decision: Decision) -> None:
        """Logs a write that was refused before it had a ticket."""
        request = admission.seal(self.tx, request, decision.id)
        caller = Caller(request.caller, request.person is not None, None)
        effects = Effects(Context(self.policy, Submitted(request, caller, None), self.now, ""))
        subjects = [request.filed_under] if request.filed_under else []
        if isinstance(request, FollowUpRequest) and (
            named := tickets.find(self.tx, request.subject)
        ):
            subjects = [*tickets.subjects(named)]
        effects.log(request.op, subjects)
        self.entries += journal.entries_for(effects, request, decision)


def _stuck(ticket: Ticket) -> AbortRequest:
    return AbortRequest(
        "error",
        "wrong_state",
        f"{ticket.id} is past its deadline, which a fault in rightofway has kept from applying.",
        "Cancel it, or `finish` it if it has begun, and report the fault.",
    )
