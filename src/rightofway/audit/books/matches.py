"""Matches an account's statement with a bank's export, and never guesses between candidates.

Lines are matched by reference, then by amount, payee and date, and last by amount and date where
no payee speaks against it. Each pass looks lines up by key, so the cost grows with their number.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec

from rightofway.audit.books.files import Booked, Export
from rightofway.protocol.decisions import StatementLine
from rightofway.protocol.ledger import Finding
from rightofway.values.amounts import to_units
from rightofway.values.names import fold_payee

# A word in a description must be this long to stand for a reference with another amount.
_TELLING_CHARS = 8
_MOST_WORDS = 6
_OPEN = ("unknown", "running")
_PAID = ("payment", "recorded")
_WORDS = re.compile(r"[^\W_]+")


class BookEntry(NamedTuple):
    """A line of the books."""

    number: int
    shown: StatementLine
    day: int
    units: int
    payee: str


class Period(NamedTuple):
    """Days, as ordinals, with both ends included."""

    first: int
    last: int

    def has(self, day: int) -> bool:
        return self.first <= day <= self.last


@cache
def _day(text: str) -> int:
    return date.fromisoformat(text).toordinal()


def _words(text: str | None) -> list[str]:
    return _WORDS.findall(fold_payee(text)) if text else []


@lru_cache(maxsize=4096)
def _without_accents(word: str) -> str:
    """A word as banks print it: Müller, MULLER and MUELLER are one name."""
    letters = unicodedata.normalize("NFKD", word.replace("ø", "o"))
    bare = "".join(each for each in letters if not "\u0300" <= each <= "\u036f")
    return re.sub(r"(?<=[aou])e", "", bare)


def _name_words(text: str | None) -> list[str]:
    return list(map(_without_accents, _words(text)))


def _reference(text: str | None) -> str:
    """A reference without its case and leading zeros, which banks and spreadsheets change."""
    return " ".join(_words(text)).lstrip("0")


def _phrases(words: list[str], lengths: Iterable[int]) -> Iterator[str]:
    for length in lengths:
        yield from (" ".join(words[at : at + length]) for at in range(len(words) - length + 1))


def _lengths(phrases: Iterable[str]) -> list[int]:
    found = {each.count(" ") + 1 for each in phrases}
    return sorted((each for each in found if each <= _MOST_WORDS), reverse=True)


def entries(
    lines: Sequence[StatementLine], attempts: Sequence[StatementLine], decimals: int
) -> list[BookEntry]:
    """What the bank may show. What was amended or never deposited cancels out."""
    standing: dict[int, StatementLine] = {}
    latest: dict[str, int] = {}
    for number, line in enumerate(lines):
        earlier = standing.get(latest.get(line.id, -1))
        if earlier and line.type == "amendment":
            del standing[latest.pop(line.id)]
        elif earlier and earlier.type == "deposit":
            left = Decimal(earlier.amount) + Decimal(line.amount)
            standing[latest[line.id]] = msgspec.structs.replace(earlier, amount=f"{left:f}")
            if not left:
                del standing[latest[line.id]]
        else:
            standing[number] = line
            if line.type in (*_PAID, "deposit"):
                latest[line.id] = number
    return [
        BookEntry(
            number,
            line,
            _day(line.date),
            to_units(Decimal(line.amount), decimals),
            " ".join(_name_words(line.payee)),
        )
        for number, line in enumerate([*standing.values(), *attempts])
    ]


class Matcher:
    """`covered` is what the export is known to cover, and `days` how long a payment may take."""

    def __init__(
        self, books: Sequence[BookEntry], bank: Export, covered: Period, days: int
    ) -> None:
        self._covered, self._days, self._pending = covered, days, bank.pending
        self._pending_words = f" {' '.join(_name_words(bank.pending_text))} "
        # A match by reference or payee shows that the export is this account's.
        self._is_recognised = False
        self._books = {entry.number: entry for entry in books}
        self._lines = sorted(bank.lines, key=lambda each: each.day)
        self._bank = {line.shown.line: line for line in self._lines}
        self._payees = {entry.payee for entry in books} - {""}
        self._payee_lengths = _lengths(self._payees)
        self._named = {number: self._payee_of(line) for number, line in self._bank.items()}
        # A bank line's number -> an entry whose reference it has, though it is not that entry.
        self._related: dict[int, BookEntry] = {}
        self._paid: dict[Hashable, list[tuple[BookEntry, Finding]]] = defaultdict(list)
        self.findings: list[Finding] = []
        # The sum of the books' lines that are in the period, or stand against one of the bank's.
        self.books_total = 0

    def run(self, period: Period) -> list[Finding]:
        self._by_reference()
        for failed in (False, True):
            self._by_date(failed, "amount, payee and date", _payee_key, self._named_key)
            if not failed:
                self._repeats()
            self._by_date(failed, "amount and date", _amount_key, self._unnamed_key)
            self._by_date(failed, "amount and date", _unnamed_entry_key, self._amount_key)
        self._leftovers(period)
        return self.findings

    def _payee_of(self, line: Booked) -> str:
        """The payee of the books that the line names. The longest name wins."""
        if (whole := " ".join(_name_words(line.shown.payee))) in self._payees:
            return whole
        for text in (line.shown.payee, line.shown.description):
            for phrase in _phrases(_name_words(text), self._payee_lengths):
                if phrase in self._payees:
                    return phrase
        return ""

    def _note(
        self,
        type: Any,
        message: str,
        books: Sequence[BookEntry],
        bank: Sequence[Booked],
        **more: Any,
    ) -> Finding:
        for entry in books:
            self._books.pop(entry.number, None)
            if entry.shown.type not in (*_OPEN, "failed"):
                self.books_total += entry.units
        for line in bank:
            self._bank.pop(line.shown.line, None)
        shown: dict[str, Any] = {
            "books": [each.shown for each in books],
            "bank": [each.shown for each in bank],
        }
        self.findings.append(Finding(type=type, message=message, **shown, **more))
        return self.findings[-1]

    def _pair(self, entry: BookEntry, lines: Sequence[Booked], by: str) -> None:
        kind, is_strong = entry.shown.type, by != "amount and date"
        self._is_recognised |= is_strong
        if lines[0].is_doubtful and kind in (*_OPEN, "failed"):
            message = f"The bank has it, by {by}, with a status that may not mean paid. Check it."
            self._note("unknown" if kind in _OPEN else "ambiguous", message, [entry], lines)
        elif len(lines) > 1:
            message = f"The bank has it {len(lines)} times, by {by}."
            type = "paid_twice" if entry.units < 0 else "ambiguous"
            proposed = "done" if kind in (*_OPEN, "failed") else None
            self._note(type, message, [entry], lines, proposed=proposed)
        elif kind in _OPEN:
            message = f"The bank paid it, by {by}."
            certain = is_strong and kind == "unknown"
            self._note("unknown", message, [entry], lines, proposed="done", certain=certain)
        elif kind == "failed":
            message = f"The books say that it failed, and the bank paid it, by {by}."
            certain = by == "reference"
            self._note("failed_but_paid", message, [entry], lines, proposed="done", certain=certain)
        else:
            finding = self._note("matched", f"By {by}.", [entry], lines)
            if entry.payee and entry.units < 0:
                self._paid[entry.units, entry.payee].append((entry, finding))

    def _by_reference(self) -> None:
        exact: dict[tuple[str, int], list[BookEntry]] = defaultdict(list)
        known: dict[str, list[BookEntry]] = defaultdict(list)
        for entry in self._books.values():
            for name in {
                _reference(entry.shown.reference),
                _reference(entry.shown.provider_key),
            } - {""}:
                exact[name, entry.units].append(entry)
                known[name].append(entry)
        lengths = _lengths(known)
        found: dict[int, list[Booked]] = defaultdict(list)
        near: dict[int, BookEntry] = {}
        for number, line in self._bank.items():
            whole = [name for name in map(_reference, line.shown.references) if name in known]
            texts = (*line.shown.references, line.shown.description)
            within = (
                each.lstrip("0") for text in texts for each in _phrases(_words(text), lengths)
            )
            names = [*whole, *(name for name in within if name in known and len(name) > 2)]
            hits = [exact[name, line.units] for name in names if (name, line.units) in exact]
            if unique := {hit[0].number for hit in hits if len(hit) == 1}:
                if len(unique) == 1:
                    found[unique.pop()].append(line)
            elif not hits:
                telling = (name for name in names if name in whole or len(name) >= _TELLING_CHARS)
                if sole := next((each for each in telling if len(known[each]) == 1), None):
                    near[number] = known[sole][0]
        for number, lines in found.items():
            self._pair(self._books[number], lines, "reference")
        for number, entry in near.items():
            line = self._bank[number]
            is_recent = -1 <= line.day - entry.day <= self._days
            if entry.number in self._books and entry.units * line.units > 0 and is_recent:
                message = f"The books have {entry.shown.amount}, and the bank {line.shown.amount}."
                self._note("amount_differs", message, [entry], [line])
            else:
                self._related[number] = entry

    def _named_key(self, line: Booked) -> Hashable:
        named = self._named[line.shown.line]
        return (line.units, named) if named else None

    def _unnamed_key(self, line: Booked) -> Hashable:
        return None if line.shown.payee or self._named[line.shown.line] else line.units

    def _amount_key(self, line: Booked) -> Hashable:
        return line.units

    def _by_date(
        self,
        failed: bool,
        by: str,
        entry_key: Callable[[BookEntry], Hashable],
        line_key: Callable[[Booked], Hashable],
    ) -> None:
        """Matches the lines that have equal keys and near dates. Failed payments come last."""
        groups: dict[Hashable, tuple[list[BookEntry], list[Booked]]] = defaultdict(lambda: ([], []))
        for line in self._bank.values():
            if (key := line_key(line)) is not None:
                groups[key][1].append(line)
        for entry in self._books.values():
            if (entry.shown.type == "failed") == failed and (key := entry_key(entry)) in groups:
                groups[key][0].append(entry)
        for books, bank in groups.values():
            for near_books, near_bank in self._clusters(books, bank):
                self._settle(near_books, near_bank, by)

    def _clusters(
        self, books: list[BookEntry], bank: list[Booked]
    ) -> Iterator[tuple[list[BookEntry], list[Booked]]]:
        """Splits lines into the groups whose dates let them be taken for one another."""
        days = [line.day for line in bank] if books else []
        cluster: list[BookEntry] = []
        start = end = 0
        for entry in sorted(books, key=lambda each: each.day):
            # The bank's day can be the one before, in its time zone.
            low, high = bisect_left(days, entry.day - 1), bisect_right(days, entry.day + self._days)
            if low == high:
                continue
            if cluster and low >= end:
                yield cluster, bank[start:end]
                cluster = []
            start, end = start if cluster else low, high
            cluster.append(entry)
        if cluster:
            yield cluster, bank[start:end]

    def _settle(self, books: list[BookEntry], bank: list[Booked], by: str) -> None:
        are_settled = all(each.shown.type not in (*_OPEN, "failed") for each in books)
        is_series = (
            are_settled
            and len(books) == len(bank) == len({each.day for each in books})
            and len({each.day for each in bank}) == len(bank)
            and all(-1 <= b.day - a.day <= self._days for a, b in zip(books, bank, strict=True))
        )
        if len(books) == len(bank) == 1 or is_series:
            for entry, line in zip(books, bank, strict=True):
                self._pair(entry, [line], by)
        elif len(books) == 1 and are_settled and "payee" in by:
            self._pair(books[0], bank, by)
        else:
            message = f"These cannot be told apart by {by}. Record a reference for each."
            self._note("ambiguous", message, books, bank)

    def _repeats(self) -> None:
        """Finds the lines that repeat a matched payment under another reference."""
        for paid in self._paid.values():
            paid.sort(key=lambda each: each[0].day)
        unmatched = {_payee_key(entry) for entry in self._books.values()}
        for line in list(self._bank.values()):
            paid = self._paid.get(key := self._named_key(line), [])
            at = bisect_right(paid, line.day + 1, key=lambda each: each[0].day)
            if at and line.day - paid[at - 1][0].day <= self._days and key not in unmatched:
                finding = paid[at - 1][1]
                finding.type = "paid_twice"
                finding.bank.append(self._bank.pop(line.shown.line).shown)
                finding.message = f"The bank has it {len(finding.bank)} times, by amount and payee."

    def _leftovers(self, period: Period) -> None:
        leads, is_foreign = self._with_leads(), self._is_another_accounts(period)
        for entry in list(self._books.values()):
            if entry.shown.type in _OPEN:
                self._absent(entry, has_lead=entry.number in leads, is_foreign=is_foreign)
            elif entry.shown.type != "failed" and period.has(entry.day):
                self._note("only_in_books", "The bank's export does not have it.", [entry], [])
        for number, line in list(self._bank.items()):
            message = "The books do not have it."
            if (other := self._related.get(number)) is not None:
                is_return = other.units < 0 < line.units
                message += f" It has the reference of {other.shown.id}"
                message += ": if that came back, `reverse` it." if is_return else "."
            self._note("only_at_bank", message, [], [line])

    def _is_another_accounts(self, period: Period) -> bool:
        """Whether the export lacks as many of the period's payments as it matches by chance."""
        due = period._replace(last=min(period.last, self._covered.last - self._days))
        missing = sum(
            each.shown.type in _PAID and due.has(each.day) for each in self._books.values()
        )
        matched = sum(each.type == "matched" for each in self.findings)
        return not self._is_recognised and missing >= max(matched, 1)

    def _may_be_pending(self, entry: BookEntry) -> bool:
        shown = entry.shown
        names = (
            " ".join(_name_words(each))
            for each in (shown.payee, shown.provider_key, shown.reference)
        )
        is_named = any(name and f" {name} " in self._pending_words for name in names)
        return is_named or abs(entry.units) in self._pending

    def _with_leads(self) -> set[int]:
        """The unmatched entries that some unexplained line of the bank's could still stand for."""
        explained = {each.bank[0].line for each in self.findings if len(each.bank) == 1}
        # An amount of either sign, or a payee -> the last day on which it is unexplained.
        latest: dict[Hashable, int] = {}
        for line in self._lines:
            if line.shown.line not in explained:
                latest[abs(line.units)] = latest[self._named[line.shown.line] or None] = line.day
        # A bank can show one day's payments as one sum.
        batches: dict[int, int] = defaultdict(int)
        for entry in self._books.values():
            if entry.shown.type != "failed":
                batches[entry.day] -= entry.units
        return {entry.number for entry in self._related.values()} | {
            entry.number
            for entry in self._books.values()
            for key in (abs(entry.units), entry.payee, batches[entry.day])
            if latest.get(key, 0) >= entry.day - 1
        }

    def _absent(self, entry: BookEntry, *, has_lead: bool, is_foreign: bool) -> None:
        """Proposes an answer for an unknown outcome that no line of the bank's matches."""
        proposed, certain = None, None
        if entry.shown.type == "running":
            message = "It is still running."
        elif has_lead:
            message = "An unexplained line has its amount, payee or reference. Ask the bank."
        elif self._may_be_pending(entry):
            message = "The bank has a pending payment like it. Wait until that is booked."
        elif entry.day < self._covered.first:
            message = "The export begins after it. Export from an earlier day."
        elif is_foreign:
            message = "The export lacks this account's payments. Check that it is the right one."
        else:
            shown_by = _day(entry.shown.last_tried or entry.shown.date) + self._days
            proposed, certain = "failed", shown_by <= self._covered.last
            message = "The bank did not pay it."
            if not certain:
                until = date.fromordinal(shown_by)
                message = f"The bank has not paid it yet. An export to {until} settles it."
        self._note("unknown", message, [entry], [], proposed=proposed, certain=certain)


def _payee_key(entry: BookEntry) -> Hashable:
    return entry.units, entry.payee


def _amount_key(entry: BookEntry) -> Hashable:
    return entry.units


def _unnamed_entry_key(entry: BookEntry) -> Hashable:
    return None if entry.payee else entry.units
