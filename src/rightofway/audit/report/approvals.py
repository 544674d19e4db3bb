"""Which reviews are worth their cost: actions that have earned `auto`, and approval thresholds.

rate * (amount + clean-up cost) > approval cost
amount > approval cost / rate - clean-up cost
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from math import sqrt
from typing import NamedTuple

import msgspec

from rightofway.audit.explain import find
from rightofway.audit.search import Shown, Versions, reviews_of, view
from rightofway.engine.core import Engine
from rightofway.policy.accounts import Account
from rightofway.policy.model import Policy
from rightofway.policy.spec import AgentSpec
from rightofway.protocol.acts import ActRequest
from rightofway.store import log
from rightofway.values.amounts import format_units

STREAK = 20


class ModeChange(msgspec.Struct):
    """A change of mode between two versions of the policy."""

    time: str
    policy_version: int
    setting: str
    # None means that the mode was not set, so a wider setting counted.
    old: str | None
    new: str | None
    approved_by: str | None
    reason: str | None


class Confirmed(msgspec.Struct):
    """How people have answered one action that they confirm."""

    kind: str
    action: str
    approved: int = 0
    rejected: int = 0
    # Approvals since the last rejection, correction or reversal.
    streak: int = 0
    still_confirmed: bool = True
    earned_auto: bool = False


def _modes(policy: Policy) -> dict[str, str | None]:
    scope = policy.spec.scope
    modes: dict[str, str | None] = {"scope.mode": scope.mode}
    for name, agent in (scope.agents or {}).items():
        is_confirmed = isinstance(agent, AgentSpec) and agent.mode == "confirm"
        modes[f"scope.agents.{name}.mode"] = "confirm" if is_confirmed else None
    for name, kind in scope.kinds.items():
        modes[f"scope.resources.{name}.mode"] = kind.mode
        for action, spec in (kind.actions or {}).items():
            modes[f"scope.resources.{name}.actions.{action}.mode"] = spec.mode
    return modes


def mode_history(engine: Engine, versions: Versions) -> list[ModeChange]:
    changes: list[ModeChange] = []
    before: dict[str, str | None] = {}
    for shown in map(view, log.stream(engine.store, subject="policy")):
        after = _modes(versions.at(shown["seq"]))
        when = (shown["effective"], shown["policy_version"])
        why = (shown.get("approved_by"), shown.get("reason"))
        for setting in {**before, **after}:
            if (old := before.get(setting)) != (new := after.get(setting)):
                changes.append(ModeChange(*when, setting, old, new, *why))
        before = after
    return changes


class Confirmations:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._actions: dict[tuple[str, str], Confirmed] = {}
        self._latest: dict[tuple[str, str], Shown] = {}

    def add(self, transaction: list[Shown]) -> None:
        for shown in transaction:
            if shown["type"] in ("correct", "reverse") and shown.get("outcome") == "ok":
                self._break_streak(shown["id"])
            for review in reviews_of(shown):
                if review["rule"] == "confirm_mode" and review["event"] in ("approved", "rejected"):
                    key = (shown.get("resource", "").partition(":")[0], shown["action"])
                    tally = self._actions.setdefault(key, Confirmed(*key))
                    is_yes = review["event"] == "approved"
                    tally.approved += is_yes
                    tally.rejected += not is_yes
                    tally.streak = tally.streak + 1 if is_yes else 0
                    self._latest[key] = shown

    def _break_streak(self, request_id: str) -> None:
        if self._actions and (ticket := find(self._engine, request_id)) is not None:
            key = ((ticket.request.filed_under or "").partition(":")[0], ticket.request.name)
            if key in self._actions:
                self._actions[key].streak = 0

    def actions(self) -> list[Confirmed]:
        policy = self._engine.policy
        for key, tally in self._actions.items():
            # The mode depends only on who asks for what, so an act can stand for any op.
            latest = self._latest[key]
            resource = None if tally.action == "remember" else latest.get("resource")
            like_it = ActRequest(agent=latest["agent"], action=tally.action, resource=resource)
            caller = policy.identify(like_it.agent, None)
            by_mode = policy.terms(like_it).confirms
            tally.still_confirmed = caller is not None and (by_mode or caller.confirms)
            tally.earned_auto = tally.still_confirmed and tally.streak >= STREAK
        return [self._actions[key] for key in sorted(self._actions)]


FEWEST_PAYMENTS = 20
FEWEST_REVERSALS = 2
USUAL_HOURLY_COST = Decimal(60)
# The currencies in which that is a plausible cost for an hour of someone's time.
_USUAL_CURRENCIES = ("AUD", "CAD", "CHF", "EUR", "GBP", "USD")
_Z_95 = 1.96


class Costs(NamedTuple):
    """Costs that the log cannot know. `hourly` is by currency, and None stands for any."""

    approval_minutes: Decimal = Decimal(5)
    hourly: Mapping[str | None, Decimal] = {}


class ApprovalAdvice(msgspec.Struct, kw_only=True):
    """For one class of payment, the amount above which an approval is worth its cost."""

    account: str
    action: str
    currency: str
    payments: int
    reversals: int
    reversal_rate: float
    # The mean of the reversals that recorded one.
    cleanup_minutes: float | None
    approval_minutes: Decimal
    hourly_cost: Decimal | None
    approval_cost: str | None = None
    current: str
    # With the thresholds at the two ends of the rate's 95% interval. `note` says why if none.
    suggested: str | None = None
    low: str | None = None
    high: str | None = None
    note: str | None = None


@dataclass
class _Class:
    payments: int = 0
    reversals: int = 0
    timed: int = 0
    minutes: Fraction = Fraction(0)


class Payments:
    def __init__(self, engine: Engine, since: int | None) -> None:
        self._engine = engine
        self._since = since or 0
        self._classes: dict[tuple[str, str], _Class] = defaultdict(_Class)

    def add(self, transaction: list[Shown]) -> None:
        for shown in transaction:
            postings = [posting["type"] for posting in shown.get("postings", ())]
            if "spend" in postings and shown["outcome"] == "done":
                self._classes[shown["account"], shown["action"]].payments += 1
            elif "refund" in postings and shown["type"] == "reverse":
                self._add_reversal(shown)

    def _add_reversal(self, shown: Shown) -> None:
        ticket = find(self._engine, shown["id"])
        assert ticket is not None and ticket.money is not None
        # The rate is of the payments that were counted, so one from before the period is not.
        if (ticket.money.spent_at or 0) >= self._since:
            tally = self._classes[ticket.money.account, ticket.request.name]
            tally.reversals += 1
            if "minutes" in shown:
                tally.timed += 1
                tally.minutes += Fraction(shown["minutes"])

    def thresholds(self, costs: Costs) -> list[ApprovalAdvice]:
        accounts = self._engine.policy.accounts
        return [
            _threshold(accounts[account], action, tally, costs)
            for (account, action), tally in sorted(self._classes.items())
            if account in accounts and tally.payments
        ]


def _threshold(account: Account, action: str, tally: _Class, costs: Costs) -> ApprovalAdvice:
    usual = USUAL_HOURLY_COST if account.currency in _USUAL_CURRENCIES else None
    hourly = costs.hourly.get(account.currency, costs.hourly.get(None, usual))
    rate = Fraction(tally.reversals, tally.payments)
    cleanup = tally.minutes / tally.timed if tally.timed else Fraction(0)
    above = account.approval_above
    found = ApprovalAdvice(
        account=account.name,
        action=action,
        currency=account.currency,
        payments=tally.payments,
        reversals=tally.reversals,
        reversal_rate=float(rate),
        cleanup_minutes=float(cleanup) if tally.timed else None,
        approval_minutes=costs.approval_minutes,
        hourly_cost=hourly,
        current="never" if above is None else account.format(above),
    )
    if tally.payments < FEWEST_PAYMENTS or tally.reversals < FEWEST_REVERSALS:
        found.note = "too little data"
    elif hourly is None:
        found.note = f"give --hourly-cost {account.currency}=AMOUNT"
    else:
        minute = Fraction(hourly) / 60
        approval = Fraction(costs.approval_minutes) * minute

        def money(amount: Fraction) -> str:
            return format_units(max(int(amount * 10**account.decimals), 0), account.decimals)

        rare, common = _wilson(tally.reversals, tally.payments)
        found.approval_cost = money(approval)
        found.suggested, found.low, found.high = (
            money(approval / each - cleanup * minute) for each in (rate, common, rare)
        )
    return found


def _wilson(hits: int, trials: int) -> tuple[Fraction, Fraction]:
    """The 95% score interval of a rate."""
    centre = hits + _Z_95**2 / 2
    spread = _Z_95 * sqrt(hits * (trials - hits) / trials + _Z_95**2 / 4)
    scale = trials + _Z_95**2
    return Fraction((centre - spread) / scale), Fraction((centre + spread) / scale)
