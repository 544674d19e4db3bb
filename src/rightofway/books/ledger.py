"""The ledger: append-only postings and their totals. It knows holds, not acts."""

from __future__ import annotations

from typing import Literal, NamedTuple

from rightofway.policy.accounts import Account, Limit
from rightofway.policy.admission import Denial
from rightofway.store.base import Reader, Transaction

DRAFT = Denial(
    "draft",
    "The policy is a draft, and a draft moves no money outside a simulation.",
    "Have the policy's owner finalize it, or try this with `rightofway simulate`.",
)

_WHOLE_ACCOUNT = ""
_POST = (
    "INSERT INTO postings (account, agent, request, type, at, deposited, held, spent, spent_at) "
    "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
)
# `at` never goes back, so that `spending` is in the order of its running total.
_ADD = (
    "INSERT INTO totals (account, agent, deposited, held, spent, charged, at) "
    "VALUES (?, '', ?, ?, ?, ?, ?), (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (account, agent) DO UPDATE "
    "SET deposited = totals.deposited + excluded.deposited, held = totals.held + excluded.held, "
    "spent = totals.spent + excluded.spent, charged = totals.charged + excluded.charged, "
    "at = CASE WHEN totals.at > excluded.at THEN totals.at ELSE excluded.at END"
)
_STAMP = (
    "INSERT INTO spending (account, agent, at, charged) SELECT account, agent, at, charged "
    "FROM totals WHERE account = ? AND agent IN ('', ?) "
    "ON CONFLICT (account, agent, at) DO UPDATE SET charged = excluded.charged"
)
_TOTALS = "SELECT deposited, held, spent, charged FROM totals WHERE account = ? AND agent = ?"


class Posting(NamedTuple):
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
    spent_at: int | None = None

    def save(self, tx: Transaction) -> None:
        tx.run(_POST, self)
        change = (self.deposited, self.held, self.spent, max(self.spent, 0), self.at)
        tx.run(_ADD, (self.account, *change, self.account, self.agent, *change))
        if self.spent > 0:
            tx.run(_STAMP, (self.account, self.agent))


class Totals(NamedTuple):
    deposited: int = 0
    held: int = 0
    spent: int = 0
    # Spent, before refunds.
    charged: int = 0


class Use(NamedTuple):
    """How much of a limit is taken."""

    limit: Limit
    spent: int
    held: int


class Position(NamedTuple):
    """An account as it stands for one agent."""

    account: Account
    totals: Totals
    uses: list[Use]

    @property
    def balance(self) -> int | None:
        opening = self.account.opening_balance
        return None if opening is None else opening + self.totals.deposited - self.totals.spent


def totals(reader: Reader, account: str, agent: str = _WHOLE_ACCOUNT) -> Totals:
    return Totals(*(reader.row(_TOTALS, (account, agent)) or ()))


def position(reader: Reader, account: Account, agent: str, now: int) -> Position:
    """The caller holds the account's lock."""
    whole = totals(reader, account.name)
    uses = []
    for limit in account.limits:
        whose = agent if limit.spec.by == "agent" else _WHOLE_ACCOUNT
        sums = totals(reader, account.name, whose) if whose else whole
        earlier = _outside_period(reader, account.name, whose, limit.start(now))
        uses.append(Use(limit, sums.charged - earlier, sums.held))
    return Position(account, whole, uses)


def _outside_period(reader: Reader, account: str, agent: str, start: int) -> int:
    """What was charged before `start`, and what was charged since and has been refunded."""
    (before, refunded) = reader.rows(
        "SELECT (SELECT charged FROM spending WHERE account = ? AND agent = ? AND at < ? "
        "ORDER BY at DESC LIMIT 1), (SELECT sum(spent) FROM postings "
        "WHERE account = ? AND spent_at >= ? AND ? IN ('', agent))",
        (account, agent, start, account, start, agent),
    )[0]
    return int(before or 0) - int(refunded or 0)
