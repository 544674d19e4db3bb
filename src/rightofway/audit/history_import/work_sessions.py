"""Work sessions from a git log: runs of one author's commits with no long gap between them."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from email.utils import parsedate_to_datetime
from itertools import pairwise
from pathlib import Path

from rightofway.protocol.reviews import LATEST_SAMPLES
from rightofway.values.errors import FileError, InvalidValueError, Problem
from rightofway.values.text import listing, quote
from rightofway.values.times import SECOND, format_duration, from_datetime, parse_time

_AUTHORS_LISTED = 10


def log_of(repository: Path) -> str:
    """Returns the authors and dates of `git log`, whatever the user's git settings are."""
    form = "--format=Author: %aN <%aE>%nDate: %at"
    command = ["git", "log", "--no-show-signature", "--no-color", "--encoding=UTF-8", form]
    ran = subprocess.run(
        command, cwd=repository, capture_output=True, encoding="utf-8", errors="replace"
    )
    if ran.returncode:
        why = ran.stderr.strip().partition("\n")[0]
        message = f"git cannot read it ({why}). Name a repository, or a saved `git log`."
        raise FileError([Problem(str(repository), None, message)])
    return ran.stdout


def read_sessions(log: str, file: str, authors: Sequence[str], gap: int) -> list[int]:
    """The lengths of the latest sessions. A lone commit has no length, and is left out."""
    commits = _commits(log, file)
    sessions = []
    for author in _choose(commits, file, authors):
        sessions += _sessions(sorted(commits[author]), gap)
    if not sessions:
        message = (
            f"No two commits are within {format_duration(gap)} of each other, so it shows no "
            "spell of work. Try a longer --gap."
        )
        raise FileError([Problem(file, None, message)])
    return [length for _, length in sorted(sessions)[-LATEST_SAMPLES:]]


def _commits(log: str, file: str) -> dict[str, list[int]]:
    """Each author's times. One who commits from two addresses is one author, by name."""
    commits: dict[str, list[int]] = {}
    by_name: dict[str, str] = {}
    author = ""
    # Not `splitlines`, which would also split inside a commit's message.
    for number, line in enumerate(log.split("\n"), 1):
        label, _, value = line.partition(":")
        if label == "Author":
            author = by_name.setdefault(value.partition("<")[0].strip().casefold(), value.strip())
        elif label in ("Date", "AuthorDate"):
            try:
                commits.setdefault(author, []).append(_time(value.strip()))
            except InvalidValueError as error:
                raise FileError([Problem(file, number, str(error))]) from None
    if not commits:
        message = "It has no `Date:` lines. Save it with `git log --date=iso`, or name the folder."
        raise FileError([Problem(file, None, message)])
    return commits


def _time(text: str) -> int:
    first = text.partition(" ")[0]
    if first.isascii() and first.isdigit() and 9 <= len(first) <= 10:
        return int(first) * SECOND
    try:
        if text[:4].isdigit():
            return parse_time(text.replace(" +", "+").replace(" -", "-"))
        return from_datetime(parsedate_to_datetime(text))
    except (ValueError, TypeError, OverflowError):
        raise InvalidValueError(
            f"{quote(text)} is not a time with an offset. Save the log with `git log --date=iso`."
        ) from None


def _choose(commits: dict[str, list[int]], file: str, wanted: Sequence[str]) -> list[str]:
    """The wanted authors. A name or address must match whole, so "ana" is not Diana."""
    known = sorted(commits, key=lambda author: -len(commits[author]))
    if not wanted and len(known) == 1:
        return known
    matches = {name: [each for each in known if _is(each, name)] for name in wanted}
    if wanted and all(matches.values()):
        return sorted({author for found in matches.values() for author in found})
    missing = [quote(name) for name, found in matches.items() if not found]
    fault = f"It has no commits by {listing(missing)}" if missing else "It has several authors"
    some = listing(map(quote, known[:_AUTHORS_LISTED]), "or")
    message = f"{fault}. Say whose work counts with --author: the name or address in {some}."
    raise FileError([Problem(file, None, message)])


def _is(author: str, wanted: str) -> bool:
    name, _, address = author.casefold().rstrip(">").partition("<")
    return wanted.casefold() in (name.strip(), address, author.casefold())


def _sessions(times: Sequence[int], gap: int) -> list[tuple[int, int]]:
    """The start and the length of each session."""
    breaks = [(before, after) for before, after in pairwise(times) if after - before > gap]
    starts = [times[0], *(after for _, after in breaks)]
    ends = [*(before for before, _ in breaks), times[-1]]
    return [(start, end - start) for start, end in zip(starts, ends, strict=True) if end > start]
