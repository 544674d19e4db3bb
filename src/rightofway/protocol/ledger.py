"""Requests that correct an account's books or list them, and what the listings hold."""

import datetime
import re
from typing import Any, Literal

from msgspec import field

from rightofway.protocol.acts import ActRequest
from rightofway.protocol.base import FollowUpRequest, Request, check_page
from rightofway.protocol.decisions import Decision, Part, StatementLine
from rightofway.values import limits, names
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote
from rightofway.values.times import find_zone


def _require_reason(request: Request) -> None:
    if not (request.reason and request.reason.strip()):
        raise InvalidValueError(f"`{request.op}` needs a `reason`, which the books keep.")


class RecordRequest(ActRequest, kw_only=True):
    """Enters a payment that was made by hand or before adoption, so that it is not made again."""

    min_role = "admin"
    governed = False

    action: str = "pay"
    # The day on which it was paid, as 2030-01-31. The default is now.
    date: str | None = None
    reference: str | None = None
    # Says that it is a second payment, where the books already have one like it.
    again: bool = False

    def check(self) -> None:
        if self.resource is None or self.account is None or self.amount is None:
            raise InvalidValueError("`record` needs an `account`, a `resource` and an `amount`.")
        super().check()
        _require_reason(self)
        if self.begin:
            raise InvalidValueError("A recorded payment has been made. Leave `begin` out.")
        if self.reference is not None:
            names.check_label("reference", self.reference)
        if self.date is not None:
            self.date = parse_date("date", self.date).isoformat()

    def payload(self) -> dict[str, Any]:
        return {name: value for name, value in super().payload().items() if name != "again"}


def parse_date(field: str, text: str) -> datetime.date:
    try:
        day = datetime.date.fromisoformat(text)
        if 1970 < day.year < 9000:
            return day
    except ValueError:
        pass
    raise InvalidValueError(f"`{field}` must be a date such as 2030-01-31, not {quote(text)}.")


class AmendRequest(FollowUpRequest, kw_only=True):
    """Corrects an outcome that was reported wrongly."""

    handler = "acts"
    min_role = "admin"

    outcome: Literal["done", "failed"]
    reference: str | None = None

    def check(self) -> None:
        super().check()
        _require_reason(self)
        if self.reference is not None:
            names.check_label("reference", self.reference)


class StatementRequest(Request, kw_only=True):
    """Reads a page of what went into and out of an account."""

    handler = "statements"
    min_role = "reader"

    account: str
    month: str | None = None
    zone: str = "UTC"
    # Also lists the payments that failed, or whose outcome is not in.
    attempts: bool = False
    cursor: int = 0
    limit: int = limits.PAGE

    def check(self) -> None:
        super().check()
        names.check_name("account", self.account)
        check_page(self.limit, self.cursor)
        find_zone(self.zone)
        if self.month is not None and not re.fullmatch(r"2[0-9]{3}-(0[1-9]|1[0-2])", self.month):
            raise InvalidValueError(f"`month` must be such as 2030-01, not {quote(self.month)}.")


class Statement(Decision, kw_only=True):
    """An account's lines, oldest first. `opening` plus their amounts is `closing`.

    `today` is the store's date, in the time zone that was asked for.
    """

    opening: str | None = None
    closing: str | None = None
    today: str | None = None
    _lines: list[StatementLine] | None = field(default=None, name="lines")
    _attempts: list[StatementLine] | None = field(default=None, name="attempts")
    cursor: int | None = None

    @property
    def lines(self) -> list[StatementLine]:
        """Each movement of money."""
        return self._lines or []

    @property
    def attempts(self) -> list[StatementLine]:
        """The payments that failed or have no outcome yet, if they were asked for."""
        return self._attempts or []


class BankLine(Part, kw_only=True):
    """One booked line of a bank's export. Money that left the account is negative."""

    line: int
    date: str
    amount: str
    payee: str | None = None
    description: str | None = None
    references: list[str] = []


class Finding(Part, kw_only=True):
    """What reconciling found about some lines of the books and of the bank's export.

    `proposed` is the outcome that the export points to. `certain` says that the evidence is good
    enough to apply it, and `applied` that this has been done.
    """

    type: Literal[
        "matched",
        "only_in_books",
        "only_at_bank",
        "paid_twice",
        "amount_differs",
        "ambiguous",
        "unknown",
        "failed_but_paid",
    ]
    message: str
    books: list[StatementLine] = []
    bank: list[BankLine] = []
    proposed: Literal["done", "failed"] | None = None
    certain: bool | None = None
    applied: bool | None = None


class Reconciliation(Decision, kw_only=True):
    """How an account's books compare with a bank's export, from the day `since` to `until`.

    `findings` has all that needs a look, and `matches` the rest. `difference` is `bank_total` less
    `books_total`, before anything is applied.
    """

    since: str | None = None
    until: str | None = None
    bank_lines: int | None = None
    bank_total: str | None = None
    books_total: str | None = None
    difference: str | None = None
    # The export's rows that are no booked line: pending ones, and balances.
    skipped: int | None = None
    findings: list[Finding] = []
    matches: list[Finding] = []

    @property
    def agrees(self) -> bool:
        """Whether nothing is left to look at."""
        return not self.refused and all(each.applied for each in self.findings)
