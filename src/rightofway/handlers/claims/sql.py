"""The SQL of claims: it loads a claim, a release or a listing, and raises fences."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rightofway.handlers.claims import queue
from rightofway.handlers.claims.queue import terms
from rightofway.handlers.claims.state import ClaimPage, ClaimState
from rightofway.protocol.claims import ClaimsRequest, ReleaseRequest
from rightofway.state import holdings, tickets
from rightofway.state.context import Context, Due, Submitted
from rightofway.state.handler import resource_locks
from rightofway.state.holdings import COLUMNS, Holder, Holding, holder_of
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader, Transaction, placeholders, read_each


class RaiseFence(NamedTuple):
    scope: str
    token: int

    def save(self, tx: Transaction) -> None:
        tx.run(
            "INSERT INTO fences (scope, token) VALUES (?, ?) ON CONFLICT (scope) "
            "DO UPDATE SET token = excluded.token WHERE fences.token < excluded.token",
            self,
        )


class SaveQuietly(NamedTuple):
    """Saves a ticket with no log entry, since nothing that it says has changed."""

    ticket: Ticket

    def save(self, tx: Transaction) -> None:
        tickets.save(tx, self.ticket)


def highest_token(reader: Reader, resources: Sequence[str]) -> int:
    """The highest fencing token of these resources or their kinds, in case `paths` has changed."""
    scopes = sorted({*resources, *(resource.partition(":")[0] for resource in resources)})
    sql = f"SELECT max(token) FROM fences WHERE scope IN ({placeholders(scopes)})"
    row = reader.row(sql, scopes)
    return (row and row[0]) or 0


def load_waiters(reader: Reader) -> list[Ticket]:
    found = tickets.where(reader, "action = ':claim' AND open_on IS NOT NULL")
    return [each for each in found if each.review is None]


_OF_HOLDER = "caller = ? AND is_person = ? AND instance = ?"
_OF_CHILDREN = "caller = ? AND is_person = ? AND parent = ? AND parent <> ''"


def load(reader: Reader, context: Context) -> ClaimState:
    state = _load_board(reader, context)
    holding = (id for id, held in state.held_by.items() if held)
    state.outranked_by = {id: tickets.waiting_for(reader, id) for id in holding}
    return state


def _load_board(reader: Reader, context: Context) -> ClaimState:
    state, event = ClaimState(context), context.event
    ticket = event.ticket
    if ticket is None:
        assert isinstance(event, Submitted) and isinstance(event.request, ReleaseRequest)
        release = event.request
        state.near = _near(reader, context, release.targets)
        state.named = _with_tickets(reader, state, lambda: _named(reader, state, release))
        state.waiters = load_waiters(reader) if state.named else []
        return state

    state.tickets[ticket.id] = ticket
    state.held_by[ticket.id] = _held_by(reader, ticket)
    is_alone = isinstance(event, Due) and not (
        state.held_by[ticket.id] or tickets.waiting_for(reader, queue.behind(ticket))
    )
    if not is_alone:
        state.waiters = [each for each in load_waiters(reader) if each.id != ticket.id]
    if isinstance(event, Due):
        return state
    state.near = _near(reader, context, ticket.request.targets)
    met = queue.meet(context.policy, ticket, state.near)
    displaced = met.blocking if queue.may_preempt(context.policy, met) else ()
    _with_tickets(reader, state, lambda: [*met.own, *met.inherited, *displaced])
    if met.new:
        state.highest_token = highest_token(reader, ticket.request.targets)
    if met.new and state.waiters:
        sql = f"SELECT 1 FROM holdings WHERE {_OF_HOLDER} AND expires > ? LIMIT 1"
        state.holds_something = bool(reader.row(sql, (*holder_of(ticket.request), context.now)))
        if state.holds_something and queue.terms(ticket).queue:
            _follow_waits(reader, state, ticket, list(met.blocking))
    return state


def find_unblocked(context: Context, waiters: Sequence[Ticket], reader: Reader) -> Iterator[str]:
    """Yields the waiters whose recheck can change something, given the rechecks before it.

    The others are kept out by a holder, and hold nothing themselves, so they close no deadlock.
    """
    policy, (first, *left) = context.policy, waiters
    yield first.id
    holders = _that_hold_something(reader, context, left)
    near: dict[str, list[Holding]] = {}
    held_as: dict[str, Ticket] = {}
    for waiter in left:
        near |= _near(reader, context, (r for r in waiter.request.targets if r not in near))
        met = queue.meet(policy, waiter, near)
        if queue.may_preempt(policy, met):
            unread = {each.ticket for each in met.blocking} - held_as.keys()
            held_as |= {id: _ticket(reader, id) for id in unread}
        is_held = queue.preempting_rules(policy, waiter, met, held_as) is None
        if not is_held or holder_of(waiter.request) in holders:
            yield waiter.id
            near.clear()
            holders.add(holder_of(waiter.request))


def _that_hold_something(reader: Reader, context: Context, claims: Iterable[Ticket]) -> set[Holder]:
    holders = {holder_of(each.request) for each in claims}
    if not holders:
        return set()
    callers, instances = sorted({h.caller for h in holders}), sorted({h.instance for h in holders})
    sql = (
        "SELECT DISTINCT caller, is_person, instance FROM holdings WHERE expires > ? "
        f"AND caller IN ({placeholders(callers)}) "
        f"AND instance IN ({placeholders(instances)})"
    )
    return {Holder(*row) for row in reader.rows(sql, (context.now, *callers, *instances))}


def _near(reader: Reader, context: Context, resources: Iterable[str]) -> dict[str, list[Holding]]:
    def colliding(reader: Reader, resource: str) -> list[Holding]:
        return holdings.colliding(reader, context.policy, resource, context.now)

    names = list(resources)
    return dict(zip(names, read_each(reader, colliding, names), strict=True))


def _held_by(reader: Reader, ticket: Ticket) -> list[Holding]:
    return [] if ticket.lapses is None else holdings.where(reader, "ticket = ?", (ticket.id,))


def _with_tickets(
    reader: Reader, state: ClaimState, find: Callable[[], list[Holding]]
) -> list[Holding]:
    """Loads the tickets of the holdings that `find` returns, under those tickets' own locks."""
    while True:
        found = find()
        missing = sorted({each.ticket for each in found} - state.tickets.keys())
        if not missing:
            return found
        requests = [_ticket(reader, each).request for each in missing]
        reader.lock(
            lock for each in requests for lock in resource_locks(each, state.context.policy)
        )
        for ticket_id in missing:
            ticket = state.tickets[ticket_id] = _ticket(reader, ticket_id)
            state.held_by[ticket_id] = _held_by(reader, ticket)


