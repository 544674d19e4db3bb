"""The ledger: append-only postings and their totals. It knows holds, not acts.

Only their dates ever change, when a leap of the clock is put right.
"""

from __future__ import annotations

from typing import Literal

import msgspec

from rightofway.policy.accounts import Account
from rightofway.policy.model import Policy
from rightofway.policy.spec import AccountSpec
from rightofway.protocol.decisions import AbortRequest
from rightofway.state.periods import LAST_ROW, LimitUsage, Series
from rightofway.store.base import Reader, Transaction
from rightofway.values.text import quote, suggest

_TOTALS = (
    "SELECT total_deposited, total_held, total_spent, total_charged, at, number "
    f"FROM postings WHERE account = ? {LAST_ROW}"
)
_POST = "INSERT INTO postings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_AGENT_TOTALS = (
    f"SELECT total_held, total_charged FROM agent_totals WHERE account = ? AND agent = ? {LAST_ROW}"
)
_OF_ACCOUNT = Series("postings", "postings", "account = ?", ())
_OF_AGENT = Series("agent_totals", "postings", "account = ? AND agent = ?", ())
_PERIOD_QUERIES = (_OF_ACCOUNT.outside_sql, _OF_AGENT.outside_sql)


class Totals(msgspec.Struct):
    """An account after its last posting."""

    deposited: int = 0
    held: int = 0
    spent: int = 0
    # Spent, before refunds, and without the payments that were entered late.
    charged: int = 0
    at: int = 0
    postings: int = 0


class Posting(msgspec.Struct):
    """A change to an account's totals.

    `release` ends a hold that was never used, `reversal` one whose payment definitely failed,
    and `refund` returns money that had been spent.
    """

    account: str
    agent: str
    request: str
    type: Literal["deposit", "hold", "release", "reversal", "spend", "refund"]
    at: int
    deposited: int = 0
    held: int = 0
    spent: int = 0
    # For a refund, or a payment that is entered late: when the money was spent.
    spent_at: int | None = None
    limits_agents: bool = False

    def save(self, tx: Transaction) -> None:
        last = totals(tx, self.account)
        charged = self.spent if self.spent_at is None else 0
        # `at` never goes back, so that the order of times is the order of the totals.
        at, number = max(self.at, last.at), last.postings + 1
        row = (
            self.account,
            at,
            number,
            self.agent,
            self.request,
            self.type,
            self.deposited,
            self.held,
            self.spent,
            self.spent_at,
            last.deposited + self.deposited,
            last.held + self.held,
            last.spent + self.spent,
            last.charged + charged,
        )
        # A posting that dates nothing back leaves what came before a period as it was.
        unchanged = [
            (sql, args, rows)
            for sql in (_PERIOD_QUERIES if tx.concurrent and self.spent_at is None else ())
            for args, rows in tx.known(sql)
            if args[-1] <= at
        ]
        tx.run(_POST, row)
        tx.foresee(_TOTALS, (self.account,), [(*row[-4:], at, number)])
        if self.limits_agents:
            whose = (self.account, self.agent)
            held, before = tx.row(_AGENT_TOTALS, whose) or (0, 0)
            after = (held + self.held, before + charged)
            unchanged += [(_AGENT_TOTALS, *each) for each in tx.known(_AGENT_TOTALS)]
            unchanged.append((_AGENT_TOTALS, whose, [after]))
            tx.run(
                "INSERT INTO agent_totals VALUES (?, ?, ?, ?, ?, ?)",
                (*whose, at, number, *after),
            )
        for each in unchanged:
            tx.foresee(*each)


def total_by_agent(tx: Transaction, account: str) -> None:
    """Catches `agent_totals` up, for an account that gets its first limit `by: agent`."""
    tx.run("DELETE FROM agent_totals WHERE account = ?", (account,))
    tx.run(
        "INSERT INTO agent_totals SELECT account, agent, at, number, sum(held) OVER so_far, "
        "sum(CASE WHEN spent_at IS NULL THEN spent ELSE 0 END) OVER so_far FROM postings "
        "WHERE account = ? WINDOW so_far AS (PARTITION BY agent ORDER BY at, number)",
        (account,),
    )


class Position(msgspec.Struct):
    """An account as it stands for one agent."""

    account: Account
    totals: Totals
    uses: list[LimitUsage]

    @property
    def balance(self) -> int | None:
        opening = self.account.opening_balance
        return None if opening is None else opening + self.totals.deposited - self.totals.spent


def account_named(policy: Policy, name: str) -> Account:
    if (account := policy.accounts.get(name)) is None:
        message = f"The policy has no account {quote(name)}."
        raise AbortRequest("error", "not_found", message, suggest(name, policy.accounts))
    return account


def account_ever_named(reader: Reader, policy: Policy, name: str) -> Account:
    """Also finds an account that the policy has dropped, since its books outlast it."""
    sql = "SELECT currency, decimals, opening_balance FROM accounts WHERE name = ?"
    if name in policy.accounts or (row := reader.row(sql, (name,))) is None:
        return account_named(policy, name)
    currency, decimals, opening = row
    account = Account(name, AccountSpec(currency=currency, writer=""), decimals)
    account.opening_balance = opening
    return account


def totals(reader: Reader, account: str) -> Totals:
    return Totals(*(reader.row(_TOTALS, (account,)) or ()))


def position(reader: Reader, account: Account, agent: str, now: int) -> Position:
    """Loads an account's position. The caller must hold the account's lock."""
    whole = totals(reader, account.name)
    uses = []
    for limit in account.limits:
        held, charged = whole.held, whole.charged
        series = _OF_ACCOUNT._replace(args=(account.name,))
        if limit.spec.by == "agent":
            whose = (account.name, agent)
            series = _OF_AGENT._replace(args=whose)
            held, charged = reader.row(_AGENT_TOTALS, whose) or (0, 0)
        uses.append(LimitUsage.read(reader, limit, series, charged, held, now))
    return Position(account, whole, uses)
