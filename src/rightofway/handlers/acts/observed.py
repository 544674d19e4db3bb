"""Observed acts: their money is booked as it really moves, and enforcing takes them over."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal

from rightofway.handlers.acts import funds
from rightofway.handlers.acts.state import ActState, is_deferral
from rightofway.policy.accounts import Account
from rightofway.policy.queues import APPROVALS
from rightofway.protocol.acts import ActRequest
from rightofway.state import instalments, reviews
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.values.amounts import to_units
from rightofway.values.errors import InvalidValueError


def describe_money(state: ActState, ticket: Ticket) -> None:
    """Gives a new ticket its money. Only a listed account, in its own currency, has a ledger."""
    request, decision = ticket.request, ticket.decision
    if not isinstance(request, ActRequest) or request.amount is None or decision.amount:
        return
    if account := _ledger_for(state, request):
        funds.attach_money(ticket, account, round_up=True)
    else:
        decision.account, decision.currency = request.account, request.currency
        decision.amount = f"{request.amount:f}"


def _ledger_for(state: ActState, request: ActRequest) -> Account | None:
    account = state.context.policy.accounts.get(request.account or "")
    if account and (request.currency or account.currency).upper() == account.currency.upper():
        return account
    return None


def enter(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    """Holds the ticket's money whether or not it fits, and displaces nobody."""
    ticket.contending = True
    if ticket.money is not None and not ticket.money.held:
        funds.check_total(state, ticket.money.asked)
        funds.hold(effects, ticket)
    return True


def take_over(effects: Effects, state: ActState, ticket: Ticket) -> None:
    """Applies a new policy to a ticket from the days of observing."""
    ticket.wake = None
    effects.touch(ticket)
    if ticket.is_unbooked:
        # An amount that is too large for any ledger stays outside it.
        with suppress(InvalidValueError):
            _book(effects, state, ticket)
    is_waiting = ticket.is_open and ticket.status != "running"
    if is_waiting and not effects.context.observes(ticket.request):
        _enforce(effects, ticket)


def _book(effects: Effects, state: ActState, ticket: Ticket) -> None:
    """Enters a payment in the ledger of an account that was listed only after it."""
    request, decision, marks = ticket.request, ticket.decision, effects.context.marks
    assert isinstance(request, ActRequest) and decision.amount is not None
    if request.amount is None or (account := _ledger_for(state, request)) is None:
        return
    units = to_units(Decimal(decision.amount), account.decimals, round_up=True)
    funds.check_total(state, units)
    approvers = decision.approvers or []
    funds.attach_money(ticket, account, round_up=True)
    decision.approvers, money = approvers, ticket.money
    assert money is not None
    if ticket.is_open:
        funds.hold(effects, ticket)
    elif ticket.status == "done":
        is_first = not marks.has_any(funds.spent_mark(""))
        funds.spend(effects, ticket, units)
        # The resource already counts as paid, which keeps `spend` from opening its total.
        if is_first and (total := instalments.total_of(effects.context.policy, marks, request)):
            money.towards = total.mark, f"{total.amount:f} {total.currency}"
            instalments.count(marks, ticket, units)


def _enforce(effects: Effects, ticket: Ticket) -> None:
    ticket.decision.observed = None
    if ticket.status == "unknown":
        if ticket.review is None and not (ticket.money and ticket.money.metered):
            ask_for_outcome(effects, ticket)
    elif ticket.contending and not is_deferral(ticket):
        message = "It was let through while the policy only observed it, and has not begun."
        effects.move(ticket, "expired", "timeout", message, "Send it again if it is still needed.")
        funds.release(effects, ticket)


def ask_for_outcome(effects: Effects, ticket: Ticket) -> None:
    """Opens the review of an unknown outcome. For an observed act, that waits for enforcing."""
    context = effects.context
    if context.observes(ticket.request):
        ticket.decision.observed = True
        return
    question = ticket.decision.message
    review = reviews.draft(context, ticket, "unknown", "unknown", APPROVALS, question)
    reviews.attach(effects, ticket, review)
    reviews.notify(effects, ticket, review, "opened")
