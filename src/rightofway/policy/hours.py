"""Opening hours: the times of the week in which a booking's suggestion must lie."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta

from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote
from rightofway.values.times import find_zone, from_datetime, to_datetime

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY, _TIME = f"({'|'.join(_DAYS)})", r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
_PERIOD = re.compile(f"{_DAY}(?:-{_DAY})? +{_TIME} ?- ?{_TIME}")
_MINUTES_A_DAY = 24 * 60
# Weekly hours that have no room in this many days never have any.
_DAYS_SEARCHED = 15


def parse_period(text: str) -> list[tuple[int, int, int]]:
    """Each weekday of `mon-fri 09:00-17:00`, with the minutes at which it opens and closes."""
    found = _PERIOD.fullmatch(text.strip().lower())
    if found is None:
        raise InvalidValueError(f"{quote(text)} is not a period. Write it as mon-fri 09:00-17:00.")
    first, last = _DAYS.index(found[1]), _DAYS.index(found[2] or found[1])
    opens, closes = (int(found[n]) * 60 + int(found[n + 1]) for n in (3, 5))
    if closes <= opens:
        closes += _MINUTES_A_DAY
    return [((first + n) % 7, opens, closes) for n in range((last - first) % 7 + 1)]


class OpeningHours:
    def __init__(self, periods: Sequence[str], zone: str) -> None:
        self._periods = sorted(each for text in periods for each in parse_period(text))
        self._zone = find_zone(zone)

    def next_fit(self, earliest: int, length: int) -> int | None:
        """The first start from `earliest` on at which a slot is open throughout, if any."""
        start = end = earliest
        for opens, closes in self._openings(earliest):
            if opens > end:
                start = opens
            end = max(end, closes)
            if start + length <= end:
                return start
        return None

    def _openings(self, earliest: int) -> Iterator[tuple[int, int]]:
        today = to_datetime(earliest).astimezone(self._zone).date()
        for ahead in range(-1, _DAYS_SEARCHED):
            midnight = datetime.combine(today + timedelta(ahead), time(), self._zone)
            for weekday, opens, closes in self._periods:
                if weekday == midnight.weekday():
                    yield (
                        from_datetime(midnight + timedelta(minutes=opens)),
                        from_datetime(midnight + timedelta(minutes=closes)),
                    )
