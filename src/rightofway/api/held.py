"""Loads a policy for a door that does not open its store, and honours what that store holds."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import closing
from os import PathLike
from pathlib import Path

from rightofway.api import locate
from rightofway.policy import loading
from rightofway.policy.model import Policy
from rightofway.values.errors import PolicyError, StoreError


def load(
    path: Path, store: str | PathLike[str] | None = None, *, tolerated: Collection[str] = ()
) -> Policy:
    """Looks in the store only if the file does not load by itself. Raises `PolicyError`."""
    source = loading.read_source(path)
    try:
        return loading.parse(source, str(path), tolerated=tolerated)
    except PolicyError as refusal:
        from rightofway.engine import adoption
        from rightofway.store import open_store

        try:
            with closing(open_store(locate.find_store(path, store), create=False)) as opened:
                return adoption.read(opened, source, str(path), tolerated)
        except StoreError:
            raise refusal from None
