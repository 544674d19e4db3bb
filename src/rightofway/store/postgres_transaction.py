"""A PostgreSQL transaction, in as few round trips as it can be.

Statements that return nothing, locks among them, wait in a queue and travel with the next read or
with COMMIT. The server runs them in order, so a read still comes after the locks before it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from types import TracebackType
from typing import TYPE_CHECKING, Any

import msgspec
import psycopg

from rightofway.store import log, schema
from rightofway.store.base import (
    HEAD_COLUMNS,
    LOG_HEAD,
    WHOLE_WORLD,
    Head,
    Lock,
    OutOfOrder,
    Row,
    Transaction,
    head_from,
)
from rightofway.store.postgres_wire import Silence, Statement, Wire, is_cut_off
from rightofway.values.errors import StoreError

if TYPE_CHECKING:
    from rightofway.store.postgres import PostgresStore

_MOST_QUEUED = 500
# The server's lock table has room for 64 in each transaction, on average.
_MOST_LOCKS = 48

_BEGIN = Statement("BEGIN")
_BEGIN_READING = (
    Statement("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
    # It holds no lock that a request needs, so it may take its time.
    Statement("SET LOCAL idle_in_transaction_session_timeout = 0"),
)
_COMMIT, _ROLLBACK = Statement("COMMIT"), Statement("ROLLBACK")
_SHARE = "SELECT pg_advisory_xact_lock_shared(?)"
_LOCK = "SELECT pg_advisory_xact_lock(?)"
_WRITTEN = re.compile(r"(?:INSERT INTO|UPDATE|DELETE FROM) (\w+) ")
_HEAD = (
    f"SELECT {HEAD_COLUMNS}, id, moved_to, (SELECT at FROM log ORDER BY seq DESC LIMIT 1), "
    "floor(date_part('epoch', clock_timestamp()) * 1000)::bigint * 1000 FROM store"
)
# `log.link`, run by the server, so that the log's head is never locked while a
# client is waited for. `behind` is how many entries of this transaction come before this one.
_APPEND = f"""
INSERT INTO log ({log.COLUMNS})
SELECT seq, at, effective, type, version, cause, digest, sha256(previous || convert_to(concat_ws(
    '|', {log.FORMAT}, store_id, seq, at, effective, type, version, coalesce(cause, 0), ''
), 'UTF8') || digest), salt, body
FROM (
    SELECT draft.*, coalesce(last.seq, 0) + 1 AS seq,
        CASE type WHEN '{log.CLOCK_ENTRY}' THEN effective
            ELSE greatest(last.at, now) END AS at,
        last.seq + 1 - nullif(behind, 0) AS cause, coalesce(last.hash, genesis) AS previous
    FROM (VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?))
        AS draft (store_id, genesis, now, behind, effective, type, version, salt, digest, body)
    LEFT JOIN (SELECT seq, at, hash FROM log ORDER BY seq DESC LIMIT 1) AS last ON true
) AS entry
"""
_MENTION = "INSERT INTO mentions (subject, seq) SELECT ?, max(seq) FROM log"
_APPEND_AND_MENTION = (
    f"WITH added AS ({_APPEND} RETURNING seq) "
    "INSERT INTO mentions (subject, seq) SELECT ?, seq FROM added"
)


@cache
def _lock_each(count: int, *, shares_first: bool) -> str:
    """Only CASE promises the order in which it calls them."""
    modes = ["_shared"] * shares_first + [""] * count
    steps = "".join(f" WHEN pg_advisory_xact_lock{mode}(?) IS NULL THEN 0" for mode in modes)
    return f"SELECT CASE{steps} END"


@lru_cache(maxsize=256)
def _written_by(sql: str) -> str:
    """The table, or for any other statement "", which is found in every read."""
    written = _WRITTEN.match(sql)
    return written[1] if written else ""


class PostgresTransaction(Transaction):
    concurrent = orders_locks = True

    def __init__(self, store: PostgresStore, locks: set[Lock] | None) -> None:
        """With `locks` None, it only reads."""
        self._store = store
        self._queue = [*_BEGIN_READING] if locks is None else [_BEGIN]
        self._wire: Wire | None = None
        self._has_written = False
        self._standing: tuple[str, str | None, int] | None = None
        # Reads that were sent ahead: their place in the queue, and then their rows.
        self._expected: dict[Statement, int] = {}
        self._fetched: dict[Statement, list[Row]] = {}
        if locks is not None:
            self._begin_with(locks)

    def _begin_with(self, locks: set[Lock]) -> None:
        world = (self._store.world_key,)
        self._queue.append(Statement(_LOCK if WHOLE_WORLD in locks else _SHARE, world))
        if locks and WHOLE_WORLD not in locks:
            self._acquire(sorted(locks))
        self.hold(locks)

    def __enter__(self) -> PostgresTransaction:
        if not self._store.disconnect.alive:
            raise StoreError(f"The store {self._store.location} has been closed. Open it again.")
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        was_committing = False
        try:
            if error is None and (self._wire is not None or self._has_written):
                if self._wire is None:
                    self._flush()
                # Never sent twice: if its answer is lost, nobody here knows what became of it.
                was_committing = self._has_written
                self._queue.append(_COMMIT)
                self._flush()
            elif self._wire is not None and not self._wire.closed:
                with suppress(psycopg.Error):
                    self._wire.exchange([_ROLLBACK])
        except psycopg.Error as failure:
            error = failure
        finally:
            self.let_go()
        if isinstance(error, psycopg.Error | msgspec.DecodeError):
            raise self._store.explain(error, was_committing=was_committing) from None

    def let_go(self) -> None:
        """Returns its connection. If the transaction is still open there, closing ends it."""
        wire, self._wire = self._wire, None
        if wire is not None:
            if not wire.is_idle():
                wire.close()
            self._store.connections.give_back(wire)

    def _flush(self) -> list[Row]:
        """Sends the queue, and returns the rows of its last statement."""
        queue, self._queue = self._queue, []
        if self._wire is not None:
            results = self._wire.exchange(queue)
        else:
            connections = self._store.connections
            self._wire = connections.take()
            try:
                results = self._wire.exchange(queue)
            except psycopg.Error as error:
                if isinstance(error, Silence) or not is_cut_off(error):
                    raise
                # The connection died in the pool. Nothing has been read or committed yet.
                self.let_go()
                connections.replace_idle()
                self._wire = connections.take()
                results = self._wire.exchange(queue)
        for statement, place in self._expected.items():
            self._fetched[statement] = self._wire.load(results[place])
        self._expected.clear()
        return self._wire.load(results[-1])

    def _enqueue(self, sql: str, args: Sequence[Any]) -> None:
        """Queues a lock or a write, and forgets the reads sent ahead that it could make stale."""
        if self._expected or self._fetched:
            table = _written_by(sql)
            self._expected = {k: v for k, v in self._expected.items() if table not in k.sql}
            self._fetched = {k: v for k, v in self._fetched.items() if table not in k.sql}
        self._queue.append(Statement(sql, tuple(args)))

    def _acquire(self, locks: list[Lock]) -> None:
        if len(self._held) + len(locks) > _MOST_LOCKS:
            raise OutOfOrder([WHOLE_WORLD])
        keys = [self._store.key_of(lock) for lock in locks]
        # The share in the world comes along, if it has not been sent.
        world = self._queue.pop().args if self._queue and self._queue[-1].sql == _SHARE else ()
        self._enqueue(_lock_each(len(keys), shares_first=bool(world)), (*world, *keys))

    def expect(self, sql: str, args: Sequence[Any]) -> None:
        # The clock is read next, so that comes along.
        clock = [] if self._expected else [Statement(_HEAD)]
        for statement in (*clock, Statement(sql, tuple(args))):
            self._expected[statement] = len(self._queue)
            self._queue.append(statement)

    def rows(self, sql: str, args: Sequence[Any] = ()) -> list[Row]:
        statement = Statement(sql, tuple(args))
        if statement in self._expected:
            self._flush()
        if statement in self._fetched:
            return list(self._fetched[statement])
        if not sql.startswith("SELECT"):
            self.run(sql, args)
        else:
            self._queue.append(statement)
        return self._flush()

    def row(self, sql: str, args: Sequence[Any] = ()) -> Row | None:
        found = self.rows(sql, args)
        return found[0] if found else None

    def run(self, sql: str, args: Sequence[Any] = ()) -> None:
        if len(self._queue) >= _MOST_QUEUED:
            self._flush()
        self._has_written = True
        self._enqueue(sql, args)

    def head(self) -> Head:
        found = self.row(_HEAD)
        if found is None:
            raise schema.damaged(self._store.location, "it has lost its id")
        store_id, moved_to, logged, clock = found[-4:]
        head = head_from(found[:-4], self._store.simulated_now or clock, logged, moved_to)
        self._standing = (store_id, moved_to, head.now)
        # Waiting for another lock would leave this time behind, so that means starting again.
        self._latest = LOG_HEAD
        return head

    def append(self, drafts: Sequence[log.Draft]) -> None:
        assert self._standing is not None, "the clock is read before anything is logged"
        store_id, moved_to, now = self._standing
        schema.check_standing(self._store, store_id, moved_to)
        self._has_written = True
        self._enqueue(_LOCK, (self._store.log_key,))
        for behind, draft in enumerate(drafts):
            envelope = (draft.effective, draft.type, draft.policy_version)
            body = (*log.salted(draft.body), draft.body.decode())
            entry = (store_id, log.GENESIS, now, behind, *envelope, *body, *draft.subjects[:1])
            self._enqueue(_APPEND_AND_MENTION if draft.subjects else _APPEND, entry)
            for subject in draft.subjects[1:]:
                self._enqueue(_MENTION, (subject,))

    def resume_serial(self, table: str, column: str) -> None:
        self.run(
            f"SELECT setval(pg_get_serial_sequence(?, ?), coalesce(max({column}), 0) + 1, false) "
            f"FROM {table}",
            (table, column),
        )
