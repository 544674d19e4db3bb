"""An admin's corrections to the books: `record`, `amend` and `reverse`. Each only appends."""

from __future__ import annotations

from decimal import Decimal

from rightofway.handlers.acts import decide, funds, lifecycle, past
from rightofway.handlers.acts.state import ActState, describe
from rightofway.policy import money as money_rules
from rightofway.protocol.acts import REVERSED, ActRequest, ReverseRequest
from rightofway.protocol.decisions import Decision, ok
from rightofway.protocol.ledger import AmendRequest, RecordRequest
from rightofway.state import instalments, resources, statements
from rightofway.state.effects import Effects
from rightofway.state.ledger import Posting
from rightofway.state.resources import DONE_AT
from rightofway.state.statements import Correction
from rightofway.state.tickets import Money, Ticket
from rightofway.values import limits
from rightofway.values.amounts import format_units, places_in, to_units
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest
from rightofway.values.times import HOUR, parse_time

RECORDED, AMENDED = "recorded", "amended"
# In a deposit's `notes`: the minor units of it that have been reversed.
_TAKEN_OUT = "taken_out"
# The day begins this much earlier in the zone that is furthest east.
_EARLIEST_ZONE = 14 * HOUR


def record(effects: Effects, state: ActState, ticket: Ticket, request: RecordRequest) -> None:
    """Enters a payment that has been made. No cap or gate applies, since the money has gone."""
    context, action = effects.context, state.action(ticket)
    money_rules.check_shape(context.policy, request, action)
    paid_at = _paid_at(request, context.now)
    denial = money_rules.check_account(context.policy, request, action)
    if context.policy.spec.draft and not context.simulated:
        denial = money_rules.DRAFT
    total = instalments.total_of(context.policy, context.marks, request)
    if total is not None and denial is None:
        denial = instalments.check_terms(context.policy, context.marks, request, total)
    if denial is not None:
        effects.deny(ticket, denial)
        return
    funds.attach_money(ticket, context.policy.accounts[request.account or ""])
    assert ticket.money is not None
    if (same := _entered_before(state, ticket, request, is_instalment=bool(total))) is not None:
        message = f"The books already have this amount on {request.resource} ({same.id})."
        next = "If it really was paid a second time, record it with `again`."
        effects.lose(ticket, "already_done", message, next, [same.as_rival()], same.author)
        return
    if (doubt := _in_doubt(state, ticket, request)) is not None:
        message = (
            f"{doubt.id} is for this amount on {doubt.request.filed_under}, and has no outcome yet."
        )
        next = (
            "If this is that payment, `finish` it as done (`rightofway resolve`). If it is a "
            "second one, record it with `again`."
        )
        effects.lose(ticket, "in_progress", message, next, [doubt.as_rival()], doubt.executor)
        return
    funds.check_total(state, ticket.money.asked)
    ticket.grant_rule, ticket.decision.reference = RECORDED, request.reference
    _enter(effects, state, ticket, paid_at, f"is recorded as paid on {request.resource}")


def _paid_at(request: RecordRequest, now: int) -> int:
    if request.date is None:
        return now
    if parse_time(f"{request.date}T00:00:00Z") - _EARLIEST_ZONE > now:
        raise InvalidValueError(f"`date` is {request.date}, which is still to come. Correct it.")
    # Noon in UTC is on the same day nearly everywhere.
    return min(parse_time(f"{request.date}T12:00:00Z"), now)


def _entered_before(
    state: ActState, ticket: Ticket, request: RecordRequest, *, is_instalment: bool
) -> Ticket | None:
    """A payment in the books that this one may only be another account of."""
    for other in () if request.again else state.paid_before:
        theirs = other.request
        if not (other.money and other.money.spent and _is_alike(state, ticket, other)):
            continue
        if request.reference is not None and other.decision.reference is not None:
            if request.reference == other.decision.reference:
                return other
        elif not (is_instalment or state.once_as(ticket) is None):
            return other
        # Equal payments are expected here, so only another admin's entry of that day is suspect.
        elif isinstance(theirs, RecordRequest) and theirs.date == request.date:
            if other.author != ticket.author:
                return other
    return None


def _in_doubt(state: ActState, ticket: Ticket, request: RecordRequest) -> Ticket | None:
    """A payment with no outcome yet, here or on a near twin, that the admin may have seen go."""
    alike = [each for each in state.tickets if _is_alike(state, ticket, each)]
    begun = (each for each in (*alike, *state.paid_before) if each.has_begun)
    return None if request.again else next(begun, None)


def _is_alike(state: ActState, ticket: Ticket, other: Ticket) -> bool:
    """Whether two payments have the same resource and amount, and count as the same action."""
    mine, theirs = ticket.request, other.request
    return (
        isinstance(mine, ActRequest)
        and isinstance(theirs, ActRequest)
        and (theirs.resource, theirs.amount) == (mine.resource, mine.amount)
        and (state.once_as(other) or theirs.name) == (state.once_as(ticket) or mine.name)
    )


