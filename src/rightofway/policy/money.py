"""The rules for an act's money that need no memory. A store and `decide` both apply these."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

import msgspec

from rightofway.policy.accounts import Account
from rightofway.policy.admission import Denial
from rightofway.policy.model import Policy
from rightofway.policy.spec import ActionSpec
from rightofway.protocol.acts import ActRequest
from rightofway.values import names
from rightofway.values.amounts import to_units
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import listing

DRAFT = Denial(
    "draft",
    "The policy is a draft, and a draft moves no money outside a simulation.",
    "Have the policy's owner finalize it, or try this with `rightofway simulate`.",
)


class Use(msgspec.Struct, frozen=True):
    """How much of a cap has gone for good, and how much open requests hold."""

    spent: int = 0
    held: int = 0


class Usage(msgspec.Struct, kw_only=True):
    """What a store remembers that bears on one payment. The defaults are those of a new store."""

    # Deposits count as negative spending.
    of_balance: Use = Use()
    of_limits: Sequence[Use] = ()
    on_resource: Use = Use()
    # What this action has paid on this resource, less what those in its `capped_by` have.
    by_action: Use = Use()


class Cap(msgspec.Struct):
    """Something that an amount must fit under."""

    rule: str
    name: str
    # What is left before holds, and what others hold of that.
    room: int
    held: int


def check_shape(policy: Policy, request: ActRequest, action: ActionSpec) -> None:
    """Raises `InvalidValueError` unless the request carries money exactly where it should."""
    kind = policy.kind_of(request.resource)
    if request.total is not None and (account := policy.accounts.get(request.account or "")):
        to_units(request.total, account.decimals)
    if kind is None:
        if not policy.accounts[request.account or ""].spec.metered:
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


def check_account(policy: Policy, request: ActRequest, action: ActionSpec) -> Denial | None:
    """Checks that the request names an account that can serve it."""
    account = policy.accounts[request.account or ""]
    if action.accounts is not None and account.name not in action.accounts:
        return Denial(
            "account",
            f"`{request.action}` is not paid from {account.name}.",
            f"Use {listing(action.accounts, 'or')}.",
        )
    if action.accounts is None and action.money and account.spec.metered:
        return Denial(
            "account",
            f"{account.name} is a metered budget, and `{request.action}` does not name it.",
            f"Use another account, or have the policy's owner add `accounts: [{account.name}]` "
            f"to `{request.action}`.",
        )
    if request.currency is not None and request.currency.upper() != account.currency.upper():
        return Denial(
            "currency",
            f"The account {account.name} is in {account.currency}, not {request.currency}.",
            f"Use an account in {request.currency}, or convert the amount first.",
        )
    return None


def check_terms(policy: Policy, request: ActRequest, *, simulated: bool = False) -> Denial | None:
    """Checks that the account allows this payment at all."""
    account = policy.accounts[request.account or ""]
    units = to_units(request.amount or 0, account.decimals)
    if policy.spec.draft and not simulated:
        return DRAFT
    most = account.max_per_action
    if most is not None and units > most:
        return Denial(
            "max_per_action",
            f"{account.name} allows at most {account.money(most)} in one payment.",
            "Do not split it to get under the cap. Ask a person to pay it another way.",
        )
    payees, payee = account.spec.payees, request.payee
    if payees is not None and not (
        payee and names.first_match(names.fold_payee(payee), map(names.fold_payee, payees))
    ):
        who = f"not {payee}" if payee else "and the request names none"
        return Denial(
            "payees",
            f"{account.name} pays only its listed payees, {who}.",
            "Send a `payee` that the account lists, or have the policy's owner add this one.",
        )
    return None


def is_writer(account: Account, request: ActRequest, executor: str) -> bool:
    """Whether the executor may carry the payment out. A person never does."""
    return executor != request.person and names.matches(executor, account.spec.writer)


def caps(account: Account, request: ActRequest, action: ActionSpec, usage: Usage) -> list[Cap]:
    found = []

    def add(rule: str, name: str, most: int, use: Use) -> None:
        found.append(Cap(rule, name, most - use.spent, use.held))

    if account.opening_balance is not None:
        add("insufficient_funds", "its balance", account.opening_balance, usage.of_balance)
    for limit, use in zip_longest(account.limits, usage.of_limits):
        name = f"its limit of {account.money(limit.units)} per {limit.spec.per}"
        name += f" for {request.caller}" if limit.spec.by == "agent" else ""
        add("limit", name, limit.units, use or Use())
    most = account.max_per_resource
    if most is not None and request.resource is not None:
        name = f"its cap of {account.money(most)} on {request.resource}"
        add("max_per_resource", name, most, usage.on_resource)
    if action.capped_by:
        name = f"what `{listing(action.capped_by)}` paid on {request.resource}"
        add("capped_by", name, 0, usage.by_action)
    return found


def check_caps(account: Account, units: int, every: Sequence[Cap]) -> Denial | None:
    """Checks that the amount would fit under each cap if nothing were held."""
    cap = next((each for each in every if each.room < units), None)
    if cap is None:
        return None
    left, asked = account.money(max(cap.room, 0)), account.money(units)
    cure = "Do not split it to get under the cap. Wait until it has room, or ask a person."
    if cap.rule == "insufficient_funds":
        cure = "Ask an admin to deposit more, then send it again."
    elif cap.rule == "capped_by":
        cure = "Ask for no more than is left, or ask a person."
    message = f"{account.name} has {left} left of {cap.name}, and this needs {asked}."
    return Denial(cap.rule, message, cure)
