"""Reads a bank's export, and a list of payments that were made by hand."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from typing import Any, NamedTuple

from rightofway.audit.books.columns import (
    Columns,
    currency_in,
    is_known,
    plain,
    role_of,
    with_english_month,
)
from rightofway.protocol.ledger import BankLine
from rightofway.values import tables
from rightofway.values.amounts import format_units, to_units
from rightofway.values.cells import DECIMAL_MARKS, DateReader, NumberReader
from rightofway.values.errors import InvalidValueError
from rightofway.values.tables import Row, Table
from rightofway.values.text import quote

_PENDING = re.compile(
    r"pending( \w+)?|processing|authori[sz]ed|reserved|on hold|scheduled"
    r"|(umsatz )?vorgemerkt|reserverat|en attente|pendiente|pendente|in behandeling"
)
_UNBOOKED = re.compile(rf"{_PENDING.pattern}|declined|rejected|failed|reverted|cancell?ed")
_BOOKED = re.compile(
    r"|booked|posted|cleared|settled|complete|completed|paid|sent|executed|processed|succeeded"
    r"|success|successful|reconciled|(umsatz )?gebucht|ausgefuhrt|bokfort?d?|utford|geboekt"
    r"|comptabilise|execute|contabilizado|realizado|efetivado|concluido|eseguito"
)
_BALANCE_ROW = re.compile(
    r"((opening|closing|beginning|ending|starting|previous|final|initial) balance"
    r"|(balance )?(brought|carried) forward|balance (forward|b f|c f)|s a l d o"
    r"|saldo (anterior|inicial|final|do dia|iniziale|finale)|(anfangs|end|schluss|begin|eind)saldo"
    r"|((alter|neuer) )?kontostand|(ancien|nouveau) solde|solde (initial|final|precedent))"
    r"( (as of|as at|on|am|au|em))?( \d+)*"
)
_CARD_REPAYMENT = re.compile(r"thank you|payment received|autopay", re.IGNORECASE)
_OUT = frozenset(("d", "dr", "db", "dbit", "debit", "debet", "debito", "af", "s", "soll", "out"))
_IN = frozenset(("c", "cr", "crdt", "credit", "credito", "bij", "h", "haben", "in"))
# A word before or after a number: a currency, or a mark for money in or out.
_WORD = re.compile(r"(?<![\d.,])[A-Za-z]{1,4}\b\.?|(?<=\d)[A-Za-z]{1,3}$|^[A-Z]{3}(?=\d)")
_SYMBOL_WORDS = frozenset(("r", "us", "a", "nz", "hk", "kr", "fr", "rs"))
_CHOICES = {
    "dates": ("dmy", "mdy", "ymd"),
    "decimal": DECIMAL_MARKS,
    "spending": ("negative", "positive"),
}


class Layout(NamedTuple):
    """What a file may leave open about itself."""

    encoding: str | None = None
    dates: str | None = None
    decimal: str | None = None
    # The sign of money that left the account, where one column has all the amounts.
    spending: str | None = None
    # Role -> the heading of its column, or its number from 1.
    columns: Mapping[str, str] = {}


class Booked(NamedTuple):
    shown: BankLine
    day: int
    units: int
    # Its status is none that is known, so it may not have been paid.
    is_doubtful: bool = False


class Export(NamedTuple):
    lines: list[Booked]
    # How many rows are pending, or state a balance.
    skipped: int
    # The pending rows: their amounts without signs, and all of their text.
    pending: set[int]
    pending_text: str


def _open(path: str | os.PathLike[str], layout: Layout) -> tuple[Table, Columns]:
    for name, choices in _CHOICES.items():
        if getattr(layout, name) not in (None, *choices):
            raise InvalidValueError(f"`{name}` must be one of: {', '.join(choices)}.")
    file, text = os.fspath(path), tables.read_file(path, layout.encoding)
    named = {plain(name) for name in layout.columns.values() if not name.isdecimal()}

    def count_known(cells: list[str]) -> int:
        has_role = any(role_of(cell) or plain(cell) in named for cell in cells)
        count = sum(is_known(cell) or plain(cell) in named for cell in cells)
        return count if has_role and count > 1 else 0

    table = tables.read_table(text, file, count_known)
    table = table or tables.read_table_without_headings(text, file)
    return table, Columns(table, layout.columns)


class _Amounts:
    """Reads the amounts of one account from some columns."""

    def __init__(
        self, table: Table, columns: Sequence[int], layout: Layout, currency: str, decimals: int
    ) -> None:
        self._table, self._currency, self._decimals = table, currency, decimals
        cells = [_WORD.sub("", cell) for cell in set(table.cells(*columns))]
        self._numbers = NumberReader(cells, table.delimiter, layout.decimal)
        if self._numbers.mark is None and not decimals and table.delimiter == ",":
            # In a currency with no decimals, 1,000 is a thousand.
            self._numbers.mark = "."
        self._read = cache(self._parse)
        for column in columns:
            self.check_currency(currency_in(table.headings[column]), table.line)

    def check_currency(self, code: str | None, line: int) -> None:
        if code not in (None, self._currency):
            message = f"It is in {code}, and the account in {self._currency}. Check the file."
            raise self._table.error(message, line)

    def read(self, row: Row, column: int) -> tuple[int, int]:
        """A cell's minor units, and 1 or -1 if the cell marks them as money in or out."""
        return self._table.read(row, column, self._read)

    def readable(self, row: Row, columns: Sequence[int]) -> set[int]:
        """The sizes of the amounts in a row that is not booked, and so may lack one."""
        found = set()
        for column in columns:
            with suppress(InvalidValueError):
                found.add(abs(self._read(row.cells[column])[0]))
        return found

    def _parse(self, cell: str) -> tuple[int, int]:
        direction = int(cell.lstrip("$£€¥₹ ").startswith("+"))
        for word in (each.rstrip(".").lower() for each in _WORD.findall(cell)):
            if word in _OUT or word in _IN:
                direction = 1 if word in _IN else -1
            elif word not in _SYMBOL_WORDS and word != self._currency.lower():
                raise InvalidValueError(f"{quote(cell)} is not an amount in {self._currency}.")
        return to_units(self._numbers.read(_WORD.sub("", cell)), self._decimals), direction


