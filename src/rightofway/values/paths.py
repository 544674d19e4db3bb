"""Decides whether two claimed paths collide. Each has been through `names.normalise_path`.

A name covers the paths that it matches, and all that is below them. Nothing here backtracks: the
worst case is the product of the two names' lengths.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile

from rightofway.values.names import is_glob, matches

_ANY_FOLDERS = "**"
_Fits = Callable[[str, str], bool]


def literal_parts(name: str) -> list[str]:
    """The parts before the first wildcard. Two names collide only if one's begin the other's."""
    return list(takewhile(lambda part: not is_glob(part), _parts(name)))


def collide(first: str, second: str) -> bool:
    """Whether some path could match both names, whether it exists or not."""
    return _meet(_reach(first, second), _reach(second, first), _ANY_FOLDERS, _parts_meet)


def covers(wide: str, narrow: str) -> bool:
    """Whether `narrow` plainly lies within `wide`. Of two patterns it may wrongly say no."""
    folder = wide.rstrip("/").removesuffix("/**")
    if folder == _ANY_FOLDERS or f"{narrow}/".startswith(f"{folder}/"):
        return True
    if is_glob(narrow):
        return False
    return _meet(_reach(wide, narrow), _parts(narrow), _ANY_FOLDERS, _parts_meet)


def _parts(name: str) -> list[str]:
    return name.rstrip("/").split("/")


def _reach(name: str, other: str) -> list[str]:
    """The name's parts, with all that is below it unless it counts as a file against `other`."""
    parts = _parts(name)
    stem, _, extension = parts[-1].rpartition(".")
    looks_like_file = bool(stem and extension) and not name.endswith("/")
    # `v1.2/**/*.md` says itself that `v1.2` is a folder.
    is_file = looks_like_file and _ANY_FOLDERS in _parts(other) and not other.startswith(f"{name}/")
    return parts if is_file else [*parts, _ANY_FOLDERS]


def _parts_meet(first: str, second: str) -> bool:
    if not is_glob(first):
        return matches(first, second)
    if not is_glob(second):
        return matches(second, first)
    return _meet(first, second, "*", lambda one, other: one == other or "?" in (one, other))


def _meet(first: Sequence[str], second: Sequence[str], star: str, fits: _Fits) -> bool:
    """Whether two patterns match some one sequence. `star` stands for any run of items."""
    if star not in first:
        first, second = second, first
    if star not in first:
        return len(first) == len(second) and all(map(fits, first, second))
    runs = _runs(first, star)
    if star not in second:
        return _spans(runs, second, fits)
    # Each side's stars can swallow the other's middle, so only the two ends can disagree.
    others = _runs(second, star)
    ends = reversed(runs[-1]), reversed(others[-1])
    return all(map(fits, runs[0], others[0])) and all(map(fits, *ends))


def _runs(pattern: Sequence[str], star: str) -> list[list[str]]:
    runs: list[list[str]] = [[]]
    for item in pattern:
        if item == star:
            runs.append([])
        else:
            runs[-1].append(item)
    return runs


def _spans(runs: list[list[str]], items: Sequence[str], fits: _Fits) -> bool:
    """Whether the runs fit `items` in order, the first at its start and the last at its end."""
    head, *middle, tail = runs
    at, stop = len(head), len(items) - len(tail)
    if at > stop or not (all(map(fits, head, items)) and all(map(fits, tail, items[stop:]))):
        return False
    for run in middle:
        # The earliest fit leaves the most room for the rest.
        while at + len(run) <= stop and not all(map(fits, run, items[at : at + len(run)])):
            at += 1
        at += len(run)
    return at <= stop
