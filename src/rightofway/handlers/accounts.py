"""Balances and deposits."""

from __future__ import annotations

from rightofway.policy import money
from rightofway.policy.model import Policy
from rightofway.protocol.accounts import BalanceRequest, DepositRequest
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import NOTHING_TO_DO, Decision, LimitUse, ok
from rightofway.state import ledger
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.ledger import Position, Posting
from rightofway.store.base import ACCOUNT, Lock, Reader
from rightofway.values import limits
from rightofway.values.amounts import to_units
from rightofway.values.errors import InvalidValueError


def locks(request: Request, policy: Policy) -> list[Lock]:
    assert isinstance(request, BalanceRequest | DepositRequest)
    return [(ACCOUNT, request.account)]


def load(reader: Reader, context: Context) -> Position:
    assert isinstance(context.event, Submitted)
    request = context.event.request
    assert isinstance(request, BalanceRequest | DepositRequest)
    account = ledger.account_named(context.policy, request.account)
    return ledger.position(reader, account, request.caller, context.now)


def step(effects: Effects, position: Position) -> Decision | None:
    context = effects.context
    ticket = context.event.ticket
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
    if context.policy.spec.draft and not context.simulated:
        effects.deny(ticket, money.DRAFT)
        return None
    effects.save(
        Posting(account.name, ticket.author, ticket.id, "deposit", context.now, deposited=units)
    )
    decision = ticket.decision
    decision.account, decision.currency = account.name, account.currency
    decision.amount = account.format(units)
    decision.balance = account.format(position.balance + units)
    message = f"{account.money(units)} was added to {account.name}."
    effects.move(ticket, "done", "unopposed", message, NOTHING_TO_DO)
    effects.record(ticket, "postings", {"type": "deposit", "amount": decision.amount})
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
