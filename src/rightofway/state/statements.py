"""Statement lines: an account's postings, each with the particulars of its payment."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from typing import Any, Literal, NamedTuple

import msgspec

from rightofway.policy.accounts import Account
from rightofway.protocol.decisions import StatementLine
from rightofway.state import ledger, tickets
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader, Transaction, placeholders
from rightofway.values.json_values import to_json
from rightofway.values.times import format_time, to_datetime

_POSTINGS = (
    "SELECT at, number, request, type, deposited - spent, spent_at, total_deposited - total_spent "
    "FROM postings WHERE account = ? AND type NOT IN ('hold', 'release')"
)
_IDS_A_QUERY = 500
_decode = msgspec.json.Decoder(StatementLine).decode


class PostingRow(NamedTuple):
    at: int
    number: int
    request: str
    type: str
    units: int
    spent_at: int | None
    # Deposits less spending, after this posting.
    net: int


def particulars(ticket: Ticket) -> StatementLine:
    """A ticket's line, with no date or amount yet."""
    request, decision = ticket.request, ticket.decision
    is_deposit = request.op == "deposit"
    return StatementLine(
        type="deposit" if is_deposit else "recorded" if request.op == "record" else "payment",
        date="",
        amount="",
        id=ticket.id,
        resource=None if is_deposit else request.filed_under,
        action=None if is_deposit else request.name,
        payee=getattr(request, "payee", None),
        approvers=decision.approvers or [],
        rule=None if is_deposit else ticket.grant_rule,
        reservation=decision.reservation,
        provider_key=decision.provider_key,
        reference=decision.reference,
    )


class Correction(NamedTuple):
    """Explains the posting that was saved just before it, which took a payment back."""

    account: str
    type: Literal["reversal", "amendment"]
    payment: StatementLine
    reference: str | None

    def save(self, tx: Transaction) -> None:
        line, number = self.payment, ledger.totals(tx, self.account).postings
        bare = to_json(msgspec.structs.replace(line, payee=None, reference=None))
        erasable = (line.payee, line.reference, self.reference)
        tx.run(
            "INSERT INTO corrections VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self.account, line.id, number, line.resource, self.type, bare, *erasable),
        )


def net_before(reader: Reader, account: str, start: int) -> int:
    row = reader.row(
        "SELECT total_deposited - total_spent FROM postings WHERE account = ? AND at < ? "
        "ORDER BY at DESC, number DESC LIMIT 1",
        (account, start),
    )
    return row[0] if row else 0


def page(reader: Reader, account: str, start: int, end: int, limit: int) -> list[PostingRow]:
    """`limit` postings from `start` on, and any more of the last one's instant."""
    sql = f"{_POSTINGS} AND at >= ? AND at < ? ORDER BY at, number LIMIT ?"
    rows = reader.rows(sql, (account, start, end, limit))
    if len(rows) == limit:
        sql = f"{_POSTINGS} AND at = ? AND number > ? ORDER BY number"
        rows = [*rows, *reader.rows(sql, (account, *rows[-1][:2]))]
    return [PostingRow(*row) for row in rows]


class Describer:
    """Makes the lines of some postings."""

    def __init__(
        self, reader: Reader, account: Account, zone: tzinfo, rows: Sequence[PostingRow]
    ) -> None:
        self._account, self._zone = account, zone
        self.tickets: dict[str, Ticket] = {}
        self._corrections: dict[str, list[tuple[int, Correction]]] = defaultdict(list)
        for among, ids in _batches(sorted({row.request for row in rows})):
            self.tickets |= {each.id: each for each in tickets.where(reader, f"id {among}", ids)}
            for number, kind, body, payee, paid_reference, reference in reader.rows(
                "SELECT number, type, payment, payee, paid_reference, reference FROM corrections "
                f"WHERE account = ? AND request {among} ORDER BY request, number",
                (account.name, *ids),
            ):
                line = msgspec.structs.replace(_decode(body), payee=payee, reference=paid_reference)
                correction = Correction(account.name, kind, line, reference)
                self._corrections[line.id].append((number, correction))

    def line(self, row: PostingRow) -> StatementLine:
        ticket = self.tickets[row.request]
        line = particulars(ticket)
        if row.type == "refund":
            # With no correction on file, it undid a budget's estimate, or format 1 made it.
            line.type = "amendment" if ticket.money and ticket.money.metered else "reversal"
        for number, correction in self._corrections.get(row.request, ()):
            if number == row.number:
                reference = correction.reference or correction.payment.reference
                changed: dict[str, Any] = {"type": correction.type, "reference": reference}
                line = msgspec.structs.replace(correction.payment, **changed)
                break
            if number > row.number and correction.type == "amendment" and row.type == "spend":
                line = msgspec.structs.replace(correction.payment)
                break
        paid = None
        if row.type == "spend":
            # An outcome that was unknown is entered some time after its attempt ended.
            paid = row.spent_at or min(ticket.ended or row.at, row.at)
        line.date, line.entered = self.day(paid or row.at), format_time(row.at)
        if row.type == "spend" and line.type == "recorded":
            line.date = getattr(ticket.request, "date", None) or line.date
        line.amount, line.currency = self._account.format(row.units), self._account.currency
        line.balance = self._account.format((self._account.opening_balance or 0) + row.net)
        return line

    def attempt(self, ticket: Ticket) -> StatementLine:
        """The line that a payment which is not known to be done would have."""
        assert ticket.money is not None
        line = particulars(ticket)
        line.type = {"running": "running", "unknown": "unknown"}.get(ticket.status, "failed")
        line.date, line.attempt = self.day(ticket.series_began or ticket.arrived), ticket.attempt
        line.last_tried = self.day(max(ticket.ended or 0, ticket.series_began or ticket.arrived))
        line.amount = self._account.format(-ticket.money.asked)
        line.currency = self._account.currency
        return line

    def day(self, instant: int) -> str:
        return to_datetime(instant).astimezone(self._zone).date().isoformat()


def _batches(ids: list[str]) -> Iterator[tuple[str, list[str]]]:
    for start in range(0, len(ids), _IDS_A_QUERY):
        batch = ids[start : start + _IDS_A_QUERY]
        yield f"IN ({placeholders(batch)})", batch