def _enter(effects: Effects, state: ActState, ticket: Ticket, paid_at: int, words: str) -> None:
    """Makes an act done, and tells the admin if that shows it to have been done twice."""
    earlier, money = past.done_before(state, ticket), ticket.money
    excess = None if earlier else funds.check_standing(state, ticket)
    lifecycle.succeed(effects, state, ticket, money.asked if money else 0, at=paid_at)
    decision, ticket.ended = ticket.decision, paid_at
    what = f"{decision.amount} {decision.currency}" if money else describe(ticket)
    decision.message = f"{what} {words}."
    if earlier is not None:
        decision.message += f" It had already had its {earlier[0]} ({earlier[1]})."
        decision.next = "Check whether it was done twice."
    elif excess is not None:
        decision.message += f" {excess.message}"
        decision.next = "Check whether too much was paid."
    for other in state.rivals(ticket):
        if other.has_begun:
            decision.message += f" {other.id} has begun there too, and is {other.status}."
            decision.next = "Check whether it was done twice."
    _stop_outdated(effects, state, ticket)


def _stop_outdated(effects: Effects, state: ActState, ticket: Ticket) -> None:
    """Decides the waiting acts on the resource again, so that nobody is asked about a dead one."""
    for other in state.tickets:
        if other is not ticket and other.request.op == "act":
            if other.is_open and not other.has_begun and past.is_outdated(state, other):
                decide.advance(effects, state, other)


def amend(
    effects: Effects, state: ActState, ticket: Ticket, request: AmendRequest
) -> Decision | None:
    is_done = ticket.status == "done"
    if ticket.has_begun:
        cure = "Give it one with `finish` (`rightofway resolve`)."
        raise lifecycle.wrong_state(ticket, "has no outcome to amend yet", cure)
    if not isinstance(ticket.request, ActRequest) or not (is_done or ticket.has_failed):
        cure = "If money was paid that the books do not show, `record` it."
        if ticket.request.op == "deposit":
            cure = "To take a deposit back, or a part of it, `reverse` it."
        raise lifecycle.wrong_state(ticket, "is not an act that is done or has failed", cure)
    if is_done == (request.outcome == "done"):
        if not is_done:
            _note_reason(effects, ticket, request)
        if not is_done or request.reference in (None, ticket.decision.reference):
            return ticket.replay()
        ticket.decision.reference = request.reference
        effects.touch(ticket)
    elif is_done:
        _amend_to_failed(effects, state, ticket, request)
    else:
        _amend_to_done(effects, state, ticket, request)
    return None


def _note_reason(effects: Effects, ticket: Ticket, request: AmendRequest) -> bool:
    """Returns whether the reason is new. An amendment has no key, so that tells a repeat."""
    name = digest(request.reason)[:16]
    if is_new := name not in ticket.amendments:
        ticket.amendments = [*ticket.amendments[-limits.RIVALS_LISTED :], name]
        effects.touch(ticket)
    return is_new


def _amend_to_done(
    effects: Effects, state: ActState, ticket: Ticket, request: AmendRequest
) -> None:
    context = effects.context
    if ticket.money is not None:
        funds.check_total(state, ticket.money.asked)
    ticket.reported, ticket.decision.result, ticket.decision.python_result = "done", None, None
    ticket.decision.reference = request.reference or ticket.decision.reference
    # A leap of the clock dates an attempt's start as early as it can, so its end is preferred.
    ran_at = ticket.ended or ticket.series_began or context.now
    paid_at = (ticket.money and ticket.money.spent_at) or ran_at
    _enter(effects, state, ticket, paid_at, f"is amended to done: {request.reason}".rstrip("."))


def _amend_to_failed(
    effects: Effects, state: ActState, ticket: Ticket, request: AmendRequest
) -> None:
    money, decision = ticket.money, ticket.decision
    if ticket.returns or decision.rule == REVERSED:
        why = "has had money returned, so it did take effect"
        raise lifecycle.wrong_state(ticket, why, "To return what is left of it, `reverse` it.")
    if not _note_reason(effects, ticket, request):
        why = "was amended for that reason before, and has been done since"
        cure = "If this did not go either, give another `reason`."
        raise lifecycle.wrong_state(ticket, why, cure)
    if money is not None and money.spent:
        funds.refund(effects, ticket)
        effects.save(Correction(money.account, "amendment", statements.particulars(ticket), None))
    _lift_marks(effects, ticket)
    if effects.context.marks.detail(resources.LATEST) == ticket.id:
        effects.context.marks.put(resources.LATEST, 0, "")
    ticket.reported = "failed"
    decision.result = decision.python_result = decision.superseded_by = decision.overrun = None
    message = f"{describe(ticket)} is amended to failed: {request.reason}"
    effects.move(ticket, "failed", AMENDED, message, "Send it again, with the same key, to retry.")
    _stop_outdated(effects, state, ticket)


def _lift_marks(effects: Effects, ticket: Ticket) -> None:
    for name in ticket.left_marks:
        effects.context.marks.add(name, -1)
    ticket.left_marks = []
    if times := ticket.notes.pop(lifecycle.DONE_TIMES, None):
        _take_back_time(effects, ticket.request.name, *times)


