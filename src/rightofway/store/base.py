"""What every back end provides, and the order in which locks are taken.

SQL above this layer is written once, with `?` placeholders, in what SQLite and PostgreSQL share.
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

import msgspec

from rightofway.values.errors import StoreError
from rightofway.values.times import MINUTE

Row = tuple[Any, ...]
Item = TypeVar("Item")
Found = TypeVar("Found")

# Locks are taken in tiers, and by name within one, so no two transactions wait on each other.
Lock = tuple[int, str]
WORLD, KEY, RESOURCE, ACCOUNT, THRESHOLD, LOG = range(6)
# The lock on the whole store. Every transaction shares it. A transaction that asks for it by name
# runs alone, and needs no other lock.
WHOLE_WORLD: Lock = (WORLD, "")
# The lock on the end of the log, which `append` takes last.
LOG_HEAD: Lock = (LOG, "")
# The longest wait for a lock.
LOCK_SECONDS = 30.0
# The store's time waits out a clock that steps back by up to this much, as NTP may make it.
SMALL_STEP = MINUTE


class OutOfOrder(Exception):  # noqa: N818 - a signal to the engine, not a fault
    """A lock was needed after a later one. Roll back, and start again with all of `locks`."""

    def __init__(self, locks: Iterable[Lock]) -> None:
        self.locks = frozenset(locks)


class RolledBackError(StoreError):
    """The store refused a statement, so nothing of its transaction was committed."""


class NewEntry(msgspec.Struct):
    """A log entry that has no place in the chain yet."""

    type: str
    # When the event took effect. A deadline is dated at the deadline, however late it is noticed.
    effective: int
    policy_version: int
    body: bytes
    # The names that a search finds the entry by, without repeats.
    subjects: Sequence[str]


class ClockReading(msgspec.Struct):
    """The store's time, from a clock that may be wrong and the time of the last log entry."""

    # The machine's clock, or the database server's.
    clock: int
    # The correction that is added while the clock is behind the log.
    offset: int
    # The time of the last log entry.
    logged: int

    @property
    def has_stepped(self) -> bool:
        """Whether the clock has gone back, or has made up nearly all of its offset."""
        behind = self.logged - self.clock
        return behind > self.offset + SMALL_STEP or (self.offset > 0 and behind * 10 < self.offset)

    @property
    def now(self) -> int:
        return max(self.clock + (0 if self.has_stepped else self.offset), self.logged)


class Head(msgspec.Struct):
    """The store's time and summary, read in one statement after the locks."""

    # The store's clock, never behind the last logged time.
    now: int
    # The revision grows with each policy adopted, and is None before the first.
    policy_revision: int | None
    # The earliest deadline of any request.
    due: int | None
    # Whether the store has any instruction, and any claim. If not, requests skip those reads.
    instructed: bool
    claimed: bool
    # The clock values that `now` was worked out from.
    reading: ClockReading
    # Whether the clock has stepped, which the engine must log first. False on a retired store.
    has_stepped: bool


HEAD_COLUMNS = (
    "(SELECT revision FROM policies ORDER BY revision DESC LIMIT 1), "
    "(SELECT due FROM tickets WHERE due IS NOT NULL ORDER BY due LIMIT 1), "
    "EXISTS (SELECT 1 FROM tickets WHERE open_on = 'instructions'), "
    "EXISTS (SELECT 1 FROM holdings), "
    "(SELECT length FROM clock_offset WHERE id = 1)"
)


def head_from(columns: Row, clock: int, logged: int | None, moved_to: str | None) -> Head:
    """Builds the head from `columns`, which are the values of `HEAD_COLUMNS`."""
    revision, due, instructed, claimed, offset = columns
    reading = ClockReading(clock, offset or 0, logged or 0)
    has_stepped = reading.has_stepped and moved_to is None
    return Head(reading.now, revision, due, instructed, claimed, reading, has_stepped)


class Reader(Protocol):
    """The part of a transaction that loading may use."""

    concurrent: bool

    def expect(self, sql: str, args: Sequence[Any]) -> None: ...

    def rows(self, sql: str, args: Sequence[Any] = ...) -> list[Row]: ...

    def row(self, sql: str, args: Sequence[Any] = ...) -> Row | None: ...

    def lock(self, locks: Iterable[Lock]) -> None: ...


