"""The SQLite back end: one file on one machine, WAL, and every commit synced."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any

import msgspec

from rightofway.store import log, schema
from rightofway.store.base import (
    HEAD_COLUMNS,
    LOCK_SECONDS,
    Head,
    Lock,
    NewEntry,
    Row,
    Store,
    Transaction,
    head_from,
)
from rightofway.store.sqlite_files import FairFileLock, make_folder, refuse_network_disk
from rightofway.values.errors import StoreError

_DIALECT = {"SERIAL": "INTEGER PRIMARY KEY", "CLUSTERED": "WITHOUT ROWID"}
_PRAGMAS = (
    # A commit changes a row or two in each of many tables, so small pages mean less to sync.
    "page_size=2048",
    "journal_mode=WAL",
    "synchronous=FULL",
    # A checkpoint syncs three more times, so the WAL may reach 8 MB before one.
    "wal_autocheckpoint=4000",
    # On macOS, a plain fsync does not reach the disk.
    "fullfsync=ON",
)
_HEAD = (
    f"SELECT {HEAD_COLUMNS}, id, successor, seq, at, hash FROM store "
    "LEFT JOIN log ON seq = (SELECT max(seq) FROM log)"
)
_APPEND = f"INSERT INTO log ({log.COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_MENTION = "INSERT INTO mentions (subject, seq) VALUES (?, ?)"
_FAULTS = (sqlite3.Error, OSError, msgspec.DecodeError)


class SqliteStore(Store):
    """A store in a SQLite file. With no path, the store is in memory, for simulations."""

    def __init__(
        self,
        path: Path | None,
        lock_seconds: float = LOCK_SECONDS,
        *,
        create: bool = True,
        shown_as: str | None = None,
    ) -> None:
        self._may_create = create
        self.path = None if path is None else path.expanduser().resolve()
        self._file = str(self.path)
        self.location = shown_as or ("in memory" if path is None else self._file)
        self.id = ""
        self.lock_seconds = lock_seconds
        # The mutex is never nested. It is an `RLock` because that knows which thread holds it.
        self.mutex = threading.RLock()
        self._closed = False
        self._inode: int | None = None
        self._connection: sqlite3.Connection | None = None
        self._file_lock: FairFileLock | None = None
        # A second connection, for the reads that come while a writer has the first.
        self.spare: SqliteStore | None = None
        self.is_spare = False
        if self.path is not None:
            with _registry:
                _open_stores.add(self)
        try:
            with self.reading():
                pass
        except BaseException:
            self.close()
            raise

    def transaction(self, locks: Iterable[Lock] = ()) -> _Transaction:
        tx = _Transaction(self, writes=True)
        tx.hold(locks)
        return tx

    def reading(self) -> _Transaction:
        return _Transaction(self, writes=False)

    def abandon(self, transaction: object) -> None:
        if isinstance(transaction, _Transaction) and transaction.was_entered:
            transaction.store.let_go()

    def let_go(self) -> None:
        if self.is_mine():
            with suppress(sqlite3.Error):
                if self._connection is not None:
                    self._connection.rollback()
            self._give_up_turn()
            self.mutex.release()

    def open_spare(self) -> SqliteStore:
        self._check_file()
        if (spare := self.spare) is None:
            spare = SqliteStore(self.path, self.lock_seconds, create=False)
            spare.is_spare, self.spare = True, spare
        return spare

    def is_mine(self) -> bool:
        """Whether this thread holds the mutex."""
        return self.mutex._is_owned()  # type: ignore[attr-defined,no-any-return]

    def _give_up_turn(self) -> None:
        if self._file_lock is not None:
            with suppress(OSError):
                self._file_lock.abandon()

    def purge(self) -> None:
        with self.mutex:
            try:
                cursor = self.cursor()
                self.take_turn()
                cursor.execute("VACUUM")
                is_busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            except sqlite3.Error as error:
                raise self.explain(error) from error
            finally:
                self._give_up_turn()
        if is_busy:
            raise schema.stuck(self.location, self.lock_seconds)

    def close(self) -> None:
        with self.mutex:
            self._closed = True
            self.disconnect()
            if self.spare is not None:
                self.spare.close()
            if self._file_lock is not None:
                self._file_lock.close()
                self._file_lock = None

    def close_without_waiting(self) -> None:
        self._closed = True
        # Once the interpreter is ending no thread can start, and the files close with the process.
        with suppress(RuntimeError):
            threading.Thread(target=self.close, name="rightofway-close", daemon=True).start()

    def __del__(self) -> None:
        self.close()

    def disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def disown_locks(self) -> None:
        if self._file_lock is not None:
            self._file_lock.disown()
            self._file_lock = None

    def cursor(self) -> sqlite3.Cursor:
        """Returns a cursor, connecting if need be. The caller must hold the mutex."""
        self._check_file()
        if self._connection is None:
            self._connection = self._connect()
        return self._connection.cursor()

    def _check_file(self) -> None:
        if self._closed:
            raise StoreError(f"The store {self.location} has been closed. Open it again.")
        if self._inode is not None and self._inode != _inode_of(self._file):
            # Writing on to the old file would let two stores each pay the same invoice.
            raise schema.replaced(self.location)

    def take_turn(self) -> FairFileLock | None:
        if self.path is None:
            return None
        if self._file_lock is None:
            self._file_lock = FairFileLock(Path(f"{self.path}-gate"), Path(f"{self.path}-lock"))
        if not self._file_lock.acquire(self.lock_seconds):
            raise self.stuck()
        return self._file_lock

    def _connect(self) -> sqlite3.Connection:
        if self.path is not None:
            refuse_network_disk(self.path)
            if self._may_create:
                make_folder(self.path.parent)
            elif not self.path.exists():
                raise schema.missing(self.location)
        try:
            is_ready = self.path is None or (self.path.exists() and has_marker(self.path))
            if not is_ready:
                self.take_turn()
            was_made = self._was_made()
            connection = sqlite3.connect(
                # Not "", which spills to a private file: SQLite 3.40 now and then corrupts that.
                self.path or ":memory:",
                timeout=self.lock_seconds,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=256,
            )
            try:
                self._prepare(connection, was_made, has_turn=not is_ready)
            except BaseException:
                connection.close()
                raise
            if self.path is not None:
                self._inode = _inode_of(self._file)
                if not was_made:
                    Path(f"{self.path}-lock").write_text(self.id)
            return connection
        finally:
            self._give_up_turn()

    def _was_made(self) -> bool:
        """Whether the lock file remembers a store here. SQLite takes an emptied file for new."""
        if self.path is None:
            return False
        marker = Path(f"{self.path}-lock")
        if not self.path.exists():
            if not self._may_create:
                raise schema.missing(self.location)
            marker.write_text("")
            self.path.touch(0o600)
        elif marker.stat().st_size and not self.path.stat().st_size:
            raise schema.damaged(self.location, "the file is empty")
        return marker.stat().st_size > 0

    def _prepare(self, connection: sqlite3.Connection, was_made: bool, *, has_turn: bool) -> None:
        tx = _Transaction(self, writes=True)
        tx.execute = connection.cursor().execute
        tables = {name for (name,) in tx.rows("SELECT name FROM sqlite_master")}
        if tables and not {"store", "tickets"} <= tables:
            raise StoreError(f"{self.location} is not a rightofway store. Choose another path.")
        if was_made and not tables:
            raise schema.damaged(self.location, "it has no tables")
        if not tables and not self._may_create:
            raise schema.missing(self.location)
        present = schema.identify(tx, self.location)[1] if tables else 0
        # The first switch to WAL ignores the busy timeout, so processes take turns at it.
        if not has_turn and (present < schema.FORMAT or tx.row("PRAGMA journal_mode") != ("wal",)):
            self.take_turn()
        for pragma in _PRAGMAS:
            tx.rows(f"PRAGMA {pragma}")
        if present < schema.FORMAT:
            tx.run("BEGIN IMMEDIATE")
            # Where there is no flock, another process may have got here first.
            if tx.row("SELECT 1 FROM sqlite_master"):
                present = schema.identify(tx, self.location)[1]
            schema.migrate(tx, present, _DIALECT)
            if not present:
                tx.run("UPDATE store SET made = ?", (tx.head().now,))
            tx.run("COMMIT")
        self.id = schema.identify(tx, self.location)[0]

    def stuck(self) -> StoreError:
        return schema.stuck(self.location, self.lock_seconds)

    def explain(self, error: BaseException) -> StoreError:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return self.stuck()
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")) or not (
            code or isinstance(error, OSError)
        ):
            return schema.damaged(self.location, str(error))
        cause = error.strerror if isinstance(error, OSError) else error
        return StoreError(
            f"The store {self.location} cannot be read or written ({cause}), so nothing is "
            "granted. Check that the disk is not full and the path is writable, then retry."
        )


class _Transaction(Transaction):
    def __init__(self, store: SqliteStore, *, writes: bool) -> None:
        self.store = store
        self.is_read_only = not writes
        self.was_entered = False
        self._turn: FairFileLock | None = None
        self._tail: tuple[int, bytes, int] | None = None

    def __enter__(self) -> _Transaction:
        store = self.store
        if store.is_mine():
            raise StoreError(
                f"This thread is in the middle of a request to {store.location}, so it cannot send "
                "another. In a signal handler, set a flag, and send it once the handler returns."
            )
        try:
            self.was_entered = True
            if not store.mutex.acquire(False):
                if self.is_read_only and store.path is not None and not store.is_spare:
                    self.was_entered = False
                    self.store = store.open_spare()
                    return self.__enter__()
                if not store.mutex.acquire(True, store.lock_seconds):
                    raise store.stuck()
            self.execute = store.cursor().execute
            if not self.is_read_only:
                self._turn = store.take_turn()
            self.execute("BEGIN" if self.is_read_only else "BEGIN IMMEDIATE")
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if error is None:
                self.execute("COMMIT")
                if self._turn is not None:
                    self._turn.release()
                self.store.mutex.release()
                return
        except sqlite3.Error as failure:
            error = failure
        except BaseException:
            self.store.abandon(self)
            raise
        self.store.abandon(self)
        if isinstance(error, _FAULTS):
            raise self.store.explain(error) from error

    def _acquire(self, locks: list[Lock]) -> None:
        """The write lock covers them all."""

    def rows(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        return self.execute(sql, args).fetchall()

    def row(self, sql: str, args: Sequence[Any] = ()) -> Row | None:
        found: Row | None = self.execute(sql, args).fetchone()
        return found

    def run(self, sql: str, args: Sequence[Any] = ()) -> None:
        self.execute(sql, args)

    def head(self) -> Head:
        found = self.execute(_HEAD).fetchone()
        self._id, self._moved_to, seq, logged, last = found[-5:]
        clock = self.store.simulated_now or time.time_ns() // 1_000_000 * 1000
        head = head_from(found[:-5], clock, logged, self._moved_to)
        self._tail = (seq or 0, last or log.GENESIS, head.now)
        return head

    def append(self, entries: Sequence[NewEntry]) -> None:
        assert self._tail is not None, "the clock is read before anything is logged"
        schema.check_standing(self.store, self._id, self._moved_to)
        seq, previous, now = self._tail
        cause = None
        for entry in entries:
            seq += 1
            if entry.type == log.CLOCK_ENTRY:
                now = entry.effective
            envelope = (seq, now, entry.effective, entry.type, entry.policy_version, cause)
            salt, digest = log.salted(entry.body)
            previous = log.link(previous, self._id, envelope, digest)
            self.execute(_APPEND, (*envelope, digest, previous, salt, entry.body.decode()))
            for subject in entry.subjects:
                self.execute(_MENTION, (subject, seq))
            cause = cause or seq
        self._tail = (seq, previous, now)


def has_marker(path: Path) -> bool:
    """Whether the lock file holds the store's id, which is written once the store is whole."""
    marker = Path(f"{path}-lock")
    return marker.exists() and marker.stat().st_size > 0


def _inode_of(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return -1


# A child that inherits a connection believes that it holds the parent's locks, and the parent
# could then delete the WAL under it. So connections close before a fork, and reopen when used.
_registry = threading.Lock()
_open_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()
_paused: list[SqliteStore] = []


def _before_fork() -> None:
    _registry.acquire()
    for store in list(_open_stores):
        store.mutex.acquire()
        _paused.append(store)
        store.disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop().mutex.release()
    _registry.release()


def _after_fork_in_child() -> None:
    for store in _paused:
        store.disown_locks()
        store.mutex = threading.RLock()
    _paused.clear()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
