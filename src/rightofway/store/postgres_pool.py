"""A store's connections: one pool for each process, and the settings of each session."""

from __future__ import annotations

import logging
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

import psycopg
from psycopg_pool import ConnectionPool, PoolTimeout

from rightofway.store.postgres_url import ServerAddress
from rightofway.store.postgres_wire import Statement, Wire

MOST_CONNECTIONS = 10
# How long a request waits for a server that is down, which rides out a quick restart.
RECONNECT_SECONDS = 5.0
_DEFAULTS = {"connect_timeout": "10", "fallback_application_name": "rightofway"}
_SET = "SELECT set_config(?, ?, false)"
# `remote_apply` is the one setting that promises more than `on`.
_SYNCHRONOUS = (
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') <> 'remote_apply'"
)

# What the pool warns of reaches the caller as a `StoreError`, so it need not be printed too.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


class _Reporting(Wire):
    """The pool connects in a thread of its own, and keeps the reason for a failure to itself."""

    @classmethod
    def connect(cls, conninfo: str = "", **settings: Any) -> Self:
        report: Callable[[str | None], None] = settings.pop("report")
        configure: Callable[[Wire], None] = settings.pop("configure")
        try:
            wire = super().connect(conninfo, **settings)
            configure(wire)
        except Exception as error:
            report(str(error))
            raise
        report(None)
        return wire


class _Pool(ConnectionPool[_Reporting]):
    def __del__(self) -> None:
        """`PostgresPool` closes it. A forked child must leave its parent's pool as it is."""


class PostgresPool:
    def __init__(self, address: ServerAddress, lock_seconds: float) -> None:
        self._address = address
        self._lock_seconds = lock_seconds
        self.start_afresh()
        _every.add(self)

    def start_afresh(self) -> None:
        self._failure: str | None = None
        self._has_tried = threading.Event()
        # The last borrower leaves its connection here, which spares a lone caller the pool's work.
        self._spare: Wire | None = None
        self._borrowers = 0
        self._made: list[weakref.ref[Wire]] = []
        self._lock = threading.RLock()
        settings = {**_DEFAULTS, **self._address.settings, "client_encoding": "UTF8"}
        self._pool = _Pool(
            connection_class=_Reporting,
            kwargs={**settings, "report": self._report, "configure": self._configure},
            min_size=1,
            max_size=MOST_CONNECTIONS,
            num_workers=1,
            # Left to back off for minutes, it would stay away long after the server was back.
            reconnect_timeout=RECONNECT_SECONDS / 2,
            open=False,
        )

    def _report(self, failure: str | None) -> None:
        self._failure = failure
        self._has_tried.set()

    def _still_open(self) -> list[weakref.ref[Wire]]:
        return [each for each in self._made if (wire := each()) is not None and not wire.closed]

    def _configure(self, wire: Wire) -> None:
        self._made = [*self._still_open(), weakref.ref(wire)]
        milliseconds = int(self._lock_seconds * 1000)
        settings = {
            "search_path": f'"{self._address.schema}"',
            "default_transaction_isolation": "read committed",
            "lock_timeout": str(milliseconds),
            # The server ends a stopped client's transaction before those behind it give up.
            "idle_in_transaction_session_timeout": str(milliseconds // 2),
            # A plan made while a table is small is kept while it grows.
            "enable_seqscan": "off",
            "jit": "off",
            "plan_cache_mode": "force_generic_plan",
        }
        wire.start_pipeline(2 * self._lock_seconds)
        wire.exchange(
            [*(Statement(_SET, each) for each in settings.items()), Statement(_SYNCHRONOUS)]
        )

    def take(self) -> Wire:
        with self._lock:
            wire, self._spare = self._spare, None
            self._borrowers += 1
        try:
            return wire or self._take_from_pool()
        except BaseException:
            with self._lock:
                self._borrowers -= 1
            raise

    def _take_from_pool(self) -> Wire:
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

    def give_back(self, wire: Wire) -> None:
        assert isinstance(wire, _Reporting)
        with self._lock:
            self._borrowers -= 1
            if not (self._borrowers or self._pool.closed) and wire.is_idle():
                self._spare = wire
                return
        self._pool.putconn(wire)

    def replace_idle(self) -> None:
        """When one connection turns out to be dead, so are the others."""
        self._pool.drain()

    def close(self) -> None:
        self._pool.close()
        with self._lock:
            if self._spare is not None:
                self._spare.close()
                self._spare = None


_every: weakref.WeakSet[PostgresPool] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    """The sockets are the parent's, and the pool's threads did not come along."""
    for connections in _every:
        connections.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
