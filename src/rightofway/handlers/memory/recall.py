"""Answers `recall`, which reads what is believed and on whose word."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NamedTuple

from rightofway.handlers.memory import sql
from rightofway.handlers.memory.decide import outcome_of, unlisted
from rightofway.handlers.memory.expiry import Expiry, expires, is_expired
from rightofway.handlers.memory.sql import Place
from rightofway.handlers.memory.state import Ranked, SlotState, rank
from rightofway.policy.beliefs import Belief
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import NOTHING_TO_DO, AbortRequest, BeliefSource, Decision, ok
from rightofway.protocol.memory import RecallRequest
from rightofway.state.effects import Effects, Write
from rightofway.store.base import Reader
from rightofway.values.json_values import decode, sort_key
from rightofway.values.text import counted
from rightofway.values.times import format_time, parse_time


class RecallState(NamedTuple):
    boards: dict[str, SlotState]
    # The page's beliefs, and one more if there is a further page.
    history: list[Belief]
    # Which of the page's beliefs still count. None if the page is empty.
    expiry: Expiry | None
    # Leaders that had to be chosen anew, to be saved for the next request.
    rebuilt: list[Write]


def load(reader: Reader, policy: Policy, request: RecallRequest, now: int) -> RecallState:
    until, expiry = sql.END_OF_TIME, None
    if request.as_of is not None:
        now = until = parse_time(request.as_of)
    if request.slot is None:
        stored_slots = sql.slots_of(reader, request.filed_under)
        slots, history = [slot for slot in stored_slots if not unlisted(policy, slot)], []
    elif denial := unlisted(policy, request.slot):
        raise AbortRequest("denied", *denial)
    else:
        slots, place = [request.slot], Place(request.filed_under, request.slot)
        history = sql.page(reader, place, until, request.cursor, request.limit + 1)
        if history:
            # Of a belief that has itself expired, there is nothing more to find out.
            live = (each for each in history[: request.limit] if not is_expired(policy, each, now))
            since = next((each.said for each in live), now)
            expiry = sql.load_expiry(reader, policy, place, now, since)
    state = RecallState({}, history, expiry, [])
    for slot in slots:
        place = Place(request.filed_under, slot)
        if request.as_of is None:
            stored = sql.load_slot(reader, policy, place, now)
            state.boards[slot] = stored.board
            if stored.is_rebuilt and (stored.board.leaders or stored.has_history):
                state.rebuilt.append(stored)
        else:
            state.boards[slot] = sql.slot_as_of(reader, policy, place, now, until)
    return state


def answer(effects: Effects, request: RecallRequest, state: RecallState) -> Decision:
    for change in state.rebuilt:
        effects.save(change)
    policy, least = effects.context.policy, request.min_trust

    def is_trusted(ranked: Ranked) -> bool:
        return least is None or (ranked.facts.trust or 0) >= least

    held = {slot: list(filter(is_trusted, board.held())) for slot, board in state.boards.items()}
    sources = {slot: _sources(policy, beliefs) for slot, beliefs in held.items()}
    terms = f" as of {request.as_of}" if request.as_of else ""
    terms += f", with trust of at least {least}" if least else ""
    if request.slot is None:
        values = {slot: state.boards[slot].value_of(each) for slot, each in held.items() if each}
        message = f"{request.subject} has values in {counted(len(values), 'slot')}{terms}."
        return ok(message, resource=request.filed_under, values=values, sources=sources)
    board, shown = state.boards[request.slot], state.history[: request.limit]
    best = max(held[request.slot], key=lambda each: each.order, default=None)
    has_more = len(state.history) > len(shown)
    page = filter(is_trusted, (rank(policy, belief) for belief in shown))
    found = f"{best.belief.writer}'s word stands" if best else "There is no value"
    return ok(
        f"{found} for {request.subject}'s {request.slot}{terms}.",
        "Send `cursor` back for more of its history." if has_more else NOTHING_TO_DO,
        resource=request.filed_under,
        value=board.value_of(held[request.slot]),
        agent=best and best.belief.writer,
        trust=best and best.facts.trust,
        sources=sources if best or shown else {},
        history=[_entry(board, state.expiry, each) for each in page] if state.expiry else [],
        cursor=request.cursor + len(shown) if has_more else None,
    )


def _sources(policy: Policy, held: list[Ranked]) -> list[BeliefSource]:
    sources = [
        BeliefSource(
            id=belief.id,
            value=decode(belief.value),
            writer=belief.writer,
            is_person=bool(belief.is_person),
            trust=facts.trust,
            relayed=bool(belief.relayed),
            as_of=format_time(belief.said),
            expires=None if (end := expires(policy, belief)) is None else format_time(end),
            params=dict(facts.params) if facts.params else None,
        )
        for belief, facts, _ in held
    ]
    return sorted(sources, key=lambda source: sort_key(source.value))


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


def _entry(board: SlotState, expiry: Expiry, ranked: Ranked) -> dict[str, Any]:
    outcome = outcome_of(board, expiry, ranked)
    status = "done" if outcome.holds else "lost"
    entry = {**show(ranked), "status": status, "rule": outcome.rule or "unopposed"}
    if (end := expires(board.policy, ranked.belief)) is not None:
        entry["expires"] = format_time(end)
    return entry
