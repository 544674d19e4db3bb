"""How git's worktrees belong together. It reads git's files, since a hook cannot wait for git."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

# Git keeps no way back from a `--separate-git-dir` folder to its main worktree. This file does.
_MAIN_NOTE = "rightofway-main"


class Checkout:
    """One worktree, and the git folder that it shares with the others."""

    def __init__(self, root: Path) -> None:
        self.root = root
        marker = root / ".git"
        own = marker if marker.is_dir() else _named_in(marker, root) or marker
        shared = _named_in(own / "commondir", own)
        self.is_linked = shared is not None
        self.git_folder = shared or own

    @property
    def main(self) -> Path:
        """The main worktree. Where none is known, as in a bare repository, `holder` stands in."""
        if not self.is_linked:
            return self.root
        return self._configured_main() or self._noted_main() or self.holder

    @property
    def holder(self) -> Path:
        """The folder that has `.git` in it, or else the git folder itself."""
        return self.git_folder.parent if self.git_folder.name == ".git" else self.git_folder

    @property
    def is_bare(self) -> bool:
        return self._setting("bare") == "true"

    def linked_roots(self) -> list[Path]:
        notes = sorted(self.git_folder.glob("worktrees/*/gitdir"))
        return [marker.parent for note in notes if (marker := _named_in(note, note.parent))]

    def note_main(self) -> None:
        """Lets the linked worktrees find this one, if it is the main one and git cannot tell."""
        if self.is_linked or self.holder == self.root:
            return
        if self._configured_main() or self._noted_main() or self.is_bare:
            return
        # Without the note, a linked worktree finds no store and says so.
        with suppress(OSError):
            (self.git_folder / _MAIN_NOTE).write_bytes(os.fsencode(self.root) + b"\n")

    def _configured_main(self) -> Path | None:
        """A submodule's git folder names its worktree."""
        named = self._setting("worktree")
        return self._if_main((self.git_folder / named).resolve() if named else None)

    def _noted_main(self) -> Path | None:
        return self._if_main(_named_in(self.git_folder / _MAIN_NOTE, self.git_folder))

    def _if_main(self, root: Path | None) -> Path | None:
        """It may have been moved or deleted since it was written down."""
        return root if root and _named_in(root / ".git", root) == self.git_folder else None

    def _setting(self, name: str) -> str | None:
        """A setting of `core`, spelt as git writes it."""
        for file in ("config.worktree", "config"):
            text = _read(self.git_folder / file)
            if found := re.search(rf'(?m)^\s*{name} = "?(.*?)"?\r?$', text):
                return re.sub(r"\\(.)", r"\1", found[1])
        return None


def checkout_of(path: Path) -> Checkout | None:
    """The worktree that holds a path, which has no links in it."""
    return next((Checkout(root) for root in path.parents if (root / ".git").exists()), None)


def _named_in(file: Path, base: Path) -> Path | None:
    named = _read(file).removeprefix("gitdir:").strip()
    return (base / named).resolve() if named else None


def _read(file: Path) -> str:
    return os.fsdecode(file.read_bytes()) if file.is_file() else ""
