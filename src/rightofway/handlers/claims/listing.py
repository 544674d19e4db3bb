"""Listing the live claims, and those who wait."""

from __future__ import annotations

from typing import Any, NamedTuple

from rightofway.handlers.claims import queueing, rows
from rightofway.handlers.claims.meeting import terms
from rightofway.protocol.claims import ClaimsRequest
from rightofway.protocol.decisions import Decision, paged
from rightofway.state import holdings
from rightofway.state.context import Context
from rightofway.state.holdings import COLUMNS, Holding
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader


class ClaimPage(NamedTuple):
    holdings: list[Holding]
    cursor: int | None
    waiters: list[Ticket]


def load(reader: Reader, context: Context, request: ClaimsRequest) -> ClaimPage:
    policy, worktree, stop = context.policy, request.worktree, request.cursor + request.limit
    waiters = queueing.in_order(policy, rows.waiters(reader))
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
        waiters = [each for each in waiters if queueing.wants(policy, each, request.resources)]
    return ClaimPage(found[: request.limit], stop if len(found) > request.limit else None, waiters)


def show(page: ClaimPage) -> Decision:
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
