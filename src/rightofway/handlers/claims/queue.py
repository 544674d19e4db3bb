"""The queue: the order in which waiters are served, and the circles in which they wait."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rightofway.handlers.claims import overlaps
from rightofway.policy.ladder import Ladder, Rank
from rightofway.policy.model import Policy
from rightofway.state import holdings
from rightofway.state.holdings import HELD, Holder, Holding, holder_of
from rightofway.state.tickets import Ticket

# In a ticket's notes: its arrival number. Times would not do, as the clock can stand still.
PLACE = "place"


def is_waiting(ticket: Ticket) -> bool:
    return ticket.status == "pending" and ticket.decision.rule == HELD


def behind(waiter: Ticket) -> str:
    """The `waits_for` of a claim that this waiter keeps out, and no holder does."""
    return f":{waiter.id}"


def wants(policy: Policy, waiter: Ticket, resources: Iterable[str]) -> bool:
    return any(holdings.colliding_pairs(policy, resources, waiter.request.targets))


def _keeps_out(policy: Policy, waiter: Ticket, new: Mapping[str, Holding]) -> bool:
    theirs = {wish.resource: wish for wish in overlaps.wishes(policy, waiter)}
    pairs = holdings.colliding_pairs(policy, new, theirs)
    return any(overlaps.excludes(policy, new[one], theirs[other]) for one, other in pairs)


def _rank(policy: Policy, ladder: Ladder, ticket: Ticket) -> Rank | None:
    return overlaps.rank(policy, ladder, ticket, ticket.request.targets[0])


def in_order(policy: Policy, waiters: Sequence[Ticket]) -> list[Ticket]:
    """Sorts waiters by how many of the others beat each, then by arrival.

    Comparing pairs would not do: where ranks are incomparable, arrival can close a circle.
    """
    beaten_by: dict[str, int] = {}
    ladders = {each.id: policy.ladder_of(each.request) for each in waiters}
    for ladder in set(ladders.values()):
        ranks = {each.id: _rank(policy, ladder, each) for each in waiters}
        counts = Counter(ranks.values())
        above = {
            rank: sum(n for other, n in counts.items() if ladder.compare(other, rank).sign > 0)
            for rank in counts
        }
        beaten_by.update({id: above[ranks[id]] for id in ranks if ladders[id] is ladder})
    return sorted(waiters, key=lambda each: (beaten_by[each.id], each.notes[PLACE], each.id))


def rule_between(policy: Policy, earlier: Ticket, later: Ticket) -> str:
    """Why one waiter comes before another."""
    ladder = policy.ladder_of(later.request)
    verdict = ladder.compare(_rank(policy, ladder, earlier), _rank(policy, ladder, later))
    return verdict.rung.id if verdict.sign > 0 else "arrival"


def ahead_of(
    policy: Policy, ticket: Ticket, new: Sequence[Holding], waiters: Sequence[Ticket]
) -> list[Ticket]:
    """The waiters that come before the ticket, and want what it wants."""
    wished = {wish.resource: wish for wish in new}
    rivals = {waiter.id for waiter in waiters if _keeps_out(policy, waiter, wished)}
    if not rivals:
        return []
    served = in_order(policy, [*waiters, ticket])
    place = next(at for at, each in enumerate(served) if each is ticket)
    return [each for each in served[:place] if each.id in rivals]


def circle(
    ticket: Ticket, waiters: Sequence[Ticket], blockers: Mapping[str, Sequence[Holding]]
) -> list[Ticket]:
    """The shortest ring of waiters, from this one on, in which each waits for the next's holder."""
    waits: dict[Holder, list[Ticket]] = {}
    for waiter in waiters:
        waits.setdefault(holder_of(waiter.request), []).append(waiter)
    paths = [[ticket]]
    for path in paths:
        for holding in blockers.get(path[-1].id, ()):
            if holding.holder == holder_of(ticket.request):
                return path
            paths.extend([*path, each] for each in waits.pop(holding.holder, ()))
    return []
