"""Reads the components of an iCalendar file, and keeps only their times and identities.

`icalendar` splits each line. Its `Calendar` is not used: that keeps time zones by name for the
whole process, and two Exchange files can give one name to different zones.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from icalendar.parser import Contentline

from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote

_KEPT = re.compile(
    r"\s*(BEGIN|END|UID|SEQUENCE|STATUS|TRANSP|METHOD|DTSTART|DTEND|DURATION|RRULE|RDATE|EXRULE"
    r"|EXDATE|RECURRENCE-ID|FREEBUSY|TZID|TZOFFSETFROM|TZOFFSETTO|X-WR-TIMEZONE"
    r"|X-WR-CALNAME|X-WR-RELCALID|X-CLIPSTART|X-CLIPEND|X-MICROSOFT-CDO-BUSYSTATUS)\s*[;:]",
    re.IGNORECASE,
)


class Property(NamedTuple):
    name: str
    params: Mapping[str, str]
    value: str
    line: int

    def fault(self, message: str) -> InvalidValueError:
        return InvalidValueError(f"Line {self.line}, {self.name} {quote(self.value)}: {message}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns a library's complaint about the value into an error that names the line."""
        try:
            yield
        except InvalidValueError:
            raise
        except (ValueError, OverflowError, TypeError, LookupError):
            raise self.fault("It is not valid. Correct it, or export the file again.") from None


class Component(NamedTuple):
    name: str
    line: int
    properties: dict[str, list[Property]]
    children: list[Component]

    def every(self, name: str) -> list[Property]:
        return self.properties.get(name, [])

    def first(self, name: str) -> Property | None:
        return next(iter(self.every(name)), None)

    def text(self, name: str) -> str:
        return found.value if (found := self.first(name)) else ""

    def require(self, name: str) -> Property:
        if (found := self.first(name)) is None:
            raise InvalidValueError(f"Line {self.line}: The {self.name} needs a {name}.")
        return found

    def named(self, name: str) -> list[Component]:
        return [child for child in self.children if child.name == name]


def read_calendars(text: str) -> list[Component]:
    """Returns each VCALENDAR. A file that was cut short is an error, since it would free times."""
    root = Component("", 0, {}, [])
    stack = [root]
    for each in _properties(text):
        if each.name == "BEGIN":
            if len(stack) > limits.NESTING:
                raise each.fault(f"Components nest {limits.NESTING} deep at most.")
            stack.append(Component(each.value.upper(), each.line, {}, []))
            stack[-2].children.append(stack[-1])
        elif each.name != "END":
            stack[-1].properties.setdefault(each.name, []).append(each)
        elif len(stack) == 1 or stack.pop().name != each.value.upper():
            raise each.fault("It does not match the last BEGIN. Export the calendar again.")
    if len(stack) > 1:
        raise InvalidValueError(
            f"The file is cut short: the {stack[-1].name} on line {stack[-1].line} has no END. "
            "Export the calendar again."
        )
    if not root.children or len(root.named("VCALENDAR")) < len(root.children):
        raise InvalidValueError(
            "It is not an iCalendar file in UTF-8, which starts with BEGIN:VCALENDAR. "
            "Export the calendar as .ics, and unpack it if it comes as .zip."
        )
    return root.children


def _properties(text: str) -> Iterator[Property]:
    for number, line in _unfolded(text):
        if kept := _KEPT.match(line):
            with Property(kept[1].upper(), {}, line[kept.end() :], number).reading():
                _, params, value = Contentline(line.strip()).parts()
            # A zone's name may hold commas, which split a parameter that has no quotes.
            joined = {k: ",".join(v) if isinstance(v, list) else v for k, v in params.items()}
            yield Property(kept[1].upper(), joined, value.strip(), number)


def _unfolded(text: str) -> Iterator[tuple[int, str]]:
    first, pieces = 1, [""]
    for number, line in enumerate(re.split(r"\r*\n|\r", text), 1):
        if line.startswith((" ", "\t")):
            pieces.append(line[1:])
        elif line:
            yield first, "".join(pieces)
            first, pieces = number, [line]
    yield first, "".join(pieces)
