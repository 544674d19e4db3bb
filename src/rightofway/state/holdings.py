"""Holdings: who has claimed what, and which requests that stops."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

from rightofway.policy.admission import gather_facts
from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Rival, Writeup
from rightofway.state import tickets
from rightofway.state.context import Context
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader, Transaction, placeholders
from rightofway.values import limits, paths
from rightofway.values.times import format_time

HELD = "held"
ABOVE_HOLDER = "above_holder"


class Holder(NamedTuple):
    caller: str
    is_person: int
    instance: str

    def __str__(self) -> str:
        return f"{self.caller} ({self.instance})" if self.instance else self.caller


class Holding(NamedTuple):
    """One holder's claim on one resource. Its fields are the table's columns."""

    prefix: str
    resource: str
    caller: str
    is_person: int
    instance: str
    # Empty if the holding binds every worktree.
    worktree: str
    parent: str
    shared: int
    token: int
    expires: int
    ticket: str
    reason: str | None

    @property
    def holder(self) -> Holder:
        return Holder(self.caller, self.is_person, self.instance)

    @property
    def key(self) -> tuple[Any, ...]:
        return self[:6]

    def is_child_of(self, holder: Holder) -> bool:
        return bool(self.parent) and holder == (self.caller, self.is_person, self.parent)

    def as_rival(self) -> Rival:
        return Rival(
            id=self.ticket,
            agent=None if self.is_person else self.caller,
            person=self.caller if self.is_person else None,
            instance=self.instance or None,
            resource=self.resource,
            worktree=self.worktree or None,
            reason=self.reason,
            expires=format_time(self.expires),
        )


COLUMNS = ", ".join(Holding._fields)
_SELECT = f"SELECT {COLUMNS} FROM holdings WHERE "


def holder_of(request: Request) -> Holder:
    return Holder(request.caller, int(request.person is not None), request.instance or "")


def prefixes(policy: Policy, resource: str) -> list[str]:
    """Where claims that cover the resource are filed. The last is where its own would be."""
    if not policy.has_paths(resource):
        return [f"{resource}/"]
    kind, _, name = resource.partition(":")
    return list(accumulate((f"{part}/" for part in paths.literal_parts(name)), initial=f"{kind}:"))


def collide(policy: Policy, first: str, second: str) -> bool:
    if first == second:
        return True
    (kind, _, name), (other_kind, _, other) = first.partition(":"), second.partition(":")
    return kind == other_kind and policy.has_paths(first) and paths.collide(name, other)


def colliding_pairs(
    policy: Policy, first: Iterable[str], second: Iterable[str]
) -> Iterator[tuple[str, str]]:
    """Each pair of one from each side that collides, found by prefix as in the store."""
    filed_at: dict[str, list[str]] = {}
    filed_within: dict[str, list[str]] = {}
    for other in second:
        for prefix in (every := prefixes(policy, other)):
            filed_within.setdefault(prefix, []).append(other)
        filed_at.setdefault(every[-1], []).append(other)
    for one in first:
        *above, own = prefixes(policy, one)
        near = chain(filed_within.get(own, ()), *(filed_at.get(each, ()) for each in above))
        yield from ((one, other) for other in near if collide(policy, one, other))


def covers(policy: Policy, wide: str, narrow: str) -> bool:
    if wide == narrow:
        return True
    (kind, _, name), (other_kind, _, other) = wide.partition(":"), narrow.partition(":")
    return kind == other_kind and policy.has_paths(wide) and paths.covers(name, other)


def are_apart(policy: Policy, first: Holding, second: Holding) -> bool:
    """Whether two holdings that collide are on different copies of a file, which is allowed."""
    if not (first.worktree and second.worktree) or first.worktree == second.worktree:
        return False
    kind = policy.kind_of(first.resource)
    return kind is not None and kind.spec.worktrees == "warn"


def where(reader: Reader, condition: str, args: Sequence[Any]) -> list[Holding]:
    return sorted(map(Holding._make, reader.rows(_SELECT + condition, args)))


def colliding(reader: Reader, policy: Policy, resource: str, now: int) -> list[Holding]:
    """The live holdings that collide with a resource, from one indexed query."""
    *above, own = prefixes(policy, resource)
    if not policy.has_paths(resource):
        rows = reader.rows(_SELECT + "prefix = ?", (own,))
    else:
        sql, past_own = _SELECT + "prefix >= ? AND prefix < ?", own[:-1] + chr(ord(own[-1]) + 1)
        if above:
            sql += f" UNION ALL {_SELECT}prefix IN ({placeholders(above)})"
        rows = reader.rows(sql, (own, past_own, *above))
    near = map(Holding._make, rows)
    return sorted(h for h in near if h.expires > now and collide(policy, resource, h.resource))


def in_the_way(reader: Reader, context: Context, request: Request) -> list[Holding]:
    """Other holders' claims that stop a request from touching its resources."""
    if request.filed_under is None:
        return []
    resources = (request.filed_under, *request.targets[1:])
    return [each for name in resources for each in _in_the_way_on(reader, context, request, name)]