def _take_back_time(effects: Effects, action: str, before: int, after: int) -> None:
    """Keeps `within` from measuring from a success that has been taken back."""
    marks, done_at = effects.context.marks, DONE_AT + action
    if before < after:
        # A later success may be taken back too, and must not fall back on this one's time.
        marks.put(f"undone:{action}:{after}", before, "")
    if (latest := marks.total(done_at)) <= after:
        standing = min(before, latest)
        while earlier := marks.total(f"undone:{action}:{standing}"):
            standing = earlier
        marks.put(done_at, standing, "")


def reverse(effects: Effects, state: ActState, ticket: Ticket, request: ReverseRequest) -> Decision:
    decision = ticket.decision
    is_payment = isinstance(ticket.request, ActRequest) and decision.amount is not None
    is_deposit = ticket.request.op == "deposit"
    if ticket.status != "done" or not (is_payment or is_deposit):
        why = "is not a done payment or a deposit, so there is nothing to return"
        raise lifecycle.wrong_state(ticket, why)
    # A payment that was observed on an account which the policy lacks has no `money`.
    money = (
        _deposited(ticket) if is_deposit else ticket.money or Money(account="", decimals=0, asked=0)
    )
    units = money.spent if request.amount is None else to_units(request.amount, money.decimals)
    # A part has no key, so what the admin says of it tells a retry from a second part.
    name = digest([units, request.reference or request.reason])[:16]
    is_repeat = decision.rule == REVERSED if request.amount is None else name in ticket.returns
    if not is_repeat and units > money.spent:
        left = _with_currency(ticket, format_units(money.spent, money.decimals))
        raise lifecycle.wrong_state(ticket, f"has only {left} left to return", "Return no more.")
    amount = format_units(units, money.decimals) if units else decision.amount
    if not is_repeat:
        if is_deposit:
            _take_out(effects, ticket, money, request, units)
        else:
            _take_back(effects, ticket, money, request, units)
        ticket.returns = [*ticket.returns, name]
        _stop_outdated(effects, state, ticket)
    answer = ok(_returned(ticket, amount), id=ticket.id, amount=amount, currency=decision.currency)
    answer.resource, answer.account = decision.resource, decision.account
    answer.rule, answer.replayed = REVERSED, is_repeat
    if is_repeat and money.spent:
        answer.next = "That is on record. For a second part, give another `reference` or `reason`."
    elif is_deposit and not is_repeat and (position := state.position):
        if (short := position.totals.held + units - (position.balance or 0)) > 0:
            answer.message += f" That leaves it {position.account.money(short)} short."
            answer.next = "`cancel` the payments that hold its money and have not begun."
    return answer


def _with_currency(ticket: Ticket, amount: str | None) -> str:
    return f"{amount} {ticket.decision.currency or ''}".rstrip()


def _returned(ticket: Ticket, amount: str | None) -> str:
    way = "taken back out of" if ticket.request.op == "deposit" else "returned to"
    return f"{_with_currency(ticket, amount)} was {way} {ticket.decision.account}."


def _deposited(ticket: Ticket) -> Money:
    """A deposit as a payment would be seen: `spent` is what is left of it to reverse."""
    amount = ticket.decision.amount or ""
    decimals = places_in(amount)
    units = to_units(Decimal(amount), decimals)
    left = units - ticket.notes.get(_TAKEN_OUT, 0)
    return Money(account=ticket.decision.account or "", decimals=decimals, asked=units, spent=left)


def _take_out(
    effects: Effects, ticket: Ticket, money: Money, request: ReverseRequest, units: int
) -> None:
    ticket.notes[_TAKEN_OUT] = money.asked - money.spent + units
    now = effects.context.now
    effects.save(Posting(money.account, ticket.author, ticket.id, "deposit", now, deposited=-units))
    deposit = statements.particulars(ticket)
    effects.save(Correction(money.account, "reversal", deposit, request.reference))
    posting = {"type": "deposit", "amount": format_units(-units, money.decimals)}
    effects.record(ticket, "postings", posting)
    if units == money.spent:
        message = _returned(ticket, ticket.decision.amount)
        effects.move(ticket, "done", REVERSED, message, "To deposit again, use a new key.")


def _take_back(
    effects: Effects, ticket: Ticket, money: Money, request: ReverseRequest, units: int
) -> None:
    decision = ticket.decision
    if units:
        funds.refund(effects, ticket, units)
        payment = statements.particulars(ticket)
        effects.save(Correction(money.account, "reversal", payment, request.reference))
    effects.touch(ticket, minutes=request.minutes)
    if money.spent:
        left = _with_currency(ticket, format_units(money.spent, money.decimals))
        decision.message = f"{describe(ticket)} took effect. Part was returned, and {left} stands."
    else:
        _lift_marks(effects, ticket)
        message = _returned(ticket, decision.amount)
        effects.move(ticket, "done", REVERSED, message, "To pay again, use a new key.")
