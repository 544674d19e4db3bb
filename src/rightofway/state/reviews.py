"""Reviews: opening one, who may answer it, and what its deadline does."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any, Literal

import msgspec

from rightofway.policy.gates import (
    FOR_PEOPLE,
    SINGLE_WRITER,
    Gate,
    answering_queue,
    named_answerers,
)
from rightofway.policy.ladder import Comparison
from rightofway.policy.model import Caller, Policy
from rightofway.policy.queues import ENDINGS
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import AbortRequest, ReviewRef
from rightofway.protocol.reviews import AnswerRequest
from rightofway.state import proposals, timeouts
from rightofway.state.context import Answered, Context, ReviewOutcome
from rightofway.state.effects import Effects, subject_of
from rightofway.state.outbox import Notice, Occasion
from rightofway.state.resources import REFUSED
from rightofway.state.tickets import ListedGate, Review, Ticket
from rightofway.values import names
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import to_json
from rightofway.values.text import listing
from rightofway.values.times import DAY, format_time

WAIT = "Wait for the answer: ask for `status`, or send the same request again."


def draft(
    context: Context,
    ticket: Ticket,
    type: Literal["tie", "gate", "unknown"],
    rule: str,
    queue: str,
    question: str,
    *,
    usual: int | None = None,
    **settings: Any,
) -> Review:
    """A new review, not yet attached. `usual` is the timeout where the queue sets none."""
    ticket.reviews_opened += 1
    seed = f"{context.store_id}|{ticket.id}|{ticket.reviews_opened}"
    review = Review(
        id="r-" + sha256(seed.encode()).hexdigest()[:12],
        type=type,
        rule=rule,
        question=question,
        queue=queue,
        opened=context.now,
        urgency=ticket.request.urgency,
        **{"gate": rule, "since": context.now, "parties": parties([ticket]), **settings},
    )
    if type != "unknown":
        schedule(context, review, usual)
    return review


def draft_tie(
    context: Context, ticket: Ticket, tie: Comparison, question: str, **settings: Any
) -> Review:
    rung = tie.rung
    queue, stopped = rung.queue or "", tie.stopped_at.id
    return draft(
        context,
        ticket,
        "tie",
        rung.id,
        queue,
        question,
        usual=rung.timeout,
        rung=stopped,
        **settings,
    )


def parties(tickets: Iterable[Ticket]) -> list[str]:
    return sorted({name for ticket in tickets for name in (ticket.author, ticket.executor)})


def schedule(context: Context, review: Review, usual: int | None = None) -> None:
    """Sets the deadline from the review's queue."""
    queue = context.policy.queue(review.queue)
    timeout = queue.timeout or usual or queue.usual or DAY
    if timeout == "calibrated":
        threshold = context.thresholds.get(subject_of(review), timeouts.DEFAULT)
        review.timeout, review.basis = threshold.length, threshold.basis
    else:
        review.timeout, review.basis = None if timeout == "never" else int(timeout), "policy"
    review.deadline = None if review.timeout is None else review.since + review.timeout
    hasten(context, review)


def hasten(context: Context, review: Review) -> None:
    """Brings the deadline forward, if the queue gives the review's urgency a shorter timeout."""
    timeout = context.policy.queue(review.queue).urgent_timeout(review.urgency)
    if timeout is not None and (review.timeout is None or timeout < review.timeout):
        review.timeout, review.basis, review.deadline = timeout, "urgency", review.since + timeout


def keep_clock(review: Review, earlier: Review) -> None:
    """Copies an earlier review's deadline, so that newcomers cannot put it off for ever."""
    for field in ("queue", "opened", "since", "timeout", "deadline", "basis", "overdue"):
        setattr(review, field, getattr(earlier, field))


def attach(effects: Effects, ticket: Ticket, review: Review, what: str = "opened") -> None:
    """Puts a ticket in a review, or updates its copy. It does not change the ticket's status."""
    if ticket.review is not None and ticket.review.id != review.id:
        effects.end_review(ticket, "withdrawn")
    own = ticket.review or review
    ticket.review = msgspec.structs.replace(
        review,
        signed=own.signed if ticket.review and what != "escalated" else [],
        signed_as_agent=own.signed_as_agent,
        lowered_to=own.lowered_to,
        listed=own.listed,
    )
    ticket.waited_on = subject_of(review)
    ticket.decision.review = reference(review)
    effects.log_review(ticket, review, what)


def reference(review: Review) -> ReviewRef:
    deadline = None if review.deadline is None else format_time(review.deadline)
    return ReviewRef(id=review.id, queue=review.queue, deadline=deadline, basis=review.basis)


