"""Response times from a CSV: when each was asked and answered, or how long each waited."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from random import Random
from typing import NamedTuple, TypeVar

from rightofway.audit.history_import.cells import UNITS, Lengths, Times, unit_in
from rightofway.protocol.instructions import LATEST_SAMPLES
from rightofway.values.errors import FileError, InvalidValueError, Problem
from rightofway.values.text import listing, quote

Value = TypeVar("Value")

_HEADER_WITHIN = 30
_CELL_CHARS = 100
_SUFFIX = r"(?: (?:at|on|date|time|timestamp))*(?: utc)?"
_HEADINGS = {
    "asked": rf"(?:date )?(?:asked|opened|created|requested|sent|submitted|start|started){_SUFFIX}",
    "answered": r"(?:date )?(?:answered|responded|replied|(?:first )?(?:response|reply) (?:at|date)"
    rf"|first response|resolved|closed|end|ended){_SUFFIX}",
    "wait": r"(?:.* )?(?:wait|waited|duration|elapsed|latency|(?:response|reply) (?:time|hours"
    r"|minutes|seconds|days)|time to \w+)(?: .*)?|hours|minutes|seconds|days",
}
_BLANK = frozenset(("", "-", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "nat", "null", "none"))
_YES = frozenset(("yes", "y", "true", "1", "x"))
_NO = frozenset(("no", "n", "false", "0"))
# Full-width digits and signs. Not all of NFKC, which would turn 10² into 102.
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_SUMMARY = re.compile(r"(?:grand |sub)?(?:totals?|sum|average|mean|median|count):?", re.IGNORECASE)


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


class _Row(NamedTuple):
    line: int
    # By role: asked, answered, wait.
    cells: dict[str, str]


class _Sheet(NamedTuple):
    file: str
    delimiter: str
    headings: dict[str, str]
    rows: list[_Row]

    def column(self, *roles: str) -> list[str]:
        return [row.cells[role] for row in self.rows for role in roles]

    def read(self, row: _Row, role: str, reader: Callable[[str], Value]) -> Value:
        cell = row.cells[role]
        if not cell:
            raise self.fault(row, role, "It has no value. Fill it in, or remove the row.")
        if len(cell) > _CELL_CHARS:
            raise self.fault(row, role, "It is too long to be a time. Look for a stray quote.")
        try:
            return reader(cell)
        except InvalidValueError as error:
            raise self.fault(row, role, str(error)) from None

    def fault(self, row: _Row, role: str, message: str) -> FileError:
        return _fault(self.file, row.line, f"Column {quote(self.headings[role])}: {message}")


def read_waits(text: str, file: str, hints: Hints) -> list[Sample]:
    """Raises `FileError`, with the line and the cure."""
    if not text.strip():
        raise _fault(file, None, "It is empty. Export it again.")
    sheet = _open(text, file, hints)
    if not sheet.rows:
        raise _fault(file, None, "It has no rows under its headings.")
    return _lengths(sheet, hints) if "wait" in sheet.headings else _between(sheet, hints)


def latest(samples: Sequence[Sample]) -> list[Sample]:
    """As many as are learnt from, oldest first, whatever order the rows were in."""
    if all(sample.asked is not None for sample in samples):
        return sorted(samples)[-LATEST_SAMPLES:]
    # With no dates to go by, any end of the list must be a fair sample of it.
    ordered = sorted(samples, key=lambda sample: sample[1:])
    return Random(0).sample(ordered, min(len(ordered), LATEST_SAMPLES))


def _fault(file: str, line: int | None, message: str) -> FileError:
    return FileError([Problem(file, line, message)])


def _records(
    text: str, file: str, delimiter: str, *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """`strict` refuses a quote that is never closed, which would swallow the rows after it."""
    lines = io.StringIO(text, newline="")
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for record in reader:
            yield line, [" ".join(cell.split()) for cell in record]
            line = reader.line_num + 1
    except csv.Error as error:
        raise _fault(file, line, f"It is not CSV ({error}). Look for a stray quote.") from None


def _open(text: str, file: str, hints: Hints) -> _Sheet:
    """Finds the headings, under any title and with any of the usual delimiters."""
    headers = [
        (line, delimiter, header, places)
        for delimiter in ",;\t|"
        for line, header in islice(_records(text[:65536], file, delimiter), _HEADER_WITHIN)
        if (places := _places(header, hints))
    ]
    if not headers:
        named = [quote(name) for name in hints[:3] if name]
        wanted = f"no row with the headings {listing(named)}" if named else "no headings that say"
        raise _fault(
            file,
            None,
            f"It has {wanted}{'' if named else ' which columns to read'}. Name them with --asked "
            "and --answered for two times, or with --wait for a length.",
        )
    # A title can hold a heading's word too, so the row that splits into most columns is taken.
    line, delimiter, header, places = max(
        headers, key=lambda each: (len(each[3]), sum(map(bool, each[2])), -len(each[2][0]))
    )
    if len(header) == 1:
        # In a single column, a comma is part of a number.
        delimiter = ";"
    for role, found in places.items():
        if len(found) > 1:
            both = listing((quote(header[index]) for index in found), "or")
            raise _fault(file, line, f"It could read {both}. Say which with --{role}.")
    rows = []
    for number, record in _records(text, file, delimiter, strict=True):
        first = next(filter(None, record), None)
        if number <= line or first is None or record == header:
            continue
        if first.startswith(("# ", "```")) or _SUMMARY.fullmatch(first):
            continue
        # A row of units, where no column has one. Anywhere else it could be a missing answer.
        if number == line + 1 and len(header) > 1 and set(record) <= {"-", ""}:
            continue
        if any(record[len(header) :]):
            message = f"It has more cells than headings. Quote any that holds {delimiter!r}."
            raise _fault(file, number, message)
        record += [""] * len(header)
        cells = {
            role: record[index].removeprefix("'").translate(_NARROW)
            for role, (index,) in places.items()
        }
        rows.append(_Row(number, {k: "" if v.lower() in _BLANK else v for k, v in cells.items()}))
    headings = {role: header[index] for role, (index,) in places.items()}
    return _Sheet(file, delimiter, headings, rows)


def _words(heading: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:_CELL_CHARS])
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _places(header: list[str], hints: Hints) -> dict[str, list[int]]:
    """The columns that could play each role, if they are enough to go by."""
    words, places = list(map(_words, header)), {}
    for role, pattern in _HEADINGS.items():
        named = getattr(hints, role)
        wanted = pattern if named is None else re.escape(_words(named))
        found = [index for index, each in enumerate(words) if re.fullmatch(wanted, each)]
        if found:
            places[role] = found
        elif named is not None:
            return {}
    if hints.wait is None and {"asked", "answered"} <= set(places):
        return {role: places[role] for role in ("asked", "answered")}
    places.pop("asked", None)
    return places if "wait" in places else {}


def _between(sheet: _Sheet, hints: Hints) -> list[Sample]:
    column = sheet.column("asked", "answered")
    times = Times((cell for cell in column if len(cell) <= _CELL_CHARS), hints.dates, hints.zone)
    spans = []
    for row in sheet.rows:
        asked = sheet.read(row, "asked", times.read)
        answered = sheet.read(row, "answered", times.read) if row.cells["answered"] else None
        if answered is not None and answered < asked:
            raise sheet.fault(row, "answered", "It is earlier than the question. Correct the row.")
        spans.append((asked, answered))
    if not any(":" in cell or re.fullmatch(r"\d+[.,]\d+|\d{10,}", cell) for cell in column):
        message = "Its dates have no time of day. Format them to show it, and save the file again."
        raise _fault(sheet.file, None, message)
    last = max(answered or asked for asked, answered in spans)
    if hints.as_of is not None and hints.as_of < last:
        raise _fault(sheet.file, None, "It has times after --as-of. Give when it was exported.")
    end = hints.as_of or last
    return [Sample(asked, (done or end) - asked, done is not None) for asked, done in spans]


def _lengths(sheet: _Sheet, hints: Hints) -> list[Sample]:
    unit = UNITS[hints.unit] if hints.unit else unit_in(_words(sheet.headings["wait"]))
    mark = hints.decimal and {"point": ".", "comma": ","}[hints.decimal]
    column = (cell for cell in sheet.column("wait") if len(cell) <= _CELL_CHARS)
    lengths, samples = Lengths(column, unit, mark, sheet.delimiter), []
    is_unsaid = "answered" in sheet.headings and not any(sheet.column("answered"))
    if is_unsaid and any(cell == _without_bounds(cell) for cell in sheet.column("wait")):
        message = (
            f"Column {quote(sheet.headings['answered'])} is empty, which could mean that nothing "
            "was answered. Write yes or no in it, or remove it."
        )
        raise _fault(sheet.file, None, message)
    for row in sheet.rows:
        written = row.cells["wait"]
        row.cells["wait"] = _without_bounds(written)
        if not written:
            message = (
                "It has no value. If no answer came, write how long there was none, as in >8h."
            )
            raise sheet.fault(row, "wait", message)
        answered = row.cells["wait"] == written
        if "answered" in row.cells:
            answered &= bool(row.cells["answered"]) and sheet.read(row, "answered", _is_yes)
        samples.append(Sample(None, sheet.read(row, "wait", lengths.read), answered))
    return samples


def _without_bounds(cell: str) -> str:
    """`>8h` and `8h+` say that no answer had come by then."""
    return cell.lstrip(">=\u2265 ").rstrip("+ ")


def _is_yes(cell: str) -> bool:
    """A time of answering is a yes too."""
    word = cell.lower()
    if word not in _YES | _NO and not re.search(r"\d\d", word):
        raise InvalidValueError(f"{quote(cell)} does not say if it was answered. Write yes or no.")
    return word not in _NO
