"""A three-way merge of text by line, in bounded time."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

# Lines read and pairs of lines compared, in one diff. It counts work and not time, so that the
# same texts always merge the same way. What is left when it runs out counts as one change, which
# can turn a merge into an overlap but never drops a line.
_MOST_EFFORT = 2_000_000
# A short text gets less, since one update can hold a thousand of them.
_LEAST_EFFORT = 10_000
_EFFORT_PER_LINE = 12
# `difflib` is cubic at worst, so a larger stretch is first cut at the lines that occur once.
_SMALL = 1000


class _Hunk(NamedTuple):
    """The old text's lines from `start` to `end` became the new one's `new_start` to `new_end`."""

    start: int
    end: int
    new_start: int
    new_end: int


def merge_text(base: str, ours: str, theirs: str) -> str | None:
    """Merges both sides' changes. Returns None if they differ on the same or adjacent lines."""
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    old, sides = _lines(base), (_lines(ours), _lines(theirs))
    hunks = sorted((hunk, side) for side in (0, 1) for hunk in _diff(old, sides[side]))
    merged: list[str] = []
    copied = at = 0
    while at < len(hunks):
        start, end = hunks[at][0][:2]
        touching: dict[int, list[_Hunk]] = {}
        while at < len(hunks) and hunks[at][0].start <= end:
            hunk, side = hunks[at]
            touching.setdefault(side, []).append(hunk)
            end, at = max(end, hunk.end), at + 1
        versions = [
            sides[side][
                own[0].new_start - own[0].start + start : own[-1].new_end - own[-1].end + end
            ]
            for side, own in touching.items()
        ]
        if versions[0] != versions[-1]:
            return None
        merged += old[copied:start] + versions[0]
        copied = end
    return "".join(merged + old[copied:])


def _lines(text: str) -> list[str]:
    # `splitlines` would also split at form feeds and Unicode separators.
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + [rest] * bool(rest)


def _diff(old: list[str], new: list[str]) -> list[_Hunk]:
    hunks = []
    effort = min(_LEAST_EFFORT + _EFFORT_PER_LINE * (len(old) + len(new)), _MOST_EFFORT)
    unsettled = [_Hunk(0, len(old), 0, len(new))]
    while unsettled:
        hunk = start, end, new_start, new_end = _trimmed(old, new, unsettled.pop())
        common: list[tuple[int, int, int]] = []
        if start < end and new_start < new_end and effort > 0:
            common, spent = _common(old[start:end], new[new_start:new_end], effort)
            effort -= spent
        if common:
            edges = [(0, 0, 0), *common, (end - start, new_end - new_start, 0)]
            unsettled += [
                _Hunk(start + i + size, start + next_i, new_start + j + size, new_start + next_j)
                for (i, j, size), (next_i, next_j, _) in pairwise(edges)
                if (i + size, j + size) != (next_i, next_j)
            ]
        elif start < end or new_start < new_end:
            hunks.append(hunk)
    return _slid_down(old, new, sorted(hunks))


def _trimmed(old: list[str], new: list[str], hunk: _Hunk) -> _Hunk:
    start, end, new_start, new_end = hunk
    while start < end and new_start < new_end and old[start] == new[new_start]:
        start, new_start = start + 1, new_start + 1
    while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
        end, new_end = end - 1, new_end - 1
    return _Hunk(start, end, new_start, new_end)


def _common(old: list[str], new: list[str], effort: int) -> tuple[list[tuple[int, int, int]], int]:
    """Runs of lines that both have, as (place, new place, length), and the effort that it took."""
    old_counts, new_counts = Counter(old), Counter(new)
    pairs = sum(count * new_counts[line] for line, count in old_counts.items())
    reading = 4 * (len(old) + len(new))
    if pairs + reading > _SMALL:
        once = {line: j for j, line in enumerate(new) if old_counts[line] == 1 == new_counts[line]}
        if once:
            places = [(i, once[line]) for i, line in enumerate(old) if line in once]
            return [(i, j, 1) for i, j in _longest_in_order(places)], reading
    if not 0 < pairs <= effort:
        return [], reading
    return [SequenceMatcher(None, old, new, autojunk=False).find_longest_match()], pairs + reading


def _longest_in_order(places: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs whose second numbers rise, as their first ones do."""
    ends: list[int] = []
    lengths = []
    for _, j in places:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    chosen: list[tuple[int, int]] = []
    for place, length in zip(reversed(places), reversed(lengths), strict=True):
        if length == len(ends) - len(chosen) - 1:
            chosen.append(place)
    return chosen[::-1]


def _slid_down(old: list[str], new: list[str], hunks: list[_Hunk]) -> list[_Hunk]:
    """Puts an insertion or deletion that fits in several places in the last of them.

    Otherwise two sides could make the same change in different places, and it would count twice.
    """
    placed: list[_Hunk] = []
    for at, (start, end, new_start, new_end) in enumerate(hunks):
        if placed and placed[-1].end == start:
            start, _, new_start, _ = placed.pop()
        room = hunks[at + 1].start if at + 1 < len(hunks) else len(old)
        while end < room and (
            (start == end and new[new_start] == new[new_end])
            or (new_start == new_end and old[start] == old[end])
        ):
            start, end, new_start, new_end = start + 1, end + 1, new_start + 1, new_end + 1
        placed.append(_Hunk(start, end, new_start, new_end))
    return placed
