"""Stores a belief, and says how it stands."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

from rightofway.handlers.memory import tables
from rightofway.handlers.memory.board import HUMAN_VALUE, BeliefOutcome, SlotState
from rightofway.handlers.memory.ranking import Ranked, rank
from rightofway.handlers.memory.tables import NewBelief, Place, StoredSlot
from rightofway.policy import trust
from rightofway.policy.admission import Denial
from rightofway.policy.beliefs import Belief, belief_of, in_one_form, key_of
from rightofway.policy.gates import Gate
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import Rival, Writeup
from rightofway.protocol.memory import RememberRequest
from rightofway.state import gates, reviews, tickets, transitions
from rightofway.state.context import Answered, Submitted
from rightofway.state.effects import Effects, Write
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest
from rightofway.values.text import quote, suggest

# The mark that counts a subject's arrivals, and the ticket's note of its own number.
_ARRIVAL = "arrival"


class RememberState(NamedTuple):
    stored: StoredSlot
    # The belief that a better one would displace, and its ticket.
    holder: Ranked | None
    holder_ticket: Ticket | None


def unlisted(policy: Policy, slot: str) -> Denial | None:
    memory = policy.spec.merge.memory
    if trust.arity(memory, slot) is not None:
        return None
    return Denial(
        "no_merge_rule",
        f"The policy has no memory slot {quote(slot)}.",
        f"{suggest(slot, memory.slots)} If it is right, have the policy's owner add it to "
        "merge.memory.slots.",
    )


def load(reader: Reader, policy: Policy, request: RememberRequest) -> RememberState:
    value_key = key_of(request.value)
    stored = tables.load_board(reader, policy, Place(request.filed_under, request.slot), value_key)
    ruling = stored.board.ruling(value_key)
    if ruling is None:
        return RememberState(stored, None, None)
    return RememberState(stored, ruling.best, tickets.find(reader, ruling.best.belief.id))


def step(effects: Effects, ticket: Ticket, state: RememberState) -> None:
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
    if denial := unlisted(context.policy, request.slot):
        effects.deny(ticket, denial)
        return
    if isinstance(event, Submitted):
        if request.value is None and state.stored.board.many:
            raise InvalidValueError(
                f"The slot {quote(request.slot)} has many values. Name the `value` to retract."
            )
        # Numbered now, so that waiting at a gate does not make it newer than what came after.
        context.marks.add(_ARRIVAL, 1)
        ticket.notes[_ARRIVAL] = context.marks.total(_ARRIVAL)
    # A store of format 1 marked the text as it was written.
    refused = context.refused_before(claim, _claim(request, request.value))
    if gates.clear(effects, ticket, admitted, refused):
        belief = belief_of(request, ticket.arrived, ticket.notes[_ARRIVAL], ticket.id)
        if HUMAN_VALUE in ticket.passed:
            belief.unreviewed = 0
        if person := state.stored.board.person_in_the_way(rank(context.policy, belief)):
            reason = f"it takes back what {person.belief.writer}, a person, has said"
            if not gates.hold(effects, ticket, Gate(HUMAN_VALUE, reason)):
                return
        _store(effects, ticket, belief, state)


def _claim(request: RememberRequest, value: Any) -> str:
    return "remember:" + digest([request.slot, value, request.retract])


def _store(effects: Effects, ticket: Ticket, belief: Belief, state: RememberState) -> None:
    board = state.stored.board
    own = board.add(belief)
    effects.save(NewBelief(belief))
    effects.save(state.stored)
    ticket.kept = True
    _move(effects, ticket, board, own)
    if state.holder and state.holder_ticket and not board.outcome(state.holder).holds:
        _move(effects, state.holder_ticket, board, state.holder)


def _move(effects: Effects, ticket: Ticket, board: SlotState, own: Ranked) -> None:
    effects.end_review(ticket, "withdrawn")
    outcome = board.outcome(own)
    _describe(ticket, board, own, outcome)
    effects.touch(ticket, facts=own.facts)
    if (rival := outcome.rival) is not None:
        effects.touch(ticket, against={rival.belief.id: rival.facts})


def refresh(reader: Reader, policy: Policy, ticket: Ticket) -> list[Write]:
    """One write can turn any number of beliefs, so each is judged when it is asked about."""
    belief = tables.find(reader, ticket.id) if ticket.kept else None
    if belief is None:
        return []
    if denial := unlisted(policy, belief.slot):
        decision = ticket.decision
        transitions.set_status(ticket, "lost")
        decision.rule, decision.message, decision.next = denial
        decision.value = decision.rivals = decision.writeup = None
        decision.policy_version = policy.version
        return []
    stored = tables.load_board(
        reader, policy, Place(belief.resource, belief.slot), belief.value_key
    )
    own = rank(policy, belief)
    _describe(ticket, stored.board, own, stored.board.outcome(own))
    return [stored]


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
    if outcome.holds:
        transitions.set_status(ticket, "done")
        decision.next = "Nothing to do."
        decision.message = f"{_whose(belief)} holds for {where}."
        return
    assert outcome.rival is not None
    winner = outcome.rival.belief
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
