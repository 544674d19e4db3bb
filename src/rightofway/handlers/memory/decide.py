"""Decides `remember`, which stores a belief, and `recall`, which reads what is believed."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NamedTuple, cast

from rightofway.handlers.memory import sql
from rightofway.handlers.memory.sql import NewBelief, Place, StoredSlot
from rightofway.handlers.memory.state import HUMAN_VALUE, BeliefOutcome, Ranked, SlotState, rank
from rightofway.policy import trust
from rightofway.policy.admission import Denial
from rightofway.policy.beliefs import Belief, belief_of, in_one_form, key_of
from rightofway.policy.gates import Gate
from rightofway.policy.model import Policy
from rightofway.policy.modes import OBSERVED
from rightofway.protocol.decisions import AbortRequest, Decision, Rival, Standing, Writeup, ok
from rightofway.protocol.memory import RecallRequest, RememberRequest
from rightofway.state import gates, reviews, tickets, transitions
from rightofway.state.context import Answered, Submitted
from rightofway.state.effects import Effects, Write
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import decode, digest
from rightofway.values.text import counted, quote, suggest
from rightofway.values.times import format_time, parse_time

# The mark that counts a subject's arrivals, and the ticket's note of its own number.
_ARRIVAL = "arrival"


class RememberState(NamedTuple):
    stored: StoredSlot
    # The belief that a better one would displace, and its ticket.
    holder: Ranked | None
    holder_ticket: Ticket | None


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


def load_remember(reader: Reader, policy: Policy, request: RememberRequest) -> RememberState:
    value_key = key_of(request.value)
    stored = sql.load_slot(reader, policy, Place(request.filed_under, request.slot), value_key)
    ruling = stored.board.ruling(value_key)
    if ruling is None:
        return RememberState(stored, None, None)
    return RememberState(stored, ruling.best, tickets.find(reader, ruling.best.belief.id))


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
    if HUMAN_VALUE not in ticket.passed:
        if person := state.stored.board.person_in_the_way(rank(context.policy, belief)):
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
    stored = sql.load_slot(reader, policy, Place(belief.resource, belief.slot), belief.value_key)
    own = rank(policy, belief)
    _describe(ticket, stored.board, own, stored.board.outcome(own))
    return [stored]


def read_standing(reader: Reader, policy: Policy, ticket: Ticket) -> Standing:
    """Reads what a waiting belief's slot holds now, for its reviewer."""
    request = cast(RememberRequest, ticket.request)
    board = sql.load_slot(reader, policy, Place(request.filed_under, request.slot)).board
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
    if outcome.holds:
        transitions.set_status(ticket, "done")
        decision.next = "Nothing to do."
        decision.message = f"{_whose(belief)} holds for {where}."
        return
    assert outcome.rival is not None
    winner = outcome.rival.belief
    if ticket.is_observed and board.policy.observes(ticket.request):
        transitions.set_status(ticket, "done")
        decision.rule, decision.next = OBSERVED, "Nothing to do."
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


class RecallState(NamedTuple):
    boards: dict[str, SlotState]
    # The page's beliefs, and one more if there is a further page.
    history: list[Belief]
    # Leaders that had to be chosen anew, to be saved for the next request.
    rebuilt: list[Write]


def load_recall(reader: Reader, policy: Policy, request: RecallRequest) -> RecallState:
    until = sql.END_OF_TIME if request.as_of is None else parse_time(request.as_of)
    if request.slot is None:
        stored_slots = sql.slots_of(reader, request.filed_under)
        slots, history = [slot for slot in stored_slots if not unlisted(policy, slot)], []
    elif denial := unlisted(policy, request.slot):
        raise AbortRequest("denied", *denial)
    else:
        slots, place = [request.slot], Place(request.filed_under, request.slot)
        history = sql.page(reader, place, until, request.cursor, request.limit + 1)
    state = RecallState({}, history, [])
    for slot in slots:
        place = Place(request.filed_under, slot)
        if request.as_of is None:
            stored = sql.load_slot(reader, policy, place)
            state.boards[slot] = stored.board
            if stored.is_rebuilt and stored.board.leaders:
                state.rebuilt.append(stored)
        else:
            state.boards[slot] = sql.slot_as_of(reader, policy, place, until)
    return state


def recall(effects: Effects, request: RecallRequest, state: RecallState) -> Decision:
    for change in state.rebuilt:
        effects.save(change)
    when = f" as of {request.as_of}" if request.as_of else ""
    if request.slot is None:
        values = {slot: board.value() for slot, board in state.boards.items() if board.source()}
        slots = counted(len(values), "slot")
        message = f"{request.subject} has values in {slots}{when}."
        return ok(message, resource=request.filed_under, values=values)
    board = state.boards[request.slot]
    source, shown = board.source(), state.history[: request.limit]
    has_more = len(state.history) > len(shown)
    found = f"{source.belief.writer}'s word stands" if source else "There is no value"
    return ok(
        f"{found} for {request.subject}'s {request.slot}{when}.",
        "Send `cursor` back for more of its history." if has_more else "Nothing to do.",
        resource=request.filed_under,
        value=board.value(),
        agent=source and source.belief.writer,
        trust=source and source.facts.trust,
        history=[_entry(board, rank(effects.context.policy, belief)) for belief in shown],
        cursor=request.cursor + len(shown) if has_more else None,
    )


def show(ranked: Ranked) -> dict[str, Any]:
    belief = ranked.belief
    return {
        "id": belief.id,
        "person" if belief.is_person else "agent": belief.writer,
        "value": decode(belief.value),
        "retract": bool(belief.retract),
        "relayed": bool(belief.relayed),
        "as_of": format_time(belief.said),
        "confidence": Decimal(belief.confidence),
        "trust": ranked.facts.trust,
        "authority": ranked.facts.authority,
    }


def _entry(board: SlotState, ranked: Ranked) -> dict[str, Any]:
    outcome = board.outcome(ranked)
    status = "done" if outcome.holds else "lost"
    return {**show(ranked), "status": status, "rule": outcome.rule or "unopposed"}
