"""Reads dates, numbers and durations as spreadsheets write them, and refuses ambiguous ones.

Each reader is built from a whole column, since one cell often shows how to read the others.
Where none does, the error names the command-line option that settles it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal

from dateutil import parser

from rightofway.values.errors import InvalidValueError
from rightofway.values.tables import CELL_CHARS
from rightofway.values.text import quote
from rightofway.values.times import parse_duration, parse_time

UNITS = {"seconds": "s", "minutes": "m", "hours": "h", "days": "d"}
DECIMAL_MARKS = {"point": ".", "comma": ","}
_UNIT_WORDS = {
    **dict.fromkeys(("ms", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), "m"),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), "h"),
    **dict.fromkeys(("d", "day", "days"), "d"),
    **dict.fromkeys(("w", "week", "weeks"), "w"),
}
_WEEKDAY = re.compile(r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*\.?,? ")
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d\d)(?!\d)")
_CLOCK = re.compile(r"\d{1,2}:\d\d.*")
_OFFSET = re.compile(r":\d\d.*(?:Z|UTC|GMT|[+-]\d\d?(?::?\d\d)?)$")
_UNIX_TIME = re.compile(r"(\d{10})(?:\d{3}|\.\d+)?")
_SERIAL_DAY = re.compile(r"[2-6]\d{4}(?:[.,]\d+)?")
_SERIAL_EPOCH = datetime(1899, 12, 30)
_NUMBER = re.compile(r"[.,]?\d[\d.,' \u2019]*(?:e[+-]?\d\d?)?")
_COULD_BE_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def _short(column: Iterable[str]) -> list[str]:
    return [cell for cell in column if 0 < len(cell) <= CELL_CHARS]


class DateReader:
    """Reads dates and times. `order` is dmy, mdy or ymd. A time with no offset is in `zone`."""

    def __init__(
        self, column: Iterable[str], order: str | None = None, zone: str | None = None
    ) -> None:
        texts = [_WEEKDAY.sub("", cell.upper()) for cell in _short(column)]
        self.order = order or _date_order(texts)
        has_offsets = any(_OFFSET.search(text) or _UNIX_TIME.fullmatch(text) for text in texts)
        # Where no time has an offset, only a clock change depends on the zone.
        self.zone = zone or (None if has_offsets else "UTC")

    def day(self, cell: str) -> date:
        """The calendar date that the cell shows."""
        return self._datetime(cell).date()

    def instant(self, cell: str) -> int:
        """The instant that the cell shows, to the second."""
        moment = self._datetime(cell).replace(microsecond=0)
        if moment.tzinfo is None and self.zone is None:
            raise InvalidValueError(
                f"{quote(cell)} has no UTC offset, and other times do. Say where it is local with "
                "--zone, such as Europe/Brussels."
            )
        return parse_time(moment.isoformat(), self.zone)

    def _datetime(self, cell: str) -> datetime:
        text = _WEEKDAY.sub("", cell.upper())
        if unix := _UNIX_TIME.fullmatch(text):
            return datetime.fromtimestamp(int(unix[1]), UTC)
        if _SERIAL_DAY.fullmatch(text):
            return _SERIAL_EPOCH + timedelta(seconds=round(Decimal(text.replace(",", ".")) * 86400))
        text = self._with_year_first(text)
        # dateutil takes GMT+2 to be west of Greenwich, as POSIX does. People mean east.
        text = re.sub(r"(?:UTC|GMT)(?=[+-])", "", text)
        # dateutil would fill a missing day, month or year from today's date.
        if len(re.findall(r"\d+|[A-Z]{3,}", _CLOCK.sub("", text))) == 3:
            try:
                return parser.parse(text, tzinfos=_fixed_offset)
            except (ValueError, ArithmeticError):
                pass
        raise InvalidValueError(
            f"{quote(cell)} is not a date and time. Write it as 2030-01-31 14:30."
        )

    def _with_year_first(self, text: str) -> str:
        """Rewrites a date of digits in the column's order. dateutil would guess cell by cell."""
        found = _YEAR_LAST.match(text)
        if found is None:
            return re.sub(r"^(\d{4})[/.]?(\d\d)[/.]?(\d\d)\b", r"\1-\2-\3", text)
        numbers = [int(number) for number in found.groups()]
        if self.order is None and numbers[0] != numbers[1]:
            raise InvalidValueError(
                f"The file does not settle whether {quote(found[0])} has the day, the month or "
                "the year first. Say which with --dates: dmy, mdy or ymd."
            )
        year, month, day = (numbers[(self.order or "dmy").index(part)] for part in "ymd")
        return f"{year + 2000 * (year < 100):04}-{month:02}-{day:02}{text[found.end() :]}"