def notify(
    effects: Effects,
    ticket: Ticket,
    review: Review,
    occasion: Occasion,
    others: Sequence[Ticket] = (),
) -> None:
    """Leaves a notice for each target. `others` are the other requests of a review that ends."""
    from rightofway.policy import queues

    for target in queues.targets_of([effects.context.policy.queue(review.queue)]):
        ids = to_json([other.id for other in others])
        effects.save(
            Notice(effects.context.now, occasion, review.queue, review.id, ticket.id, ids, target)
        )


def on_timeout(policy: Policy, review: Review, members: Sequence[Ticket]) -> str:
    """`expire`, `wait`, `proceed` or the next queue's name."""
    then, request = policy.queue(review.queue).on_timeout, members[0].request
    if (review.type == "gate" and then not in ENDINGS) or is_stranded(policy, request, review):
        return answering_queue(policy, request, _gate_in(then, review)) or "expire"
    if then == "proceed":
        return "proceed" if proposals.taken_on_silence(policy, review, members) else "wait"
    return then


def is_stranded(policy: Policy, request: Request, review: Review) -> bool:
    """Whether a new policy has left a person's request in a queue that too few others answer."""
    gate = _gate_in(review.queue, review)
    return review.type == "gate" and answering_queue(policy, request, gate) != review.queue


def _gate_in(queue: str, review: Review) -> Gate:
    return Gate(review.rule, review.question, queue, review.gate)


