"""Finds the lines that two worktrees have both changed, where git could not merge them.

Each side is a worktree's files as they are now, so its unmerged commits and its uncommitted
changes count alike. Git merges the two in a scratch folder. No ref or index is touched.
"""

from __future__ import annotations

import os
import subprocess
import zlib
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from rightofway.api.locate import Checkout
from rightofway.integrations.hooks import git
from rightofway.values.errors import InvalidValueError

# The hook compares this many of the files that one command changed.
MOST_FILES = 200
MOST_WARNINGS = 5
# Only this much of a file is compared. A larger one conflicts as a whole, as a binary file does.
MOST_BYTES = 8 * 2**20
# No line of a real file starts with a conflict marker this long.
_MARKER_SIZE = 61
# These two files are in each worktree's own git folder.
_BASES, _TOLD = "rightofway-bases", "rightofway-overlaps"
_MOST_TOLD = 1000


class Worktree(NamedTuple):
    folder: str
    head: str
    branch: str | None

    def __str__(self) -> str:
        return f"{self.folder} (branch {self.branch})" if self.branch else self.folder


class LineConflict(NamedTuple):
    name: str
    ours: Worktree
    theirs: Worktree
    # The first and last line of each conflict, in our file. Empty if the whole file conflicts.
    lines: list[tuple[int, int]]
    # The checksum changes when the text in conflict does, and not when other lines move it.
    checksum: int

    @property
    def place(self) -> str:
        spans = [str(first) if first == last else f"{first}-{last}" for first, last in self.lines]
        return f"{self.name}:{','.join(spans[:10])}" if spans else self.name


def warnings(worktree: str, names: list[str]) -> list[str]:
    """Describes the overlaps in files that have just changed. Each one is described once."""
    worktrees = _worktrees(worktree)
    ours = next((each for each in worktrees if each.folder == os.path.realpath(worktree)), None)
    if ours is None:
        return []
    pairs = [(ours, theirs) for theirs in worktrees if theirs is not ours]
    found = _overlaps(dict.fromkeys(pairs, names[:MOST_FILES]), _remembered_bases(ours, pairs))
    new = _untold(ours, list(found))
    told = [
        f"{overlap.place} is also changed in the worktree {overlap.theirs}, and git could not "
        "merge the two."
        for overlap in new[:MOST_WARNINGS]
    ]
    advice = "Look at that change before you go on. `rightofway work conflicts` lists them all."
    return [*told, advice] if told else []


def everywhere(folder: str) -> list[LineConflict]:
    """Lists the overlaps between every two worktrees. Ours is the folder's own, where it is one."""
    here = os.path.realpath(_text(folder, "rev-parse", "--show-toplevel"))
    worktrees = sorted(_worktrees(folder), key=lambda each: each.folder != here)
    bases = _bases(combinations(worktrees, 2), {})
    sides = {(side, base) for pair, base in bases.items() for side in pair}
    changed = {(side, base): _changed(here, side, base) for side, base in sides}
    names = {
        (ours, theirs): sorted(changed[ours, base] & changed[theirs, base])
        for (ours, theirs), base in bases.items()
        if os.path.isdir(ours.folder)
    }
    return list(_overlaps(names, bases))


Pair = tuple[Worktree, Worktree]


def _git(folder: str, *args: str, given: bytes = b"", allowed: int = 0, **variables: str) -> bytes:
    """Returns what git prints. Exit statuses up to `allowed` are no failure."""
    ran = subprocess.run(
        ["git", *args], cwd=folder, input=given, capture_output=True, env=os.environ | variables
    )
    if not 0 <= ran.returncode <= allowed:
        raise InvalidValueError(f"git failed in {folder}: {os.fsdecode(ran.stderr).strip()}")
    return ran.stdout


def _text(folder: str, *args: str, allowed: int = 0) -> str:
    return os.fsdecode(_git(folder, *args, allowed=allowed)).removesuffix("\n")


def _worktrees(folder: str) -> list[Worktree]:
    found = []
    for block in _text(folder, "worktree", "list", "--porcelain").split("\n\n"):
        fields = dict(line.partition(" ")[::2] for line in block.split("\n"))
        # A bare repository has no HEAD here, and a branch with no commit has zeros.
        if fields.get("HEAD", "").strip("0"):
            branch = fields.get("branch", "").removeprefix("refs/heads/") or None
            found.append(Worktree(os.path.realpath(fields["worktree"]), fields["HEAD"], branch))
    if found and not os.path.exists(os.path.join(found[0].folder, ".git")):
        # For a submodule or a separate git folder, git lists that folder as the main worktree.
        root = Path(_text(folder, "rev-parse", "--show-toplevel"))
        if (checkout := Checkout(root)).git_folder == Path(found[0].folder):
            found[0] = found[0]._replace(folder=str(checkout.main))
    return found


def _own_git_folder(worktree: Worktree) -> Path:
    return Path(git.own_folder(worktree.folder))


