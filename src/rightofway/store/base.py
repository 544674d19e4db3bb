"""What every back end provides, and the order in which locks are taken.

SQL above this layer is written once, with `?` placeholders, in what SQLite and PostgreSQL share.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import msgspec

from rightofway.store.log import Draft
from rightofway.store.timekeeping import Reading

Row = tuple[Any, ...]

# Locks are taken in tiers, and by name within one, so no two transactions wait on each other.
Lock = tuple[int, str]
WORLD, KEY, RESOURCE, ACCOUNT, THRESHOLD, LOG = range(6)
# Every transaction shares the world. One that names it has it to itself, and needs no other lock.
WHOLE_WORLD: Lock = (WORLD, "")
# Taken last, by `append`.
LOG_HEAD: Lock = (LOG, "")
# The longest wait for a lock.
LOCK_SECONDS = 30.0


class OutOfOrder(Exception):  # noqa: N818 - a signal to the engine, not a fault
    """A lock was needed after a later one. Roll back, and start again with all of `locks`."""

    def __init__(self, locks: Iterable[Lock]) -> None:
        self.locks = frozenset(locks)


class Head(msgspec.Struct):
    """Where the store stands, read in one statement after the locks."""

    # The store's clock, never behind the last logged time.
    now: int
    # Grows with each policy adopted. None before the first.
    policy_revision: int | None
    # The earliest deadline of any request.
    due: int | None
    # Whether there is any instruction, and any claim. In many stores there never is.
    instructed: bool
    claimed: bool
    # What `now` was worked out from.
    reading: Reading
    # The clock has stepped, which the engine must deal with first. Never so on a store that moved.
    has_stepped: bool


HEAD_COLUMNS = (
    "(SELECT revision FROM policies ORDER BY revision DESC LIMIT 1), "
    "(SELECT due FROM tickets WHERE due IS NOT NULL ORDER BY due LIMIT 1), "
    "EXISTS (SELECT 1 FROM tickets WHERE open_on = 'instructions'), "
    "EXISTS (SELECT 1 FROM holdings), "
    "(SELECT length FROM clock_offset WHERE id = 1)"
)


def head_from(columns: Row, clock: int, logged: int | None, moved_to: str | None) -> Head:
    """`columns` are the values of `HEAD_COLUMNS`."""
    revision, due, instructed, claimed, offset = columns
    reading = Reading(clock, offset or 0, logged or 0)
    has_stepped = reading.has_stepped and moved_to is None
    return Head(reading.now, revision, due, instructed, claimed, reading, has_stepped)


class Reader(Protocol):
    """The part of a transaction that loading may use."""

    def rows(self, sql: str, args: Sequence[Any] = ...) -> list[Row]: ...

    def row(self, sql: str, args: Sequence[Any] = ...) -> Row | None: ...

    def lock(self, locks: Iterable[Lock]) -> None: ...


class Transaction(ABC):
    """Commits when its `with` block ends, and rolls back if that raises."""

    # Whether others can commit while it is open, so that what it read before a lock may be stale.
    concurrent = False
    # Whether `lock` does anything. A back end with one lock for everything can leave it off.
    orders_locks = False

    _held: frozenset[Lock] = frozenset()
    _latest = WHOLE_WORLD

    def hold(self, locks: Iterable[Lock]) -> None:
        """Notes the locks that the back end took as it began."""
        self._held = self._held.union(locks)
        self._latest = max(self._held, default=WHOLE_WORLD)

    def lock(self, locks: Iterable[Lock]) -> None:
        """Raises `OutOfOrder` if one of them should have come before one that is held."""
        if not self.orders_locks:
            return
        held = self._held
        wanted = set(locks) - held
        if not wanted or WHOLE_WORLD in held:
            return
        in_order = sorted(wanted)
        if in_order[0] <= self._latest:
            raise OutOfOrder(held | wanted)
        self._acquire(in_order)
        self._held = held | wanted
        self._latest = in_order[-1]

    @abstractmethod
    def _acquire(self, locks: list[Lock]) -> None:
        """Blocks until it has these locks, taken in this order."""

    @abstractmethod
    def rows(self, sql: str, args: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def row(self, sql: str, args: Sequence[Any] = ()) -> Row | None: ...

    @abstractmethod
    def run(self, sql: str, args: Sequence[Any] = ()) -> None:
        """Runs a statement that returns nothing."""

    def expect(self, sql: str, args: Sequence[Any]) -> None:  # noqa: B027
        """A hint that this will be read before the next lock or write. It may save a round trip."""

    def resume_serial(self, table: str, column: str) -> None:  # noqa: B027
        """Has a SERIAL column go on from its greatest value, after rows came with their own."""

    @abstractmethod
    def head(self) -> Head: ...

    @abstractmethod
    def append(self, drafts: Sequence[Draft]) -> None:
        """Chains one request's entries on to the log. The first is the cause of the rest.

        It is the last thing before the commit, unless the transaction has the whole world: then
        further requests may follow.
        """


class Ahead:
    """A reader that finds nothing, and has its transaction expect each query that it is asked."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def rows(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        self._tx.expect(sql, args)
        return []

    def row(self, sql: str, args: Sequence[Any] = ()) -> Row | None:
        self._tx.expect(sql, args)
        return None

    def lock(self, locks: Iterable[Lock]) -> None:
        self._tx.lock(locks)


class Store(ABC):
    """Safe across threads and `fork`. Driver errors leave it as `StoreError`."""

    id: str
    # Where it is, with no secret in it.
    location: str
    # When set, it is the clock. Only a simulation sets it.
    simulated_now: int | None = None

    @abstractmethod
    def transaction(self, locks: Iterable[Lock] = ()) -> AbstractContextManager[Transaction]:
        """A write transaction that begins by taking `locks`. Only the engine opens one."""

    def abandon(self, transaction: object) -> None:  # noqa: B027
        """Frees what a transaction still holds. A signal can raise before its `__exit__` runs."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Reader]:
        """A short, consistent read that takes no locks."""

    @abstractmethod
    def purge(self) -> None:
        """Rewrites the store's files without the bytes of what was deleted or overwritten."""

    @abstractmethod
    def close(self) -> None: ...
