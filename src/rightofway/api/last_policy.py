"""Remembers on this machine that a store's policy observes, for a process that starts in an outage.

The note holds a digest of the policy that was last read from the store. It counts only beside a
policy file with that very text, so an edit of the file never lets work go on by itself.
"""

from __future__ import annotations

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from rightofway.policy.model import Policy


def _digest(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()


def _note_for(location: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    place = location if "://" in location else os.path.abspath(location)
    return Path(cache, "rightofway", f"observed-{_digest(place)[:32]}")


def _read(location: str) -> list[str]:
    try:
        return _note_for(location).read_text(errors="replace").split()
    except OSError:
        return []


def note(location: str, policy: Policy, store_id: str) -> None:
    """Notes the store's policy. If that fails, a later outage stops the work, which is safe."""
    path = _note_for(location)
    with suppress(OSError):
        if not policy.observes_anything:
            path.unlink()
        elif _read(location) != (words := [_digest(policy.source), store_id]):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            path.write_text(" ".join(words))


def observing_store_id(location: str, source: str) -> str | None:
    """The store's id, if `source` is the policy last read from it, and observes."""
    words = _read(location)
    return words[1] if len(words) == 2 and words[0] == _digest(source) else None
