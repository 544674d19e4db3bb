"""Requests about an account as a whole."""

from __future__ import annotations

from decimal import Decimal

from rightofway.protocol.base import KeyedRequest, Request, check_positive
from rightofway.values import names


class BalanceRequest(Request, kw_only=True):
    """Reads an account's balance, holds and limits."""

    handler = "accounts"
    min_role = "reader"

    account: str

    def check(self) -> None:
        super().check()
        names.check_name("account", self.account)


class DepositRequest(KeyedRequest, kw_only=True):
    """Adds money to an account that keeps a balance."""

    handler = "accounts"
    min_role = "admin"

    account: str
    amount: Decimal

    @property
    def filed_under(self) -> str:
        return f"account:{self.account}"

    def check(self) -> None:
        super().check()
        names.check_name("account", self.account)
        check_positive(self.amount)
