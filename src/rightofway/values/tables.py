"""Reads a CSV file as people and spreadsheets save it. `values.cells` reads what its cells hold.

The reader finds the delimiter and the headings, and leaves out titles, empty rows, repeated
headings and totals. Each fault is a `FileError` that names the line and the cure.
"""

from __future__ import annotations

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, TypeVar

from rightofway.values.errors import FileError, InvalidValueError, Problem
from rightofway.values.text import quote

Value = TypeVar("Value")

CELL_CHARS = 100
FILE_BYTES = 100 * 2**20
_DELIMITERS = ",;\t|"
_OPENING_ROWS = 30
_OPENING_CHARS = 65536
_BLANK = frozenset(("", "-", "\u2013", "\u2014", "n/a", "#n/a", "na", "nan", "nat", "null", "none"))
_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum|average|mean|median|count):?", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}([-/. ])(?:\d\d?|[A-Za-z]{3,9})\1\d\d|[A-Za-z]{3,9} \d\d?, \d\d")
# Full-width digits and signs become ASCII. NFKC would do that too, but it turns 10² into 102.
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


class Row(NamedTuple):
    """A row has one cell for each heading. A cell that held a filler such as N/A is empty."""

    line: int
    cells: list[str]


class Table(NamedTuple):
    """The rows of one file. `line` is the line of the headings, or 0 if the file has none."""

    file: str
    delimiter: str
    line: int
    headings: list[str]
    rows: list[Row]

    def cells(self, *columns: int) -> list[str]:
        """Every cell in these columns, from which a reader learns how they are written."""
        return [row.cells[column] for row in self.rows for column in columns]

    def read(self, row: Row, column: int, reader: Callable[[str], Value]) -> Value:
        """Reads a cell that must hold a short value, such as a date or a number."""
        cell = row.cells[column]
        if not cell:
            raise self.cell_error(row, column, "It has no value. Fill it in, or remove the row.")
        if len(cell) > CELL_CHARS:
            raise self.cell_error(row, column, "It is too long. Look for a stray quote.")
        try:
            return reader(cell)
        except InvalidValueError as error:
            raise self.cell_error(row, column, str(error)) from None

    def error(self, message: str, line: int | None = None) -> FileError:
        return _error(self.file, line, message)

    def cell_error(self, row: Row, column: int, message: str) -> FileError:
        return self.error(f"Column {quote(self.headings[column])}: {message}", row.line)


def read_file(path: str | os.PathLike[str], encoding: str | None = "utf-8") -> str:
    """A file's text, without a byte order mark. With no encoding, it may be any that banks use."""
    file = os.fspath(path)
    cure = (
        "Name its encoding with --encoding, such as latin-1 or utf-16, or save it as CSV in UTF-8."
    )
    try:
        with open(path, "rb") as opened:
            data = opened.read(FILE_BYTES + 1)
        if len(data) > FILE_BYTES:
            raise _error(file, None, f"It is over {FILE_BYTES // 2**20} MB. Split it by date.")
        text = data.decode(encoding or _usual_encoding(data))
    except OSError as error:
        raise _error(file, None, f"It cannot be read: {error.strerror}. Check the path.") from None
    except LookupError:
        raise _error(file, None, f"{quote(encoding)} is not an encoding. {cure}") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise _error(file, line, f"It is not {encoding or 'plain'} text. {cure}") from None
    if "\0" in text:
        raise _error(file, None, f"It is not {encoding or 'plain'} text. {cure}")
    return text.removeprefix("\ufeff")


def _usual_encoding(data: bytes) -> str:
    from charset_normalizer import from_bytes

    found = from_bytes(data, cp_isolation=["utf_8", "cp1252", "utf_16"], threshold=1.0).best()
    return "utf-8" if found is None else found.encoding


def read_table(text: str, file: str, count_known: Callable[[list[str]], int]) -> Table | None:
    """Reads the rows under the headings. Returns None if no row near the top has headings.

    `count_known` takes the cells of a row, and says how many are headings that the caller knows.
    """
    found = [
        (known, line, delimiter, record)
        for delimiter, line, record in _opening(text, file)
        if (known := count_known(record))
    ]
    if not found:
        return None
    # A title can hold a heading's word too, so the row that splits into most columns is taken.
    _, line, delimiter, headings = max(
        found, key=lambda each: (each[0], sum(map(bool, each[3])), -len(each[3][0]))
    )
    # In a single column, a comma is part of a number.
    return _table(text, file, delimiter if len(headings) > 1 else ";", line, headings)


def read_table_without_headings(text: str, file: str) -> Table:
    """Reads a file that has only rows. Its columns are named "1", "2" and so on."""
    shapes = Counter(
        (delimiter, len(record)) for delimiter, _, record in _opening(text, file) if len(record) > 1
    )
    # The delimiter splits most rows alike. A comma loses a draw, since numbers hold commas too.
    delimiter, width = max(
        shapes, key=lambda shape: (shapes[shape], shape[0] != ",", shape[1]), default=(";", 1)
    )
    return _table(text, file, delimiter, 0, [str(number + 1) for number in range(width)])


def heading_words(heading: str) -> str:
    """A heading as lower-case words, so that `createdAt` and `Created at` are equal."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:CELL_CHARS])
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _error(file: str, line: int | None, message: str) -> FileError:
    return FileError([Problem(file, line, message)])


def _opening(text: str, file: str) -> Iterator[tuple[str, int, list[str]]]:
    """The first rows of the file, as each of the usual delimiters would split them."""
    if not text.strip():
        raise _error(file, None, "It is empty. Export it again.")
    for delimiter in _DELIMITERS:
        for line, record in islice(_records(text[:_OPENING_CHARS], file, delimiter), _OPENING_ROWS):
            yield delimiter, line, record


def _records(
    text: str, file: str, delimiter: str, *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yields each record with its line. `strict` refuses a quote that is never closed."""
    lines = io.StringIO(text, newline="")
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for record in reader:
            yield line, [" ".join(cell.split()) for cell in record]
            line = reader.line_num + 1
    except csv.Error as error:
        raise _error(file, line, f"It is not CSV ({error}). Look for a stray quote.") from None


def _table(text: str, file: str, delimiter: str, heading_line: int, headings: list[str]) -> Table:
    rows, width = [], len(headings)
    for line, record in _records(text, file, delimiter, strict=True):
        first = next(filter(None, record), None)
        if line <= heading_line or first is None or (heading_line and record == headings):
            continue
        if first.startswith(("# ", "```")):
            continue
        # A row with a date is a record even so: there is a payee called Total.
        if _TOTAL.fullmatch(first) and not any(map(_DATE.match, record)):
            continue
        # Dashes right under the headings are a row of units. Lower down they are missing values.
        if line == heading_line + 1 and width > 1 and set(record) <= {"-", ""}:
            continue
        if any(record[width:]):
            message = f"It has more cells than headings. Quote any that holds {delimiter!r}."
            raise _error(file, line, message)
        rows.append(Row(line, [_clean(cell) for cell in (record + [""] * width)[:width]]))
    return Table(file, delimiter, heading_line, headings, rows)


def _clean(cell: str) -> str:
    # A spreadsheet marks a cell as text with a leading apostrophe.
    text = cell.removeprefix("'").translate(_NARROW)
    return "" if text.lower() in _BLANK else text
