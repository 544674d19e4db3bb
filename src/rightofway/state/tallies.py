"""Tallies: how often an action with `limits` or `at_once` is used, across all resources.

An act's share is worked out from its ticket alone, and `follow` books the difference whenever a
ticket is saved. So no path can forget to, and a new policy can count the past again.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rightofway.policy.accounts import Limit
from rightofway.policy.counts import ANY_KIND, Counted, counted, counted_actions
from rightofway.policy.model import Policy
from rightofway.protocol.acts import REVERSED
from rightofway.state import tickets
from rightofway.state.periods import LAST_ROW, LimitUsage, Series
from rightofway.state.tickets import Ticket
from rightofway.store.base import ACCOUNT, Lock, Reader, Transaction
from rightofway.values import limits

_OWN = "action = ? AND whose = ?"
_TOTAL = f"SELECT total_charged, at, number FROM tallies WHERE {_OWN} {LAST_ROW}"
_OPEN = f"SELECT held, running FROM open_tallies WHERE {_OWN}"
_APPEND = "INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?)"
_ADD_OPEN = (
    "INSERT INTO open_tallies VALUES (?, ?, ?, ?) ON CONFLICT (action, whose) DO UPDATE SET "
    "held = open_tallies.held + excluded.held, running = open_tallies.running + excluded.running"
)
_ADD_SHARE = "INSERT INTO open_shares VALUES (?, ?, ?, ?)"
_DROP_SHARE = f"DELETE FROM open_shares WHERE {_OWN} AND running = ? AND ticket = ?"


class Share(NamedTuple):
    """What one ticket adds to its action's tallies."""

    held: int = 0
    running: int = 0
    spent_at: int | None = None


def share_of(ticket: Ticket) -> Share:
    status = ticket.status
    if status == "unknown" or (status == "done" and ticket.decision.rule != REVERSED):
        # A ticket from a store of format 1 knows only when it began.
        return Share(spent_at=ticket.ended or ticket.series_began)
    if status == "running":
        return Share(held=1, running=1)
    return Share(held=int(ticket.contending and ticket.is_open))


def lock_of(action: Counted) -> Lock:
    """An action's tallies are locked as an account is. No account has a colon in its name."""
    return ACCOUNT, action.name


def running(reader: Reader, action: Counted) -> int:
    return int((reader.row(_OPEN, (action.name, "")) or (0, 0))[1])


def sharers(
    reader: Reader, action: Counted, whose: str, *, only_running: bool = False
) -> list[Ticket]:
    """Some of the open acts that a tally counts."""
    ids = f"SELECT ticket FROM open_shares WHERE {_OWN} AND running >= ? ORDER BY running, ticket"
    args = (action.name, whose, int(only_running), limits.RIVALS_LISTED)
    return tickets.where(reader, f"id IN ({ids} LIMIT ?)", args)


def usage(reader: Reader, action: Counted, limit: Limit, ticket: Ticket, now: int) -> LimitUsage:
    """How much is taken of the limit that the ticket comes under. It needs the action's lock."""
    key = (action.name, action.whose(limit, ticket.request))
    charged = (reader.row(_TOTAL, key) or (0,))[0]
    held = (reader.row(_OPEN, key) or (0,))[0]
    return LimitUsage.read(
        reader, limit, Series("tallies", "tallies", _OWN, key), charged, held, now
    )


def follow(tx: Transaction, policy: Policy, ticket: Ticket, now: int) -> None:
    """Books the change in a ticket's share. Call this just before the ticket is saved."""
    action = counted(policy, ticket.request)
    if action is None:
        return
    # A key is decided afresh only once its ticket has no share, so both shares are this action's.
    stored = tickets.find(tx, ticket.id)
    before, after = Share() if stored is None else share_of(stored), share_of(ticket)
    if before == after:
        return
    tx.lock([lock_of(action)])
    for whose in action.tallies_of(ticket.request):
        key = (action.name, whose)
        if (before.held, before.running) != (after.held, after.running):
            tx.run(_ADD_OPEN, (*key, after.held - before.held, after.running - before.running))
            if before.held:
                tx.run(_DROP_SHARE, (*key, before.running, ticket.id))
            if after.held:
                tx.run(_ADD_SHARE, (*key, after.running, ticket.id))
            elif whose:
                tx.run(f"DELETE FROM open_tallies WHERE {_OWN} AND held = 0", key)
        if action.limits and before.spent_at != after.spent_at:
            if before.spent_at is not None:
                _append(tx, key, now, -1, before.spent_at)
            if after.spent_at is not None:
                is_late = after.spent_at < now
                _append(tx, key, now, 1, after.spent_at if is_late else None)


def _append(
    tx: Transaction, key: tuple[str, str], now: int, spent: int, spent_at: int | None
) -> None:
    charged, last_at, number = tx.row(_TOTAL, key) or (0, 0, 0)
    # `at` never goes back, so that the order of times is the order of the totals.
    charged += spent if spent_at is None else 0
    tx.run(_APPEND, (*key, max(now, last_at), number + 1, spent, spent_at, charged))


def recount(tx: Transaction, new: Policy, old: Policy) -> None:
    """Counts the past again for each action whose tallies a new policy version changes."""
    before, after = counted_actions(old), counted_actions(new)
    lists_other_kinds = old.spec.scope.kinds.keys() != new.spec.scope.kinds.keys()
    for name in {*before, *after}:
        was, action = before.get(name), after.get(name)
        if (
            was is None
            or action is None
            or was.periods != action.periods
            or (action.kind == ANY_KIND and lists_other_kinds)
        ):
            for table in ("tallies", "open_tallies", "open_shares"):
                tx.run(f"DELETE FROM {table} WHERE action = ?", (name,))
            if action is not None:
                _count_past(tx, new, action)


def _count_past(tx: Transaction, policy: Policy, action: Counted) -> None:
    """Counts acts of any age, since a clock that has leapt ahead makes recent ones look old."""
    held: Counter[str] = Counter()
    begun: Counter[str] = Counter()
    times = defaultdict(list)
    for ticket in _tickets_of(tx, policy, action):
        share = share_of(ticket)
        for whose in action.tallies_of(ticket.request):
            if share.held:
                held[whose] += 1
                begun[whose] += share.running
                tx.run(_ADD_SHARE, (action.name, whose, share.running, ticket.id))
            if action.limits and share.spent_at is not None:
                times[whose].append(share.spent_at)
    for whose, count in held.items():
        tx.run(_ADD_OPEN, (action.name, whose, count, begun[whose]))
    for whose, each in times.items():
        for number, at in enumerate(sorted(each), 1):
            tx.run(_APPEND, (action.name, whose, at, number, 1, None, number))


def _tickets_of(reader: Reader, policy: Policy, action: Counted) -> Iterator[Ticket]:
    named = tickets.every(reader, "action IN (?, ':record')", (action.action,))
    return (ticket for ticket in named if counted(policy, ticket.request) == action)
