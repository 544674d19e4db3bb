"""Observed acts: their money is booked as it really moves, and enforcing takes them over."""

from __future__ import annotations

from rightofway.handlers.acts import funds
from rightofway.handlers.acts.state import ActState, is_deferral
from rightofway.policy.queues import APPROVALS
from rightofway.protocol.acts import ActRequest
from rightofway.state import reviews
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket


def describe_money(state: ActState, ticket: Ticket) -> None:
    """Gives a new ticket its money. Only a listed account, in its own currency, has a ledger."""
    request, decision = ticket.request, ticket.decision
    if not isinstance(request, ActRequest) or request.amount is None or decision.amount:
        return
    account = state.context.policy.accounts.get(request.account or "")
    if account and (request.currency or account.currency).upper() == account.currency.upper():
        funds.attach_money(ticket, account, round_up=True)
    else:
        decision.account, decision.currency = request.account, request.currency
        decision.amount = f"{request.amount:f}"


def enter(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    """Holds the ticket's money whether or not it fits, and displaces nobody."""
    ticket.contending = True
    if ticket.money is not None and not ticket.money.held:
        funds.check_total(state, ticket.money.asked)
        funds.hold(effects, ticket)
    return True


def enforce(effects: Effects, ticket: Ticket) -> None:
    """Takes over an open ticket that the policy has stopped observing."""
    ticket.wake = ticket.decision.observed = None
    effects.touch(ticket)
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
