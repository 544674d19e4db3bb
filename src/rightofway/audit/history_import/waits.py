"""Response times from a CSV: when each was asked and answered, or how long each waited."""

from __future__ import annotations

import re
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from rightofway.protocol.reviews import LATEST_SAMPLES
from rightofway.values.cells import UNITS, DateReader, DurationReader, NumberReader, unit_in
from rightofway.values.errors import FileError, InvalidValueError, Problem
from rightofway.values.tables import Table, heading_words, read_table
from rightofway.values.text import listing, quote

_SUFFIX = r"(?: (?:at|on|date|time|timestamp))*(?: utc)?"
_HEADINGS = {
    "asked": rf"(?:date )?(?:asked|opened|created|requested|sent|submitted|start|started){_SUFFIX}",
    "answered": r"(?:date )?(?:answered|responded|replied|(?:first )?(?:response|reply) (?:at|date)"
    rf"|first response|resolved|closed|end|ended){_SUFFIX}",
    "wait": r"(?:.* )?(?:wait|waited|duration|elapsed|latency|(?:response|reply) (?:time|hours"
    r"|minutes|seconds|days)|time to \w+)(?: .*)?|hours|minutes|seconds|days",
}
_YES = frozenset(("yes", "y", "true", "1", "x"))
_NO = frozenset(("no", "n", "false", "0"))


class Hints(NamedTuple):
    """What the user says about the file. Each is needed only where the file does not show it."""

    asked: str | None = None
    answered: str | None = None
    wait: str | None = None
    unit: str | None = None
    dates: str | None = None
    decimal: str | None = None
    zone: str | None = None
    as_of: int | None = None


class Sample(NamedTuple):
    asked: int | None
    length: int
    answered: bool


def read_waits(text: str, file: str, hints: Hints) -> list[Sample]:
    """Reads one wait from each row. Raises `FileError`, with the line and the cure."""
    table = read_table(text, file, lambda cells: len(_candidates(cells, hints)))
    if table is None:
        raise FileError([Problem(file, None, _no_headings(hints))])
    columns = {}
    for role, found in _candidates(table.headings, hints).items():
        if len(found) > 1:
            both = listing((quote(table.headings[index]) for index in found), "or")
            raise table.error(f"It could read {both}. Say which with --{role}.", table.line)
        columns[role] = found[0]
    if not table.rows:
        raise table.error("It has no rows under its headings.")
    if "wait" in columns:
        return _from_lengths(table, columns["wait"], columns.get("answered"), hints)
    return _from_times(table, columns["asked"], columns["answered"], hints)


def latest(samples: Sequence[Sample]) -> list[Sample]:
    """The samples that a timeout is learnt from, oldest first, whatever the rows' order."""
    if all(sample.asked is not None for sample in samples):
        return sorted(samples)[-LATEST_SAMPLES:]
    # With no dates to go by, any end of the list must be a fair sample of it.
    ordered = sorted(samples, key=lambda sample: sample[1:])
    return Random(0).sample(ordered, min(len(ordered), LATEST_SAMPLES))


def _no_headings(hints: Hints) -> str:
    named = [quote(name) for name in (hints.asked, hints.answered, hints.wait) if name]
    fault = "no headings that say which columns to read"
    if named:
        fault = f"no row with the headings {listing(named)}"
    return (
        f"It has {fault}. Name them with --asked and --answered for two times, or with --wait "
        "for a length."
    )


def _candidates(header: list[str], hints: Hints) -> dict[str, list[int]]:
    """The columns that could play each role. It is empty unless they are enough to give waits."""
    words, places = list(map(heading_words, header)), {}
    for role, pattern in _HEADINGS.items():
        named = getattr(hints, role)
        wanted = pattern if named is None else re.escape(heading_words(named))
        found = [index for index, each in enumerate(words) if re.fullmatch(wanted, each)]
        if found:
            places[role] = found
        elif named is not None:
            return {}
    if hints.wait is None and {"asked", "answered"} <= set(places):
        return {role: places[role] for role in ("asked", "answered")}
    places.pop("asked", None)
    return places if "wait" in places else {}


def _from_times(table: Table, asked: int, answered: int, hints: Hints) -> list[Sample]:
    cells = table.cells(asked, answered)
    dates, spans = DateReader(cells, hints.dates, hints.zone), []
    for row in table.rows:
        start = table.read(row, asked, dates.instant)
        end = table.read(row, answered, dates.instant) if row.cells[answered] else None
        if end is not None and end < start:
            message = "It is earlier than the question. Correct the row."
            raise table.cell_error(row, answered, message)
        spans.append((start, end))
    if not any(":" in cell or re.fullmatch(r"\d+[.,]\d+|\d{10,}", cell) for cell in cells):
        raise table.error(
            "Its dates have no time of day. Format them to show it, and save the file again."
        )
    last = max(end or start for start, end in spans)
    if hints.as_of is not None and hints.as_of < last:
        raise table.error("It has times after --as-of. Give when it was exported.")
    exported = hints.as_of or last
    return [Sample(start, (end or exported) - start, end is not None) for start, end in spans]


def _from_lengths(table: Table, wait: int, answered: int | None, hints: Hints) -> list[Sample]:
    cells = table.cells(wait)
    unit = UNITS[hints.unit] if hints.unit else unit_in(heading_words(table.headings[wait]))
    durations = DurationReader(NumberReader(cells, table.delimiter, hints.decimal), unit)
    if answered is not None and not any(table.cells(answered)):
        if any(cell == _without_bounds(cell) for cell in cells):
            raise table.error(
                f"Column {quote(table.headings[answered])} is empty, which could mean that "
                "nothing was answered. Write yes or no in it, or remove it."
            )
    samples = []
    for row, cell in zip(table.rows, cells, strict=True):
        if not cell:
            message = (
                "It has no value. If no answer came, write how long there was none, as in >8h."
            )
            raise table.cell_error(row, wait, message)
        is_answered = cell == _without_bounds(cell)
        if answered is not None:
            is_answered &= bool(row.cells[answered]) and table.read(row, answered, _is_yes)
        length = table.read(row, wait, lambda text: durations.read(_without_bounds(text)))
        samples.append(Sample(None, length, is_answered))
    return samples


def _without_bounds(cell: str) -> str:
    """Strips the sign from `>8h` or `8h+`, which says that no answer had come by then."""
    return cell.lstrip(">=\u2265 ").rstrip("+ ")


def _is_yes(cell: str) -> bool:
    """Reads yes or no. The time of an answer also means yes."""
    word = cell.lower()
    if word not in _YES | _NO and not re.search(r"\d\d", word):
        raise InvalidValueError(f"{quote(cell)} does not say if it was answered. Write yes or no.")
    return word not in _NO
