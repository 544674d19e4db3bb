"""Finds who ties with whom on one resource, without comparing every pair.

Peers are tickets that the ladder and the rules of rivalry cannot tell apart. One comparison stands
for every pair from two sets of peers, so the work grows with the tickets and not with their pairs.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain

from rightofway.handlers.acts.state import ActState
from rightofway.policy import rivalry
from rightofway.policy.ladder import Comparison
from rightofway.protocol.decisions import Rival
from rightofway.state import ties
from rightofway.state.holdings import holder_of
from rightofway.state.tickets import Ticket
from rightofway.values import limits


class TieMap:
    """The ties among the tickets that wait on a resource, as they stood when it was made."""

    def __init__(self, state: ActState) -> None:
        self._state = state
        self._awaited = {each.holder for held in state.claims.values() for each in held}
        waiting = [t for t in state.tickets if t.contending and t.is_open and not t.has_begun]
        sets: dict[Hashable, list[Ticket]] = {}
        for ticket in waiting if len(waiting) > 1 else ():
            # Ranking admits a request again, so a ticket that has no rival is spared it.
            if any(state.is_rival(ticket, other) for other in waiting):
                sets.setdefault(self._likeness(ticket), []).append(ticket)
        self._peers = [sorted(each, key=lambda ticket: ticket.id) for each in sets.values()]
        # Ticket id -> the number of its set of peers.
        self._set_of = {t.id: number for number, peers in enumerate(self._peers) for t in peers}
        # For each set: the number of each set that it ties with -> how.
        self._ties = [dict(self._tied_sets(peers[0])) for peers in self._peers]
        self._described: dict[Hashable, Rival] = {}
        self._listed = [self._first_rivals(number) for number in range(len(self._peers))]

    def groups(self) -> Iterator[list[Ticket]]:
        """Yields each group of tickets that ties connect, in order of id."""
        tied = (number for number, found in enumerate(self._ties) if found)
        for group in ties.groups(tied, self._ties.__getitem__, str):
            members = chain.from_iterable(self._peers[number] for number in group)
            yield sorted(members, key=lambda ticket: ticket.id)

    def verdicts(self, group: Iterable[Ticket]) -> Iterator[Comparison]:
        for number in dict.fromkeys(self._set_of[ticket.id] for ticket in group):
            yield from self._ties[number].values()

    def rivals(self, ticket: Ticket) -> list[Rival]:
        """The first of those that tie with the ticket, by rung and then by id."""
        listed = self._listed[self._set_of[ticket.id]]
        others = [each for each in listed if each is not ticket][: limits.RIVALS_LISTED]
        return [self._as_rival(each) for each in others]

    def _as_rival(self, ticket: Ticket) -> Rival:
        """Describes a ticket once for each state that it has while its tie is being made."""
        key = ticket.id, ticket.status, ticket.decision.expires
        if key not in self._described:
            self._described[key] = ticket.as_rival()
        return self._described[key]

    def _likeness(self, ticket: Ticket) -> Hashable:
        state, request = self._state, ticket.request
        ladder, holder = state.context.policy.ladder_of(request), holder_of(request)
        return (
            ladder,
            ladder.compared_part(state.rank(ticket)),
            rivalry.collision_class(state.context.policy, request),
            ticket.picked,
            ticket.is_observed,
            frozenset(each.holder for each in state.claims.get(ticket.id, ())),
            holder if holder in self._awaited else None,
        )

    def _tied_sets(self, ticket: Ticket) -> Iterator[tuple[int, Comparison]]:
        for number, peers in enumerate(self._peers):
            other = peers[-1]
            if self._state.is_rival(ticket, other):
                matchup = self._state.meet(ticket, other)
                if matchup.sign == 0:
                    yield number, matchup.verdict

    def _first_rivals(self, number: int) -> list[Ticket]:
        place = self._state.context.policy.ladder_of(self._peers[number][0].request).rungs.index
        # One more than is listed, since a ticket can be among them itself.
        most = limits.RIVALS_LISTED + 1
        found = (
            (place(verdict.rung), rival.id, rival)
            for other, verdict in self._ties[number].items()
            for rival in self._peers[other][:most]
        )
        return [rival for *_, rival in sorted(found)[:most]]
