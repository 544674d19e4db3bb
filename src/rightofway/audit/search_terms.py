"""Matches typed words against a log entry, in the forms in which pages and tables show them."""

from __future__ import annotations

import re
from functools import lru_cache

from rightofway.state import abridgement
from rightofway.store.log import Entry
from rightofway.values.json_values import to_json
from rightofway.values.times import format_time

# A term is a time with the spaces that a page gives it, or else a word.
_TERM = re.compile(r"(?P<day>\d{4}-\d\d-\d\d)[ t](?P<clock>\d\d:[\d:.]+)(?:z| utc)?(?!\S)|\S+")
_DATE_OR_CLOCK = re.compile(r"\d[-:]\d")
_AMOUNT = re.compile(r"[$€£¥]?(?P<whole>\d{1,3}(?:,\d{3})+|\d+)(?:\.(?P<fraction>\d+))?")


def matches(text: str, entry: Entry) -> bool:
    """Says whether the entry holds every word of `text`, or all of it if it is in quotes."""
    held = f"{entry.type}\n{abridgement.full_text(entry.body)}"
    if _DATE_OR_CLOCK.search(text):
        held += f"\n{format_time(entry.effective)}\n{format_time(entry.at)}"
    held = held.casefold()
    return all(term.search(held) for term in _terms(text))


@lru_cache(maxsize=16)
def _terms(text: str) -> list[re.Pattern[str]]:
    text = text.strip().casefold()
    if len(text) > 2 and text[0] == text[-1] == '"':
        return [re.compile(_literal(text[1:-1]))]
    return [re.compile(each) for each in dict.fromkeys(map(_pattern, _TERM.finditer(text)))]


def _pattern(term: re.Match[str]) -> str:
    if term["day"]:
        return f"{term['day']}[ t]{re.escape(term['clock'])}"
    amount = _AMOUNT.fullmatch(term[0])
    if amount is None or term[0].isdigit():
        return _literal(term[0])
    # An amount is found by its value, so 7,500.00 finds 7500 and does not find 17500.00.
    whole, fraction = amount["whole"].replace(",", ""), (amount["fraction"] or "").rstrip("0")
    tail = rf"\.{fraction}0*" if fraction else r"(?:\.0+)?"
    start = rf"{whole}(?<![\w.]{whole})"
    return rf"{re.escape(term[0])}(?<![\d,]{re.escape(term[0])})(?!,?\d)|{start}{tail}(?!\w|\.\d)"


def _literal(text: str) -> str:
    """Returns the pattern for text as an entry's JSON spells it."""
    return re.escape(to_json(text)[1:-1])