def _day_reader(table: Table, column: int, layout: Layout) -> Callable[[str], date]:
    reader = DateReader(set(table.cells(column)), layout.dates)
    return cache(lambda cell: reader.day(with_english_month(cell)))


def read_export(
    path: str | os.PathLike[str], layout: Layout, currency: str, decimals: int
) -> Export:
    """The booked lines of an export. Raises `FileError` where it cannot be read one way only."""
    table, columns = _open(path, layout)
    when, money = columns.require("date"), _money_columns(table, columns)
    payee, references, described = (
        columns.one("payee"),
        columns.references(),
        columns.descriptions(),
    )
    status, balance, code = map(columns.one, ("status", "balance", "currency"))
    dates = _day_reader(table, when, layout)
    numeric = [*money, *([] if balance is None else [balance])]
    amounts = _Amounts(table, numeric, layout, currency, decimals)
    words = cache(plain)
    rows: list[Row] = []
    texts: list[list[str]] = []
    pending: set[int] = set()
    pending_text: list[str] = []
    skipped, is_continued = 0, False
    for row in table.rows:
        cells = row.cells
        text = [cells[column] for column in described if cells[column]]
        states = [words(cells[column]) for column in (when, status) if column is not None]
        labels = [*text, cells[0], cells[when], "" if payee is None else cells[payee]]
        if not any(map(str.isalnum, "".join(cells))):
            # A row of stars or dashes is a rule across the page.
            is_continued = False
        elif any(map(_UNBOOKED.fullmatch, states)):
            skipped, is_continued = skipped + 1, False
            if any(map(_PENDING.fullmatch, states)):
                pending |= amounts.readable(row, money)
                pending_text += cells
        elif any(_BALANCE_ROW.fullmatch(words(label)) for label in labels):
            skipped, is_continued = skipped + 1, False
        elif cells[when] or any(cells[column] for column in money):
            # A note under the table has words in one cell, and nothing else.
            if sum(map(bool, cells)) > 1 or not re.match(r"[^\W\d]+\W+[^\W\d]", cells[when]):
                rows.append(row)
                texts.append(text)
                is_continued = True
        elif is_continued:
            texts[-1] += text
    lines = []
    signed = _signed(table, rows, money, amounts, layout)
    for row, text, units in zip(rows, texts, signed, strict=True):
        if code is not None:
            amounts.check_currency(currency_in(row.cells[code].upper()), row.line)
        day: date = table.read(row, when, dates)
        shown = BankLine(
            line=row.line,
            date=day.isoformat(),
            amount=format_units(units, decimals),
            payee=None if payee is None else row.cells[payee] or None,
            description=" ".join(text) or None,
            references=[row.cells[column] for column in references if row.cells[column]],
        )
        is_doubtful = status is not None and not _BOOKED.fullmatch(words(row.cells[status]))
        lines += [Booked(shown, day.toordinal(), units, is_doubtful)] if units else []
    return Export(lines, skipped + len(rows) - len(lines), pending, " ".join(pending_text))


def _money_columns(table: Table, columns: Columns) -> list[int]:
    """The one column of amounts, or those of the debits and the credits."""
    if not columns.is_named("amount"):
        debit, credit = columns.one("debit"), columns.one("credit")
        if debit is not None and credit is not None:
            whole = None if columns.is_named("debit") else columns.one("amount")
            if whole is None or not any("-" in cell for cell in table.cells(whole)):
                return [debit, credit]
    return [columns.require("amount")]


