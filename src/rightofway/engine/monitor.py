"""Cheap looks at a store and its clock, for code outside a request."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rightofway.engine.core import Engine
from rightofway.engine.session import Session
from rightofway.state import tickets
from rightofway.store import log, schema
from rightofway.store.base import placeholders

_IDS_AT_ONCE = 500


class Vitals(NamedTuple):
    log_entries: int
    open_reviews: int
    policy_version: int


def vitals(engine: Engine) -> Vitals:
    """Reads the store's counts. Raises `StoreError` if it cannot be read, or has moved."""
    with engine.store.reading() as reader:
        reviews, version, store_id, moved_to = reader.rows(
            "SELECT (SELECT count(DISTINCT review) FROM tickets WHERE review IS NOT NULL), "
            "(SELECT max(version) FROM policies), id, successor FROM store"
        )[0]
        schema.check_standing(engine.store, store_id, moved_to)
        return Vitals(log.length(reader), reviews, version)


def statuses(engine: Engine, ids: Sequence[str], since: int | None) -> tuple[int, dict[str, str]]:
    """Returns the log's length and, unless that is still `since`, each request's status."""
    engine.settle()
    found: dict[str, str] = {}
    with engine.store.reading() as reader:
        last = log.length(reader)
        for start in range(0, len(ids) if last != since else 0, _IDS_AT_ONCE):
            some = ids[start : start + _IDS_AT_ONCE]
            among = f"id IN ({placeholders(some)})"
            found.update((each.id, each.status) for each in tickets.where(reader, among, some))
    return last, found


def now(engine: Engine) -> int:
    """Reads the store's time in microseconds. Call this outside any transaction.

    It brings `engine.policy` up to date, and applies no deadline.
    """

    def read(session: Session) -> int:
        session.read_clock()
        return session.now

    return engine.read(read)