def _bases(pairs: Iterable[Pair], known: dict[str, str]) -> dict[Pair, str]:
    """Finds the commit that each pair would be merged from. Unrelated histories have none.

    `known` maps commits, joined by spaces, to their base. It is left with those of these pairs.
    """
    bases, earlier = {}, known.copy()
    known.clear()
    for ours, theirs in pairs:
        # What a merge in progress brings in is already a part of our side.
        merging = git.read_text(str(_own_git_folder(ours) / "MERGE_HEAD")).split()
        heads = " ".join([theirs.head, ours.head, *merging])
        if heads not in earlier and os.path.isdir(ours.folder):
            earlier[heads] = _text(ours.folder, "merge-base", *heads.split(), allowed=1)
        if earlier.get(heads):
            bases[ours, theirs] = known[heads] = earlier[heads]
    return bases


def _remembered_bases(ours: Worktree, pairs: list[Pair]) -> dict[Pair, str]:
    """Spares an edit one run of git for each worktree, until either side commits."""
    record = _own_git_folder(ours) / _BASES
    text = git.read_text(str(record))
    known = dict(line.partition(":")[::2] for line in text.split("\n")[:-1])
    bases = _bases(pairs, known)
    if (new := "".join(f"{heads}:{base}\n" for heads, base in known.items())) != text:
        record.write_text(new)
    return bases


def _changed(here: str, side: Worktree, base: str) -> set[str]:
    diff = ("--no-optional-locks", "diff", "--name-only", "--no-renames", "-z", base)
    if not os.path.isdir(side.folder):
        return set(_text(here, *diff, side.head).split("\0")[:-1])
    # Unlike `diff`, `diff-index` never refreshes the index. It may list a file that is unchanged.
    listed = _text(side.folder, "diff-index", "--name-only", "-z", base)
    listed += _text(side.folder, "ls-files", "--others", "--exclude-standard", "-z")
    return set(listed.split("\0")[:-1])


def _overlaps(names: dict[Pair, list[str]], bases: dict[Pair, str]) -> Iterator[LineConflict]:
    wanted = [(pair, name) for pair in names if pair in bases for name in names[pair]]
    if not wanted:
        return
    files = _Files(wanted[0][0][0].folder)
    files.fetch(f"{bases[pair]}:{name}" for pair, name in wanted)
    for (ours, theirs), name in wanted:
        if overlap := _compare(files, name, ours, theirs, bases[ours, theirs]):
            yield overlap


class _Files:
    """Reads files from commits and from worktrees. None stands for a file that is not there."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._blobs: dict[str, bytes | None] = {}
        self._renames: dict[tuple[Worktree, str], dict[str, str]] = {}

    def fetch(self, revisions: Iterable[str]) -> None:
        wanted = [each for each in set(revisions) - set(self._blobs) if "\n" not in each]
        if not wanted:
            return
        asked = os.fsencode("".join(f"{each}\n" for each in wanted))
        printed, start = _git(self._folder, "cat-file", "--batch", given=asked), 0
        for revision in wanted:
            end = printed.index(b"\n", start)
            *_, kind, size = printed[start:end].split()
            start, self._blobs[revision] = end + 1, None
            if size.isdigit():
                if kind == b"blob":
                    self._blobs[revision] = printed[start : start + min(int(size), MOST_BYTES)]
                start += int(size) + 1

    def committed(self, commit: str, name: str) -> bytes | None:
        self.fetch([f"{commit}:{name}"])
        return self._blobs.get(f"{commit}:{name}")

    def current(self, side: Worktree, name: str) -> bytes | None:
        path = os.path.join(side.folder, name)
        if os.path.islink(path):
            return os.fsencode(os.readlink(path))
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(MOST_BYTES)
        is_left_out = not os.path.isdir(side.folder) or _text(
            side.folder, "--literal-pathspecs", "ls-files", "-t", "--", name
        ).startswith("S")
        # A deleted worktree, or a sparse one, still has the file on its branch.
        return self.committed(side.head, name) if is_left_out else None

    def renames(self, side: Worktree, base: str) -> dict[str, str]:
        """Maps each renamed file's old name to its new one, whether or not the move is staged."""
        if (side, base) not in self._renames:
            fields = os.fsdecode(self._list_renames(side, base)).split("\0")
            self._renames[side, base] = dict(zip(fields[1::3], fields[2::3], strict=False))
        return self._renames[side, base]

    def _list_renames(self, side: Worktree, base: str) -> bytes:
        import shutil
        import tempfile

        options = ("-M", "--diff-filter=R", "--name-status", "-z", base)
        if not os.path.isdir(side.folder):
            return _git(self._folder, "diff-tree", "-r", *options, side.head)
        with tempfile.TemporaryDirectory() as scratch:
            index = shutil.copy2(_own_git_folder(side) / "index", scratch)
            add = ("add", "--intent-to-add", "--ignore-removal", "--ignore-errors", ".")
            _git(side.folder, *add, allowed=1, GIT_INDEX_FILE=index)
            return _git(side.folder, "diff-index", *options, GIT_INDEX_FILE=index)


