"""Reads the board for a claim or a release."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from rightofway.handlers.claims import meeting, rows
from rightofway.handlers.claims.board import ClaimState
from rightofway.protocol.claims import ReleaseRequest
from rightofway.state import holdings, tickets
from rightofway.state.context import Context, Due, Submitted
from rightofway.state.handler import resource_locks
from rightofway.state.holdings import Holder, Holding, holder_of
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader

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
        state.waiters = rows.waiters(reader) if state.named else []
        return state

    state.tickets[ticket.id] = ticket
    state.held_by[ticket.id] = _held_by(reader, ticket)
    state.waiters = [each for each in rows.waiters(reader) if each.id != ticket.id]
    if isinstance(event, Due):
        return state
    state.near = _near(reader, context, ticket.request.targets)
    met = meeting.meet(context.policy, ticket, state.near)
    displaced = met.blocking if meeting.may_preempt(context.policy, met) else ()
    _with_tickets(reader, state, lambda: [*met.own, *met.inherited, *displaced])
    if met.new:
        state.highest_token = rows.highest_token(reader, ticket.request.targets)
    if met.new and state.waiters:
        sql = f"SELECT 1 FROM holdings WHERE {_OF_HOLDER} AND expires > ? LIMIT 1"
        state.holds_something = bool(reader.row(sql, (*holder_of(ticket.request), context.now)))
        if state.holds_something and meeting.terms(ticket).queue:
            _follow_waits(reader, state, ticket, list(met.blocking))
    return state


def _near(reader: Reader, context: Context, resources: Iterable[str]) -> dict[str, list[Holding]]:
    return {
        each: holdings.colliding(reader, context.policy, each, context.now) for each in resources
    }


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
                meeting.meet(state.context.policy, waiter, near).blocking
            )
            trail.append(state.blockers[waiter.id])
        unread = [each for each in unread if each.id not in state.blockers]
