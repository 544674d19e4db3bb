"""What a tool call would do to the files, as far as its text tells."""

from __future__ import annotations

import os

_PATCH_HEADERS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")


class Effects:
    """Paths are absolute, and as they were written."""

    def __init__(self) -> None:
        # Files that it writes, and so claims.
        self.edits: list[str] = []
        # Paths and patterns that it deletes or overwrites wholesale, each with the command.
        self.removals: list[tuple[str, str]] = []
        # Paths that git puts back or sets aside, each with the command.
        self.rewrites: list[tuple[str, str]] = []
        # Folders whose whole worktree git rewrites, each with the command.
        self.sweeps: list[tuple[str, str]] = []
        # Folders in which it deletes ignored files, as a store's are, each with the command.
        self.purges: list[tuple[str, str]] = []
        # Folders in which it commits.
        self.commits: list[str] = []
        # The arguments of each `rightofway` command that it runs, with the folder.
        self.own_commands: list[tuple[str, list[str]]] = []

    def patch(self, text: str, folder: str) -> None:
        """Adds the files of a patch in Codex's format."""
        for line in text.split("\n"):
            if line.strip().startswith(_PATCH_HEADERS):
                self.edits.append(os.path.join(folder, line.partition(":")[2].strip()))
