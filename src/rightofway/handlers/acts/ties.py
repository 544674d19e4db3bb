"""Keeps one review for each group of tied acts, and applies the answers to reviews of acts."""

from __future__ import annotations

from rightofway.handlers.acts import funds, twins
from rightofway.handlers.acts.contest import lose
from rightofway.handlers.acts.decide import advance, gates_ahead, refused_before
from rightofway.handlers.acts.peers import TieMap
from rightofway.handlers.acts.state import ActState, describe, is_deferral, refusal_name, write_up
from rightofway.policy.gates import SINGLE_WRITER
from rightofway.policy.model import Caller
from rightofway.protocol.acts import ContendingRequest
from rightofway.protocol.decisions import AbortRequest
from rightofway.protocol.reviews import RecommendRequest
from rightofway.protocol.writeups import tie_question
from rightofway.state import gates, proposals, reviews, ties
from rightofway.state.context import Answered
from rightofway.state.effects import Effects
from rightofway.state.tickets import Review, Ticket
from rightofway.state.ties import PICKED
from rightofway.values import limits

# In `notes`: no person had refused anything like this ticket when its tie began.
_UNREFUSED = "unrefused"


def _in_tie(ticket: Ticket) -> bool:
    return ticket.review is not None and ticket.review.type == "tie"


def regroup(effects: Effects, state: ActState) -> None:
    """Puts tied tickets in shared reviews, and advances those that are no longer tied."""
    if len(state.tickets) == 1 and state.tickets[0].review is None:
        return
    for ticket in state.tickets:
        if _in_tie(ticket) and not state.is_tied(ticket):
            effects.end_review(ticket, "withdrawn")
            advance(effects, state, ticket)
    tied = TieMap(state)
    for group in tied.groups():
        _hold(effects, state, group, tied)


def _hold(effects: Effects, state: ActState, group: list[Ticket], tied: TieMap) -> None:
    tie = effects.context.policy.ladder_of(group[0].request).highest(tied.verdicts(group))
    earlier = [each.review for each in group if each.review and each.review.type == "tie"]
    earlier = [review for review in earlier if review.rule == tie.rung.id]
    if ties.share_one_review(group, earlier):
        return

    question = tie_question([member.request for member in group])
    review = reviews.draft_tie(
        effects.context, group[0], tie, question, parties=reviews.parties(group), may_proceed=True
    )
    for member in group:
        if not _in_tie(member):
            member.notes[_UNREFUSED] = refused_before(state, member) is None
    deferrals = {member.id for member in group if is_deferral(member)}
    ties.hold(
        effects,
        group,
        review,
        earlier,
        rivals_of=tied.rivals,
        standing=deferrals,
    )
    ids = {member.id for member in group}
    for member in group:
        if member.id not in deferrals:
            later = twins.ahead(state, member, ids) + gates_ahead(effects, state, member)
            gates.list_later(member, later)


def recommend(
    effects: Effects, state: ActState, ticket: Ticket, request: RecommendRequest, caller: Caller
) -> None:
    """Makes a ticket the default of its tie. A newcomer makes a new review, which has none."""
    policy, review = effects.context.policy, ticket.review
    reviews.check_names_review(effects.context, request)
    if review is None or review.type != "tie" or not isinstance(ticket.request, ContendingRequest):
        message = f"{ticket.id} is not in a tie of acts or proposals, so it cannot be a default."
        raise AbortRequest("error", "wrong_state", message, "Approve or reject it instead.")
    is_manager = caller.name == policy.spec.escalation.manager and not caller.is_person
    is_neutral_manager = is_manager and caller.name not in review.parties
    if not (is_neutral_manager or reviews.may_sign(policy, caller, ticket, review)):
        message = f"{caller.name} may not name the default of this review."
        next = f"Ask {reviews.answerers(policy, ticket)}."
        raise AbortRequest("denied", "not_allowed", message, next)
    reviews.check_pinned(request, ticket)
    because = f": {request.reason}" if request.reason else ""
    default = proposals.approval_of(ticket.id, f"{caller.name} recommends it{because}", caller.name)
    for member in _members(state, ticket, review):
        assert member.review is not None
        member.review.default = default
        effects.touch(member, default=ticket.id)


