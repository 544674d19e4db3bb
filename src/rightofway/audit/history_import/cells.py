"""Times and lengths as spreadsheets write them. What could mean two things is refused.

Each reader is built from a whole column, since one cell often shows how to read the others.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal

from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote
from rightofway.values.times import parse_duration, parse_time

UNITS = {"seconds": "s", "minutes": "m", "hours": "h", "days": "d"}
_UNIT_WORDS = {
    **dict.fromkeys(("ms", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), "m"),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), "h"),
    **dict.fromkeys(("d", "day", "days"), "d"),
    **dict.fromkeys(("w", "week", "weeks"), "w"),
}
_MONTHS = "january february march april may june july august september october november december"
_CLOCK = re.compile(
    r"(?:[ ,t]+|, at )(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap])?(?:\.?m\.?)?"
    r" ?(?:utc|gmt)?(z|[+-]\d\d(?::?\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d\d)\b")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})")
_SERIAL = re.compile(r"[2-6]\d{4}(?:[.,]\d+)?")
_UNIX = re.compile(r"(\d{10})(?:\d{3}|\.\d+)?")
_DAY_ZERO = datetime(1899, 12, 30)
_NUMBER = re.compile(r"[.,]?\d[\d.,' \u2019]*(?:e[+-]?\d\d?)?")
_COULD_BE_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def unit_in(heading: str) -> str | None:
    """As in "Wait (hours)" or "wait_min"."""
    units = {_UNIT_WORDS.get(word) for word in re.findall(r"[a-z]+", heading.lower())} - {None}
    return units.pop() if len(units) == 1 else None


class Times:
    """`order` is dmy, mdy or ymd. A time with no offset is local to `zone`."""

    def __init__(self, column: Iterable[str], order: str | None, zone: str | None) -> None:
        texts = [_WEEKDAY.sub("", text.lower()) for text in column if text]
        dates = [found for text in texts if (found := _YEAR_LAST.match(text))]
        orders = {"dmy" for date in dates if int(date[1]) > 12}
        orders |= {"mdy" for date in dates if int(date[2]) > 12}
        # Years vary less than days, so in 30/01/13 and 30/01/14 the year may come first.
        is_short = any(len(date[3]) == 2 for date in dates)
        if is_short and len({date[3] for date in dates}) > len({date[1] for date in dates}):
            orders -= {"dmy"}
        self.order = order or (orders.pop() if len(orders) == 1 else None)
        # Where no time has an offset, only a clock change depends on the zone.
        self.zone = zone or (None if any(map(_offset, texts)) else "UTC")

    def read(self, cell: str) -> int:
        text = _WEEKDAY.sub("", cell.lower())
        offset = _offset(text)
        if not offset and self.zone is None:
            raise InvalidValueError(
                f"{quote(cell)} has no UTC offset, and other times do. Say where it is local with "
                "--zone, such as Europe/Brussels."
            )
        try:
            moment = self._moment(text)
        except InvalidValueError:
            raise
        except (ValueError, OverflowError):
            raise InvalidValueError(
                f"{quote(cell)} is not a date and time. Write it as 2030-01-31 14:30."
            ) from None
        return parse_time(moment.isoformat() + offset, self.zone)

    def _moment(self, text: str) -> datetime:
        if unix := _UNIX.fullmatch(text):
            return datetime(1970, 1, 1) + timedelta(seconds=int(unix[1]))
        if _SERIAL.fullmatch(text):
            return _DAY_ZERO + timedelta(seconds=round(Decimal(text.replace(",", ".")) * 86400))
        clock = _CLOCK.search(text)
        if clock is None:
            return self._date(text)
        hour = int(clock[1])
        if clock[4]:
            hour = hour % 12 + 12 * (clock[4] == "p")
        day = self._date(text[: clock.start()])
        return day.replace(hour=hour, minute=int(clock[2]), second=int(clock[3] or 0))

    def _date(self, text: str) -> datetime:
        if found := _YEAR_FIRST.fullmatch(text):
            return datetime(int(found[1]), int(found[2]), int(found[3]))
        if found := _YEAR_LAST.fullmatch(text):
            first, second, year = map(int, found.groups())
            if self.order is None and first != second:
                raise InvalidValueError(
                    f"The file does not settle whether {quote(text)} has the day, the month or "
                    "the year first. Say which with --dates: dmy, mdy or ymd."
                )
            day, month = (first, second) if self.order == "dmy" else (second, first)
            if self.order == "ymd":
                year, month, day = first, second, year
        else:
            (word,) = re.findall(r"[a-z]{3,}", text)
            (month,) = (n for n, name in enumerate(_MONTHS.split(), 1) if name.startswith(word))
            day, year = map(int, re.findall(r"\d+", text))
        return datetime(year + 2000 * (year < 100), month, day)


def _offset(text: str) -> str:
    clock = _CLOCK.search(text)
    if clock is not None and clock[5]:
        return clock[5]
    return "Z" if text.endswith(("utc", "gmt")) or _UNIX.fullmatch(text) else ""


class Lengths:
    """`unit` is that of a bare number, and `mark` the decimal mark."""

    def __init__(
        self, column: Iterable[str], unit: str | None, mark: str | None, delimiter: str
    ) -> None:
        numbers = (number for text in column for number in _NUMBER.findall(text.lower()))
        marks = {_decimal_mark(number.rstrip(", ")) for number in numbers} - {None}
        self.unit = unit
        self.mark = mark or (marks.pop() if len(marks) == 1 else None)
        # Where a point groups thousands, spreadsheets do not separate cells with commas.
        self.point_is_decimal = delimiter == ","

    def read(self, cell: str) -> int:
        text = cell.lower()
        if _NUMBER.fullmatch(text):
            if self.unit is None:
                raise InvalidValueError(
                    f"{quote(cell)} has no unit, and its heading gives none. Say which with "
                    f"--unit: {', '.join(UNITS)}."
                )
            return parse_duration(self._number(text) + self.unit)
        if clock := re.fullmatch(r"(?:(\d+) days?,? )?(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?", text):
            days, first, second, third = clock.groups()
            if third or days or self.unit == "h":
                return parse_duration(f"{days or 0}d{first}h{second}m{third or 0}s")
            if self.unit == "m":
                return parse_duration(f"{first}m{second}s")
            raise InvalidValueError(
                f"{quote(cell)} could be hours and minutes, or minutes and seconds. Say which "
                "comes first with --unit hours or --unit minutes."
            )
        part = rf"({_NUMBER.pattern})([a-z]+)[., ]*"
        parts = re.findall(part, text) if re.sub(part, "", text) == "" else []
        if not parts or any(word not in _UNIT_WORDS for _, word in parts):
            raise InvalidValueError(
                f"{quote(cell)} is not a length of time. Write 1h30m, 1:30:00, or a number that is "
                "not negative."
            )
        return parse_duration("".join(self._number(n) + _UNIT_WORDS[word] for n, word in parts))

    def _number(self, text: str) -> str:
        text = text.strip()
        mark = self.mark or _decimal_mark(text)
        if mark is None and _COULD_BE_GROUPED.fullmatch(text):
            if not ("." in text and self.point_is_decimal):
                raise InvalidValueError(
                    f"The mark in {quote(text)} could be a decimal mark or group thousands. Say "
                    "which the decimal mark is with --decimal point or --decimal comma."
                )
        digits, _, exponent = text.partition("e")
        whole, _, fraction = digits.partition(mark or ".")
        if not re.fullmatch(r"(\d*|\d{1,3}(\D\d{2,3})*\D\d{3})/\d*", f"{whole}/{fraction}"):
            raise InvalidValueError(
                f"{quote(text)} is not a number with the decimal mark {mark or '.'!r}. Correct it."
            )
        whole = re.sub(r"\D", "", whole)
        number = Decimal(f"0{whole}.{fraction}0e{exponent or 0}")
        return f"{number:.12f}"


def _decimal_mark(number: str) -> str | None:
    """The decimal mark, if this number alone shows it."""
    marks = re.findall(r"[.,]", number)
    if not marks or _COULD_BE_GROUPED.fullmatch(number):
        return None
    last: str = marks[-1]
    return last if marks.count(last) == 1 else {".": ",", ",": "."}[last]
