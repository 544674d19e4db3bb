"""Reads and saves beliefs, and the leaders that spare a request the slot's history."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from rightofway.handlers.memory.expiry import Expiry, is_expired, lifetime
from rightofway.handlers.memory.state import (
    ANY_VALUE,
    STATEMENTS,
    Leaders,
    SlotState,
    rank,
    with_side_contests,
)
from rightofway.policy import trust
from rightofway.policy.beliefs import FOR_EVER, Belief, key_of
from rightofway.policy.model import Policy
from rightofway.store.base import Reader, Transaction, placeholders
from rightofway.values.json_values import decode, digest, to_json

END_OF_TIME = 2**62
_BATCH = 2000
# Raise this number when `SlotState`'s rules change, so that stored leaders are chosen anew.
_BOARD_RULES = 2
_COLUMNS = Belief.__struct_fields__
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM beliefs"
_INSERT = f"INSERT INTO beliefs ({', '.join(_COLUMNS)}) VALUES ({placeholders(_COLUMNS)})"
_IN_SLOT = "resource = ? AND slot = ?"
_IN_ORDER = "said, arrival, digest, id"
_LEADERS = (
    "SELECT contest, "
    + ", ".join(f"{side}.{column}" for side in "br" for column in _COLUMNS)
    + " FROM belief_leaders l JOIN beliefs b ON b.id = l.best"
    " LEFT JOIN beliefs r ON r.id = l.runner_up WHERE l.resource = ? AND l.slot = ?"
)
_SAVE_LEADERS = (
    "INSERT INTO belief_leaders (resource, slot, contest, best, runner_up) VALUES (?, ?, ?, ?, ?) "
    "ON CONFLICT (resource, slot, contest) DO UPDATE SET best = excluded.best, "
    "runner_up = excluded.runner_up"
)
_SAVE_SETTINGS = (
    "INSERT INTO belief_slots (resource, slot, settings) VALUES (?, ?, ?) "
    "ON CONFLICT (resource, slot) DO UPDATE SET settings = excluded.settings"
)


class Place(NamedTuple):
    """One slot of one subject."""

    resource: str
    slot: str


class NewBelief(NamedTuple):
    belief: Belief

    def save(self, tx: Transaction) -> None:
        tx.run(_INSERT, msgspec.structs.astuple(self.belief))


class StoredSlot(NamedTuple):
    """A slot's state, and the write that saves what has been added to it."""

    place: Place
    board: SlotState
    # Whether the leaders were chosen anew, from all of the slot's history.
    is_rebuilt: bool
    # Whether to record the slot even if none of its beliefs counts any more.
    has_history: bool = False

    def save(self, tx: Transaction) -> None:
        board = self.board
        if self.is_rebuilt and (board.leaders or self.has_history):
            tx.run(f"DELETE FROM belief_leaders WHERE {_IN_SLOT}", self.place)
            tx.run(_SAVE_SETTINGS, (*self.place, _settings(board.policy)))
        for contest in sorted(board.changed):
            ids = (each and each.belief.id for each in board.leaders[contest])
            tx.run(_SAVE_LEADERS, (*self.place, contest, *ids))


@lru_cache(maxsize=16)
def _settings(policy: Policy) -> str:
    """A digest of the settings that choose leaders. Only a replaced ladder can see roles."""
    memory, scope = policy.spec.merge.memory, policy.spec.scope
    roles = None if memory.ladder is None else [scope.agents, scope.people]
    return digest(to_json([memory, roles, _BOARD_RULES]))


def _belief(row: Sequence[Any]) -> Belief:
    belief = Belief(*row)
    # A store of format 1 made the key from the text as it was written.
    if not belief.value.isascii():
        belief.value_key = key_of(decode(belief.value))
    return belief


def find(reader: Reader, belief_id: str) -> Belief | None:
    row = reader.row(f"{_SELECT} WHERE id = ?", (belief_id,))
    return None if row is None else _belief(row)


def page(reader: Reader, place: Place, until: int, skip: int, most: int) -> list[Belief]:
    """Part of a slot's history, in the order in which it was said."""
    sql = f"{_SELECT} WHERE {_IN_SLOT} AND said <= ? ORDER BY {_IN_ORDER} LIMIT ? OFFSET ?"
    return [_belief(row) for row in reader.rows(sql, (*place, until, most, skip))]


def history(
    reader: Reader, place: Place, until: int = END_OF_TIME, since: int = -END_OF_TIME
) -> Iterator[Belief]:
    """A slot's history between two times, with only a batch in memory at a time."""
    sql = (
        f"{_SELECT} WHERE {_IN_SLOT} AND said <= ? AND ({_IN_ORDER}) > (?, ?, ?, ?) "
        f"ORDER BY {_IN_ORDER} LIMIT ?"
    )
    first = f"{_SELECT} WHERE {_IN_SLOT} AND said <= ? AND said >= ? ORDER BY {_IN_ORDER} LIMIT ?"
    batch = [_belief(row) for row in reader.rows(first, (*place, until, since, _BATCH))]
    yield from batch
    while len(batch) == _BATCH:
        last = batch[-1]
        after = (last.said, last.arrival, last.digest, last.id)
        batch = [_belief(row) for row in reader.rows(sql, (*place, until, *after, _BATCH))]
        yield from batch