def time_out(effects: Effects, members: Sequence[Ticket], present: int) -> ReviewOutcome | None:
    """Applies the deadline of the review that `members` share. None if the review stays open.

    `present` is the real time, so that a long silence makes one reminder and not thousands.
    """
    context = effects.context
    review = members[0].review
    assert review is not None and review.deadline is not None
    then = on_timeout(context.policy, review, members)
    if then in ("expire", "proceed"):
        notify(
            effects, members[0], review, "expired" if then == "expire" else "proceeded", members[1:]
        )
        return "expired" if then == "expire" else "proceed"
    occasion: Occasion = "reminder" if then in ENDINGS else "escalated"
    if occasion == "reminder":
        every = review.timeout or DAY
        review.deadline += ((present - review.deadline) // every + 1) * every
        review.overdue = True
        # The review may stay open for ever, and must not be left out of the percentile meanwhile.
        effects.count_wait(review, "unanswered", present)
    else:
        effects.count_wait(review, "unanswered")
        review.queue, review.since, review.overdue = then, context.now, False
        schedule(context, review)
    for ticket in members:
        attach(effects, ticket, review, occasion)
    notify(effects, members[0], review, occasion)
    return None


def signatures(policy: Policy, review: Review) -> int:
    is_one_voice = review.type == "unknown" or review.gate == SINGLE_WRITER
    return 1 if is_one_voice else policy.queue(review.queue).signatures


def _named(policy: Policy, ticket: Ticket, review: Review) -> list[str] | None:
    account = ticket.money.account if ticket.money else None
    return named_answerers(policy, review.gate, review.queue, account)


def may_answer(policy: Policy, caller: Caller, ticket: Ticket) -> bool:
    """Whether the review is the caller's to answer. A tie is, even where one side is their own."""
    review = ticket.review
    if review is None or not is_answerer(policy, caller, ticket):
        return False
    return review.type == "tie" or not is_self_approval(policy, caller, ticket)


def is_self_approval(policy: Policy, caller: Caller, ticket: Ticket) -> bool:
    """Whether the caller's yes would be to their own request, in a queue that forbids that."""
    review = ticket.review
    if review is None or review.type == "unknown" or policy.queue(review.queue).self_approval:
        return False
    # Where the policy lists no people, any name is one, and Dana is not someone other than dana.
    return caller.is_person and caller.name.casefold() == (ticket.request.person or "").casefold()


def is_answerer(policy: Policy, caller: Caller, ticket: Ticket) -> bool:
    """Whether the policy names the caller for the ticket's review."""
    review = ticket.review
    if review is None or caller.is_viewer:
        return False
    if review.type == "unknown":
        return caller.is_admin or is_caller(caller, ticket, ticket.executor)
    named = _named(policy, ticket, review)
    is_named = names.first_match(caller.name, named or ()) is not None
    if review.gate == SINGLE_WRITER and named is not None:
        # A party too: a new policy version may have made the author the only writer.
        return is_named and not caller.is_person
    if caller.is_person:
        return named is None or is_named or caller.name == review.instructor
    if caller.name in review.parties or review.rule in FOR_PEOPLE:
        return False
    return caller.name == review.instructor or (is_named and policy.names_an_agent(caller.name))


def may_sign(policy: Policy, caller: Caller, ticket: Ticket, review: Review) -> bool:
    """Whether the caller's yes would count in a review, which the ticket need not be in yet."""
    asking = msgspec.structs.replace(ticket, review=review)
    return is_answerer(policy, caller, asking) and not is_self_approval(policy, caller, asking)


def may_sign_later(policy: Policy, caller: Caller, ticket: Ticket, gate: ListedGate) -> bool:
    """Whether the caller's yes would count for one of the ticket's later gates."""
    review = Review(
        id="",
        type="gate",
        rule=gate.rule,
        gate=gate.token,
        question=gate.reason,
        queue=gate.queue,
        opened=0,
        since=0,
        parties=parties([ticket]),
        instructor=gate.instructor,
    )
    return may_sign(policy, caller, ticket, review)


def check_pinned(request: AnswerRequest, ticket: Ticket) -> None:
    """Refuses an answer to any review but the one that the ticket is in."""
    if ticket.review is None or request.review not in (None, ticket.review.id):
        raise AbortRequest(
            "error",
            "wrong_state",
            f"{ticket.id} is no longer in the review that you answered: the question has changed.",
            "Read it again in `inbox`, and answer what is there now.",
        )


def check_names_review(context: Context, request: AnswerRequest) -> None:
    if request.review is None and not context.simulated:
        raise InvalidValueError(
            f"`{request.op}` needs `review`: the id of the review that you read, from `inbox`."
        )


def is_caller(caller: Caller, ticket: Ticket, name: str) -> bool:
    """Whether the caller is the ticket's author or executor of that name, and no namesake."""
    is_person = name == ticket.request.person
    return caller.name == name and caller.is_person == is_person


def answerers(policy: Policy, ticket: Ticket) -> str:
    """Who may answer, in words."""
    review = ticket.review
    assert review is not None
    if review.type == "unknown":
        return f"{ticket.executor} or an admin"
    named = _named(policy, ticket, review)
    author = None if policy.queue(review.queue).self_approval else ticket.request.person
    anyone = "an approver or admin" if author is None else "another approver or admin"
    who = [anyone] if named is None else [name for name in named if name != author]
    if review.instructor is not None:
        who = list(dict.fromkeys([review.instructor, *who]))
    return listing(who, "or") or "nobody"


def add_approvers(ticket: Ticket, approvers: Iterable[str]) -> None:
    ticket.decision.approvers = [*dict.fromkeys([*(ticket.decision.approvers or ()), *approvers])]


def pass_gate(effects: Effects, ticket: Ticket, review: Review, verdict: ReviewOutcome) -> None:
    """Gets the ticket past what its review asked about."""
    if review.type == "gate":
        ticket.passed.append(review.gate)
    if verdict == "approved":
        add_approvers(ticket, review.signed)
    ticket.grant_rule = "approved" if verdict == "approved" else "timeout"
    effects.touch(ticket)


def refuse(effects: Effects, ticket: Ticket, answer: Answered, refusals: Iterable[str]) -> None:
    """Ends a ticket that was rejected, cancelled or left unanswered.

    `refusals` name what a person's no covers, for `gates.clear` to be told of in future.
    """
    by = answer.by
    if by is None:
        waited = f" in the queue {answer.review.queue}" if answer.review else ""
        message = f"Nobody answered its review{waited} in time."
        next = "Send it again if it is still needed."
        if answer.review and is_stranded(effects.context.policy, ticket.request, answer.review):
            message = f"The policy has changed, and too few others may answer its review{waited}."
        if answer.review and answer.review.instructor:
            next = f"Send it again once {answer.review.instructor}'s instruction is lifted."
        effects.move(ticket, "expired", "timeout", message, next)
        effects.write_off(ticket)
        return
    because = f": {answer.reason}" if answer.reason else "."
    message = f"{by.name} {answer.verdict} it{because}"
    if answer.verdict == "cancelled" or answer.review is None:
        effects.move(ticket, "cancelled", "cancelled", message, "Do not carry it out.")
    else:
        next = f"Do not carry it out or retry. Ask {by.name} what should change."
        effects.move(ticket, "rejected", answer.review.rule, message, next)
        effects.write_off(ticket)
    if by.is_person and ticket.request.person is None:
        for name in refusals:
            for marks in effects.context.every_marks():
                marks.add(REFUSED + name, 1, ticket.id)


def conclude(effects: Effects, answer: Answered, refusals: Iterable[str]) -> bool:
    """Applies an answer to its own ticket. True if the ticket goes on."""
    if answer.review is not None and answer.verdict in ("approved", "proceed"):
        pass_gate(effects, answer.ticket, answer.review, answer.verdict)
        return True
    refuse(effects, answer.ticket, answer, refusals)
    return False
