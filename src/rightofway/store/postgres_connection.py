"""Reaches a PostgreSQL server: its URL, a pipelined connection, and each process's pool.

A connection may lead to a pooler in transaction mode, where each transaction can get another
server session. So nothing here changes a session that it does not have to itself.
"""

from __future__ import annotations

import itertools
import logging
import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self, TypeVar
from urllib.parse import unquote

import psycopg
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import Int8BinaryDumper
from psycopg.types.string import StrBinaryDumper
from psycopg.waiting import Wait
from psycopg_pool import ConnectionPool, PoolTimeout

from rightofway.store.base import Row
from rightofway.store.prefetch import SqlStatement
from rightofway.values.errors import StoreError

T = TypeVar("T")

DEFAULT_SCHEMA = "rightofway"
_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://((?:[^@/]*@)?[^@?]*)(?:\?([^@]*))?", re.IGNORECASE)
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
MOST_CONNECTIONS = 10
# How long a request waits for a server that is down, which rides out a quick restart.
RECONNECT_SECONDS = 5.0
_MOST_PREPARED = 500
_DEFAULTS = {"connect_timeout": "10"}
# Not a start-up parameter, which a pooler would leave on the session for its next client.
_NAME_SESSION = (
    "SELECT set_config('application_name', 'rightofway', false) "
    "WHERE current_setting('application_name') = ''"
)

# What the pool warns of reaches the caller as a `StoreError`, so it need not be printed too.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class ServerAddress:
    """A database, and the schema in it that holds the store."""

    settings: dict[str, str] = field(repr=False)
    schema: str

    def __str__(self) -> str:
        get = self.settings.get
        user = f"{get('user')}@" if get("user") else ""
        port = f":{get('port')}" if get("port") else ""
        schema = "" if self.schema == DEFAULT_SCHEMA else f"?schema={self.schema}"
        return f"postgresql://{user}{get('host', '')}{port}/{get('dbname', '')}{schema}"


def parse_url(url: str) -> ServerAddress:
    """Reads a libpq URL, which may also have `schema=NAME`.

    No message quotes the URL, since any part of a mistyped one may be a password.
    """
    settings, schema = None, DEFAULT_SCHEMA
    if parts := _URL.fullmatch(url.strip()):
        query = []
        for pair in filter(None, (parts[2] or "").split("&")):
            if pair.startswith("schema="):
                schema = unquote(pair.removeprefix("schema="))
            else:
                query.append(pair)
        # The driver's error quotes the URL, so it must not become the context of ours.
        with suppress(psycopg.Error, UnicodeError):
            parsed = conninfo_to_dict(f"postgresql://{parts[1]}?{'&'.join(query)}".rstrip("?"))
            settings = {name: str(value) for name, value in parsed.items()}
    # With `&` typed for `?`, the parameters end up in a name that messages show.
    shown = "".join((settings or {}).get(name, "") for name in ("host", "dbname"))
    if settings is None or not re.fullmatch(r"[\d,]*", settings.get("port", "")) or "=" in shown:
        raise StoreError(
            "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with libpq's parameters after a `?`. In a name or password, write @ as %40, / as %2F, "
            "& as %26 and % as %25."
        )
    if "search_path" in settings.get("options", ""):
        raise StoreError(
            "The store's URL sets search_path, which does not choose a store's schema. "
            "End the URL with ?schema=NAME instead."
        )
    if not _SCHEMA.fullmatch(schema):
        raise StoreError(
            "The `schema` in the store's URL must be at most 63 small letters, digits and "
            "underscores, and start with neither a digit nor pg_."
        )
    return ServerAddress(settings, schema)


class SilentServerError(psycopg.OperationalError):
    """The server has stopped answering."""


