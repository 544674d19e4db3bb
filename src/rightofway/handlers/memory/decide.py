"""Decides `remember`, which stores a belief, and says how a stored belief stands."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

from rightofway.handlers.memory import sql
from rightofway.handlers.memory.expiry import EXPIRED, Expiry, expires
from rightofway.handlers.memory.sql import NewBelief, Place, StoredSlot
from rightofway.handlers.memory.state import HUMAN_VALUE, BeliefOutcome, Ranked, SlotState, rank
from rightofway.policy import trust
from rightofway.policy.admission import Denial
from rightofway.policy.beliefs import Belief, belief_of, in_one_form
from rightofway.policy.gates import Gate
from rightofway.policy.model import Policy
from rightofway.policy.modes import OBSERVED
from rightofway.protocol.decisions import NOTHING_TO_DO, Rival, Standing, Writeup
from rightofway.protocol.memory import RememberRequest
from rightofway.state import gates, reviews, tickets, transitions
from rightofway.state.context import Answered, Submitted
from rightofway.state.effects import Effects, Write
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest
from rightofway.values.text import quote, suggest
from rightofway.values.times import format_time

# The mark that counts a subject's arrivals, and the ticket's note of its own number.
_ARRIVAL = "arrival"


class RememberState(NamedTuple):
    stored: StoredSlot
    # The belief that a better one would displace, and its ticket.
    holder: Ranked | None
    holder_ticket: Ticket | None
    expiry: Expiry


def unlisted(policy: Policy, slot: str, *, is_rehearsal: bool = False) -> Denial | None:
    """Refuses a slot that the policy lacks. While the scope is observed, it holds one value."""
    memory = policy.spec.merge.memory
    if trust.arity(memory, slot) is not None or (policy.observes_kind(None) and not is_rehearsal):
        return None
    return Denial(
        "no_merge_rule",
        f"The policy has no memory slot {quote(slot)}.",
        f"{suggest(slot, memory.slots)} If it is right, have the policy's owner add it to "
        "merge.memory.slots.",
    )


def load_remember(reader: Reader, policy: Policy, ticket: Ticket, now: int) -> RememberState:
    request = cast(RememberRequest, ticket.request)
    belief = belief_of(request, ticket.arrived, ticket.notes.get(_ARRIVAL, 0), ticket.id)
    stored = sql.load_slot_for(reader, policy, belief, now)
    expiry = sql.load_expiry(reader, policy, stored.place, now, belief.said)
    ruling = stored.board.ruling(belief.value_key)
    if ruling is None:
        return RememberState(stored, None, None, expiry)
    return RememberState(stored, ruling.best, tickets.find(reader, ruling.best.belief.id), expiry)


def remember(effects: Effects, ticket: Ticket, state: RememberState) -> None:
    context = effects.context
    event, request = context.event, cast(RememberRequest, ticket.request)
    # A person's no covers this claim, whoever makes it, and nothing else about the subject.
    claim = _claim(request, in_one_form(request.value))
    if isinstance(event, Answered) and not reviews.conclude(effects, event, [claim]):
        return
    admitted = context.admit(ticket)
    if isinstance(admitted, Denial):
        effects.deny(ticket, admitted)
        return
    if denial := unlisted(context.policy, request.slot, is_rehearsal=context.is_rehearsal):
        effects.deny(ticket, denial)
        return
    if isinstance(event, Submitted):
        if request.value is None and state.stored.board.many:
            raise InvalidValueError(
                f"The slot {quote(request.slot)} has many values. Name the `value` to retract."
            )
        # The belief is numbered on arrival, so that waiting at a gate does not make it newer.
        context.marks.add(_ARRIVAL, 1)
        ticket.notes[_ARRIVAL] = context.marks.total(_ARRIVAL)
    # A store of format 1 marked the text as it was written.
    refused = context.refused_before(claim, _claim(request, request.value))
    belief = belief_of(request, ticket.arrived, ticket.notes[_ARRIVAL], ticket.id)
    last = []
    if HUMAN_VALUE not in ticket.passed and state.expiry.counts(
        own := rank(context.policy, belief)
    ):
        if person := state.stored.board.person_in_the_way(own):
            reason = f"it takes back what {person.belief.writer}, a person, has said"
            last.append(Gate(HUMAN_VALUE, reason, evidence=(person.belief.id,)))
    if gates.clear(effects, ticket, admitted, refused, last=last):
        if HUMAN_VALUE in ticket.passed:
            belief.unreviewed = 0
        _store(effects, ticket, belief, state)


def _claim(request: RememberRequest, value: Any) -> str:
    return "remember:" + digest([request.slot, value, request.retract])


def _store(effects: Effects, ticket: Ticket, belief: Belief, state: RememberState) -> None:
    board = state.stored.board
    own = rank(board.policy, belief)
    if state.expiry.counts(own):
        board.add(own)
    effects.save(NewBelief(belief))
    effects.save(state.stored._replace(has_history=True))
    ticket.kept = True
    _move(effects, ticket, board, own, outcome_of(board, state.expiry, own))
    if state.holder and state.holder_ticket:
        if not (outcome := board.outcome(state.holder)).holds:
            _move(effects, state.holder_ticket, board, state.holder, outcome)


def outcome_of(board: SlotState, expiry: Expiry, own: Ranked) -> BeliefOutcome:
    """How a stored belief stands, whether or not it still counts."""
    return board.outcome(own) if expiry.counts(own) else BeliefOutcome(False, EXPIRED, None)


def _move(
    effects: Effects, ticket: Ticket, board: SlotState, own: Ranked, outcome: BeliefOutcome
) -> None:
    effects.end_review(ticket, "withdrawn")
    _describe(ticket, board, own, outcome)
    effects.touch(ticket, facts=own.facts)
    if (rival := outcome.rival) is not None:
        effects.touch(ticket, against={rival.belief.id: rival.facts})


def refresh(reader: Reader, policy: Policy, ticket: Ticket, now: int) -> list[Write]:
    """Judges a stored belief again when it is read, since one write can overturn many."""
    belief = sql.find(reader, ticket.id) if ticket.kept else None
    if belief is None:
        return []
    if denial := unlisted(policy, belief.slot):
        decision = ticket.decision
        transitions.set_status(ticket, "lost")
        decision.rule, decision.message, decision.next = denial
        decision.value = decision.rivals = decision.writeup = None
        decision.policy_version = policy.version
        return []
    place = Place(belief.resource, belief.slot)
    stored = sql.load_slot(reader, policy, place, now, belief.value_key)
    expiry = sql.load_expiry(reader, policy, place, now, belief.said)
    own = rank(policy, belief)
    _describe(ticket, stored.board, own, outcome_of(stored.board, expiry, own))
    return [stored]


def read_standing(reader: Reader, policy: Policy, ticket: Ticket, now: int) -> Standing:
    """Reads what a waiting belief's slot holds now, for its reviewer."""
    request = cast(RememberRequest, ticket.request)
    board = sql.load_slot(reader, policy, Place(request.filed_under, request.slot), now).board
    source = board.source()
    return Standing(value=board.value(), by=source.belief.writer if source else None)