def slots_of(reader: Reader, resource: str) -> list[str]:
    rows = reader.rows("SELECT slot FROM belief_slots WHERE resource = ?", (resource,))
    return sorted(slot for (slot,) in rows)


def sizes(reader: Reader, resource: str | None) -> list[tuple[Place, int]]:
    """How many beliefs each slot has, of one subject or of all."""
    where, args = ("", ()) if resource is None else ("WHERE resource = ?", (resource,))
    sql = f"SELECT resource, slot, count(*) FROM beliefs {where} GROUP BY resource, slot"
    return sorted((Place(*row[:2]), row[2]) for row in reader.rows(sql, args))


def _empty_slot(policy: Policy, place: Place) -> SlotState:
    return SlotState(policy, many=trust.arity(policy.spec.merge.memory, place.slot) == "many")


def load_expiry(
    reader: Reader, policy: Policy, place: Place, now: int, since: int, *unsaved: Belief
) -> Expiry:
    """Loads what is needed to tell which of the beliefs said from `since` on still count."""
    # What the slot's own lifetime has ended is left out, since all before it has ended too.
    since = max(since, now - lifetime(policy, place.slot))
    rows = reader.rows(
        f"{_SELECT} WHERE {_IN_SLOT} AND said + ttl > ? AND said + ttl <= ? AND retract = 0",
        (*place, since, now),
    )
    expired = sorted(
        [*map(_belief, rows), *unsaved], key=lambda belief: (belief.said, belief.arrival)
    )
    ranked = (rank(policy, belief) for belief in expired)
    return Expiry(policy, now, ranked, many=_empty_slot(policy, place).many)


def slot_as_of(
    reader: Reader,
    policy: Policy,
    place: Place,
    now: int,
    until: int = END_OF_TIME,
    *unsaved: Belief,
) -> SlotState:
    """A slot's state at `now`, worked out from all that had been said by `until`.

    `unsaved` are expired statements that are not in the table yet.
    """
    board = _empty_slot(policy, place)
    # Each `+ 0` keeps the planner off the index that would read all that has expired.
    longest = lifetime(policy, place.slot)
    end = "said + ttl" if longest == FOR_EVER else "said + ttl + 0"
    oldest = reader.row(
        f"SELECT min(said + 0) FROM beliefs WHERE {_IN_SLOT} AND {end} > ? AND said > ?",
        (*place, now, now - longest),
    )
    if oldest is None or oldest[0] is None:
        return board
    expiry = load_expiry(reader, policy, place, now, oldest[0], *unsaved)
    for belief in history(reader, place, until, oldest[0]):
        if expiry.counts(own := rank(policy, belief)):
            board.add(own)
    return board


def load_slot(
    reader: Reader, policy: Policy, place: Place, now: int, value_key: str | None = None
) -> StoredSlot:
    """Loads a slot's leaders: with a `value_key`, only those that bear on that value."""
    chosen_by = reader.row(f"SELECT settings FROM belief_slots WHERE {_IN_SLOT}", place)
    if chosen_by is None or chosen_by[0] != _settings(policy):
        return StoredSlot(place, slot_as_of(reader, policy, place, now), is_rebuilt=True)
    board = _empty_slot(policy, place)
    if board.many:
        _load_leaders(reader, place, board, [value_key] if value_key else [])
    else:
        _load_leaders(reader, place, board, [STATEMENTS, ANY_VALUE, value_key or ANY_VALUE])
        stated = board.leaders.get(STATEMENTS)
        if stated is not None and stated.best.belief.value_key != value_key:
            _load_leaders(reader, place, board, [stated.best.belief.value_key])
    leaders = (each for both in board.leaders.values() for each in both if each)
    if any(is_expired(policy, each.belief, now) for each in leaders):
        board = slot_as_of(reader, policy, place, now)
        return StoredSlot(place, board, is_rebuilt=True, has_history=True)
    return StoredSlot(place, board, is_rebuilt=False)


def load_slot_for(reader: Reader, policy: Policy, belief: Belief, now: int) -> StoredSlot:
    """Loads the leaders that a new belief meets."""
    place = Place(belief.resource, belief.slot)
    if belief.said + belief.ttl > now or belief.retract:
        return load_slot(reader, policy, place, now, belief.value_key)
    # A statement that arrives expired still replaces what it would have replaced on time.
    return StoredSlot(place, slot_as_of(reader, policy, place, now, END_OF_TIME, belief), True)


def _load_leaders(reader: Reader, place: Place, board: SlotState, contests: Iterable[str]) -> None:
    """Loads the leaders of these contests, or of all contests if none is named."""
    named, width = with_side_contests(contests), len(_COLUMNS)
    only = f" AND contest IN ({placeholders(named)})" if named else ""
    for contest, *both in reader.rows(_LEADERS + only, (*place, *named)):
        best = rank(board.policy, _belief(both[:width]))
        runner_up = None if both[width] is None else rank(board.policy, _belief(both[width:]))
        board.leaders[contest] = Leaders(best, runner_up)
