"""Balances and deposits."""

from __future__ import annotations

from rightofway.policy import money
from rightofway.policy.model import Policy
from rightofway.protocol.accounts import BalanceRequest, DepositRequest
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import AbortRequest, Decision, LimitUse, ok
from rightofway.state import ledger
from rightofway.state.context import Submitted, Turn
from rightofway.state.ledger import Position, Posting
from rightofway.store.base import ACCOUNT, Lock, Reader
from rightofway.values import limits
from rightofway.values.amounts import to_units
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote, suggest


def locks(request: Request, policy: Policy) -> list[Lock]:
    assert isinstance(request, BalanceRequest | DepositRequest)
    return [(ACCOUNT, request.account)]


def load(reader: Reader, turn: Turn) -> Position:
    assert isinstance(turn.event, Submitted)
    request = turn.event.request
    assert isinstance(request, BalanceRequest | DepositRequest)
    account = turn.policy.accounts.get(request.account)
    if account is None:
        message = f"The policy has no account {quote(request.account)}."
        raise AbortRequest(
            "error", "not_found", message, suggest(request.account, turn.policy.accounts)
        )
    return ledger.position(reader, account, request.caller, turn.now)


def step(turn: Turn, position: Position) -> Decision | None:
    ticket = turn.event.ticket
    if ticket is None:
        return _balance(position)
    request, account = ticket.request, position.account
    assert isinstance(request, DepositRequest)
    if position.balance is None:
        raise InvalidValueError(
            f"The account {account.name} has no `opening_balance`, so it keeps no balance to "
            "add to."
        )
    units = to_units(request.amount, account.decimals)
    if position.totals.deposited + units >= limits.ACCOUNT_TOTAL:
        raise InvalidValueError("An account's deposits must total under 8 x 10^18 minor units.")
    if turn.policy.spec.draft and not turn.simulated:
        turn.deny(ticket, money.DRAFT)
        return None
    turn.save(Posting(account.name, ticket.author, ticket.id, "deposit", turn.now, deposited=units))
    decision = ticket.decision
    decision.account, decision.currency = account.name, account.currency
    decision.amount = account.format(units)
    decision.balance = account.format(position.balance + units)
    message = f"{account.money(units)} was added to {account.name}."
    turn.move(ticket, "done", "unopposed", message, "Nothing to do.")
    turn.record(ticket, "postings", {"type": "deposit", "amount": decision.amount})
    return None


def _balance(position: Position) -> Decision:
    account, totals, balance = position.account, position.totals, position.balance
    uses = [
        LimitUse(
            amount=account.format(use.limit.units),
            per=str(use.limit.spec.per),
            by="agent" if use.limit.spec.by == "agent" else None,
            used=account.format(use.spent + use.held),
            left=account.format(max(use.limit.units - use.spent - use.held, 0)),
        )
        for use in position.uses
    ]
    if balance is None:
        message = f"{account.name} keeps no balance, and has spent {account.money(totals.spent)}."
    else:
        message = f"{account.name} has {account.money(balance - totals.held)} available."
    return ok(
        message,
        account=account.name,
        currency=account.currency,
        balance=None if balance is None else account.format(balance),
        available=None if balance is None else account.format(balance - totals.held),
        held=account.format(totals.held),
        spent=account.format(totals.spent),
        limits=uses or None,
    )