def _compare(
    files: _Files, name: str, ours: Worktree, theirs: Worktree, base: str
) -> LineConflict | None:
    old = files.committed(base, name)
    if old is None and not os.path.lexists(os.path.join(theirs.folder, name)):
        if os.path.isdir(theirs.folder):
            return None
    mine, other = (_like(old, files.current(side, name)) for side in (ours, theirs))
    if old in (mine, other) or (mine == other and mine is not None):
        return None
    if mine is None or other is None:
        # Git follows a renamed file, and merges the changes under its new name.
        sides = ((ours, mine), (theirs, other))
        moved = [name if x is not None else files.renames(s, base).get(name) for s, x in sides]
        if not any(moved):
            return None
        if moved[0] is None or moved[1] is None or (name not in moved and moved[0] != moved[1]):
            return LineConflict(name, ours, theirs, [], 0)
        name = moved[0]
        mine = _like(old, files.current(ours, name)) or b""
        other = _like(old, files.current(theirs, moved[1])) or b""
        if old in (mine, other) or mine == other:
            return None
    if any(b"\0" in text[:8000] or len(text) == MOST_BYTES for text in (mine, old or b"", other)):
        lines: list[tuple[int, int]] = []
        checksum = zlib.crc32(mine + other)
    else:
        lines, checksum = _conflicts(mine, old or b"", other)
        if not lines:
            return None
    return (
        None if _needs_no_merge(ours, name) else LineConflict(name, ours, theirs, lines, checksum)
    )


def _like(old: bytes | None, text: bytes | None) -> bytes | None:
    """Takes off the carriage returns that git adds in a checkout, and takes off in a commit."""
    return text.replace(b"\r\n", b"\n") if text and old and b"\r\n" not in old else text


def _conflicts(mine: bytes, old: bytes, other: bytes) -> tuple[list[tuple[int, int]], int]:
    import tempfile

    with tempfile.TemporaryDirectory() as scratch:
        for name, text in (("ours", mine), ("base", old), ("theirs", other)):
            Path(scratch, name).write_bytes(text)
        style = ("-c", "merge.conflictStyle=merge")
        merge = ("merge-file", "-p", f"--marker-size={_MARKER_SIZE}", "ours", "base", "theirs")
        merged = _git(scratch, *style, *merge, allowed=127)
    return _read_markers(merged.split(b"\n"), mine.split(b"\n"))


def _read_markers(merged: list[bytes], mine: list[bytes]) -> tuple[list[tuple[int, int]], int]:
    """Numbers the conflicts by our file, whose lines the other side's clean changes have moved."""
    opening, middle, closing = (sign * _MARKER_SIZE for sign in (b"<", b"=", b">"))
    spans, checksum, part = [], 0, None
    # The merged text with our side of each conflict.
    kept: list[bytes] = []
    for line in merged:
        if line.startswith((opening, middle, closing)):
            part = line[:1]
            if part == b"<":
                spans.append((len(kept), len(kept)))
            elif part == b"=":
                spans[-1] = (spans[-1][0], len(kept))
            continue
        if part in (b"<", b"="):
            checksum = zlib.crc32(line, checksum)
        if part != b"=":
            kept.append(line)
    return [_locate(kept, start, end, mine) for start, end in spans[:10]], checksum


def _locate(kept: list[bytes], start: int, end: int, mine: list[bytes]) -> tuple[int, int]:
    """Finds a conflict in our file by its text. Git leaves a common line on each side of one."""
    before = min(start, 1)
    block = kept[start - before : end + 1]
    found = (n for n, x in enumerate(mine) if x == block[0] and mine[n : n + len(block)] == block)
    first = min((n + before for n in found), key=lambda n: abs(n - start), default=start)
    return first + 1, first + max(end - start, 1)


def _needs_no_merge(ours: Worktree, name: str) -> bool:
    """An ignored file is never merged, and git merges a `merge=union` file without conflicts."""
    if _text(ours.folder, "check-attr", "merge", "--", name).endswith(": union"):
        return True
    return bool(_text(ours.folder, "check-ignore", "--", f"./{name}", allowed=1))


def _untold(ours: Worktree, overlaps: list[LineConflict]) -> list[LineConflict]:
    if not overlaps:
        return []
    record = _own_git_folder(ours) / _TOLD
    told = record.read_text().split() if record.exists() else []
    marks = [
        str(zlib.crc32(os.fsencode(f"{each.name}\0{each.theirs.folder}"), each.checksum))
        for each in overlaps
    ]
    new = {mark: each for mark, each in zip(marks, overlaps, strict=True) if mark not in told}
    record.write_text("\n".join([*told, *new][-_MOST_TOLD:]))
    return list(new.values())
