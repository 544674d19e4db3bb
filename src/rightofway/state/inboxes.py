"""Finds a page of the open reviews that a caller may answer, or may not.

The policy is asked once for each audience, and the store's indexes do the rest. So the reviews of
other audiences, and those on other pages, are never read.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from rightofway.policy.model import Caller, Policy
from rightofway.state import reviews, tickets
from rightofway.state.tickets import Review, Ticket
from rightofway.store.base import Reader, Transaction, placeholders, read_each
from rightofway.values import audiences

# Steps through the index from one audience to the next, and gives the first ticket of each.
_AUDIENCES = """
WITH RECURSIVE found (name) AS (
    SELECT min(audience) FROM tickets WHERE audience IS NOT NULL
    UNION ALL
    SELECT (SELECT min(audience) FROM tickets WHERE audience > name) FROM found
    WHERE name IS NOT NULL
)
SELECT name, action, body FROM found CROSS JOIN tickets
WHERE seq = (SELECT min(seq) FROM tickets AS first WHERE first.audience = name)
"""
# A tie is listed once, under its first ticket.
_IS_FIRST = "seq = (SELECT min(seq) FROM tickets AS side WHERE side.review = tickets.review)"


class Selection(NamedTuple):
    """Some of one audience's reviews, as an SQL condition on tickets."""

    # Any one of the audience's reviews.
    sample: Review
    condition: str
    args: tuple[str | int, ...]


class InboxPosition(NamedTuple):
    """Where a review stands in a listing."""

    rank: int
    seq: int
    review: str


class Filter(NamedTuple):
    queue: str | None = None
    type: str | None = None
    resource: str | None = None

    def admits(self, review: Review) -> bool:
        return self.queue in (None, review.queue) and self.type in (None, review.type)


Division = tuple[list[Selection], list[Selection]]


def divide(reader: Reader, policy: Policy, caller: Caller, only: Filter | None = None) -> Division:
    """Returns the reviews that the caller may answer, and the others."""
    only = only or Filter()
    if only.resource is None:
        mine, others = _by_audience(reader, policy, caller)
    else:
        mine, others = [], []
        for seq, ticket in _about(reader, only.resource):
            assert ticket.review is not None
            side = mine if reviews.may_answer(policy, caller, ticket) else others
            side.append(Selection(ticket.review, "seq = ?", (seq,)))
    return (
        [each for each in mine if only.admits(each.sample)],
        [each for each in others if only.admits(each.sample)],
    )


def _by_audience(reader: Reader, policy: Policy, caller: Caller) -> Division:
    mine, others = [], []
    for audience, action, body in reader.rows(_AUDIENCES):
        ticket = tickets.parse(action, body)
        assert ticket.review is not None
        every = "audience = ?" + f" AND {_IS_FIRST}" * (ticket.review.type == "tie")
        whole = Selection(ticket.review, every, (audience,))
        if not _may_answer(policy, caller, ticket, is_involved=False):
            others.append(whole)
        elif _may_answer(policy, caller, ticket, is_involved=True):
            mine.append(whole)
        else:
            if caller.is_person:
                is_clear, name = "asker <> ?", caller.name.casefold()
            else:
                is_clear, name = (
                    "replace(parties, ?, '') = parties",
                    audiences.as_parties([caller.name]),
                )
            args = (audience, name)
            mine.append(Selection(ticket.review, f"{every} AND {is_clear}", args))
            others.append(Selection(ticket.review, f"{every} AND NOT ({is_clear})", args))
    return mine, others


def _may_answer(policy: Policy, caller: Caller, ticket: Ticket, *, is_involved: bool) -> bool:
    """Whether the caller may answer a review like this one, as a party to it or as a stranger."""
    assert ticket.review is not None
    if ticket.review.type != "unknown":
        request = replace(ticket.request, person=caller.name if is_involved else None)
        review = replace(ticket.review, parties=[caller.name] * is_involved)
        ticket = replace(ticket, request=request, review=review)
    return reviews.may_answer(policy, caller, ticket)


def count(reader: Reader, selections: Sequence[Selection]) -> int:
    def count_one(reader: Reader, each: Selection) -> int:
        rows = reader.rows(f"SELECT count(*) FROM tickets WHERE {each.condition}", each.args)
        return int(rows[0][0]) if rows else 0

    return sum(read_each(reader, count_one, selections))


def first(
    reader: Reader,
    selections: Sequence[Selection],
    most: int,
    *,
    by: Literal["seq", "precedence"] = "seq",
    after: int = 0,
) -> list[InboxPosition]:
    """The places of the first `most` reviews whose column `by` is above `after`."""

    def read(reader: Reader, each: Selection) -> list[InboxPosition]:
        sql = (
            f"SELECT {by}, seq, review FROM tickets WHERE {each.condition} AND {by} > ? "
            f"ORDER BY {'seq' if by == 'seq' else 'precedence, seq'} LIMIT ?"
        )
        return [InboxPosition(*row) for row in reader.rows(sql, (*each.args, after, most))]

    return sorted(place for found in read_each(reader, read, selections) for place in found)[:most]


def members(reader: Reader, places: Iterable[InboxPosition]) -> dict[str, list[Ticket]]:
    """Each review's tickets, by the review's id and in the order of `places`."""
    found: dict[str, list[Ticket]] = {place.review: [] for place in places}
    if found:
        for ticket in tickets.where(reader, f"review IN ({placeholders(found)})", [*found]):
            assert ticket.review is not None
            found[ticket.review.id].append(ticket)
    return {id: each for id, each in found.items() if each}


def _about(reader: Reader, resource: str) -> list[tuple[int, Ticket]]:
    """The first ticket of each review that is about a resource, after that ticket's number."""
    found = dict(tickets.numbered(reader, "open_on = ?", (resource,)))
    # A claim is filed under only the first of its resources.
    claims = tickets.numbered(
        reader, "action = ':claim' AND open_on IS NOT NULL AND asker IS NOT NULL", ()
    )
    found |= {seq: each for seq, each in claims if resource in each.request.targets}
    firsts: dict[str, tuple[int, Ticket]] = {}
    for seq, ticket in sorted(found.items()):
        if ticket.review is not None:
            firsts.setdefault(ticket.review.id, (seq, ticket))
    return list(firsts.values())


def ready(
    reader: Reader, caller: Caller, resource: str | None, after: int, most: int
) -> tuple[dict[int, Ticket], int]:
    """The first acts that the caller may begin, by number, and how many there are in all."""
    condition, args = "ready_for = ?", [audiences.ready_name(caller.name, caller.is_person)]
    if resource is not None:
        condition += " AND open_on = ?"
        args.append(resource)
    page = f"{condition} AND seq > ? ORDER BY seq LIMIT ?"
    total = reader.rows(f"SELECT count(*) FROM tickets WHERE {condition}", args)
    found = dict(tickets.numbered(reader, page, (*args, after, most)))
    return found, int(total[0][0]) if total else 0


def time_out_stranded(tx: Transaction, policy: Policy, now: int) -> None:
    """Makes each review due that a new policy leaves in nobody's inbox, so it moves on or ends."""
    for ticket in tickets.where(tx, "audience IS NOT NULL AND asker <> ''"):
        if ticket.review and reviews.is_stranded(policy, ticket.request, ticket.review):
            ticket.review.deadline = now
            tickets.save(tx, ticket)
