"""Ties between requests, for acts and records alike: who shares a review, and what a pick means."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from rightofway.policy.gates import REFUSED_BEFORE
from rightofway.protocol.decisions import Rival
from rightofway.state import reviews
from rightofway.state.effects import Effects
from rightofway.state.tickets import Review, Ticket
from rightofway.values.levels import LEVELS

# The rule by which a request wins once a reviewer has chosen it.
PICKED = "picked"

Member = TypeVar("Member")


def groups(
    members: Iterable[Member],
    tied_with: Callable[[Member], Iterable[Member]],
    id_of: Callable[[Member], str],
) -> Iterator[list[Member]]:
    """Yields each set of members that ties connect, directly or not, in order of id."""
    seen: set[str] = set()
    for first in members:
        if id_of(first) in seen:
            continue
        seen.add(id_of(first))
        group = [first]
        for member in group:
            for rival in tied_with(member):
                if id_of(rival) not in seen:
                    seen.add(id_of(rival))
                    group.append(rival)
        yield sorted(group, key=id_of)


def share_one_review(group: Sequence[object], earlier: Sequence[Review]) -> bool:
    """Whether the reviews that a group's members are in are one review, with nobody left out."""
    return len(earlier) == len(group) and len({review.id for review in earlier}) == 1


def hold(
    effects: Effects,
    group: Sequence[Ticket],
    review: Review,
    earlier: Sequence[Review],
    *,
    rivals_of: Callable[[Ticket], list[Rival]] | None = None,
    standing: Collection[str] = (),
) -> None:
    """Puts a group in one new review, which keeps the deadline of the oldest that it replaces.

    A newcomer changes the question, so an answer to an earlier review must not count. Each member
    becomes pending, except those whose ids are in `standing`.
    """
    if earlier:
        reviews.keep_clock(review, min(earlier, key=lambda each: each.opened))
    review.urgency = max((ticket.request.urgency for ticket in group), key=LEVELS.index)
    reviews.hasten(effects.context, review)
    # An urgent newcomer can put the deadline in the past, and nothing is backdated.
    review.deadline = review.deadline and max(review.deadline, effects.context.now)
    for ticket in group:
        if ticket.id not in standing:
            shown = rivals_of(ticket) if rivals_of else None
            effects.move(
                ticket, "pending", review.rule, review.question, reviews.WAIT, rivals=shown
            )
        reviews.attach(effects, ticket, review)
    reviews.notify(effects, group[0], review, "opened")


def pass_earlier_refusal(ticket: Ticket, *, by_person: bool, was_unrefused: bool = False) -> None:
    """Gets a picked ticket past the gate for requests like one that a person has refused.

    Only a person's yes undoes a person's no. But the rejection of a ticket's own rivals must not
    hold it up, so it also passes if nothing like it had been refused when its tie began.
    """
    if by_person or was_unrefused:
        ticket.passed.append(REFUSED_BEFORE)
