"""Reads what is believed of a subject, now or as of an earlier time."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NamedTuple

from rightofway.handlers.memory import tables
from rightofway.handlers.memory.board import SlotState
from rightofway.handlers.memory.ranking import Ranked, rank
from rightofway.handlers.memory.remembering import unlisted
from rightofway.handlers.memory.tables import Place
from rightofway.policy.beliefs import Belief
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import AbortRequest, Decision, ok
from rightofway.protocol.memory import RecallRequest
from rightofway.state.effects import Effects, Write
from rightofway.store.base import Reader
from rightofway.values.json_values import decode
from rightofway.values.text import counted
from rightofway.values.times import format_time, parse_time


class RecallState(NamedTuple):
    boards: dict[str, SlotState]
    # One more than the page holds, if there is a further page.
    history: list[Belief]
    # Leaders that had to be chosen anew, to be saved for the next request.
    rebuilt: list[Write]


def load(reader: Reader, policy: Policy, request: RecallRequest) -> RecallState:
    until = tables.END_OF_TIME if request.as_of is None else parse_time(request.as_of)
    if request.slot is None:
        stored_slots = tables.slots_of(reader, request.filed_under)
        slots, history = [slot for slot in stored_slots if not unlisted(policy, slot)], []
    elif denial := unlisted(policy, request.slot):
        raise AbortRequest("denied", *denial)
    else:
        slots, place = [request.slot], Place(request.filed_under, request.slot)
        history = tables.page(reader, place, until, request.cursor, request.limit + 1)
    state = RecallState({}, history, [])
    for slot in slots:
        place = Place(request.filed_under, slot)
        if request.as_of is None:
            stored = tables.load_board(reader, policy, place)
            state.boards[slot] = stored.board
            state.rebuilt.append(stored)
        else:
            state.boards[slot] = tables.board_as_of(reader, policy, place, until)
    return state


def step(effects: Effects, request: RecallRequest, state: RecallState) -> Decision:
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
