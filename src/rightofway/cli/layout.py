"""Fitting lines and rows to a terminal. Output that is piped is never broken."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

GAP = 2
# One long cell must not push every later row out.
WIDEST_COLUMN = 48
_NARROWEST_TEXT = 16
# A word, and the space before it. What is in backticks is one word, so that it can be copied.
_WORD = re.compile(r" *(?:`[^`]{1,200}`|[^ ])+")


def columns(stream: TextIO) -> int | None:
    return shutil.get_terminal_size().columns if stream.isatty() else None


def wrap(text: str, width: int | None) -> str:
    """Breaks between words. Later lines hang, so that callers' text cannot pass for a new line."""
    if width is None or len(text) <= width:
        return text
    hang = len(text) - len(text.lstrip(" ")) + GAP
    words = _WORD.findall(text.rstrip(" "))
    lines = _fill([len(word) for word in words], width, hang)
    return f"\n{'':{hang}}".join(
        "".join(words[line]).lstrip(" " if line.start else "") for line in lines
    )


def fold_row(cells: Sequence[str], widths: Sequence[int], width: int | None, indent: int) -> str:
    """Padded cells, on as many lines as `widths` need. Every row breaks at the same columns."""
    hang = indent + 2 * GAP
    sizes = [each + GAP for each in widths]
    spans = [slice(None)] if width is None else _fill(sizes, width - indent + GAP, 2 * GAP)
    first, *rest = ((" " * GAP).join(cells[span]).rstrip() for span in spans)
    return "\n".join([" " * indent + first, *(" " * hang + line for line in rest if line)])


def is_rigid(column: Iterable[str]) -> bool:
    """Ids and times are never split. Sentences and JSON give way."""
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