def is_cut_off(error: psycopg.Error) -> bool:
    """Whether the connection was lost, as opposed to the server refusing one statement."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.diag.severity_nonlocalized != "ERROR"


class PipelinedConnection(psycopg.Connection[Row]):
    """A connection that sends many statements in one round trip.

    It stays in pipeline mode until it closes. Leaving the mode sends a Flush after the last Sync,
    which PgBouncer takes for a new request, and holds a server session for. Statements go through
    `psycopg.pq`, since a cursor for each would cost more than deciding the request does.
    """

    _silence_seconds: float | None = None
    # The name of each statement that is prepared, by its text and its arguments' types. The name
    # is empty for one that has run only once. There is no table behind a pooler.
    _names: dict[tuple[str, object], bytes] | None = None

    @classmethod
    def connect(cls, conninfo: str = "", **settings: Any) -> Self:
        """Connects, and passes the reason for a failure to `report`, since the pool hides it."""
        report: Callable[[str | None], None] = settings.pop("report")
        prepare: Callable[[PipelinedConnection], None] = settings.pop("prepare")
        try:
            connection = super().connect(conninfo, **settings)
            prepare(connection)
        except Exception as error:
            report(str(error))
            raise
        report(None)
        return connection

    def start_pipeline(self, silence_seconds: float) -> None:
        self._silence_seconds = silence_seconds
        # Every integer is a BIGINT, as on SQLite, and every string is TEXT.
        self.adapters.register_dumper(int, Int8BinaryDumper)
        self.adapters.register_dumper(bool, Int8BinaryDumper)
        self.adapters.register_dumper(str, StrBinaryDumper)
        self._values = Transformer(self.adapters)
        self.pgconn.enter_pipeline_mode()
        # A prepared statement lives in one server session. A pooler makes up the process id that
        # it greets a client with, so equal ids mean that the session is this connection's own.
        if self.exchange([SqlStatement("SELECT pg_backend_pid()")]) == [[(self.info.backend_pid,)]]:
            self._names = {}
            self.exchange([SqlStatement(_NAME_SESSION)])

    def exchange(self, statements: Sequence[SqlStatement]) -> list[list[Row]]:
        """Runs the statements in one round trip, and returns the rows of each.

        Any exception closes the connection, which ends its transaction.
        """
        try:
            # Preparing a statement has a result too, which is not wanted.
            wanted = [is_wanted for each in statements for is_wanted in self._send(*each)]
            if self._names is not None and len(self._names) > _MOST_PREPARED:
                self.pgconn.send_query_params(b"DEALLOCATE ALL", None)
                self._names.clear()
            self.pgconn.pipeline_sync()
            return list(map(self._rows_of, itertools.compress(self.wait(self._receive()), wanted)))
        except BaseException:
            self.close()
            raise

    def _send(self, sql: str, args: Sequence[Any]) -> tuple[bool, ...]:
        """Queues a statement, and says which of the results to come is its own."""
        pgconn, names = self.pgconn, self._names
        values = self._values.dump_sequence(args, [PyFormat.BINARY] * len(args))
        types, formats = self._values.types, self._values.formats
        if names is None or (name := names.get((sql, types))) is None:
            if names is not None:
                names[sql, types] = b""
            pgconn.send_query_params(_numbered(sql), values, types, formats, Format.BINARY)
            return (True,)
        is_new = not name
        if is_new:
            name = names[sql, types] = b"rightofway_%d" % next(_statement_numbers)
            pgconn.send_prepare(name, _numbered(sql), types)
        pgconn.send_query_prepared(name, values, formats, Format.BINARY)
        return (False, True) if is_new else (True,)

    def _receive(self) -> PQGen[list[PGresult]]:
        """Sends what is queued, and collects the results up to the Sync. Raises the first error."""
        pgconn, results = self.pgconn, list[PGresult]()
        # The server stops reading once its replies back up, so those are read meanwhile.
        while pgconn.flush():
            yield Wait.RW
            pgconn.consume_input()
        while True:
            while pgconn.is_busy():
                if (yield Wait.R):
                    pgconn.consume_input()
            if (result := pgconn.get_result()) is None:
                if pgconn.status == ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection was lost")
                continue
            if (status := result.status) == ExecStatus.PIPELINE_SYNC:
                return results
            if status == ExecStatus.FATAL_ERROR:
                error = error_from_result(result)
                raise error if error.sqlstate else psycopg.OperationalError(str(error))
            results.append(result)

    def _rows_of(self, result: PGresult) -> list[Row]:
        if not (count := result.ntuples):
            return []
        self._values.set_pgresult(result, format=Format.BINARY)
        return self._values.load_rows(0, count, tuple)

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        """Waits for the server as psycopg does, but gives up on one that stays silent."""
        seconds, started = timeout or self._silence_seconds, time.monotonic()
        try:
            return super().wait(gen, interval, seconds)
        except psycopg.OperationalError as error:
            if seconds and error.sqlstate is None and time.monotonic() - started >= seconds:
                raise SilentServerError(f"no answer for {seconds:g} seconds") from None
            raise

    def is_idle(self) -> bool:
        """Whether the connection is open, and in no transaction."""
        return self.info.transaction_status == TransactionStatus.IDLE

    def disown(self) -> None:
        """Closes a forked child's copy, without a word to the server that the parent still uses."""
        if not self.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
        self.close()


