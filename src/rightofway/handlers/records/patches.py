"""Patches: a long text, written as pieces of an earlier one and what is new between them."""

from __future__ import annotations

import re

from rightofway.values.json_values import to_json

# Each item is new text, or the [start, end] of characters to copy from the earlier text.
Patch = list[str | list[int]]

# A shorter text is not worth a patch.
LONG_CHARS = 256
# A shorter piece takes less room than its two numbers.
_COPY_CHARS = 16
# In JSON text, these end an item, a line or a sentence.
_PIECE_END = re.compile(r"(?<=,)|(?<=\\n)|(?<=\. )")


def make(old: str, new: str) -> Patch | None:
    """The patch from `old` to `new`, in linear time. None if it would not halve the size."""
    start = _shared_length(old, new)
    tail = _shared_length(old[start:][::-1], new[start:][::-1])
    places: dict[str, int] = {}
    at = start
    for piece in _PIECE_END.split(old[start : len(old) - tail]):
        places.setdefault(piece, at)
        at += len(piece)

    steps: Patch = [[0, start]]
    for piece in filter(None, _PIECE_END.split(new[start : len(new) - tail])):
        last = steps[-1]
        if isinstance(last, list) and old.startswith(piece, last[1]):
            last[1] += len(piece)
        elif piece in places:
            steps.append([places[piece], places[piece] + len(piece)])
        else:
            steps.append(piece)
    steps.append([len(old) - tail, len(old)])
    patch = _tidy(old, steps)
    return patch if 2 * len(to_json(patch)) < len(new) else None


def apply(old: str, patch: Patch) -> str:
    return "".join(step if isinstance(step, str) else old[step[0] : step[1]] for step in patch)


def _shared_length(left: str, right: str) -> int:
    """The length of the common prefix. Bisecting leaves the comparing of characters to C."""
    low, high = 0, min(len(left), len(right))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if left[low:middle] == right[low:middle] else (low, middle - 1)
    return low


def _tidy(old: str, steps: Patch) -> Patch:
    """Spells out the short copies, and joins neighbouring texts."""
    patch: Patch = []
    texts: Patch = []
    for step in steps:
        if isinstance(step, str) or step[1] - step[0] < _COPY_CHARS:
            texts.append(step)
        else:
            patch += [apply(old, texts), step]
            texts = []
    return [step for step in (*patch, apply(old, texts)) if step]
