"""Takes a granted act to its outcome.

granted --begin--> running --finish--> done | failed | unknown
granted --ttl--> expired          running --ttl--> unknown
unknown --finish--> done | failed     unknown --begin, if retry_safe--> running
"""

from __future__ import annotations

import msgspec

from rightofway.handlers.acts import counts, decide, funds, observed, past
from rightofway.handlers.acts.state import ActState, describe, is_deferral, lifetime
from rightofway.policy.admission import Admitted
from rightofway.policy.model import Caller
from rightofway.policy.rivalry import PAYMENT
from rightofway.protocol.acts import (
    BeginRequest,
    ContendingRequest,
    FinishRequest,
    ProposeRequest,
    RenewRequest,
    provider_key,
)
from rightofway.protocol.decisions import NOTHING_TO_DO, AbortRequest, Decision
from rightofway.state import gates, lowered, resources, reviews
from rightofway.state.context import Submitted
from rightofway.state.effects import Effects
from rightofway.state.resources import DONE, DONE_AT, LATEST
from rightofway.state.tickets import Ticket
from rightofway.values.amounts import format_units, to_units
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import same
from rightofway.values.times import DAY

# Stripe may forget a key after this long, and would then carry the payment out again.
KEY_MEMORY = DAY
# In a ticket's `notes`: when its action had last succeeded there, before and after it did.
DONE_TIMES = "done_times"


def follow_up(
    effects: Effects, state: ActState, event: Submitted, ticket: Ticket
) -> Decision | None:
    request, caller = event.request, event.caller
    if not isinstance(ticket.request, ContendingRequest) or (
        is_deferral(ticket) and not isinstance(request, RenewRequest)
    ):
        raise wrong_state(ticket, f"came from `{ticket.request.op}`, which has no `{request.op}`")
    is_executor = reviews.is_caller(caller, ticket, ticket.executor)
    if not is_executor and not (isinstance(request, FinishRequest) and caller.is_admin):
        who = ticket.executor + " or an admin" * isinstance(request, FinishRequest)
        raise AbortRequest(
            "denied",
            "not_allowed",
            f"Only {who} may {request.op} {ticket.id}.",
            f"Leave it to {who}, and ask for `status` to follow it.",
        )
    if isinstance(request, BeginRequest):
        if ticket.status in ("granted", "unknown"):
            lowered.check_begin(ticket, request.amount)
        return _begin(effects, state, ticket, caller)
    if isinstance(request, RenewRequest):
        return _renew(effects, ticket, request)
    assert isinstance(request, FinishRequest)
    return _finish(effects, state, ticket, request, caller)


def wrong_state(ticket: Ticket, why: str, next: str = "Ask for its `status`.") -> AbortRequest:
    return AbortRequest("error", "wrong_state", f"{ticket.id} {why}.", next)


def _begin(effects: Effects, state: ActState, ticket: Ticket, caller: Caller) -> Decision | None:
    if ticket.status == "granted":
        return start(effects, state, ticket, caller)
    if ticket.status != "unknown" or not _may_try_again(state, ticket):
        return ticket.replay()
    if not counts.has_place(state, ticket):
        return counts.not_yet(state, ticket)
    if ticket.money is not None and ticket.money.spent:
        funds.check_total(state, ticket.money.asked)
        funds.refund(effects, ticket)
        funds.hold(effects, ticket)
    return _run(effects, ticket)


def _may_try_again(state: ActState, ticket: Ticket) -> bool:
    remembered = state.action(ticket).retry_safe
    if not remembered:
        return False
    if state.context.now - ticket.series_began > (KEY_MEMORY if remembered is True else remembered):
        return False
    admitted = decide.readmit(state, ticket)
    if not isinstance(admitted, Admitted):
        return False
    refused = decide.refused_before(state, ticket)
    return (
        funds.is_writer(state, ticket)
        and not past.is_outdated(state, ticket)
        and not gates.would_hold(state.context, ticket, admitted, refused)
    )


def start(effects: Effects, state: ActState, ticket: Ticket, caller: Caller) -> Decision | None:
    """Advances the ticket, and begins it if it qualifies and the caller is its executor."""
    is_new = not ticket.contending
    if not decide.qualify(effects, state, ticket):
        return None
    is_executor = reviews.is_caller(caller, ticket, ticket.executor)
    if is_executor and not counts.has_place(state, ticket):
        # A grant, an approval or a win over a rival is not thrown away for want of a place.
        if is_new and effects.touched.keys() <= {ticket.id}:
            counts.turn_away(effects, state, ticket)
            return None
        decide.grant(effects, ticket)
        return counts.not_yet(state, ticket)
    if effects.context.dry_run or not is_executor:
        decide.grant(effects, ticket)
        return None
    ticket.series, ticket.series_began = _next_attempt(ticket), effects.context.now
    return _run(effects, ticket)


