"""Finds which column of a file of payments holds what, from headings in several languages."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache

from rightofway.values.tables import Table, heading_words
from rightofway.values.text import listing, quote, suggest

# Role -> its headings, without accents. A heading before a `>` is preferred to those after it.
HEADINGS = {
    "date": (
        "booking date, booked date, posting date, post date, posted date, date posted, "
        "date processed, completed date, entry date, buchungstag, buchungsdatum, buchung, "
        "boekdatum, boekingsdatum, date de comptabilisation, date comptable, data contabile, "
        "fecha contable, bokforingsdag, bokforingsdatum, kirjauspaiva, data ksiegowania"
        ">date, datum, data, fecha, dato, paivamaara, paid, paid on, date paid, payment date"
        ">transaction date, trans date, txn date, tran date, date operation, date d operation, "
        "date de l operation, fecha operacion, fecha de operacion, data operazione, "
        "data lancamento, data mov, transactiedatum, transaktionsdatum, belegdatum, data operacji"
        ">value date, effective date, valutadatum, valuta, wertstellung, date de valeur, "
        "fecha valor, created, created at, time, timestamp, date time"
    ),
    "amount": (
        "booked amount, billing amount, buchungsbetrag"
        ">amount, transaction amount, amount paid, betrag, umsatz, bedrag, transactiebedrag, "
        "montant, importe, importo, valor, montante, monto, belopp, belop, belob, maara, kwota, "
        "castka"
        ">value, net, net amount, sum"
    ),
    "debit": (
        "debit, debits, debit amount, amount debit, withdrawal, withdrawals, withdrawal amount, "
        "withdrawal amt, paid out, money out, out, outflow, spent, payments, soll, ausgang, "
        "belastung, af, debet, debito, cargo, cargos, debe, addebiti, uscite, dare, uttag, ut"
    ),
    "credit": (
        "credit, credits, credit amount, amount credit, deposit, deposits, deposit amount, "
        "deposit amt, paid in, money in, in, inflow, received, receipts, haben, eingang, "
        "gutschrift, bij, credito, abono, abonos, haber, accrediti, entrate, avere, insattning, inn"
    ),
    "balance": "balance, running balance, running bal, closing balance, saldo, saldo na trn, solde",
    "currency": "buchungswahrung>currency, ccy, wahrung, waehrung, munt, devise, moneda, moeda",
    "status": "status, state, transaction status, info",
    "payee": (
        "payee, payee name, counterparty, counter party, counterparty name, beneficiary, "
        "beneficiary name, recipient, vendor, supplier, naam tegenpartij, "
        "begunstigter zahlungspflichtiger, beguenstigter zahlungspflichtiger, empfanger, "
        "auftraggeber empfanger, zahlungsempfanger in, beneficiaire, beneficiario"
        ">merchant, merchant name>name, naam"
    ),
    "resource": "resource>invoice",
    "account": "account",
    "action": "action",
    "key": "key",
    "total": "total",
    "reason": "reason>note, notes, memo, comment",
}
_REFERENCE = re.compile(
    r"\bref\b|referen|kenmerk|^(transaction |payment |end to end )?id$|documento|provider key"
    r"|^(che(ck|que)|chq)( or slip)?( number| no| num)?$"
)
_DESCRIPTION = re.compile(
    r"descri|detail|narrat|memo|particulars|remark|note|text|beschreibung|verwendungszweck"
    r"|omschrijving|mededeling|libelle|concepto|histor|causale|^transaction$"
)
# Month -> how its names begin in the headings' other languages, without accents.
_MONTHS = {
    "Jan": "jan ene gen",
    "Feb": "feb fev",
    "Mar": "mar mrz mrt maa",
    "Apr": "apr avr abr",
    "May": "may mai mei mag maj",
    "Jun": "jun juin giu",
    "Jul": "jul juil lug",
    "Aug": "aug aou ago",
    "Sep": "sep set",
    "Oct": "oct okt ott out",
    "Nov": "nov",
    "Dec": "dec dez dic des",
}
_DAY_MONTH_YEAR = re.compile(r"(\d\d?)[ ./-]*([^\W\d]{3,10})[ ./-]*(\d{4}|\d\d)")
_BRACKETS = re.compile(r"\([^)]*\)|\[[^\]]*\]")
_CURRENCY = re.compile(r"\b[A-Z]{3}\b")


def plain(text: str) -> str:
    """Text as lower-case words with no accents."""
    letters = unicodedata.normalize("NFKD", text.replace("ø", "o"))
    return heading_words("".join(each for each in letters if not unicodedata.combining(each)))


def with_english_month(cell: str) -> str:
    """Rewrites a date such as "3 févr. 2030" as "3 Feb 2030". Any other cell stays as it is."""
    if found := _DAY_MONTH_YEAR.fullmatch(cell):
        for month, names in _MONTHS.items():
            if plain(found[2].lower()).startswith(tuple(names.split())):
                return f"{found[1]} {month} {found[3]}"
    return cell


@cache
def _known() -> dict[str, tuple[str, int]]:
    return {
        heading.strip(): (role, rank)
        for role, text in HEADINGS.items()
        for rank, group in enumerate(text.split(">"))
        for heading in group.split(",")
    }


def role_of(heading: str) -> tuple[str, int] | None:
    """What a heading names and how well, from 0 for best. A currency in it is passed over."""
    bare = _BRACKETS.sub("", heading)
    if re.search(r"foreign|original", heading, re.IGNORECASE):
        return None
    without_code = re.sub(r"( in)? (eur|euros?|[a-z]{3})$", "", plain(bare))
    has_code = currency_in(bare) is not None or "euro" in bare.lower()
    return _known().get(plain(bare)) or (_known().get(without_code) if has_code else None)


def is_known(heading: str) -> bool:
    words = plain(heading)
    return bool(role_of(heading) or _REFERENCE.search(words) or _DESCRIPTION.search(words))


def currency_in(text: str) -> str | None:
    """The ISO 4217 code that a heading or a cell holds, as in "Amount (EUR)"."""
    return next((code for code in _CURRENCY.findall(text) if code in _codes()), None)


@cache
def _codes() -> frozenset[str]:
    from iso4217 import Currency

    return frozenset(each.code for each in Currency)


class Columns:
    """A table's columns by role. `named` maps a role to a heading or a number from 1."""

    def __init__(self, table: Table, named: Mapping[str, str]) -> None:
        self._table = table
        self._named = {role: self._index(role, name) for role, name in named.items()}
        self._roles = [role_of(heading) for heading in table.headings]

    def _index(self, role: str, name: str) -> int:
        if role not in (roles := [*HEADINGS, "reference", "description"]):
            raise self._table.error(f"No column can be {quote(role)}. {suggest(role, roles)}")
        headings = self._table.headings
        for index, heading in enumerate(headings):
            if plain(name) in (plain(heading), str(index + 1)):
                return index
        raise self._table.error(f"It has no column {quote(name)}. {suggest(name, headings)}")

    def is_named(self, role: str) -> bool:
        return role in self._named

    def one(self, role: str) -> int | None:
        """The column for a role. Two that fit equally well and differ are an error."""
        if role in self._named:
            return self._named[role]
        table = self._table
        ranks = {
            index: found[1]
            for index, found in enumerate(self._roles)
            if found and found[0] == role and index not in self._named.values()
        }
        filled = [index for index in ranks if any(row.cells[index] for row in table.rows)]
        candidates = filled or list(ranks)
        best = [
            index for index in candidates if ranks[index] == min(map(ranks.__getitem__, candidates))
        ]
        if any(table.cells(other) != table.cells(best[0]) for other in best[1:]):
            which = listing((quote(table.headings[index]) for index in best), "or")
            message = f"The {role} could be in {which}. Say which with --column {role}=NAME."
            raise table.error(message, table.line)
        return best[0] if best else None

    def require(self, role: str) -> int:
        if (found := self.one(role)) is None:
            message = f"No heading names the {role}. Give its heading or number: --column {role}=2."
            raise self._table.error(message, self._table.line or None)
        return found

    def references(self) -> Sequence[int]:
        return self._every("reference", _REFERENCE)

    def descriptions(self) -> Sequence[int]:
        return self._every("description", _DESCRIPTION)

    def _every(self, role: str, pattern: re.Pattern[str]) -> list[int]:
        if role in self._named:
            return [self._named[role]]
        return [
            i for i, heading in enumerate(self._table.headings) if pattern.search(plain(heading))
        ]
