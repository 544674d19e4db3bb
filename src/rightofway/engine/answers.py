"""Follow-ups that any ticket takes: who may see, answer or cancel it, and what results."""

from __future__ import annotations

from decimal import Decimal

import msgspec

from rightofway.policy.model import Caller, Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import AbortRequest, Decision
from rightofway.protocol.reviews import AnswerRequest, ApproveRequest, CancelRequest, RejectRequest
from rightofway.state import gates, lowered, reviews
from rightofway.state.context import Answered
from rightofway.state.effects import Effects
from rightofway.state.tickets import Review, Ticket


def has_part(policy: Policy, caller: Caller, ticket: Ticket) -> bool:
    """Whether the caller is the ticket's author or executor, or may answer its review."""
    is_own = any(reviews.is_caller(caller, ticket, n) for n in (ticket.author, ticket.executor))
    return is_own or reviews.may_answer(policy, caller, ticket)


def status(policy: Policy, caller: Caller, ticket: Ticket) -> Decision:
    if caller.is_person or has_part(policy, caller, ticket):
        return ticket.decision
    return without_values(ticket.decision)


def without_values(decision: Decision) -> Decision:
    """What an agent may see of someone else's request."""
    return msgspec.structs.replace(decision, result=None, provider_key=None)


def follow_up(
    effects: Effects, request: Request, caller: Caller, ticket: Ticket
) -> Answered | Decision:
    """The event for the ticket's handler, or the caller's answer if the handler has no part."""
    if isinstance(request, CancelRequest):
        return _cancel(request, caller, ticket)
    assert isinstance(request, AnswerRequest)
    return _answer(effects, request, caller, ticket)


def _cancel(request: CancelRequest, caller: Caller, ticket: Ticket) -> Answered | Decision:
    if not (caller.is_person or reviews.is_caller(caller, ticket, ticket.author)):
        message = f"Only {ticket.author} or a person may cancel {ticket.id}."
        raise AbortRequest(
            "denied", "not_allowed", message, "Ask one of them, or `defer` its resource."
        )
    if ticket.has_begun or ticket.took_effect:
        raise AbortRequest(
            "error",
            "wrong_state",
            f"{ticket.id} is {ticket.status}, and what has begun cannot be cancelled.",
            "Once its outcome is known, `finish` it. An admin can `reverse` a done payment.",
        )
    if ticket.status in ("rejected", "cancelled"):
        return ticket.replay()
    return Answered(ticket, "cancelled", ticket.review, caller, request.reason)


def _answer(
    effects: Effects, request: AnswerRequest, caller: Caller, ticket: Ticket
) -> Answered | Decision:
    """Applies an approval or a rejection. Returns a `Decision` if that ends no review."""
    policy, review = effects.context.policy, ticket.review
    reviews.check_names_review(effects.context, request)
    if review is None:
        return msgspec.structs.replace(status(policy, caller, ticket), replayed=True)
    if review.type == "unknown":
        raise AbortRequest(
            "error",
            "wrong_state",
            f"The outcome of {ticket.id} is unknown, and a yes or no does not settle that.",
            "Find out what happened, then `finish` it as done or failed (`rightofway resolve`).",
        )
    if not reviews.is_answerer(policy, caller, ticket):
        is_party = not caller.is_person and caller.name in review.parties
        raise AbortRequest(
            "denied",
            "not_allowed",
            f"{caller.name} may not answer this review{': it is a party to it' * is_party}.",
            f"Ask {reviews.answerers(policy, ticket)}.",
        )
    if _serves_self(policy, request, caller, ticket):
        raise AbortRequest(
            "denied",
            "not_allowed",
            f"{caller.name} may not {request.op} {ticket.id}: nobody decides for their own "
            f"request, unless the queue {review.queue} has `self_approval: true`.",
            f"Ask {reviews.answerers(policy, ticket)}, or `cancel` your own request.",
        )
    reviews.check_pinned(request, ticket)
    if isinstance(request, ApproveRequest):
        return _sign(effects, request, caller, ticket, review)
    assert isinstance(request, RejectRequest)
    effects.end_review(ticket, "rejected", caller.name)
    return Answered(ticket, "rejected", review, caller, request.reason, is_for_all=request.all)


def _sign(
    effects: Effects, request: ApproveRequest, caller: Caller, ticket: Ticket, review: Review
) -> Answered | Decision:
    """Adds a signature. Each signer allows at most some amount, so the lowest is approved."""
    policy, was_lowered_to = effects.context.policy, review.lowered_to
    if request.amount is not None and (amount := lowered.check(ticket, request.amount)):
        review.lowered_to = min(amount, was_lowered_to or amount, key=Decimal)
        if caller.is_person and ticket.request.person is None:
            lowered.remember(effects.context, ticket, review.lowered_to)
    # A signature counts only while the active policy still lets its signer answer.
    signed = [name for name in review.signed if _still_answers(policy, name, ticket)]
    # Where the policy lists no people, any name is one, and Dana is not someone other than dana.
    is_repeat = caller.name.casefold() in map(str.casefold, signed)
    review.signed = signed if is_repeat else [*signed, caller.name]
    if not (is_repeat or caller.is_person):
        review.signed_as_agent = [*review.signed_as_agent, caller.name]
    missing = reviews.signatures(policy, review) - len(review.signed)
    if missing <= 0:
        effects.end_review(ticket, "approved", caller.name)
        gates.vouch(ticket, review, caller.name)
        return Answered(ticket, "approved", review, caller, request.reason, review.lowered_to)
    if is_repeat and review.lowered_to == was_lowered_to:
        return ticket.replay()
    effects.log_review(ticket, review, "signed", caller.name)
    at_most = f" at most {review.lowered_to}" if review.lowered_to else ""
    ticket.decision.next = (
        f"{', '.join(review.signed)} approved{at_most}. {missing} more must approve."
    )
    return ticket.decision


def _serves_self(policy: Policy, request: AnswerRequest, caller: Caller, ticket: Ticket) -> bool:
    """Rejecting the other side of a tie lets one's own go, just as approving it would."""
    review = ticket.review
    if isinstance(request, ApproveRequest):
        return reviews.is_self_approval(policy, caller, ticket)
    if isinstance(request, RejectRequest) and request.all:
        return False
    if review is None or review.type != "tie" or policy.queue(review.queue).self_approval:
        return False
    return any(rival.person == caller.name for rival in ticket.decision.rivals or ()) and (
        ticket.request.person != caller.name and not review.fields
    )


def _still_answers(policy: Policy, name: str, ticket: Ticket) -> bool:
    return any(
        reviews.is_answerer(policy, caller, ticket)
        and not reviews.is_self_approval(policy, caller, ticket)
        for caller in (policy.identify(None, name), policy.identify(name, None))
        if caller is not None
    )