_statement_numbers = itertools.count()


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> bytes:
    """Turns each `?` outside quotes into $1, $2 and so on."""
    numbers = itertools.count(1)
    return re.sub(r"('[^']*')|\?", lambda found: found[1] or f"${next(numbers)}", sql).encode()


class _Pool(ConnectionPool[PipelinedConnection]):
    def __del__(self) -> None:
        """Does nothing, since a forked child has none of the threads that this would wait for."""


class PostgresPool:
    """One store's connections in this process."""

    def __init__(self, address: ServerAddress, lock_seconds: float) -> None:
        self._address = address
        self._lock_seconds = lock_seconds
        self._start()
        _pools.add(self)

    def restart_after_fork(self) -> None:
        """Starts a new pool: the sockets are the parent's, and its threads did not come along."""
        for reference in self._made:
            if (connection := reference()) is not None:
                connection.disown()
        self._start()

    def _start(self) -> None:
        self._failure: str | None = None
        self._has_tried = threading.Event()
        self._made: list[weakref.ref[PipelinedConnection]] = []
        settings = {**_DEFAULTS, **self._address.settings, "client_encoding": "UTF8"}
        self._pool = _Pool(
            connection_class=PipelinedConnection,
            kwargs={
                **settings,
                "autocommit": True,
                "report": self._report,
                "prepare": self._prepare,
            },
            min_size=1,
            max_size=MOST_CONNECTIONS,
            num_workers=1,
            # A pool that backs off for minutes would stay away long after the server was back.
            reconnect_timeout=RECONNECT_SECONDS / 2,
            open=False,
        )

    def _report(self, failure: str | None) -> None:
        self._failure = failure
        self._has_tried.set()

    def _still_open(self) -> list[weakref.ref[PipelinedConnection]]:
        return [
            each
            for each in self._made
            if (connection := each()) is not None and not connection.closed
        ]

    def _prepare(self, connection: PipelinedConnection) -> None:
        self._made = [*self._still_open(), weakref.ref(connection)]
        connection.start_pipeline(2 * self._lock_seconds)

    def take(self) -> PipelinedConnection:
        if not self._has_tried.is_set():
            self._pool.open()
            self._has_tried.wait()
            # A wrong address or password is reported at once.
            if self._failure is not None:
                raise psycopg.OperationalError(self._failure)
        try:
            return self._pool.getconn(RECONNECT_SECONDS)
        except PoolTimeout:
            if self._failure is not None:
                raise psycopg.OperationalError(self._failure) from None
        # The pool still counts a connection that a signal kept from reaching its borrower.
        lost = self._pool.get_stats()["pool_size"] - len(self._still_open())
        self._pool.resize(1, MOST_CONNECTIONS + max(lost, 0))
        return self._pool.getconn(self._lock_seconds)

    def give_back(self, connection: PipelinedConnection) -> None:
        self._pool.putconn(connection)

    def replace_idle(self) -> None:
        """Replaces the idle connections. When one turns out to be dead, so are the others."""
        self._pool.drain()

    def close(self) -> None:
        self._pool.close()


_pools: weakref.WeakSet[PostgresPool] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    for connections in _pools:
        connections.restart_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
