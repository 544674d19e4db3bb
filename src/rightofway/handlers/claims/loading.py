"""Reads the board for a claim or a release."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from rightofway.handlers.claims import meeting, rows
from rightofway.handlers.claims.board import ClaimState
from rightofway.protocol.claims import ReleaseRequest
from rightofway.state import holdings, tickets
from rightofway.state.context import Due, Submitted, Turn, resource_locks
from rightofway.state.holdings import Holder, Holding, holder_of
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader

_OF_HOLDER = "caller = ? AND is_person = ? AND instance = ?"
_OF_CHILDREN = "caller = ? AND is_person = ? AND parent = ? AND parent <> ''"


def load(reader: Reader, turn: Turn) -> ClaimState:
    board = _load_board(reader, turn)
    holding = (id for id, held in board.held_by.items() if held)
    board.outranked_by = {id: tickets.waiting_for(reader, id) for id in holding}
    return board


def _load_board(reader: Reader, turn: Turn) -> ClaimState:
    board, event = ClaimState(turn), turn.event
    ticket = event.ticket
    if ticket is None:
        assert isinstance(event, Submitted) and isinstance(event.request, ReleaseRequest)
        release = event.request
        board.near = _near(reader, turn, release.targets)
        board.named = _with_tickets(reader, board, lambda: _named(reader, board, release))
        board.waiters = rows.waiters(reader) if board.named else []
        return board

    board.tickets[ticket.id] = ticket
    board.held_by[ticket.id] = _held_by(reader, ticket)
    board.waiters = [each for each in rows.waiters(reader) if each.id != ticket.id]
    if isinstance(event, Due):
        return board
    board.near = _near(reader, turn, ticket.request.targets)
    met = meeting.meet(turn.policy, ticket, board.near)
    displaced = met.blocking if meeting.may_preempt(turn.policy, met) else ()
    _with_tickets(reader, board, lambda: [*met.own, *met.inherited, *displaced])
    if met.new:
        board.highest_token = rows.highest_token(reader, ticket.request.targets)
    if met.new and board.waiters:
        sql = f"SELECT 1 FROM holdings WHERE {_OF_HOLDER} AND expires > ? LIMIT 1"
        board.holds_something = bool(reader.row(sql, (*holder_of(ticket.request), turn.now)))
        if board.holds_something and meeting.terms(ticket).queue:
            _follow_waits(reader, board, ticket, list(met.blocking))
    return board


def _near(reader: Reader, turn: Turn, resources: Iterable[str]) -> dict[str, list[Holding]]:
    return {each: holdings.colliding(reader, turn.policy, each, turn.now) for each in resources}


def _held_by(reader: Reader, ticket: Ticket) -> list[Holding]:
    return [] if ticket.lapses is None else holdings.where(reader, "ticket = ?", (ticket.id,))


def _with_tickets(
    reader: Reader, board: ClaimState, find: Callable[[], list[Holding]]
) -> list[Holding]:
    """Loads the tickets of the holdings that `find` returns, under those tickets' own locks."""
    while True:
        found = find()
        missing = sorted({each.ticket for each in found} - board.tickets.keys())
        if not missing:
            return found
        requests = [_ticket(reader, each).request for each in missing]
        reader.lock(lock for each in requests for lock in resource_locks(each, board.turn.policy))
        for ticket_id in missing:
            ticket = board.tickets[ticket_id] = _ticket(reader, ticket_id)
            board.held_by[ticket_id] = _held_by(reader, ticket)


def _ticket(reader: Reader, ticket_id: str) -> Ticket:
    ticket = tickets.find(reader, ticket_id)
    assert ticket is not None, "tickets are kept for ever"
    return ticket


def _named(reader: Reader, board: ClaimState, release: ReleaseRequest) -> list[Holding]:
    policy, holder = board.turn.policy, holder_of(release)
    near = [(name, each) for name, found in board.near.items() for each in found]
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
    reader: Reader, board: ClaimState, ticket: Ticket, blocking: list[Holding]
) -> None:
    turn = board.turn
    board.blockers[ticket.id] = blocking
    unread, trail = board.waiters, [blocking]
    for blockers in trail:
        busy = {each.holder for each in blockers}
        for waiter in (each for each in unread if holder_of(each.request) in busy):
            near = _near(reader, turn, waiter.request.targets)
            board.blockers[waiter.id] = list(meeting.meet(turn.policy, waiter, near).blocking)
            trail.append(board.blockers[waiter.id])
        unread = [each for each in unread if each.id not in board.blockers]
