"""Requests about an account as a whole."""

from __future__ import annotations

from decimal import Decimal

from rightofway.protocol.base import Filed, Request, check_positive
from rightofway.values import names


class Balance(Request, kw_only=True):
    """Reads an account's balance, holds and limits."""

    needs = "reader"

    account: str

    def check(self) -> None:
        super().check()
        names.check_name("account", self.account)


class Deposit(Filed, kw_only=True):
    """Adds money to an account that keeps a balance."""

    needs = "admin"

    account: str
    amount: Decimal

    @property
    def about(self) -> str:
        return f"account:{self.account}"

    def check(self) -> None:
        super().check()
        names.check_name("account", self.account)
        check_positive(self.amount)
