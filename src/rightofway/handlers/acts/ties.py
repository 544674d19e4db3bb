"""Ties: keeping one review for each group of tied rivals, and applying answers."""

from __future__ import annotations

from collections.abc import Iterator

from rightofway.handlers.acts import funds
from rightofway.handlers.acts.advancing import advance, lose, refused_before
from rightofway.handlers.acts.contest import (
    PICKED,
    ActState,
    Matchup,
    describe,
    is_deferral,
    refusal_name,
    write_up,
)
from rightofway.policy.gates import REFUSED_BEFORE, SINGLE_WRITER
from rightofway.protocol.decisions import AbortRequest
from rightofway.protocol.writeups import tie_question
from rightofway.state import handoff, reviews
from rightofway.state.context import Answered
from rightofway.state.tickets import Review, Ticket
from rightofway.values import limits

# In `notes`: no person had refused anything like this ticket when its tie began.
_UNREFUSED = "unrefused"


def _in_tie(ticket: Ticket) -> bool:
    return ticket.review is not None and ticket.review.type == "tie"


def regroup(contest: ActState) -> None:
    """Ends each step: those who are tied share a review, and those no longer tied go on."""
    if len(contest.tickets) == 1 and contest.tickets[0].review is None:
        return
    for ticket in contest.tickets:
        if _in_tie(ticket) and not contest.is_tied(ticket):
            contest.turn.end_review(ticket, "withdrawn")
            advance(contest, ticket)
    waiting = (t for t in contest.tickets if t.contending and t.is_open and not t.has_begun)
    ties = {ticket.id: found for ticket in waiting if (found := contest.ties(ticket))}
    for group in _groups(contest, ties):
        _hold(contest, group, ties)


def _groups(contest: ActState, ties: dict[str, list[Matchup]]) -> Iterator[list[Ticket]]:
    """The sets of tickets that ties connect, each in order of id."""
    seen: set[str] = set()
    for ticket in contest.tickets:
        if ticket.id in ties and ticket.id not in seen:
            seen.add(ticket.id)
            group = [ticket]
            for member in group:
                fresh = [each.rival for each in ties[member.id] if each.rival.id not in seen]
                seen.update(rival.id for rival in fresh)
                group.extend(fresh)
            yield sorted(group, key=lambda member: member.id)


def _hold(contest: ActState, group: list[Ticket], ties: dict[str, list[Matchup]]) -> None:
    turn = contest.turn
    ladder = turn.policy.ladder_of(group[0].request)
    tie = ladder.highest(meeting.verdict for member in group for meeting in ties[member.id])
    asked = [each.review for each in group if each.review and each.review.type == "tie"]
    asked = [review for review in asked if review.rule == tie.rung.id]
    if len(asked) == len(group) and len({review.id for review in asked}) == 1:
        return

    # A newcomer makes it a new question, so an answer to the old one must not count.
    question = tie_question([member.request for member in group])
    review = reviews.draft_tie(
        turn, group[0], tie, question, parties=reviews.parties(group), may_proceed=True
    )
    if asked:
        reviews.keep_clock(review, min(asked, key=lambda earlier: earlier.opened))
    for member in group:
        if not _in_tie(member):
            member.notes[_UNREFUSED] = refused_before(contest, member) is None
        if not is_deferral(member):
            rivals = [each.rival.as_rival() for each in ties[member.id][: limits.RIVALS_LISTED]]
            turn.move(member, "pending", tie.rung.id, question, reviews.WAIT, rivals=rivals)
        reviews.attach(turn, member, review)
    reviews.notify(turn, group[0], review, "opened")


def answer(contest: ActState, event: Answered) -> None:
    ticket, review, turn = event.ticket, event.review, contest.turn
    if review is not None and review.type == "tie" and event.verdict != "cancelled":
        _answer_tie(contest, event, review)
    elif reviews.conclude(turn, event, [refusal_name(ticket)]):
        if review is not None and review.gate == SINGLE_WRITER and event.by is not None:
            ticket.decision.executor = event.by.name
        advance(contest, ticket)
    else:
        funds.release(turn, ticket)


def _refuse(contest: ActState, ticket: Ticket, event: Answered) -> None:
    reviews.refuse(contest.turn, ticket, event, [refusal_name(ticket)])
    funds.release(contest.turn, ticket)


def _answer_tie(contest: ActState, event: Answered, review: Review) -> None:
    ticket = event.ticket
    members = [
        each
        for each in contest.tickets
        if each is ticket or (each.review and each.review.id == review.id)
    ]
    if event.verdict == "expired":
        for member in members:
            contest.turn.end_review(member, "expired")
            if not is_deferral(member):
                _refuse(contest, member, event)
    elif event.verdict == "rejected":
        _reject(contest, event)
    else:
        winner = ticket if event.verdict == "approved" else handoff.default_pick(members)
        _pick(contest, winner, event, review)


def _reject(contest: ActState, event: Answered) -> None:
    ticket = event.ticket
    if is_deferral(ticket):
        raise AbortRequest(
            "error",
            "wrong_state",
            "A deferral stands until it ends or is cancelled, so it cannot be rejected.",
            "Approve the act that should go past it, or cancel the deferral.",
        )
    rivals = [meeting.rival for meeting in contest.ties(ticket)]
    _refuse(contest, ticket, event)
    ticket.decision.rivals = [rival.as_rival() for rival in rivals[: limits.RIVALS_LISTED]]
    for rival in rivals:
        if not contest.is_tied(rival):
            rival.grant_rule = PICKED
            _mark_picked(contest, rival, by_person=False)
            ticket.decision.writeup = write_up(rival, ticket, ticket.decision.rule)


def _pick(contest: ActState, winner: Ticket, event: Answered, review: Review) -> None:
    turn, by = contest.turn, event.by
    rivals = [meeting.rival for meeting in contest.ties(winner)]
    turn.end_review(winner, event.verdict, by and by.name)
    reviews.pass_gate(turn, winner, review, event.verdict)
    _mark_picked(contest, winner, by_person=by is not None and by.is_person)
    reason = f"{describe(winner)} was chosen" + (f" ({event.reason})" if event.reason else ".")
    for rival in rivals:
        rival.picked = False
        if is_deferral(rival):
            turn.touch(rival)
        elif by is None:
            lose(contest, rival, [winner], "timeout")
        else:
            turn.end_review(rival, "rejected", by.name)
            _refuse(contest, rival, Answered(rival, "rejected", review, by, reason))
            rival.decision.rivals = [winner.as_rival()]
            rival.decision.writeup = write_up(winner, rival, review.rule)
    advance(contest, winner)


def _mark_picked(contest: ActState, ticket: Ticket, *, by_person: bool) -> None:
    ticket.picked = True
    # Rejecting its rivals must not hold it up. But only a person's yes undoes an earlier no.
    if by_person or ticket.notes.get(_UNREFUSED):
        ticket.passed.append(REFUSED_BEFORE)
    contest.turn.touch(ticket)
