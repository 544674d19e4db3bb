"""How a claim stands to the holdings in its way, and to the claims that wait with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, cast

from rightofway.policy.admission import gather_facts
from rightofway.policy.ladder import Ladder, Rank
from rightofway.policy.model import Policy
from rightofway.protocol.claims import ClaimRequest
from rightofway.state import holdings
from rightofway.state.holdings import HELD, Holder, Holding, holder_of
from rightofway.state.tickets import Ticket

# In a ticket's notes: resource -> its assigned owner at the time of the claim.
OWNERS = "owners"


class Overlaps(NamedTuple):
    # The holdings that the claim asks for, and that its holder lacks or only shares.
    new: list[Holding]
    # The claimant's own holdings on the same names.
    own: list[Holding]
    # Each holding in the claim's way -> the resource that it blocks.
    blocking: dict[Holding, str]
    # The holdings of the claimant's parent, which the claim takes over.
    inherited: list[Holding]
    # Holdings on the same paths in other worktrees.
    elsewhere: list[Holding]


def terms(ticket: Ticket) -> ClaimRequest:
    return cast(ClaimRequest, ticket.request)


def wishes(policy: Policy, ticket: Ticket) -> list[Holding]:
    """The holdings that a claim asks for, with no token or expiry yet."""
    claim = terms(ticket)
    return [
        Holding(
            holdings.prefixes(policy, resource)[-1],
            resource,
            *holdings.holder_of(claim),
            worktree=(claim.worktree or "") if policy.has_paths(resource) else "",
            parent=claim.parent or "",
            shared=int(claim.shared),
            token=0,
            expires=0,
            ticket=ticket.id,
            reason=claim.reason,
        )
        for resource in claim.resources
    ]


def excludes(policy: Policy, wish: Holding, other: Holding) -> bool:
    """Whether `other`, whose name collides with the wish's, keeps it out."""
    return not (
        wish.holder == other.holder
        or (wish.shared and other.shared)
        or wish.is_child_of(other.holder)
        or holdings.are_apart(policy, wish, other)
    )


def meet(policy: Policy, ticket: Ticket, near: Mapping[str, Sequence[Holding]]) -> Overlaps:
    meeting = Overlaps([], [], {}, [], [])
    for wish in wishes(policy, ticket):
        own = next((each for each in near[wish.resource] if each.key == wish.key), None)
        is_new = own is None or own.shared > wish.shared
        meeting.own.extend([own] if own else ())
        meeting.new.extend([wish] * is_new)
        for other in near[wish.resource]:
            if other.holder == wish.holder or (wish.shared and other.shared):
                continue
            if holdings.are_apart(policy, wish, other):
                meeting.elsewhere.append(other)
            elif is_new and excludes(policy, wish, other):
                meeting.blocking.setdefault(other, wish.resource)
            elif is_new and holdings.covers(policy, wish.resource, other.resource):
                # A parent's wider claim stays, and goes on guarding the rest of what it covers.
                meeting.inherited.append(other)
    return meeting


def rank(policy: Policy, ladder: Ladder, ticket: Ticket, resource: str) -> Rank | None:
    owner = ticket.notes.get(OWNERS, {}).get(resource)
    return ladder.rank_or_none(gather_facts(policy, ticket.request, resource=resource, owner=owner))


def may_preempt(policy: Policy, meeting: Overlaps) -> bool:
    kinds = map(policy.kind_of, meeting.blocking.values())
    return all(kind is not None and kind.spec.preempt for kind in kinds)


def preempting_rules(
    policy: Policy, ticket: Ticket, meeting: Overlaps, tickets: Mapping[str, Ticket]
) -> dict[Holding, str] | None:
    """The rung by which the claim beats each holding in its way. None unless it beats them all."""
    if not may_preempt(policy, meeting):
        return None
    rules = {}
    for other, resource in meeting.blocking.items():
        kind = policy.kind_of(resource)
        assert kind is not None
        mine = rank(policy, kind.ladder, ticket, resource)
        theirs = rank(policy, kind.ladder, tickets[other.ticket], other.resource)
        verdict = kind.ladder.compare(mine, theirs)
        if verdict.sign <= 0:
            return None
        rules[other] = verdict.rung.id
    return rules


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
    theirs = {wish.resource: wish for wish in wishes(policy, waiter)}
    pairs = holdings.colliding_pairs(policy, new, theirs)
    return any(excludes(policy, new[one], theirs[other]) for one, other in pairs)


def _rank(policy: Policy, ladder: Ladder, ticket: Ticket) -> Rank | None:
    return rank(policy, ladder, ticket, ticket.request.targets[0])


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
