"""Prints for people and programs. Callers' text is never markup or a terminal's control code."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn, TextIO, TypeVar

import click

from rightofway.cli import terminal
from rightofway.protocol.decisions import NOTHING_TO_DO
from rightofway.values.json_values import encode, to_json
from rightofway.values.text import printable

if TYPE_CHECKING:
    from rightofway.protocol.decisions import Decision
    from rightofway.protocol.views import Page
    from rightofway.values.errors import Problem

# This key of the context's `meta` says whether the command was given --json.
WANTS_JSON = "output.json"

Answer = TypeVar("Answer", bound="Decision")
Listing = TypeVar("Listing", bound="Page")

_COLOURS = {
    **dict.fromkeys(("granted", "started", "done", "ok"), "green"),
    **dict.fromkeys(("pending", "running", "unknown", "partial"), "yellow"),
    **dict.fromkeys(("lost", "denied", "rejected", "failed", "error"), "red"),
}
# A spreadsheet runs a cell that starts with one of these, in its narrow or its wide form. In
# much of the world it also starts a cell after each semicolon.
_FORMULA = re.compile(r'(^|;)(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
# Output that is piped is not wrapped, so that each row stays on one line.
_UNWRAPPED_COLUMNS = 10_000
# Rich takes about a millisecond to lay out each row.
_MOST_DRAWN_ROWS = 100


def say(text: str = "", *, colour: str | None = None, bold: bool = False) -> None:
    click.secho(_fitted(text, sys.stdout), fg=colour, bold=bold or None)


def verbatim(text: str) -> None:
    """Prints a line without wrapping it, so that it can be copied, as a command is."""
    click.echo(printable(text))


def _fitted(text: str, stream: TextIO) -> str:
    return terminal.wrap(printable(text), terminal.columns(stream))


def warn(text: str) -> None:
    click.secho(_fitted(f"warning: {text}", sys.stderr), fg="yellow", err=True)


def complain(text: str) -> None:
    label = "error:"
    rest = _fitted(f"{label} {text}", sys.stderr).removeprefix(label)
    click.echo(click.style(label, fg="red") + rest, err=True)


def fail(problems: Sequence[Problem | str], status: int) -> NoReturn:
    """Ends a command that has no answer to print."""
    for problem in problems:
        complain(str(problem))
    errors_as_json(problems)
    sys.exit(status)


def errors_as_json(problems: Sequence[Problem | str]) -> None:
    """Prints the problems as one JSON object, if the command was given --json."""
    if click.get_current_context().meta.get(WANTS_JSON):
        errors = [
            {"file": None, "line": None, "message": each}
            if isinstance(each, str)
            else each._asdict()
            for each in problems
        ]
        json_line({"ok": False, "errors": errors})


def json_line(value: object, *, prefix: str = "") -> None:
    """Prints and flushes one line of JSON, in UTF-8 whatever the locale."""
    sys.stdout.buffer.write(prefix.encode() + _json(value) + b"\n")
    sys.stdout.buffer.flush()


def json_document(fields: Mapping[str, object]) -> None:
    """Prints one JSON object. A field that is an iterator is streamed as a list."""
    write = sys.stdout.buffer.write
    write(b"{")
    for place, (name, value) in enumerate(fields.items()):
        write(b"," * bool(place) + _json(name) + b":")
        if isinstance(value, Iterator):
            write(b"[")
            for index, item in enumerate(value):
                write(b"," * bool(index) + _json(item))
            write(b"]")
        else:
            write(_json(value))
    write(b"}\n")
    sys.stdout.buffer.flush()


def _json(value: object) -> bytes:
    line = encode(value)
    if not line.isascii() and not (text := line.decode()).isprintable():
        import json

        line = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text).encode()
    return line


def cell(value: object) -> str:
    if isinstance(value, dict | list | bool):
        value = to_json(value)
    return "" if value is None else printable(str(value))


def csv_cell(value: object) -> str:
    """A quoted cell that a spreadsheet shows as text, and never runs."""
    text = _FORMULA.sub(r"\1'", cell(value))
    return '"' + text.replace('"', '""') + '"' if text else ""


def styled_status(status: str, width: int = 0) -> str:
    return click.style(printable(status).ljust(width), fg=_COLOURS.get(status))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, indent: int = 0) -> None:
    """Prints a table. On a terminal it drops empty columns, and wraps rows to keep ids whole."""
    cells = [list(map(cell, row)) for row in rows]
    width = terminal.columns(sys.stdout)
    is_long = len(cells) > _MOST_DRAWN_ROWS and any(headers)
    if width is not None and cells:
        used = [column for column in zip(headers, *cells, strict=True) if any(column[1:])]
        headers, *cells = map(list, zip(*used, strict=True)) if used else [[]]
        needed = sum(terminal.narrowest(each) + terminal.GAP for each in used)
        is_long |= indent + needed - terminal.GAP > width
    if is_long:
        long_table(headers, [cells], indent=indent)
    else:
        _draw(headers, cells, indent, width)


def _draw(headers: Sequence[str], rows: list[list[str]], indent: int, width: int | None) -> None:
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    for header, *column in zip(headers, *rows, strict=True):
        whole = terminal.is_rigid([header, *column])
        drawn.add_column(Text(printable(header)), overflow="fold", no_wrap=whole)
    for row in rows:
        drawn.add_row(*(Text(text, style=_COLOURS.get(text, "")) for text in row))
    console = Console(width=width or _UNWRAPPED_COLUMNS)
    with console.capture() as captured:
        console.print(Padding(drawn, (0, 0, 0, indent), expand=False))
    for line in captured.get().splitlines():
        click.echo(line.rstrip())


def long_table(
    headers: Sequence[str], pages: Iterable[Sequence[Sequence[object]]], *, indent: int = 0
) -> None:
    """Prints a table of any length as its pages come. Columns only widen."""
    columns = terminal.columns(sys.stdout)
    widths, rows = [0] * len(headers), [list(headers)]
    for page in pages:
        rows += [list(map(cell, row)) for row in page]
        widths = [
            max(width, min(max(map(len, column)), terminal.WIDEST_COLUMN))
            for width, *column in zip(widths, headers, *rows, strict=True)
        ]
        for row in rows:
            padded = zip(row, widths, strict=True)
            cells = (styled_status(*c) if c[0] in _COLOURS else c[0].ljust(c[1]) for c in padded)
            click.echo(terminal.fold_row(list(cells), widths, columns, indent))
        rows = []


def decision(answer: Decision, *, as_json: bool, is_own: bool = True) -> None:
    """Prints a decision. Unless `is_own`, the request and its next step are someone else's."""
    if as_json:
        json_line(answer)
        return
    from rightofway.protocol.decisions import FullDecision

    answer = FullDecision.of(answer)
    label = answer.id or (f"line {answer.line}" if answer.line else "")
    head = "  ".join(part for part in (label, f"({answer.rule})") if part)
    click.echo(f"{styled_status(answer.status, 9)} {printable(head)}")
    lines = [answer.message, *str(answer.writeup or "").splitlines()]
    if answer.value is not None:
        lines.append(f"Value: {cell(answer.value)}")
    if answer.status == "ok":
        lines += [f"{name}: {cell(value)}" for name, value in (answer.values or {}).items()]
    if (would := answer.would) is not None and not would.goes_ahead:
        how = "as a replay" if would.replayed else would.rule
        lines.append(f"Enforcing would have answered {would.status} ({how}): {would.message}")
    if answer.review is not None:
        until = f", until {answer.review.deadline}" if answer.review.deadline else ""
        lines.append(f"Review {answer.review.id} in {answer.review.queue}{until}.")
    if answer.next != NOTHING_TO_DO:
        is_for_reader = is_own or answer.status in ("denied", "error")
        lines.append(f"{'Next' if is_for_reader else 'Its author is told'}: {answer.next}")
    for line in lines:
        say(f"{'':10}{line}")


def conclude(
    answer: Decision, *, as_json: bool, succeeded: bool | None = None, is_own: bool = True
) -> NoReturn:
    """Prints a decision and exits: with 1 if it is a refusal, unless `succeeded` says otherwise."""
    decision(answer, as_json=as_json, is_own=is_own)
    sys.exit(int(answer.refused if succeeded is None else not succeeded))


def require(answer: Answer, *, as_json: bool) -> Answer:
    """Returns a read's answer for printing. On a refusal or --json, it prints it and exits."""
    if answer.refused or as_json:
        conclude(answer, as_json=as_json)
    return answer


def pages(ask: Callable[[int | None], Listing], *, as_json: bool) -> Iterator[Listing]:
    """Yields every page of a listing. With `as_json`, it prints each on a line instead."""
    cursor = None
    while True:
        page = ask(cursor)
        if page.refused:
            conclude(page, as_json=as_json)
        if as_json:
            json_line(page)
        else:
            yield page
        if (cursor := page.cursor) is None:
            return
