"""Tells an edit of a draft from a stale copy of it, since both carry the same version.

The store notes each file in which it has seen its present draft. An earlier draft comes back only
from one of those, because someone has then edited that file back.
"""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import NamedTuple

from rightofway.policy import loader
from rightofway.store.base import Reader, Transaction
from rightofway.values.errors import PolicyError


class DraftFile(NamedTuple):
    """A policy's file on some machine, and when it was last saved."""

    file: str
    saved: int


def copy_at(file: str) -> DraftFile | None:
    """Identifies the file on this machine, or gives None for a policy that came from no file."""
    import platform

    try:
        saved = os.stat(file).st_mtime_ns // 1000
    except OSError:
        return None
    # Escaped, since a path need not be valid Unicode.
    return DraftFile(ascii(f"{platform.node()}:{os.path.realpath(file)}"), saved)


def still_holds(file: str, source: str) -> bool:
    """Whether the file still holds the text that this process read from it."""
    try:
        return loader.read_source(Path(file)) == source
    except PolicyError:
        return False


def is_noted(reader: Reader, copy: DraftFile) -> bool:
    return reader.row("SELECT 1 FROM draft_files WHERE file = ?", (copy.file,)) is not None


def predates_the_present(reader: Reader, copy: DraftFile) -> bool:
    """Whether the file was saved before any that holds the present draft."""
    # A time in the future came from a wrong clock, and would hold back every edit until then.
    sql = "SELECT min(saved) FROM draft_files WHERE saved <= ?"
    ((first_saved,),) = reader.rows(sql, (time.time_ns() // 1000,))
    return first_saved is not None and copy.saved < first_saved


def note(tx: Transaction, copy: DraftFile) -> None:
    tx.run("INSERT INTO draft_files (file, saved) VALUES (?, ?) ON CONFLICT DO NOTHING", copy)


def forget_all(tx: Transaction) -> None:
    tx.run("DELETE FROM draft_files")