class Transaction(ABC):
    """A transaction commits when its `with` block ends, and rolls back if the block raises."""

    # Whether other transactions can commit meanwhile, so that a read before a lock may be stale.
    concurrent = False
    # Whether `lock` does anything. A back end with one lock for everything can leave it off.
    orders_locks = False
    # Whether the transaction is a snapshot, which needs no locks.
    is_read_only = False
    # A transaction that needs more locks than this takes `WHOLE_WORLD` instead.
    most_locks = sys.maxsize

    _held: frozenset[Lock] = frozenset()
    _latest = WHOLE_WORLD

    def hold(self, locks: Iterable[Lock]) -> None:
        """Notes the locks that the back end took as it began."""
        self._held = self._held.union(locks)
        self._latest = max(self._held, default=WHOLE_WORLD)

    def lock(self, locks: Iterable[Lock]) -> None:
        """Takes `locks`. Raises `OutOfOrder` if one of them belongs before a lock already held."""
        if not self.orders_locks or self.is_read_only:
            return
        held = self._held
        wanted = set(locks) - held
        if not wanted or WHOLE_WORLD in held:
            return
        if len(held) + len(wanted) > self.most_locks:
            raise OutOfOrder([WHOLE_WORLD])
        in_order = sorted(wanted)
        if in_order[0] <= self._latest:
            raise OutOfOrder(held | wanted)
        self._acquire(in_order)
        self._held = held | wanted
        self._latest = in_order[-1]

    @abstractmethod
    def _acquire(self, locks: list[Lock]) -> None:
        """Takes these locks in this order, waiting for each."""

    @abstractmethod
    def rows(self, sql: str, args: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def row(self, sql: str, args: Sequence[Any] = ()) -> Row | None: ...

    @abstractmethod
    def run(self, sql: str, args: Sequence[Any] = ()) -> None:
        """Runs a statement that returns nothing."""

    def expect(self, sql: str, args: Sequence[Any]) -> None:  # noqa: B027
        """Announces a query that comes before the next lock, to save a round trip."""

    def expect_head(self) -> None:  # noqa: B027
        """Announces `head`, as `expect` does a query."""

    def foresee(self, sql: str, args: Sequence[Any], rows: list[Row]) -> None:  # noqa: B027
        """Says what a query would return after the last write, to save a round trip."""

    def known(self, sql: str) -> list[tuple[Sequence[Any], list[Row]]]:
        """Returns the arguments and rows of each announced run of a query that is still fresh."""
        return []

    def send(self) -> None:  # noqa: B027
        """Waits for the locks that were asked for, and fetches what was announced."""

    def make_room(self, requests: int) -> None:  # noqa: B027
        """Allows for the locks of this many requests."""

    def glance(self) -> Head:
        """Reads the head before the locks, so it may be stale by the time they are held."""
        return self.head()

    def resume_serial(self, table: str, column: str) -> None:  # noqa: B027
        """Makes a SERIAL column count on from its greatest value, after rows were copied in."""

    @abstractmethod
    def head(self) -> Head: ...

    @abstractmethod
    def append(self, entries: Sequence[NewEntry]) -> None:
        """Chains one request's entries on to the log. The first is the cause of the rest.

        The transaction may go on to further requests, but can take no further locks.
        """


class Ahead:
    """A reader for reading ahead: it announces each query to its transaction, and finds nothing."""

    concurrent = False

    def __init__(self, tx: Reader) -> None:
        self._tx = tx

    def expect(self, sql: str, args: Sequence[Any]) -> None:
        self._tx.expect(sql, args)

    def rows(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        self._tx.expect(sql, args)
        return []

    def row(self, sql: str, args: Sequence[Any] = ()) -> Row | None:
        self._tx.expect(sql, args)
        return None

    def lock(self, locks: Iterable[Lock]) -> None:
        self._tx.lock(locks)


def read_each(
    reader: Reader, read: Callable[[Reader, Item], Found], items: Sequence[Item]
) -> list[Found]:
    """Returns what `read` finds for each item, asking for them all in one round trip."""
    if reader.concurrent and len(items) > 1:
        ahead = Ahead(reader)
        for item in items:
            read(ahead, item)
    return [read(reader, item) for item in items]


class Store(ABC):
    """A store is safe across threads and `fork`, and raises `StoreError` for driver errors."""

    id: str
    # The store's path or URL, without any password.
    location: str
    # A time that replaces the clock. Only a simulation sets it.
    simulated_now: int | None = None
    # Whether several write transactions can be open at once.
    concurrent = False

    def is_mine(self) -> bool:
        """Whether this thread is in a transaction that keeps every other writer out."""
        return False

    @abstractmethod
    def transaction(self, locks: Iterable[Lock] = ()) -> AbstractContextManager[Transaction]:
        """Returns a write transaction that first takes `locks`. Only the engine opens one."""

    def abandon(self, transaction: object) -> None:  # noqa: B027
        """Frees what a transaction still holds. A signal can raise before its `__exit__` runs."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Transaction]:
        """Returns a short, consistent read that takes no locks."""

    @abstractmethod
    def purge(self) -> None:
        """Rewrites the store's files without the bytes of what was deleted or overwritten."""

    @abstractmethod
    def close(self) -> None: ...

    def close_without_waiting(self) -> None:
        """Closes the store, though a transaction may still be waiting for its lock."""
        self.close()


def placeholders(items: Sized) -> str:
    """A `?` for each item, to go inside `IN (...)` or `VALUES (...)`."""
    return ", ".join("?" * len(items))
