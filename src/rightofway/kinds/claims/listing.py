"""Listing the live claims, and those who wait."""

from __future__ import annotations

from typing import Any, NamedTuple

from rightofway.books import holders
from rightofway.books.holders import COLUMNS, Holding
from rightofway.books.tickets import Ticket
from rightofway.books.turn import Turn
from rightofway.kinds.claims import queueing, rows
from rightofway.kinds.claims.meeting import terms
from rightofway.protocol.claims import Claims
from rightofway.protocol.decisions import Decision, paged
from rightofway.store.base import Reader


class Page(NamedTuple):
    holdings: list[Holding]
    cursor: int | None
    waiters: list[Ticket]


def load(reader: Reader, turn: Turn, request: Claims) -> Page:
    policy, worktree, stop = turn.policy, request.worktree, request.cursor + request.limit
    waiters = queueing.in_order(policy, rows.waiters(reader))
    if worktree is not None:
        waiters = [each for each in waiters if terms(each).worktree in (None, worktree)]
    holder = holders.holder_of(request)
    if request.own:
        waiters = [each for each in waiters if holders.holder_of(each.request) == holder]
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
        page = reader.rows(sql, (turn.now, *args, request.limit + 1, request.cursor))
        found = list(map(Holding._make, page))
    else:
        near = {
            h
            for each in request.resources
            for h in holders.colliding(reader, policy, each, turn.now)
            if h.holder == holder or not request.own
        }
        binding = (h for h in near if worktree is None or h.worktree in ("", worktree))
        found = sorted(binding)[request.cursor : stop + 1]
        waiters = [each for each in waiters if queueing.wants(policy, each, request.resources)]
    return Page(found[: request.limit], stop if len(found) > request.limit else None, waiters)


def show(page: Page) -> Decision:
    count = len(page.holdings)
    return paged(
        f"{count} {'claim is' if count == 1 else 'claims are'} live.",
        page.cursor,
        claims=[_held(each) for each in page.holdings],
        waiting=[_waiting(each) for each in page.waiters] or None,
    )


def _held(holding: Holding) -> dict[str, Any]:
    shown = {**holding.as_rival().to_dict(), "shared": bool(holding.shared), "token": holding.token}
    return {**shown, "parent": holding.parent} if holding.parent else shown


def _waiting(ticket: Ticket) -> dict[str, Any]:
    claim = terms(ticket)
    return {**ticket.as_rival().to_dict(), "resources": claim.resources, "shared": claim.shared}