def _next_attempt(ticket: Ticket) -> int:
    """A key's observed repeats are numbered among its attempts."""
    return max(ticket.attempt, ticket.last_repeat) + 1


def _run(effects: Effects, ticket: Ticket) -> Decision | None:
    context = effects.context
    if context.dry_run:
        return None
    ticket.attempt = _next_attempt(ticket)
    ticket.offered, ticket.reported = False, None
    decision = ticket.decision
    decision.attempt = ticket.attempt
    # An observed repeat has the key of the attempt that it repeats.
    if ticket.repeat_of is None or decision.provider_key is None:
        decision.provider_key = provider_key(context.store_id, ticket.id, ticket.series)
    effects.move(
        ticket,
        "running",
        ticket.grant_rule,
        f"{describe(ticket)} has begun, and no outcome is in yet.",
        "Do not start it again. Ask for `status` until it has finished.",
        expires=context.now + lifetime(ticket),
    )
    return msgspec.structs.replace(
        decision,
        status="started",
        message="You, and only you, carry it out now.",
        next=f"Then send `finish` with attempt {ticket.attempt}.",
    )


def _renew(effects: Effects, ticket: Ticket, request: RenewRequest) -> Decision | None:
    if ticket.status not in ("granted", "running"):
        return ticket.replay()
    effects.expire_at(
        ticket, max(ticket.expires or 0, effects.context.now + (request.ttl or lifetime(ticket)))
    )
    if is_deferral(ticket):
        until = ticket.decision.expires
        ticket.decision.message = f"{ticket.request.filed_under} is deferred until {until}."
    return None


def expire(effects: Effects, ticket: Ticket) -> None:
    if ticket.status == "running":
        _lose_track(effects, ticket, "timeout", "its ttl ran out before it finished")
        return
    message = "The deferral is over." if is_deferral(ticket) else "It was not begun in time."
    effects.move(ticket, "expired", "timeout", message, "Send it again if it is still needed.")
    funds.release(effects, ticket)


def _lose_track(effects: Effects, ticket: Ticket, rule: str, how: str) -> None:
    on = f" on {ticket.request.filed_under}" if ticket.request.filed_under else ""
    message = f"Nobody knows whether {describe(ticket)}{on} took effect: {how}."
    next = "Do not start it again. Find out from the provider, then `finish` it as done or failed."
    effects.move(ticket, "unknown", rule, message, next)
    money = ticket.money
    if money is not None and money.metered:
        funds.spend(effects, ticket, money.asked)
        ticket.decision.next = "It is charged in full. `finish` it if you learn what it cost."
    else:
        observed.ask_for_outcome(effects, ticket)


def _finish(
    effects: Effects, state: ActState, ticket: Ticket, request: FinishRequest, caller: Caller
) -> Decision | None:
    outcome = request.outcome
    is_unbegun_choice = isinstance(ticket.request, ProposeRequest) and ticket.status == "granted"
    if is_unbegun_choice and outcome != "unknown":
        # A proposal needs no `begin`, but it faces the same last check.
        decide.advance(effects, state, ticket)
        if ticket.status != "granted" or state.ties(ticket):
            return None
        ticket.offered = False
    elif ticket.attempt and request.attempt not in (ticket.attempt, ticket.repeat_of and 1):
        raise AbortRequest(
            "error",
            "stale_attempt",
            f"{ticket.id} is on attempt {ticket.attempt}, and this reports {request.attempt}.",
            f"Report attempt {ticket.attempt} only if that is the one that you know about.",
        )
    elif not ticket.has_begun:
        return _repeat(effects, ticket, request)

    was_retried = ticket.attempt > ticket.series > 0
    if outcome == "failed" and was_retried and not caller.is_person:
        # This attempt failed, but the one before it may still have gone through.
        outcome = "unknown"
    if outcome == "unknown" and ticket.status == "unknown":
        return ticket.replay()
    units = _settled_amount(state, ticket, request, caller) if outcome == "done" else 0
    ticket.reported = outcome
    ticket.decision.reference = request.reference or ticket.decision.reference
    if request.result is not None or request.python_result is not None:
        ticket.decision.result = request.result
        ticket.decision.python_result = request.python_result
    effects.end_review(ticket, outcome, caller.name)
    if outcome == "unknown":
        how = request.reason or f"{caller.name} could not tell"
        _lose_track(effects, ticket, "unknown", how.rstrip("."))
        return None
    funds.refund(effects, ticket)
    if outcome == "done":
        succeed(effects, state, ticket, units)
    else:
        because = f": {request.reason}" if request.reason else "."
        message = f"{describe(ticket)} definitely did not happen{because}"
        effects.move(
            ticket, "failed", "failed", message, "Send it again, with the same key, to retry."
        )
        funds.release(effects, ticket, "reversal")
    return None


