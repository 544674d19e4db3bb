"""An act's money: whether it may be asked for, whether it fits, and its postings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import msgspec

from rightofway.books import ledger
from rightofway.books.ledger import Posting
from rightofway.books.tickets import Money, Ticket
from rightofway.books.turn import Turn
from rightofway.kinds.acts.contest import Contest
from rightofway.policy.accounts import Account
from rightofway.policy.admission import Denial
from rightofway.policy.spec import ActionSpec
from rightofway.protocol.acts import Act
from rightofway.values import limits, names
from rightofway.values.amounts import format_units, to_units
from rightofway.values.errors import InvalidValueError


class Cap(msgspec.Struct):
    """Something that an amount must fit under."""

    rule: str
    name: str
    # What is left before holds, and what others hold of that.
    room: int
    held: int


def check_shape(turn: Turn, request: Act, action: ActionSpec) -> None:
    """Raises `InvalidValueError` unless the request carries money exactly where it should."""
    kind = turn.policy.kind_of(request.resource)
    if kind is None:
        if not turn.policy.accounts[request.account or ""].spec.metered:
            raise InvalidValueError(
                f"`act` needs a `resource`, since the account {request.account} is not metered."
            )
    elif kind.spec.actions is not None:
        if action.money and request.amount is None:
            raise InvalidValueError(f"`{request.action}` needs an `account` and an `amount`.")
        if not action.money and request.amount is not None:
            raise InvalidValueError(
                f"`{request.action}` is not a money action in the policy. "
                "Leave `account` and `amount` out."
            )


def check_terms(turn: Turn, ticket: Ticket, account: Account) -> Denial | None:
    """Whether the account allows this payment at all. Also gives a new ticket its `money`."""
    request = ticket.request
    assert isinstance(request, Act) and request.amount is not None
    if request.currency is not None and request.currency.upper() != account.currency.upper():
        return Denial(
            "currency",
            f"The account {account.name} is in {account.currency}, not {request.currency}.",
            f"Use an account in {request.currency}, or convert the amount first.",
        )
    if ticket.money is None:
        units = to_units(request.amount, account.decimals)
        ticket.money = Money(
            account=account.name,
            decimals=account.decimals,
            asked=units,
            metered=account.spec.metered,
        )
        decision = ticket.decision
        decision.account, decision.currency = account.name, account.currency
        decision.amount, decision.approvers = account.format(units), []
    if turn.policy.spec.draft and not turn.simulated:
        return ledger.DRAFT
    most = account.max_per_action
    if most is not None and ticket.money.asked > most:
        return Denial(
            "max_per_action",
            f"{account.name} allows at most {account.money(most)} in one payment.",
            "Do not split it to get under the cap. Ask a person to pay it another way.",
        )
    payees = account.spec.payees
    if payees is not None and not (request.payee and names.first_match(request.payee, payees)):
        who = f"not {request.payee}" if request.payee else "and the request names none"
        return Denial(
            "payees",
            f"{account.name} pays only its listed payees, {who}.",
            "Send a `payee` that the account lists, or have the policy's owner add this one.",
        )
    return None


def caps(contest: Contest, ticket: Ticket, beaten: Sequence[Ticket]) -> list[Cap]:
    """The holds of the rivals that it beats count as free."""
    position = contest.position
    assert position is not None
    account, totals = position.account, position.totals
    freed = _held_by(beaten, account) if beaten else 0
    held, found = totals.held - freed, []
    if (balance := position.balance) is not None:
        found.append(Cap("insufficient_funds", "its balance", balance, held))
    for limit, spent, on_hold in position.uses:
        whose = ticket.author if limit.spec.by == "agent" else None
        name = f"its limit of {account.money(limit.units)} per {limit.spec.per}"
        name += f" for {whose}" if whose else ""
        on_hold -= _held_by(beaten, account, whose)
        found.append(Cap("limit", name, limit.units - spent, on_hold))
    most = account.max_per_resource
    if most is not None and (resource := ticket.request.about) is not None:
        room = most - contest.turn.marks.total(spent_mark(account.name))
        name = f"its cap of {account.money(most)} on {resource}"
        here = _held_by(contest.tickets, account) - freed
        found.append(Cap("max_per_resource", name, room, here))
    countable = limits.ACCOUNT_TOTAL - totals.charged
    found.append(Cap("limit", "the most that it can count", countable, held))
    return found


def _held_by(others: Sequence[Ticket], account: Account, author: str | None = None) -> int:
    return sum(
        other.money.held
        for other in others
        if other.money and other.money.account == account.name
        if author in (None, other.author)
    )


def check_total(contest: Contest, more: int) -> None:
    """Every hold may yet be charged, at a deadline that cannot refuse, so it must leave room."""
    totals = contest.position.totals if contest.position else None
    if totals and more > 0 and totals.charged + totals.held + more > limits.ACCOUNT_TOTAL:
        raise InvalidValueError("An account's spending must total under 8 x 10^18 minor units.")


def is_tight(contest: Contest, ticket: Ticket) -> bool:
    """Whether others' holds may be what stops it, so that they are worth loading to be named."""
    request, position = ticket.request, contest.position
    assert isinstance(request, Act) and request.amount is not None and position is not None
    if not position.totals.held:
        return False
    numerator, denominator = request.amount.as_integer_ratio()
    units = numerator * 10**position.account.decimals // denominator
    return any(cap.room - cap.held < units <= cap.room for cap in caps(contest, ticket, ()))


def spent_mark(account: str) -> str:
    return f"spent:{account}"


def _post(
    turn: Turn,
    ticket: Ticket,
    type: Literal["hold", "release", "reversal", "spend", "refund"],
    *,
    held: int = 0,
    spent: int = 0,
) -> None:
    money = ticket.money
    assert money is not None
    posting = Posting(money.account, ticket.author, ticket.id, type, turn.now, 0, held, spent)
    if type == "refund":
        posting.spent_at = money.spent_at
    account = turn.policy.accounts.get(money.account)
    posting.limits_agents = account is not None and account.limits_agents
    turn.save(posting)
    money.held += held
    money.spent += spent
    if spent:
        turn.marks.add(spent_mark(money.account), spent)
    amount = format_units(abs(spent if type in ("spend", "refund") else held), money.decimals)
    turn.record(ticket, "postings", {"type": type, "amount": amount})


def hold(turn: Turn, ticket: Ticket) -> None:
    assert ticket.money is not None
    ticket.holds_made += 1
    ticket.decision.reservation = f"{ticket.id}#{ticket.holds_made}"
    _post(turn, ticket, "hold", held=ticket.money.asked)


def release(turn: Turn, ticket: Ticket, type: Literal["release", "reversal"] = "release") -> None:
    if ticket.money is not None and ticket.money.held:
        _post(turn, ticket, type, held=-ticket.money.held)


def spend(turn: Turn, ticket: Ticket, units: int) -> None:
    money = ticket.money
    assert money is not None
    _post(turn, ticket, "spend", held=-money.held, spent=units)
    money.spent_at = turn.now
    ticket.decision.amount = format_units(units, money.decimals)
    if units > money.asked:
        ticket.decision.overrun = format_units(units - money.asked, money.decimals)


def refund(turn: Turn, ticket: Ticket) -> None:
    if ticket.money is not None and ticket.money.spent:
        _post(turn, ticket, "refund", spent=-ticket.money.spent)
