"""Durations and instants, both as whole microseconds. Instants count from the Unix epoch."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal

from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1000}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,20})?"
_PART = rf"({_NUMBER}) ?(ms|[wdhms]) ?"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# Python alone reads 09.30 as 0.3 seconds past nine, and takes the sign of an offset for the T.
_ISO_TIME = re.compile(
    r"\d{4}-?(\d\d-?\d\d|W\d\d-?\d?)"
    r"([T _]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)? ?(Z|[+-]\d\d(:?\d\d(:?\d\d)?)?)?)?"
)
_TIME_FIELDS = ("start", "end", "as_of", "at")


class Duration(int):
    """A length of time. `str()` writes it as a policy would: `1h30m`."""

    def __str__(self) -> str:
        return format_duration(self)


def parse_duration(value: object) -> Duration:
    """A duration from `90s`, `15m`, `1h30m`, `7d`, a number of seconds or a `timedelta`."""
    if isinstance(value, Duration):
        return value
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        value = f"{value:f}"
    return _parse_duration(str(value)[:200].strip())


def _parse_duration(text: str) -> Duration:
    with_unit = text + "s" if re.fullmatch(_NUMBER, text) else text
    if not re.fullmatch(f"(?:{_PART})+", with_unit):
        raise InvalidValueError(
            f"{quote(text)} is not a duration. Write 90s, 15m, 1h30m, 7d or a number of seconds."
        )
    total = 0
    for number, unit in re.findall(_PART, with_unit):
        numerator, denominator = Decimal(number).as_integer_ratio()
        total += numerator * _UNITS[unit] // denominator
    if total > limits.DURATION_DAYS * DAY:
        raise InvalidValueError(f"{quote(text)} is too long: the most is {limits.DURATION_DAYS}d.")
    return Duration(total)


def format_duration(length: int) -> str:
    """The shortest spelling that `parse_duration` reads back exactly."""
    text = ""
    for unit in "dhm":
        count, length = divmod(length, _UNITS[unit])
        text += f"{count}{unit}" if count else ""
    if length or not text:
        text += f"{length // SECOND}.{length % SECOND:06}".rstrip("0").rstrip(".") + "s"
    return text


def find_zone(name: str) -> tzinfo:
    """The IANA time zone of that name."""
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidValueError(
            f"{quote(name)} is not a time zone. Use an IANA name, such as Europe/Brussels or UTC."
        ) from None


def parse_time(text: str, zone: str | None = None) -> int:
    """An instant from ISO 8601 text that has a UTC offset, or that is local to `zone`."""
    try:
        if not _ISO_TIME.fullmatch(spelt := text.strip().upper()):
            raise ValueError
        moment = datetime.fromisoformat(spelt)
    except ValueError:
        raise InvalidValueError(
            f"{quote(text)} is not a time. Write it as 2030-01-01T08:00:00Z."
        ) from None
    local = None if zone is None else find_zone(zone)
    if moment.tzinfo is None:
        if local is None:
            raise InvalidValueError(
                f"{quote(text)} has no UTC offset. End it with Z or an offset such as +01:00."
            )
        moment = moment.replace(tzinfo=local)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise InvalidValueError(
                f"A clock change in {zone} skips or repeats {quote(text)}. Give its UTC offset."
            )
    if not 1000 <= moment.year <= 9000:
        raise InvalidValueError(f"{quote(text)} is out of range: use a year from 1000 to 9000.")
    return from_datetime(moment)


def check_datetimes(request: object) -> None:
    """Checks each `datetime` before a request is made JSON, which drops its zone."""
    if not isinstance(request, Mapping):
        return
    for field in _TIME_FIELDS:
        if field in request and isinstance(moment := request[field], datetime):
            if _is_skipped(moment):
                raise InvalidValueError(
                    f"`{field}`: A clock change in {moment.tzinfo} skips "
                    f"{moment.replace(tzinfo=None).isoformat()}. Give its UTC offset."
                )


def _is_skipped(moment: datetime) -> bool:
    if moment.utcoffset() is None or not 1000 <= moment.year <= 9000:
        return False
    shown = moment.astimezone(UTC).astimezone(moment.tzinfo)
    return shown.replace(tzinfo=None) != moment.replace(tzinfo=None)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(0, 0, instant)


def format_time(instant: int) -> str:
    """An instant in UTC, with a fraction of a second only if it has one."""
    seconds, fraction = divmod(instant, SECOND)
    text = to_datetime(seconds * SECOND).isoformat()[:-6]
    return f"{text}.{fraction:06}".rstrip("0") + "Z" if fraction else text + "Z"


def start_of(period: str, instant: int, zone: str) -> int:
    """When the `day` or `month` that holds `instant` began in `zone`."""
    local = to_datetime(instant).astimezone(find_zone(zone))
    day = 1 if period == "month" else local.day
    return from_datetime(local.replace(day=day, hour=0, minute=0, second=0, microsecond=0, fold=0))
