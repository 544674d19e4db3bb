"""The open requests on one resource: which collide, and how they stand on the ladder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from rightofway.policy import rivalry
from rightofway.policy.admission import Admitted
from rightofway.policy.ladder import Comparison, Rank
from rightofway.policy.spec import ActionSpec
from rightofway.protocol import writeups
from rightofway.protocol.acts import ContendingRequest, DeferRequest
from rightofway.protocol.decisions import Writeup
from rightofway.state.context import Context
from rightofway.state.effects import Effects
from rightofway.state.holdings import ABOVE_HOLDER, Holding, holder_of
from rightofway.state.ledger import Position
from rightofway.state.periods import LimitUsage
from rightofway.state.tickets import Ticket
from rightofway.state.ties import PICKED


class Matchup(NamedTuple):
    """How one ticket stands to a rival."""

    rival: Ticket
    # 1 if the ticket wins, -1 if it loses, 0 for a tie.
    sign: int
    rule: str
    verdict: Comparison


def is_deferral(ticket: Ticket) -> bool:
    return isinstance(ticket.request, DeferRequest)


def lifetime(ticket: Ticket) -> int:
    assert isinstance(ticket.request, ContendingRequest)
    return ticket.request.ttl


def describe(ticket: Ticket) -> str:
    return writeups.describe(ticket.request)


def refusal_name(ticket: Ticket) -> str:
    """What a person's no to this ticket covers on its resource."""
    if rivalry.moves_money(ticket.request):
        return rivalry.PAYMENT
    return ticket.request.name if ticket.request.op == "act" else f":{ticket.request.op}"


def write_up(winner: Ticket, loser: Ticket, rule: str) -> Writeup:
    return writeups.write_up(winner.request, loser.request, rule, winner.executor)


class ActState(msgspec.Struct):
    context: Context
    tickets: Sequence[Ticket]
    # The account of the event's own ticket, and some of those who hold money on it.
    position: Position | None = None
    holders: Sequence[Ticket] = ()
    # How much of its action's limits is taken, and how many of that action are running.
    counts: Sequence[LimitUsage] = ()
    running: int = 0
    # Where those leave no room: some that hold a part of each tally, and some that are running.
    sharers: dict[str, list[Ticket]] = {}
    runners: Sequence[Ticket] = ()
    # If that ticket is over a limit of either kind: when all of them will have room for it.
    room_at: int | None = None
    # Twin key -> the payments that have it, on any resource.
    lookalikes: dict[str | None, list[Ticket]] = {}
    # The id of each ticket that waits for a claim -> the holdings that are still in its way.
    claims: dict[str, list[Holding]] = {}
    # For `record`: the payments in the books that it may be another account of.
    paid_before: Sequence[Ticket] = ()
    _actions: dict[str, ActionSpec] = {}
    _ranks: dict[str, Rank | None] = {}

    def action(self, ticket: Ticket) -> ActionSpec:
        if ticket.id not in self._actions:
            self._actions[ticket.id] = self.context.policy.action_of(ticket.request)
        return self._actions[ticket.id]

    def once_as(self, ticket: Ticket) -> str | None:
        return rivalry.once_as(self.context.policy, ticket.request)

    def rivals(self, ticket: Ticket) -> list[Ticket]:
        return [other for other in self.tickets if self.is_rival(ticket, other)]

    def is_rival(self, ticket: Ticket, other: Ticket) -> bool:
        """Whether `other` is open and collides. An observed ticket counts once it has begun."""
        is_enforced = not ticket.is_observed and (other.has_begun or not other.is_observed)
        return (
            other is not ticket
            and other.contending
            and other.is_open
            and (is_enforced or self.context.is_rehearsal)
            and rivalry.collide(self.context.policy, ticket.request, other.request)
        )

    def rank(self, ticket: Ticket) -> Rank | None:
        context = self.context
        if ticket.id not in self._ranks:
            admitted = context.admit(ticket)
            if isinstance(admitted, Admitted):
                self._ranks[ticket.id] = admitted.rank
            else:
                ladder = context.policy.ladder_of(ticket.request)
                self._ranks[ticket.id] = ladder.rank_or_none(context.facts(ticket.request)[0])
        return self._ranks[ticket.id]

    def forget(self, ticket: Ticket) -> None:
        """Drops what was worked out from a ticket's request, once that has changed."""
        self._ranks.pop(ticket.id, None)
        self.context.forget(ticket)

    def meet(self, ticket: Ticket, rival: Ticket) -> Matchup:
        ladder = self.context.policy.ladder_of(ticket.request)
        verdict = ladder.compare(self.rank(ticket), self.rank(rival))
        above = self._waits_on(ticket, rival) - self._waits_on(rival, ticket)
        if above and above != verdict.sign:
            return Matchup(rival, above, ABOVE_HOLDER, verdict)
        if verdict.sign == 0 and ticket.picked != rival.picked:
            return Matchup(rival, 1 if ticket.picked else -1, PICKED, verdict)
        return Matchup(rival, verdict.sign, verdict.rung.id, verdict)

    def _waits_on(self, ticket: Ticket, rival: Ticket) -> bool:
        """Whether the ticket waits for a claim of the rival's author, whom it must outrank."""
        holder = holder_of(rival.request)
        return any(each.holder == holder for each in self.claims.get(ticket.id, ()))

    def meetings(self, ticket: Ticket) -> list[Matchup]:
        """The ticket's matchups with the rivals that have not begun, by rung and then by id."""
        found = [self.meet(ticket, rival) for rival in self.rivals(ticket) if not rival.has_begun]
        if len(found) > 1:
            place = self.context.policy.ladder_of(ticket.request).rungs.index
            found.sort(key=lambda meeting: (place(meeting.verdict.rung), meeting.rival.id))
        return found

    def ties(self, ticket: Ticket) -> list[Matchup]:
        return [meeting for meeting in self.meetings(ticket) if meeting.sign == 0]

    def is_tied(self, ticket: Ticket) -> bool:
        """Whether the ticket ties with any rival. It stops at the first, to spare comparisons."""
        waiting = (rival for rival in self.tickets if not rival.has_begun)
        rivals = (rival for rival in waiting if self.is_rival(ticket, rival))
        return any(self.meet(ticket, rival).sign == 0 for rival in rivals)

    def log_facts(self, effects: Effects, ticket: Ticket, rivals: Sequence[Ticket]) -> None:
        """Keeps what the ladder saw of each side, in the ticket's entry."""
        against = {rival.id: effects.context.facts(rival.request)[0] for rival in rivals}
        effects.touch(ticket, facts=effects.context.facts(ticket.request)[0], against=against)
