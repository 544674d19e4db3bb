"""`advance`: the one path from asked to granted, walked again after every answer and wait.

    admission -> money terms -> the writer -> total -> once -> only_after -> rivals -> funds
              -> counts -> ties -> twins -> gates -> window -> claims

Each stage returns False once it has left the ticket refused or waiting.
"""

from __future__ import annotations

from rightofway.handlers.acts import contest, funds, observed, past, twins
from rightofway.handlers.acts.state import (
    ActState,
    describe,
    is_deferral,
    lifetime,
    refusal_name,
)
from rightofway.policy import money as money_rules
from rightofway.policy.admission import Admitted, Denial
from rightofway.policy.gates import SINGLE_WRITER, writer_gate
from rightofway.protocol.acts import ActRequest, ProposeRequest
from rightofway.state import gates, lowered
from rightofway.state.effects import Effects
from rightofway.state.holdings import HELD
from rightofway.state.tickets import Ticket
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import DAY, format_time


def advance(effects: Effects, state: ActState, ticket: Ticket) -> None:
    """Takes a ticket that has not begun as far as it can go now."""
    is_standing = is_deferral(ticket) and ticket.status == "granted"
    if not is_standing and qualify(effects, state, ticket):
        grant(effects, ticket)


def qualify(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    """True if the ticket may be granted or begun. Otherwise it is refused, waits or stands."""
    admitted = readmit(state, ticket)
    if isinstance(admitted, Denial):
        effects.deny(ticket, admitted)
    elif is_deferral(ticket):
        if _clear_gates(effects, state, ticket, admitted):
            contest.stand(effects, state, ticket)
    elif effects.context.observes(ticket.request):
        if _pass_observed(effects, state, ticket, admitted):
            return True
    elif (
        _has_executor(effects, state, ticket)
        and past.fits_total(effects, state, ticket)
        and past.is_first(effects, state, ticket)
        and past.has_prerequisites(effects, state, ticket)
        and contest.contend(effects, state, ticket)
        and twins.clear(effects, state, ticket, lambda: gates_ahead(effects, state, ticket))
        and _clear_gates(effects, state, ticket, admitted)
        and _sit_out_window(effects, state, ticket)
        and _outwait_claims(effects, state, ticket)
    ):
        return True
    if not ticket.is_open:
        funds.release(effects, ticket)
    return False


def _pass_observed(effects: Effects, state: ActState, ticket: Ticket, admitted: Admitted) -> bool:
    """An observed act waits only for the hard rules and the claims that stay enforced."""
    ticket.decision.observed = True
    observed.describe_money(state, ticket)
    return (
        gates.clear(effects, ticket, admitted)
        and _outwait_claims(effects, state, ticket)
        and observed.enter(effects, state, ticket)
    )


def readmit(state: ActState, ticket: Ticket) -> Admitted | Denial:
    """Checks admission and the money terms again, under the policy that is active now."""
    context = state.context
    request = ticket.request
    admitted = context.admit(ticket)
    if isinstance(admitted, Denial) or not isinstance(request, ActRequest):
        return admitted
    # Admission lets an unlisted account through only while it is observed, and it has no terms.
    if context.observes(request) or (
        request.account and request.account not in context.policy.accounts
    ):
        return admitted
    try:
        money_rules.check_shape(context.policy, request, admitted.action)
    except InvalidValueError as error:
        if ticket.decision.policy_version is None:
            raise
        return Denial("out_of_scope", f"The policy has changed. {error}", "Send it anew.")
    if request.account is None:
        return admitted
    return funds.check_terms(context, ticket, admitted.action) or admitted


def _has_executor(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    if ticket.money is None or funds.is_writer(state, ticket):
        return True
    # Under a new policy version, the agent that accepted the act may no longer be the writer.
    ticket.passed = [gate for gate in ticket.passed if gate != SINGLE_WRITER]
    ticket.decision.executor = None
    if funds.is_writer(state, ticket):
        effects.touch(ticket)
        return True
    ticket.contending = False
    funds.release(effects, ticket)
    if ticket.review is None and contest.is_crowded(effects, state, ticket):
        return False
    return gates.hold(effects, ticket, writer_gate(ticket.money.account))


def refused_before(state: ActState, ticket: Ticket) -> str | None:
    return state.context.refused_before(refusal_name(ticket))


def gates_ahead(effects: Effects, state: ActState, ticket: Ticket) -> list[gates.Stop]:
    """The gates that `_clear_gates` will put in front of the ticket, for a review to list."""
    admitted = state.context.admit(ticket)
    if isinstance(admitted, Denial):
        return []
    refused, unapproved = refused_before(state, ticket), funds.unapproved(state, ticket)
    above = [(gate, None) for gate in lowered.gates(state.context, ticket)]
    return [*gates.ahead(effects, ticket, admitted, refused, unapproved), *above]


def _clear_gates(effects: Effects, state: ActState, ticket: Ticket, admitted: Admitted) -> bool:
    refused, unapproved = refused_before(state, ticket), funds.unapproved(state, ticket)
    above = lowered.gates(state.context, ticket)
    return gates.clear(effects, ticket, admitted, refused, unapproved, above)


def _sit_out_window(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    opens = ticket.arrived + state.action(ticket).window
    if effects.context.now >= opens or ticket.status == "granted":
        return True
    if ticket.wake != opens:
        when = format_time(opens)
        message = f"Rivals have until {when} to turn up."
        effects.move(ticket, "pending", "window", message, f"Begin it at {when}.")
        ticket.wake = opens
    return False


def _outwait_claims(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    """An act that outranks a claim's holder keeps its place, but never runs inside the lease."""
    holdings = state.claims.get(ticket.id)
    if not holdings:
        ticket.waits_for = None
        return True
    first = holdings[0]
    if (ticket.decision.rule, ticket.waits_for) != (HELD, first.ticket):
        ticket.waits_for = first.ticket
        effects.move(
            ticket,
            "pending",
            HELD,
            f"{first.holder} holds {first.resource}. This goes once that claim ends, and "
            "weaker acts lose to it meanwhile.",
            "Ask for `status` until it is granted. A person can `release` the claim.",
            rivals=[each.as_rival() for each in holdings[: limits.RIVALS_LISTED]],
        )
    return False


def grant(effects: Effects, ticket: Ticket) -> None:
    if ticket.status == "granted":
        return
    # An approval can come at any hour, and its executor may not look for a while.
    ttl = max(lifetime(ticket), DAY) if ticket.decision.approvers else lifetime(ticket)
    if isinstance(ticket.request, ProposeRequest):
        next = "Carry it out, then `finish` it to make it the precedent."
    elif ticket.executor == ticket.author:
        next = "Send `begin`, and act only if the answer is `started`."
    else:
        next = f"{ticket.executor} begins and finishes it. Ask for `status` to follow it."
    message = f"{describe(ticket)} has the right of way."
    if (decision := ticket.decision).lowered_from is not None:
        allowed = f"{decision.amount} {decision.currency}"
        message += f" It was lowered from {decision.lowered_from} to {allowed}."
        next = f"Only a call or `begin` that states the amount {decision.amount} starts it. {next}"
    effects.move(
        ticket, "granted", ticket.grant_rule, message, next, expires=effects.context.now + ttl
    )
    ticket.offered = True