def _in_the_way_on(
    reader: Reader, context: Context, request: Request, resource: str
) -> list[Holding]:
    found = colliding(reader, context.policy, resource, context.now)
    if not found:
        return found
    holder = holder_of(request)
    own = [each for each in found if each.holder == holder]
    return [
        other
        for other in found
        if other.holder != holder
        and not any(m.is_child_of(other.holder) or are_apart(context.policy, m, other) for m in own)
    ]


def outranks(reader: Reader, context: Context, ticket: Ticket, holdings: Sequence[Holding]) -> bool:
    """Whether the ticket is above every holder: on the ladder, or as a person is above an agent."""
    policy, request = context.policy, ticket.request
    ladder = policy.ladder_of(request)
    rank = ladder.rank_or_none(context.facts(request)[0])

    def is_above(holding: Holding) -> bool:
        if request.person is not None and not holding.is_person:
            return True
        claim = tickets.find(reader, holding.ticket)
        assert claim is not None
        facts = gather_facts(
            policy, claim.request, resource=request.filed_under, owner=context.marks.owner
        )
        return ladder.compare(rank, ladder.rank_or_none(facts)).sign > 0

    return all(map(is_above, holdings))


def lose(effects: Effects, ticket: Ticket, holdings: Sequence[Holding]) -> None:
    """Ends a ticket that these holdings are in the way of."""
    first, request = holdings[0], ticket.request
    more = f" (one of {len(holdings)} claims in the way)" if len(holdings) > 1 else ""
    because = f": {first.reason}" if first.reason else "."
    until = format_time(first.expires)
    effects.move(
        ticket,
        "lost",
        HELD,
        f"{first.holder} holds {first.resource} until {until}{more}{because}",
        "Leave it alone, and work on something else. Ask again once it is released or expires.",
        rivals=[each.as_rival() for each in holdings[: limits.RIVALS_LISTED]],
        writeup=Writeup(
            decision=f"{first.holder} keeps {first.resource} ahead of {holder_of(request)}.",
            rule=HELD,
            concern=request.concern_text,
            owner=first.caller,
        ),
    )


_KEY, _REST = Holding._fields[:6], Holding._fields[6:]
_PUT = (
    f"INSERT INTO holdings ({COLUMNS}) VALUES ({placeholders(Holding._fields)}) "
    f"ON CONFLICT ({', '.join(_KEY)}) DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in _REST)
)
_DROP = "DELETE FROM holdings WHERE " + " AND ".join(f"{name} = ?" for name in _KEY)


class Put(NamedTuple):
    holding: Holding

    def save(self, tx: Transaction) -> None:
        tx.run(_PUT, self.holding)


class Drop(NamedTuple):
    holding: Holding

    def save(self, tx: Transaction) -> None:
        tx.run(_DROP, self.holding.key)