def _members(state: ActState, ticket: Ticket, review: Review) -> list[Ticket]:
    return [
        each
        for each in state.tickets
        if each is ticket or (each.review and each.review.id == review.id)
    ]


def answer(effects: Effects, state: ActState, event: Answered) -> None:
    ticket, review = event.ticket, event.review
    if review is not None and review.type == "tie" and event.verdict != "cancelled":
        _answer_tie(effects, state, event, review)
    elif reviews.conclude(effects, event, [refusal_name(ticket)]):
        if review is not None and review.gate == SINGLE_WRITER and event.by is not None:
            ticket.decision.executor = event.by.name
        if event.lowered_to is not None:
            funds.lower(effects, state, ticket, event.lowered_to)
        advance(effects, state, ticket)
    else:
        funds.release(effects, ticket)


def _refuse(effects: Effects, ticket: Ticket, event: Answered) -> None:
    reviews.refuse(effects, ticket, event, [refusal_name(ticket)])
    funds.release(effects, ticket)


def _answer_tie(effects: Effects, state: ActState, event: Answered, review: Review) -> None:
    members = _members(state, event.ticket, review)
    if event.verdict == "expired" or event.is_for_all:
        for member in members:
            effects.end_review(member, event.verdict, event.by and event.by.name)
            if not is_deferral(member):
                _refuse(effects, member, event)
    elif event.verdict == "rejected":
        _reject(effects, state, event)
    elif event.verdict == "approved":
        _pick(effects, state, event.ticket, event, review)
    else:
        winner = proposals.taken_on_silence(effects.context.policy, review, members)
        assert winner is not None, "a review with no such side waits"
        _pick(effects, state, winner, event, review)


def _reject(effects: Effects, state: ActState, event: Answered) -> None:
    ticket = event.ticket
    if is_deferral(ticket):
        raise AbortRequest(
            "error",
            "wrong_state",
            "A deferral stands until it ends or is cancelled, so it cannot be rejected.",
            "Approve the act that should go past it, or cancel the deferral.",
        )
    rivals = [meeting.rival for meeting in state.ties(ticket)]
    _refuse(effects, ticket, event)
    ticket.decision.rivals = [rival.as_rival() for rival in rivals[: limits.RIVALS_LISTED]]
    for rival in rivals:
        if not state.is_tied(rival):
            rival.grant_rule = PICKED
            if event.by is not None and not is_deferral(rival):
                reviews.add_approvers(rival, [event.by.name])
                effects.touch(rival, released={"by": event.by.name, "rejected": ticket.id})
            _mark_picked(effects, rival, by_person=False)
            ticket.decision.writeup = write_up(rival, ticket, ticket.decision.rule)


def _pick(
    effects: Effects, state: ActState, winner: Ticket, event: Answered, review: Review
) -> None:
    by = event.by
    rivals = [meeting.rival for meeting in state.ties(winner)]
    if by is None:
        # Silence lets only this side go, and not one whose own rival merely lost to it.
        rivals = [each for each in _members(state, event.ticket, review) if each is not winner]
    effects.end_review(winner, event.verdict, by and by.name)
    reviews.pass_gate(effects, winner, review, event.verdict)
    _mark_picked(effects, winner, by_person=by is not None and by.is_person)
    reason = f"{describe(winner)} was chosen" + (f" ({event.reason})" if event.reason else ".")
    for rival in rivals:
        rival.picked = False
        if is_deferral(rival):
            effects.touch(rival)
        elif by is None:
            lose(effects, state, rival, [winner], "timeout")
        else:
            effects.end_review(rival, "rejected", by.name)
            _refuse(effects, rival, Answered(rival, "rejected", review, by, reason))
            rival.decision.rivals = [winner.as_rival()]
            rival.decision.writeup = write_up(winner, rival, review.rule)
    if event.lowered_to is not None:
        funds.lower(effects, state, winner, event.lowered_to)
    advance(effects, state, winner)


def _mark_picked(effects: Effects, ticket: Ticket, *, by_person: bool) -> None:
    ticket.picked = True
    was_unrefused = bool(ticket.notes.get(_UNREFUSED))
    ties.pass_earlier_refusal(ticket, by_person=by_person, was_unrefused=was_unrefused)
    effects.touch(ticket)
