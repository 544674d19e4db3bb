"""Expands recurrence rules, within a budget for the whole file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import MAXYEAR, datetime, time

from dateutil.rrule import rrulestr
from icalendar import vDDDTypes

from rightofway.values import limits
from rightofway.values.ics.components import Property

# The calendar repeats itself, weekdays included, after this many years.
_CYCLE_YEARS = 400
# What it costs, in steps, to search a rule to its end and find nothing.
_FRUITLESS_SEARCH = 50_000


class Expander:
    def __init__(self) -> None:
        self._steps_left = limits.RECURRENCE_STEPS

    def expand(
        self,
        rule: Property,
        first: datetime,
        last: datetime,
        to_utc: Callable[[datetime], datetime],
    ) -> Iterator[datetime]:
        """Yields the rule's local times from `first` to `last`."""
        with rule.reading():
            pairs = (part.split("=") for part in rule.value.upper().replace(" ", "").split(";"))
            parts = {pair[0]: pair[1] for pair in pairs if pair[0] and pair[0][:2] != "X-"}
            if not parts or first > last:
                return
            count = int(parts.pop("COUNT", 0))
            is_over = _end_of(parts.pop("UNTIL", None), to_utc)
            _check(rule, parts)
            # dateutil looks for a rule's next time until the year 9999, so it starts near there.
            shift = (MAXYEAR - last.year) // _CYCLE_YEARS * _CYCLE_YEARS
            text = ";".join(map("=".join, parts.items()))
            times = rrulestr(text, dtstart=first.replace(year=first.year + shift))
            for number, shifted in enumerate(times, 1):
                self._spend(rule, 1)
                local = shifted.replace(year=shifted.year - shift)
                if local > last or is_over(local):
                    return
                yield local
                if number == count:
                    return
            self._spend(rule, _FRUITLESS_SEARCH)

    def _spend(self, rule: Property, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise rule.fault(
                f"The file's rules repeat more than {limits.RECURRENCE_STEPS:,} times. "
                "Give an earlier `until`, or take this rule out."
            )


def _check(rule: Property, parts: dict[str, str]) -> None:
    """Refuses the rules that dateutil could search for hours without yielding a time."""
    frequency, filters = parts["FREQ"], {name for name in parts if name.startswith("BY")}
    if int(parts.get("INTERVAL", 1)) < 1:
        raise rule.fault("INTERVAL must be 1 or more.")
    if (
        (frequency == "SECONDLY" and filters)
        or (frequency == "MINUTELY" and filters - {"BYDAY", "BYHOUR", "BYMINUTE"})
        or (frequency == "HOURLY" and "BYSETPOS" in filters)
        or "," in parts.get("BYSECOND", "")
        or "BYEASTER" in filters
    ):
        raise rule.fault("A rule as fine as this is not supported. Write it with FREQ=DAILY.")


def _end_of(
    until: str | None, to_utc: Callable[[datetime], datetime]
) -> Callable[[datetime], bool]:
    """Returns the test of whether a local time is after a rule's UNTIL."""
    if until is None:
        return lambda local: False
    parsed = vDDDTypes.from_ical(until)
    if not isinstance(parsed, datetime):
        parsed = datetime.combine(parsed, time.max)
    end = parsed.replace(tzinfo=None)
    if parsed.tzinfo is None:
        return lambda local: local > end
    return lambda local: to_utc(local) > end
