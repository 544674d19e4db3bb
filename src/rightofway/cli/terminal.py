"""Fits lines and rows to a terminal, and shows progress on one. Piped output is left alone."""

from __future__ import annotations

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

GAP = 2
# One long cell must not push every later row out.
WIDEST_COLUMN = 48
_NARROWEST_TEXT = 16
# This matches a word and the space before it. Text in backticks is one word, for copying.
_WORD = re.compile(r" *(?:`[^`]{1,200}`|[^ ])+")


def columns(stream: TextIO) -> int | None:
    return shutil.get_terminal_size().columns if stream.isatty() else None


def wrap(text: str, width: int | None) -> str:
    """Breaks text between words. Later lines are indented, so none can pass for a new line."""
    if width is None or len(text) <= width:
        return text
    hang = len(text) - len(text.lstrip(" ")) + GAP
    words = _WORD.findall(text.rstrip(" "))
    lines = _fill([len(word) for word in words], width, hang)
    return f"\n{'':{hang}}".join(
        "".join(words[line]).lstrip(" " if line.start else "") for line in lines
    )


def fold_row(cells: Sequence[str], widths: Sequence[int], width: int | None, indent: int) -> str:
    """Joins padded cells, on as many lines as they need. All rows break at the same columns."""
    hang = indent + 2 * GAP
    sizes = [each + GAP for each in widths]
    spans = [slice(None)] if width is None else _fill(sizes, width - indent + GAP, 2 * GAP)
    first, *rest = ((" " * GAP).join(cells[span]).rstrip() for span in spans)
    return "\n".join([" " * indent + first, *(" " * hang + line for line in rest if line)])


def is_rigid(column: Iterable[str]) -> bool:
    """Says whether a column must stay whole, as ids and times do. Sentences and JSON may wrap."""
    return not any(
        " " in text or text.startswith(("[", "{", '"')) or len(text) > WIDEST_COLUMN
        for text in column
    )


def narrowest(column: Sequence[str]) -> int:
    longest = max(map(len, column))
    return longest if is_rigid(column) else min(longest, _NARROWEST_TEXT)


def _fill(sizes: Sequence[int], width: int, hang: int) -> Iterator[slice]:
    start = used = 0
    for place, size in enumerate(sizes):
        if used + size > width and place > start:
            yield slice(start, place)
            start, used = place, hang
        used += size
    yield slice(start, None)


@contextmanager
def progress_bar(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Shows a bar on standard error, and yields a function to call with each amount of work.

    Print after the block, and not in it.
    """
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        # Rich would send what is meant for a pipe to the terminal.
        redirect_stdout=False,
    ) as shown:
        task = shown.add_task(label, total=total)
        yield lambda amount: shown.advance(task, amount)
