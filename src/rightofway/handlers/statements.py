"""Statements: a page of what went into and out of an account."""

from __future__ import annotations

from datetime import datetime

from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import AbortRequest, Decision, paged
from rightofway.protocol.ledger import StatementRequest
from rightofway.state import ledger, statements, tickets
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.store.base import ACCOUNT, Lock, Reader
from rightofway.values.times import find_zone, from_datetime

_FOR_EVER = 2**63 - 1


def locks(request: Request, policy: Policy) -> list[Lock]:
    assert isinstance(request, StatementRequest)
    return [(ACCOUNT, request.account)]


def load(reader: Reader, context: Context) -> Decision:
    assert isinstance(context.event, Submitted)
    request = context.event.request
    assert isinstance(request, StatementRequest)
    if not context.event.caller.is_person:
        message = "A statement shows every agent's payments, so only a person may read it."
        raise AbortRequest("denied", "not_allowed", message, "Ask for the `balance` instead.")
    account = ledger.account_ever_named(reader, context.policy, request.account)
    start, end = _period(request)
    start = max(start, request.cursor)
    rows = statements.page(reader, account.name, start, end, request.limit)
    cursor = rows[-1].at + 1 if len(rows) >= request.limit else None
    describer = statements.Describer(reader, account, find_zone(request.zone), rows)
    lines = [describer.line(row) for row in rows if row.units]
    attempts = None
    if request.attempts:
        untaken = [each for each in describer.tickets.values() if each.has_failed]
        if cursor is None:
            held = tickets.where(reader, "open_on IS NOT NULL AND holds_on = ?", (account.name,))
            untaken += [each for each in held if each.has_begun]
        own = (each for each in untaken if each.money and each.money.account == account.name)
        attempts = [describer.attempt(each) for each in own]
    before = statements.net_before(reader, account.name, start)
    opening, closing = (
        account.format((account.opening_balance or 0) + net)
        for net in (before, rows[-1].net if rows else before)
    )
    return paged(
        f"{account.name} went from {opening} to {closing} {account.currency}.",
        cursor,
        account=account.name,
        currency=account.currency,
        opening=opening,
        closing=closing,
        today=describer.day(context.now),
        lines=lines,
        attempts=attempts,
    )


def step(effects: Effects, statement: Decision) -> Decision:
    return statement


def _period(request: StatementRequest) -> tuple[int, int]:
    if request.month is None:
        return 0, _FOR_EVER
    year, month = map(int, request.month.split("-"))
    first = datetime(year, month, 1, tzinfo=find_zone(request.zone))
    following = first.replace(year=year + month // 12, month=month % 12 + 1)
    return from_datetime(first), from_datetime(following)