def _whose(belief: Belief) -> str:
    return f"{belief.writer}'s {'retraction' if belief.retract else 'belief'}"


def _describe(ticket: Ticket, board: SlotState, own: Ranked, outcome: BeliefOutcome) -> None:
    decision, belief = ticket.decision, own.belief
    where = f"{own.facts.name}'s {belief.slot}"
    decision.rule = outcome.rule or ticket.grant_rule
    decision.policy_version = board.policy.version
    decision.trust = own.facts.trust
    decision.value = None if board.many else board.value()
    decision.rivals = decision.writeup = None
    end = expires(board.policy, belief)
    decision.expires = None if end is None else format_time(end)
    if outcome.holds:
        transitions.set_status(ticket, "done")
        decision.next = NOTHING_TO_DO
        decision.message = f"{_whose(belief)} holds for {where}."
        return
    if outcome.rival is None:
        transitions.set_status(ticket, "lost")
        decision.message = f"{_whose(belief)} for {where} has expired, or one that replaced it has."
        decision.next = "If it is still true, remember it again."
        return
    winner = outcome.rival.belief
    if ticket.is_observed and board.policy.observes(ticket.request):
        transitions.set_status(ticket, "done")
        decision.rule, decision.next = OBSERVED, NOTHING_TO_DO
        decision.message = f"It is stored, but `recall` gives {_whose(winner)} for {where}."
        return
    transitions.set_status(ticket, "lost")
    decision.message = f"{_whose(winner)} has the right of way on {where}, by {decision.rule}."
    decision.next = (
        "Go by what `recall` returns: this one is kept in its history. If that is wrong, "
        f"tell {winner.writer} or a person."
    )
    if outcome.rule == HUMAN_VALUE:
        decision.next = "To have a person review it, send it again under a new key."
    decision.rivals = [
        Rival(
            id=winner.id,
            agent=None if winner.is_person else winner.writer,
            person=winner.writer if winner.is_person else None,
            action=RememberRequest.op,
            status="done",
        )
    ]
    decision.writeup = Writeup(
        decision=f"On {where}, {_whose(winner)} goes ahead of {_whose(belief)}.",
        rule=decision.rule,
        concern=ticket.request.concern_text,
        owner=winner.writer,
    )
