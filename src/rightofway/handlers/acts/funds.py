"""An act's money: whether it may be asked for, whether it fits, and its postings."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from rightofway.handlers.acts.state import ActState
from rightofway.policy import money as rules
from rightofway.policy import rivalry
from rightofway.policy.accounts import Account, Limit, Rates, exchange
from rightofway.policy.admission import Denial
from rightofway.policy.gates import POSSIBLE_DUPLICATE
from rightofway.policy.money import Cap, Usage, Use
from rightofway.policy.spec import ActionSpec
from rightofway.protocol.acts import ActRequest
from rightofway.state import instalments, lowered, resources
from rightofway.state.context import Answered, Context
from rightofway.state.effects import Effects
from rightofway.state.ledger import Posting
from rightofway.state.tickets import Money, Ticket
from rightofway.values import limits
from rightofway.values.amounts import finest, format_units, from_finest, to_units
from rightofway.values.errors import InvalidValueError


def check_terms(context: Context, ticket: Ticket, action: ActionSpec) -> Denial | None:
    """Returns a denial if the policy forbids the payment. Gives a new ticket its `money`."""
    request, policy = ticket.request, context.policy
    assert (
        isinstance(request, ActRequest)
        and request.amount is not None
        and request.account is not None
    )
    if denial := rules.check_account(policy, request, action):
        return denial
    if ticket.money is None:
        attach_money(ticket, policy.accounts[request.account])
    return rules.check_terms(policy, request, simulated=context.simulated)


def check_standing(state: ActState, ticket: Ticket) -> Denial | None:
    """Checks the total and `capped_by`, which a correction can change under a waiting payment."""
    request, money, context = ticket.request, ticket.money, state.context
    if money is None:
        return None
    assert isinstance(request, ActRequest)
    policy, marks, action = context.policy, context.marks, state.action(ticket)
    if (account := policy.accounts.get(money.account)) is None:
        return None
    if (total := instalments.total_of(policy, marks, request)) is not None:
        if denial := instalments.check_terms(policy, marks, request, total):
            return denial
        if 0 < (left := instalments.units_left(total, money.decimals)) < money.asked:
            return Denial(
                instalments.TOTAL,
                f"{request.resource} has {account.money(left)} left of its total of "
                f"{total.amount:f}, and this needs {account.money(money.asked)}.",
                "Ask for no more than is left.",
            )
    if action.capped_by and ticket.contending:
        paid = resources.total_paid(marks, action.capped_by, account)
        usage = Usage(by_action=Use(resources.total_paid(marks, [request.name], account) - paid))
        capped = [c for c in rules.caps(account, request, action, usage) if c.rule == "capped_by"]
        return rules.check_caps(account, money.asked, capped)
    return None


def attach_money(ticket: Ticket, account: Account, *, round_up: bool = False) -> None:
    request, decision = ticket.request, ticket.decision
    assert isinstance(request, ActRequest) and request.amount is not None
    units = to_units(request.amount, account.decimals, round_up=round_up)
    ticket.money = Money(
        account=account.name, decimals=account.decimals, asked=units, metered=account.spec.metered
    )
    decision.account, decision.currency = account.name, account.currency
    decision.amount, decision.approvers = account.format(units), []


def caps(state: ActState, ticket: Ticket, beaten: Sequence[Ticket]) -> list[Cap]:
    """The caps on the ticket's amount. The holds of the rivals that it beats count as free."""
    position, request, marks = state.position, ticket.request, state.context.marks
    assert position is not None and isinstance(request, ActRequest)
    account, totals, action = position.account, position.totals, state.action(ticket)
    freed = _held_by(beaten, account)
    usage = Usage(
        of_balance=Use(totals.spent - totals.deposited, totals.held - freed),
        of_limits=[
            Use(spent, held - _held_by(beaten, account, _whose(limit, ticket)))
            for limit, spent, held, *_ in position.uses
        ],
        on_resource=Use(
            marks.total(spent_mark(account.name)), _held_by(state.tickets, account) - freed
        ),
    )
    if action.capped_by:
        returned, paid = (
            resources.total_paid(marks, each, account)
            for each in ([request.name], action.capped_by)
        )
        standing = [each for each in state.tickets if each not in beaten]
        usage.by_action = Use(returned - paid, _held_for(standing, ticket, account, {}))
    countable = limits.ACCOUNT_TOTAL - max(totals.charged, totals.spent)
    overflow = Cap("limit", "the most that it can count", countable, totals.held - freed)
    return [*rules.caps(account, request, action, usage), overflow]


def unapproved(state: ActState, ticket: Ticket) -> int:
    """What the ticket's action has lately paid on its resource, or may now, with no approval."""
    context = state.context
    if ticket.money is None or state.once_as(ticket) is not None:
        return 0
    account = context.policy.accounts[ticket.money.account]
    going = [
        each
        for each in state.tickets
        if (each.status == "granted" or each.has_begun) and not resources.is_approved(each)
    ]
    rates, action = context.policy.spec.money.rates, ticket.request.name
    paid = resources.recently_unapproved(context.marks, action, account, rates, context.now)
    return paid + _held_for(going, ticket, account, rates)


def _held_for(others: Sequence[Ticket], ticket: Ticket, account: Account, rates: Rates) -> int:
    """What others hold for the ticket's action, in this account's currency or one with a rate."""
    held = sum(
        exchange(finest(other.money.held, other.money.decimals), currency, account.currency, rates)
        for other in others
        if other.money and other is not ticket and other.request.name == ticket.request.name
        if (currency := other.decision.currency or "") == account.currency or currency in rates
    )
    return from_finest(held, account.decimals)


