"""Moves stored times back, after a clock that had leapt ahead is put right."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from rightofway.state import resources, tickets
from rightofway.state.resources import DONE_AT
from rightofway.state.tickets import Review, Ticket
from rightofway.store.base import Transaction
from rightofway.values.json_values import decode, to_json
from rightofway.values.times import format_time

# These columns hold past times, or deadlines so near that no harm is done if one comes early.
_COLUMNS = {
    "postings": ("at", "spent_at"),
    "agent_totals": ("at",),
    "tallies": ("at", "spent_at"),
    "outbox": ("at", "due"),
    "outbox_leases": ("since", "busy_until"),
    "receipts": ("at",),
}


class Leap(NamedTuple):
    """A stretch of the log that was written by a clock which was ahead."""

    # The time of the last entry before the leap.
    last_sound: int
    # The latest time at which the leap can really have begun.
    began: int
    # How far the leap's last entry is ahead of the present.
    length: int

    def redate(self, time: int) -> int:
        """Moves a time back. Times keep their order, and no spend comes out older than it is."""
        return time if time <= self.began else max(time - self.length, self.began)

    def redate_any(self, time: int | None) -> int | None:
        return None if time is None else self.redate(time)


def _redate_column(
    tx: Transaction, leap: Leap, table: str, column: str, only: str = "", *args: object
) -> None:
    """Applies `Leap.redate` to each row, or to those that meet the SQL condition `only`."""
    began, length = leap.began, leap.length
    tx.run(
        f"UPDATE {table} SET {column} = CASE WHEN {column} > ? THEN {column} - ? ELSE ? END "
        f"WHERE {column} > ?{only and f' AND {only}'}",
        (began + length, length, began, began, *args),
    )


def redate_state(tx: Transaction, leap: Leap, ticket_ids: Iterable[str]) -> None:
    """Moves back all that the leap dated. `ticket_ids` are the tickets that changed during it."""
    for table, columns in _COLUMNS.items():
        for column in columns:
            _redate_column(tx, leap, table, column)
    _redate_column(tx, leap, "public_address", "expires", "expires > ?", leap.began + leap.length)
    # Beliefs may now tie in time, or no longer be expired, so the slots' leaders are chosen again.
    tx.run("UPDATE belief_slots SET settings = ''")
    _redate_column(tx, leap, "beliefs", "said")
    acts: dict[str, list[Ticket]] = {}
    for ticket_id in ticket_ids:
        if (ticket := tickets.find(tx, ticket_id)) is not None:
            _redate_ticket(leap, ticket)
            tickets.save(tx, ticket)
            _redate_column(tx, leap, "holdings", "expires", "ticket = ?", ticket_id)
            if ticket.request.op in ("act", "record") and (resource := ticket.request.filed_under):
                acts.setdefault(resource, []).append(ticket)
    for resource, on_it in acts.items():
        _redate_resource(tx, leap, resource, on_it)


def _redate_resource(tx: Transaction, leap: Leap, resource: str, acts: list[Ticket]) -> None:
    """Moves back when these acts' actions were last done, and when they paid without approval."""
    found = resources.load(tx, resource)
    for name in {resources.LATEST, *(DONE_AT + act.request.name for act in acts)}:
        if time := found.total(name):
            found.put(name, leap.redate(time), found.detail(name) or "")
    for name in {
        resources.payout_mark(act.request.name, act.decision.currency or "") for act in acts
    }:
        if payments := found.detail(name):
            moved = [[leap.redate(time), amount] for time, amount in decode(payments)]
            found.put(name, found.total(name), to_json(moved))
    if found.changed:
        found.save(tx)


def _redate_ticket(leap: Leap, ticket: Ticket) -> None:
    decision = ticket.decision
    for timer in filter(None, ticket.timers):
        was, becomes = format_time(timer), format_time(leap.redate(timer))
        decision.message = decision.message.replace(was, becomes)
        decision.next = decision.next.replace(was, becomes)
        if decision.expires == was:
            decision.expires = becomes
    ticket.expires, ticket.wake, ticket.lapses = map(leap.redate_any, ticket.timers)
    ticket.ended = leap.redate_any(ticket.ended)
    ticket.arrived = leap.redate(ticket.arrived)
    ticket.passed = [_redate_gate(leap, gate) for gate in ticket.passed]
    for listed in (*ticket.vouched, *(ticket.review.listed if ticket.review else ())):
        listed.token = _redate_gate(leap, listed.token)
    # Take the earliest possible start, since a provider forgets a key by its own clock.
    ticket.series_began = min(ticket.series_began, leap.last_sound)
    if ticket.money is not None:
        ticket.money.spent_at = leap.redate_any(ticket.money.spent_at)
    if (review := ticket.review) is not None:
        _redate_review(leap, review)
        if decision.review is not None and review.deadline is not None:
            decision.review.deadline = format_time(review.deadline)


def _redate_review(leap: Leap, review: Review) -> None:
    if review.deadline is not None:
        if review.overdue:
            review.deadline = leap.redate(review.deadline)
        else:
            review.deadline += leap.redate(review.since) - review.since
    review.opened, review.since = leap.redate(review.opened), leap.redate(review.since)
    review.gate = _redate_gate(leap, review.gate)


def _redate_gate(leap: Leap, gate: str) -> str:
    """An instruction's gate is named after the time at which it was given."""
    name, _, given = gate.rpartition("@")
    return f"{name}@{leap.redate(int(given))}" if name.startswith("instruction:") else gate