def _signed(
    table: Table,
    rows: list[Row],
    money: list[int],
    amounts: _Amounts,
    layout: Layout,
) -> list[int]:
    """Each row's minor units, negative for money that left the account."""
    if len(money) == 2:
        return _credits_less_debits(table, rows, money, amounts)
    read = [amounts.read(row, money[0]) for row in rows]
    units = [each for each, _ in read]
    if layout.spending is None and min(units, default=-1) < 0:
        for row, each in zip(rows, units, strict=True):
            if each < 0 and _CARD_REPAYMENT.search(" ".join(row.cells)):
                if sum(other > 0 for other in units) > sum(other < 0 for other in units):
                    cure = "If purchases are positive, say --spending positive, or else negative."
                    raise table.error(f"A card's repayment is negative here. {cure}", row.line)
                break
        return units
    marks = _directions(table, rows) or [0] * len(rows)
    marks = [in_cell or beside for (_, in_cell), beside in zip(read, marks, strict=True)]
    if layout.spending is not None:
        unmarked = 1 if layout.spending == "negative" else -1
    elif all(marks) or len(set(marks) - {0}) == 1:
        # A bank that marks only one direction leaves the other bare.
        unmarked = -next(filter(None, marks))
    else:
        raise table.error(
            "No amount is negative, so the file does not show which way the money went. Say "
            "--spending positive for payments, or --spending negative for receipts."
        )
    return [
        each * (mark if mark and each > 0 else unmarked)
        for each, mark in zip(units, marks, strict=True)
    ]


def _credits_less_debits(
    table: Table, rows: list[Row], money: list[int], amounts: _Amounts
) -> list[int]:
    for row in rows:
        if not any(row.cells[column] for column in money):
            raise table.error("It has neither a debit nor a credit. Fill one in.", row.line)
    debits, credits = (
        [amounts.read(row, column)[0] if row.cells[column] else 0 for row in rows]
        for column in money
    )
    # Banks write debits with a minus or without. One against the column's habit is a correction.
    sign = 1 if sum(each < 0 for each in debits) > sum(each > 0 for each in debits) else -1
    return [credit + sign * debit for debit, credit in zip(debits, credits, strict=True)]


def _directions(table: Table, rows: list[Row]) -> list[int] | None:
    """The signs in a column that holds nothing but marks such as DR and CR."""
    signs = {"": 0, **dict.fromkeys(_OUT, -1), **dict.fromkeys(_IN, 1)}
    for column in range(len(table.headings)):
        cells = {row.cells[column] for row in rows}
        if any(cells) and all(not cell or signs.get(plain(cell)) for cell in cells):
            by_cell = {cell: signs[plain(cell)] for cell in cells}
            return [by_cell[row.cells[column]] for row in rows]
    return None


def read_payments(
    path: str | os.PathLike[str], layout: Layout, currency: str, decimals: int
) -> list[tuple[int, dict[str, Any]]]:
    """Each row's line, and the fields of its `record`. Raises `FileError`."""
    # A resource that is misread would be paid again, so the encoding is never guessed here.
    table, columns = _open(path, layout._replace(encoding=layout.encoding or "utf-8"))
    resource, amount = columns.require("resource"), columns.require("amount")
    when, total, code = map(columns.one, ("date", "total", "currency"))
    numeric = [amount, *([] if total is None else [total])]
    amounts = _Amounts(table, numeric, layout, currency, decimals)
    dates = DateReader([] if when is None else set(table.cells(when)), layout.dates)
    texts = {role: columns.one(role) for role in ("account", "action", "payee", "key", "reason")}
    texts["reference"] = next(iter(columns.references()), None)
    found = []
    for row in table.rows:
        cells = row.cells
        fields: dict[str, Any] = {
            role: cells[column]
            for role, column in texts.items()
            if column is not None and cells[column]
        }
        if not cells[resource]:
            raise table.cell_error(row, resource, "It has no value. Fill it in, or remove the row.")
        is_bare = plain(table.headings[resource]) == "invoice" and ":" not in cells[resource]
        fields["resource"] = "invoice:" * is_bare + cells[resource]
        for role, column in (("amount", amount), ("total", total)):
            if column is not None and (cells[column] or role == "amount"):
                fields[role] = format_units(amounts.read(row, column)[0], decimals)
        if when is not None and cells[when]:
            fields["date"] = table.read(row, when, dates.day).isoformat()
        if code is not None:
            amounts.check_currency(currency_in(cells[code].upper()), row.line)
        found.append((row.line, fields))
    if not found:
        raise table.error("It has no payments under its headings.")
    return found