def _ticket(reader: Reader, ticket_id: str) -> Ticket:
    ticket = tickets.find(reader, ticket_id)
    assert ticket is not None, "tickets are kept for ever"
    return ticket


def _named(reader: Reader, state: ClaimState, release: ReleaseRequest) -> list[Holding]:
    policy, holder = state.context.policy, holder_of(release)
    near = [(name, each) for name, found in state.near.items() for each in found]
    if release.is_forced:
        found = [each for name, each in near if holdings.covers(policy, name, each.resource)]
    elif release.resources is not None:
        # `lib` and `lib/` are one name.
        found = [
            each
            for name, each in near
            if each.holder == holder and each.resource.rstrip("/") == name.rstrip("/")
        ]
    else:
        found = holdings.where(reader, _OF_HOLDER, holder) + _of_descendants(reader, holder)
    in_worktree = (
        h for h in found if release.worktree is None or h.worktree in ("", release.worktree)
    )
    return list(dict.fromkeys(in_worktree))


def _of_descendants(reader: Reader, holder: Holder) -> list[Holding]:
    found: list[Holding] = []
    family = [holder]
    for parent in family:
        own = holdings.where(reader, _OF_CHILDREN, parent)
        found += own
        family.extend(sorted({each.holder for each in own}.difference(family)))
    return found


def _follow_waits(
    reader: Reader, state: ClaimState, ticket: Ticket, blocking: list[Holding]
) -> None:
    state.blockers[ticket.id] = blocking
    unread, trail = state.waiters, [blocking]
    for blockers in trail:
        busy = {each.holder for each in blockers}
        for waiter in (each for each in unread if holder_of(each.request) in busy):
            near = _near(reader, state.context, waiter.request.targets)
            state.blockers[waiter.id] = list(
                queue.meet(state.context.policy, waiter, near).blocking
            )
            trail.append(state.blockers[waiter.id])
        unread = [each for each in unread if each.id not in state.blockers]


def load_page(reader: Reader, context: Context, request: ClaimsRequest) -> ClaimPage:
    policy, worktree, stop = context.policy, request.worktree, request.cursor + request.limit
    waiters = queue.in_order(policy, load_waiters(reader))
    if worktree is not None:
        waiters = [each for each in waiters if terms(each).worktree in (None, worktree)]
    holder = holdings.holder_of(request)
    if request.own:
        waiters = [each for each in waiters if holdings.holder_of(each.request) == holder]
    if request.resources is None:
        binds, args = "", list[object]()
        if worktree is not None:
            binds, args = " AND worktree IN ('', ?)", [worktree]
        if request.own:
            binds += " AND caller = ? AND is_person = ? AND instance = ?"
            args += holder
        sql = (
            f"SELECT {COLUMNS} FROM holdings WHERE expires > ?{binds} "
            "ORDER BY prefix, resource, caller, is_person, instance, worktree LIMIT ? OFFSET ?"
        )
        page = reader.rows(sql, (context.now, *args, request.limit + 1, request.cursor))
        found = list(map(Holding._make, page))
    else:
        near = {
            h
            for each in request.resources
            for h in holdings.colliding(reader, policy, each, context.now)
            if h.holder == holder or not request.own
        }
        binding = (h for h in near if worktree is None or h.worktree in ("", worktree))
        found = sorted(binding)[request.cursor : stop + 1]
        waiters = [each for each in waiters if queue.wants(policy, each, request.resources)]
    return ClaimPage(found[: request.limit], stop if len(found) > request.limit else None, waiters)
