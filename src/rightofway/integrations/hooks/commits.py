"""The pre-commit check: nobody commits a file that someone else holds."""

from __future__ import annotations

import os
import time
from contextlib import closing
from pathlib import Path

from rightofway.api import locate
from rightofway.integrations.hooks import places
from rightofway.integrations.hooks.places import Tree
from rightofway.integrations.hooks.programs import PROGRAMS
from rightofway.integrations.hooks.wording import Blocked, describe
from rightofway.values.errors import InvalidValueError

# Where a shell's environment says which conversation runs it.
_CONVERSATION_VARIABLES = (
    "RIGHTOFWAY_INSTANCE",
    *filter(None, (program.shell_variable for program in PROGRAMS.values())),
)
_NOTE = "rightofway-committer"
# Long enough for `make test && git commit`.
_NOTE_SECONDS = 600


def run_git(folder: Path, *args: str, allowed: int = 0) -> str:
    """What git prints. `allowed` is an exit status that is no failure."""
    import subprocess

    ran = subprocess.run(["git", *args], cwd=folder, capture_output=True)
    if ran.returncode not in (0, allowed):
        fault = os.fsdecode(ran.stderr).strip().removeprefix("fatal: ").rstrip(".")
        raise InvalidValueError(f"git failed in {folder}: {fault}.")
    return os.fsdecode(ran.stdout).removesuffix("\n")


def announce(tree: Tree, conversation: str, commits: int) -> None:
    """Leaves word of who is about to commit, since not every program tells its shell."""
    if (note := _note(Path(tree.worktree))) is not None:
        note.write_text(f"{conversation}\n" * commits, encoding="utf-8")


def _note(worktree: Path) -> Path | None:
    marker = worktree / ".git"
    if marker.is_file():
        marker = worktree / marker.read_text(encoding="utf-8").removeprefix("gitdir:").strip()
    return marker / _NOTE if marker.is_dir() else None


def _committers(worktree: Path) -> set[str]:
    """The conversations that this commit speaks for. A person's speaks for none."""
    found = {os.environ[name] for name in _CONVERSATION_VARIABLES if os.environ.get(name)}
    note = _note(worktree)
    if note is not None and note.exists():
        lines = note.read_text(encoding="utf-8").splitlines()
        is_fresh = time.time() - note.stat().st_mtime < _NOTE_SECONDS
        found.update(lines[:1] if is_fresh else ())
        if is_fresh and lines[1:]:
            note.write_text("\n".join(lines[1:]), encoding="utf-8")
        else:
            note.unlink(missing_ok=True)
    return found


def check(worktree: Path) -> None:
    """Raises `Blocked`."""
    fields = run_git(worktree, "diff", "--cached", "--name-status", "--no-renames", "-z")
    listed = fields.split("\0")
    staged: dict[Path, dict[Path, str]] = {}
    for status, name in zip(listed[0::2], listed[1::2], strict=False):
        staged.setdefault((worktree / name).parent, {})[worktree / name] = status
    by_root: dict[Path, tuple[Tree, dict[Path, str]]] = {}
    for folder, changes in staged.items():
        if (tree := places.tree_of(folder)) is not None:
            by_root.setdefault(tree.root, (tree, {}))[1].update(changes)
    committers = _committers(worktree)
    for tree, changes in by_root.values():
        _check_tree(tree, changes, committers)


def _check_tree(tree: Tree, changes: dict[Path, str], committers: set[str]) -> None:

    if committers and changes.get(tree.root / tree.policy.name, "A") != "A":
        raise Blocked(
            "protected",
            f"Only a person may commit a change to {tree.policy.name}. Leave it out with "
            "`git restore --staged`, and tell the user.",
        )
    from rightofway.integrations.hooks.holding import HookClient

    with closing(HookClient(tree)) as desk:
        claims = desk.holding(tree, map(tree.name, changes))
    own_person = None if committers else locate.find_person()
    others = [
        held
        for held in claims
        if committers.isdisjoint((held.get("instance"), held.get("parent")))
        and held.get("person", "") != own_person
    ]
    if others:
        raise Blocked(
            "held",
            f"This commit has files that others are working on. {describe(others)} Leave those out "
            "with `git restore --staged FILE`, or wait until they have finished. A person can "
            "free one with `rightofway release file:FILE`.",
        )
