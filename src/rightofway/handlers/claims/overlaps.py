"""How a claim stands to the holdings that collide with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from rightofway.policy.admission import gather_facts
from rightofway.policy.ladder import Ladder, Rank
from rightofway.policy.model import Policy
from rightofway.protocol.claims import ClaimRequest
from rightofway.state import holdings
from rightofway.state.holdings import Holding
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
            worktree=(claim.worktree or "") if holdings.has_paths(policy, resource) else "",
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