def _whose(limit: Limit, ticket: Ticket) -> str | None:
    return ticket.author if limit.spec.by == "agent" else None


def _held_by(others: Sequence[Ticket], account: Account, author: str | None = None) -> int:
    return sum(
        other.money.held
        for other in others
        if other.money and other.money.account == account.name
        if author in (None, other.author)
    )


def check_total(state: ActState, more: int) -> None:
    """Raises if the account's total could overflow. Holds count, as a deadline may charge them."""
    totals = state.position.totals if state.position else None
    if totals is None or more <= 0:
        return
    if max(totals.charged, totals.spent) + totals.held + more > limits.ACCOUNT_TOTAL:
        raise InvalidValueError("An account's spending must total under 8 x 10^18 minor units.")


def is_tight(state: ActState, ticket: Ticket) -> bool:
    """Whether other requests' holds may stop the ticket. If so, `load` reads who holds them."""
    if state.position is None or not state.position.totals.held:
        return False
    units = asked_units(state, ticket)
    return any(cap.room - cap.held < units <= cap.room for cap in caps(state, ticket, ()))


def asked_units(state: ActState, ticket: Ticket) -> int:
    """The amount that this step decides on, in minor units. It is unchecked, so it rounds down."""
    request, position, event = ticket.request, state.position, state.context.event
    if isinstance(event, Answered) and event.ticket is ticket and event.lowered_to:
        request = lowered.with_amount(request, event.lowered_to)
    assert isinstance(request, ActRequest) and request.amount is not None and position is not None
    numerator, denominator = request.amount.as_integer_ratio()
    units: int = numerator * 10**position.account.decimals // denominator
    return units


def spent_mark(account: str) -> str:
    return f"spent:{account}"


def _post(
    effects: Effects,
    ticket: Ticket,
    type: Literal["hold", "release", "reversal", "spend", "refund"],
    *,
    held: int = 0,
    spent: int = 0,
    spent_at: int | None = None,
) -> None:
    context = effects.context
    money = ticket.money
    assert money is not None
    posting = Posting(money.account, ticket.author, ticket.id, type, context.now, 0, held, spent)
    posting.spent_at = spent_at
    account = context.policy.accounts.get(money.account)
    posting.limits_agents = account is not None and account.limits_agents
    effects.save(posting)
    money.held += held
    money.spent += spent
    if spent:
        context.marks.add(spent_mark(money.account), spent)
        if money.towards is not None:
            instalments.count(context.marks, ticket, spent)
        repeats = rivalry.once_as(context.policy, ticket.request) is None
        resources.record_payout(
            context.marks, ticket, spent, posting.spent_at or context.now, repeats=repeats
        )
    amount = format_units(abs(spent if type in ("spend", "refund") else held), money.decimals)
    effects.record(ticket, "postings", {"type": type, "amount": amount})


def hold(effects: Effects, ticket: Ticket) -> None:
    assert ticket.money is not None
    ticket.holds_made += 1
    ticket.decision.reservation = f"{ticket.id}#{ticket.holds_made}"
    _post(effects, ticket, "hold", held=ticket.money.asked)


def release(
    effects: Effects, ticket: Ticket, type: Literal["release", "reversal"] = "release"
) -> None:
    if ticket.money is not None and ticket.money.held:
        _post(effects, ticket, type, held=-ticket.money.held)


def lower(effects: Effects, state: ActState, ticket: Ticket, amount: str) -> None:
    """Makes the ticket a payment of a smaller amount, and releases the rest of its hold."""
    money, decision = ticket.money, ticket.decision
    assert money is not None
    ticket.request = lowered.with_amount(ticket.request, amount)
    money.asked = to_units(Decimal(amount), money.decimals)
    effects.touch(ticket, lowered={"from": decision.amount, "to": amount})
    decision.lowered_from, decision.amount = decision.lowered_from or decision.amount, amount
    if money.held:
        _post(effects, ticket, "release", held=money.asked - money.held)
    # The new amount can have twins of its own, which nobody has been shown.
    ticket.passed = [gate for gate in ticket.passed if gate != POSSIBLE_DUPLICATE]
    state.forget(ticket)


def spend(effects: Effects, ticket: Ticket, units: int, at: int | None = None) -> None:
    """Spends `units`. A payment that was made earlier, `at`, counts in that time's limits."""
    money = ticket.money
    assert money is not None
    instalments.aim(effects.context.policy, effects.context.marks, ticket)
    _post(effects, ticket, "spend", held=-money.held, spent=units, spent_at=at)
    money.spent_at = at or effects.context.now
    ticket.decision.amount = format_units(units, money.decimals)
    if units > money.asked:
        ticket.decision.overrun = format_units(units - money.asked, money.decimals)


def refund(effects: Effects, ticket: Ticket, units: int | None = None) -> None:
    """Takes back `units` of what the ticket has spent, or all of it."""
    if (money := ticket.money) is not None and money.spent:
        _post(effects, ticket, "refund", spent=-(units or money.spent), spent_at=money.spent_at)


def is_writer(state: ActState, ticket: Ticket) -> bool:
    """Whether the ticket's executor may write to the ticket's account."""
    if ticket.money is None:
        return True
    assert isinstance(ticket.request, ActRequest)
    account = state.context.policy.accounts[ticket.money.account]
    return rules.is_writer(account, ticket.request, ticket.executor)
