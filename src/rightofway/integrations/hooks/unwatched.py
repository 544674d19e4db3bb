"""Finds the changes that `git status` leaves out: in skip-worktree and assume-unchanged files."""

from __future__ import annotations

import hashlib
import json
import os
import re

from rightofway.integrations.hooks import git, versions
from rightofway.integrations.hooks.work_db import WorkDb

MOST_FILES = 1000
_SHA1_DIGITS = 40


def changed(db: WorkDb, worktree: str) -> dict[str, str]:
    """Each such file that differs from the index, in the form of `git.uncommitted`."""
    found = {}
    for name, blob in _marked(db, worktree):
        path = f"{worktree}/{name}"
        if (content := versions.look(path).content) is not None:
            kind = "sha1" if len(blob) == _SHA1_DIGITS else "sha256"
            if hashlib.new(kind, b"blob %d\0%b" % (len(content), content)).hexdigest() != blob:
                found[path] = " M"
    return found


def _marked(db: WorkDb, worktree: str) -> list[list[str]]:
    """The name and the blob of each marked file. Git is asked only when the index has changed."""
    folder = git.own_folder(worktree)
    stamp = versions.look(f"{folder}/index", room=-1).stamp
    known = db.first("SELECT marked FROM indexes WHERE worktree = ? AND stamp = ?", worktree, stamp)
    if known is not None:
        return list(json.loads(known.marked))
    # A sparse checkout marks every file that it leaves out, and unmarks one that turns up.
    tags = "a-z" if os.path.exists(f"{folder}/info/sparse-checkout") else "a-zS"
    listed = "\0" + git.ask_git(worktree, "ls-files", "-z", "-v", "--stage")
    entries = re.findall(rf"\0[{tags}] \d+ (\w+) \d\t([^\0]+)", listed)
    marked = [[name, blob] for blob, name in entries[:MOST_FILES]]
    db.run("REPLACE INTO indexes VALUES (?, ?, ?)", worktree, stamp, json.dumps(marked))
    return marked
