"""The holdings and waiters that a step on claims sees, and the changes that it makes to them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from rightofway.handlers.claims import queue
from rightofway.protocol.decisions import Status
from rightofway.state.context import Context
from rightofway.state.effects import Effects
from rightofway.state.holdings import Drop, Holding, Put
from rightofway.state.tickets import Ticket

RENEWED = "renewed"


class ClaimEnding(NamedTuple):
    """What a claim's ticket says once the last of its holdings has gone."""

    status: Status
    rule: str
    message: str


class ClaimState:
    def __init__(self, context: Context) -> None:
        self.context = context
        # Resource that the request names -> the live holdings that collide with it.
        self.near: dict[str, list[Holding]] = {}
        # The tickets that this step may change, and all that each of them holds.
        self.tickets: dict[str, Ticket] = {}
        self.held_by: dict[str, list[Holding]] = {}
        # What a `release` frees.
        self.named: list[Holding] = []
        self.highest_token = 0
        # Every waiter in the store, the event's own ticket aside. None is loaded for a waiter that
        # only loses its place, unless it has kept another out.
        self.waiters: list[Ticket] = []
        # Loaded only where there are waiters: whether the claimant holds anything at all, and for
        # each waiter that it waits for, directly or not, the holdings in that one's way.
        self.holds_something = False
        self.blockers: dict[str, list[Holding]] = {}

        # Claim's id -> the acts that outrank its holder, and wait for it to end.
        self.outranked_by: dict[str, list[str]] = {}
        self._freed: list[Holding] = []
        self._was_waiting = context.event.ticket is not None and queue.is_waiting(
            context.event.ticket
        )

    def put(self, effects: Effects, holding: Holding) -> None:
        self.held_by[holding.ticket].append(holding)
        effects.save(Put(holding))

    def detach(self, effects: Effects, holdings: Iterable[Holding], ending: ClaimEnding) -> None:
        """Takes holdings off their tickets, and ends each granted one that is left with none."""
        gone: dict[str, set[Holding]] = {}
        for holding in holdings:
            gone.setdefault(holding.ticket, set()).add(holding)
        for ticket_id, own in gone.items():
            ticket = self.tickets[ticket_id]
            left = self.held_by[ticket_id] = [h for h in self.held_by[ticket_id] if h not in own]
            if ticket is effects.context.event.ticket and ending.rule == RENEWED:
                continue
            effects.touch(ticket, ended=sorted(each.resource for each in own), how=ending.rule)
            if ticket.status == "granted" and left:
                ticket.decision.resources = sorted(each.resource for each in left)
                ticket.decision.message = ending.message
            elif ticket.status == "granted":
                effects.move(ticket, *ending, "Claim it again if it is still needed.")

    def drop(self, effects: Effects, holdings: Iterable[Holding], ending: ClaimEnding) -> None:
        """Frees holdings for others."""
        freed = list(dict.fromkeys(holdings))
        self.detach(effects, freed, ending)
        self.open_up(freed)
        for holding in freed:
            effects.save(Drop(holding))

    def open_up(self, holdings: Iterable[Holding]) -> None:
        """Notes holdings that waiters may now get."""
        self._freed.extend(holdings)

    def finish(self, effects: Effects) -> list[Ticket]:
        """Sets each changed ticket's timer. Returns the waiters that may now go, in order."""
        context = effects.context
        own = context.event.ticket
        for ticket in effects.touched.values():
            # Waiting acts go before the queue, so that the next holder does not shut them out.
            effects.recheck(self.outranked_by.get(ticket.id, ()))
            ticket.lapses = min((each.expires for each in self.held_by[ticket.id]), default=None)
            if ticket.status == "granted":
                # An observed claim can be granted with no holding, and then has its own expiry.
                effects.expire_at(ticket, ticket.lapses or ticket.expires)
            else:
                ticket.decision.token = ticket.decision.warnings = None
        opened = {each.resource for each in self._freed}
        if own and self._was_waiting and not queue.is_waiting(own) and own.status != "granted":
            opened.update(own.request.targets)
        if not (opened and self.waiters):
            return []
        served = queue.in_order(context.policy, self.waiters)
        return [each for each in served if queue.wants(context.policy, each, opened)]


class ClaimPage(NamedTuple):
    holdings: list[Holding]
    cursor: int | None
    waiters: list[Ticket]