def _date_order(texts: list[str]) -> str | None:
    """The order of day and month, if the dates allow only one."""
    dates = [found for text in texts if (found := _YEAR_LAST.match(text))]
    orders = {"dmy" for each in dates if int(each[1]) > 12}
    orders |= {"mdy" for each in dates if int(each[2]) > 12}
    # Years vary less than days, so in 30/01/13 and 30/01/14 the year may come first.
    is_short = any(len(each[3]) == 2 for each in dates)
    if is_short and len({each[3] for each in dates}) > len({each[1] for each in dates}):
        orders -= {"dmy"}
    return orders.pop() if len(orders) == 1 else None


def _fixed_offset(name: str | None, seconds: int | None) -> tzinfo | None:
    """Refuses a zone's abbreviation, since one such as CST stands for several offsets."""
    if seconds is not None:
        return timezone(timedelta(seconds=seconds))
    if name:
        raise ValueError(name)
    return None


class NumberReader:
    """Reads exact numbers. `decimal` is point or comma, and `delimiter` is the table's."""

    def __init__(self, column: Iterable[str], delimiter: str, decimal: str | None = None) -> None:
        numbers = (number for cell in _short(column) for number in _NUMBER.findall(cell.lower()))
        marks = {_decimal_mark(number.rstrip(", ")) for number in numbers} - {None}
        shown = marks.pop() if len(marks) == 1 else None
        self.mark = DECIMAL_MARKS[decimal] if decimal else shown
        # Where a point groups thousands, spreadsheets do not separate cells with commas.
        self.point_is_decimal = delimiter == ","

    def read(self, cell: str) -> Decimal:
        """Reads a number that may have a currency symbol, and a sign or brackets for a minus."""
        text = re.sub(r"[$£€¥₹]", "", cell.lower()).replace("\u2212", "-").strip()
        for pattern, is_negative in ((r"\+? ?(N)", False), (r"- ?(N)|(N)-|\((N)\)", True)):
            if found := re.fullmatch(pattern.replace("N", _NUMBER.pattern), text):
                number = self._unsigned(next(filter(None, found.groups())).strip())
                return number.copy_negate() if is_negative else number
        raise InvalidValueError(f"{quote(cell)} is not a number. Write it as 1250.50.")

    def _unsigned(self, text: str) -> Decimal:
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
        return Decimal(f"0{whole}.{fraction}e{exponent or 0}")


def _decimal_mark(number: str) -> str | None:
    """The decimal mark, if this number alone shows it."""
    marks = re.findall(r"[.,]", number)
    if not marks or _COULD_BE_GROUPED.fullmatch(number):
        return None
    last: str = marks[-1]
    return last if marks.count(last) == 1 else {".": ",", ",": "."}[last]


def unit_in(heading: str) -> str | None:
    """The unit of time that a heading names, as in "Wait (hours)" or "wait_min"."""
    units = {_UNIT_WORDS.get(word) for word in re.findall(r"[a-z]+", heading.lower())} - {None}
    return units.pop() if len(units) == 1 else None


class DurationReader:
    """Reads lengths of time. `unit` is the unit of a bare number: s, m, h or d."""

    def __init__(self, numbers: NumberReader, unit: str | None) -> None:
        self.numbers = numbers
        self.unit = unit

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
        return f"{self.numbers.read(text):.12f}"