def _repeat(effects: Effects, ticket: Ticket, request: FinishRequest) -> Decision | None:
    if ticket.reported is None:
        raise wrong_state(ticket, f"is {ticket.status}, and has not begun", "`begin` it first.")
    decision = ticket.decision
    agrees = request.outcome == ticket.reported
    if agrees and request.outcome == "done":
        if request.amount is not None and ticket.money is not None:
            decimals = ticket.money.decimals
            agrees = format_units(to_units(request.amount, decimals), decimals) == decision.amount
        if request.result is not None and decision.result is not None:
            agrees = agrees and same(request.result, decision.result)
    if not agrees:
        why = f"has already finished as {ticket.reported}, and this report differs"
        cure = "an admin can `amend` it, or `reverse` a payment whose money came back"
        if ticket.reported == "failed":
            cure = "have a person `cancel` it now, so that no agent carries it out again"
            cure += ", and an admin `amend` it"
        raise wrong_state(ticket, why, f"If the first report was wrong, {cure}.")
    if request.reference is not None and decision.reference is None:
        decision.reference = request.reference
        effects.touch(ticket)
        return None
    return ticket.replay()


def _settled_amount(state: ActState, ticket: Ticket, request: FinishRequest, caller: Caller) -> int:
    money = ticket.money
    if money is None:
        if request.amount is not None and ticket.decision.amount is not None:
            ticket.decision.amount = f"{request.amount:f}"
        elif request.amount is not None:
            raise InvalidValueError(f"{ticket.id} moves no money. Leave `amount` out.")
        return 0
    units = money.asked if request.amount is None else to_units(request.amount, money.decimals)
    if units == 0 and not money.metered:
        raise InvalidValueError("`amount` must be greater than zero. If none moved, it `failed`.")
    if units > money.asked and not (money.metered or caller.is_admin or ticket.is_observed):
        held = format_units(money.asked, money.decimals)
        raise AbortRequest(
            "error",
            "exceeds_hold",
            f"{request.amount} is more than the {held} held for {ticket.id}.",
            "Report at most what is held, or ask an admin to record the larger amount.",
        )
    funds.check_total(state, units - money.held)
    return units


def succeed(
    effects: Effects, state: ActState, ticket: Ticket, units: int, at: int | None = None
) -> None:
    """Makes an act done. `at` is when it took effect, if the books learn of that only now."""
    context = effects.context
    request = ticket.request
    if ticket.money is not None:
        funds.spend(effects, ticket, units, at)
    if isinstance(request, ProposeRequest):
        resources.establish_precedent(context.marks, context.policy, request.topic, request.choice)
    else:
        if context.marks.has_any(DONE):
            context.marks.put(LATEST, context.now, ticket.repeat_of or ticket.id)
        done_at = DONE_AT + request.name
        earlier = context.marks.total(done_at) if context.marks.total(DONE + request.name) else 0
        # An outcome that is found out later is no more recent for that.
        when = ticket.ended if at is None and ticket.status == "unknown" else at
        context.marks.put(done_at, context.now if when is None else max(when, earlier), "")
        if earlier:
            ticket.notes[DONE_TIMES] = [earlier, context.marks.total(done_at)]
        ticket.left_marks = [DONE + request.name]
        if state.once_as(ticket) == PAYMENT:
            ticket.left_marks.append(DONE + PAYMENT)
        for name in ticket.left_marks:
            context.marks.add(name, 1, ticket.id)
    effects.move(
        ticket, "done", ticket.grant_rule, f"{describe(ticket)} took effect.", NOTHING_TO_DO
    )
