"""A PostgreSQL connection that sends many statements in one round trip.

It drives libpq's pipeline through `psycopg.pq`. A request has about a dozen statements, and a
cursor for each would cost more than the server spends on them.
"""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Sequence
from typing import Any

import msgspec
import psycopg
from psycopg import errors, pq, waiting
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import Int8BinaryDumper

from rightofway.store.base import Row

_MOST_PREPARED = 500
_BINARY = pq.Format.BINARY
_SYNC, _FAILED = pq.ExecStatus.PIPELINE_SYNC, pq.ExecStatus.FATAL_ERROR


class Statement(msgspec.Struct, frozen=True):
    sql: str
    args: tuple[Any, ...] = ()


class Silence(psycopg.OperationalError):
    """The server has stopped answering."""


def is_cut_off(error: psycopg.Error) -> bool:
    """False if the server refused a statement and lived to say so."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.diag.severity_nonlocalized != "ERROR"


class Wire(psycopg.Connection[Row]):
    """Once `exchange` has raised, it is closed, which ends its transaction."""

    def start_pipeline(self, patience_seconds: float) -> None:
        self._patience_seconds = patience_seconds
        # Every integer is a BIGINT, as on SQLite, so one plan serves all values.
        self.adapters.register_dumper(int, Int8BinaryDumper)
        self.adapters.register_dumper(bool, Int8BinaryDumper)
        self._values = Transformer(self)
        # The name that each statement is prepared under, or b"" if it has run only once.
        self._names: dict[tuple[str, Any], bytes] = {}
        self.pgconn.enter_pipeline_mode()

    def exchange(self, statements: Sequence[Statement]) -> list[PGresult]:
        """One result for each statement. After one fails, the rest are not run."""
        try:
            wanted: list[bool] = []
            for statement in statements:
                self._send(statement, wanted)
            self.pgconn.pipeline_sync()
            results = waiting.wait(self._receive(), self.pgconn.socket, interval=0.1)
        except BaseException:
            self.close()
            raise
        return list(itertools.compress(results, wanted))

    def is_idle(self) -> bool:
        """Whether it is open, and in no transaction."""
        return self.pgconn.transaction_status == pq.TransactionStatus.IDLE

    def load(self, result: PGresult) -> list[Row]:
        if not result.ntuples:
            return []
        self._values.set_pgresult(result)
        return self._values.load_rows(0, result.ntuples, tuple)

    def _send(self, statement: Statement, wanted: list[bool]) -> None:
        """Notes in `wanted`, for each result that will come, whether it is a statement's own."""
        sql, args = statement.sql, statement.args
        pgconn, values = self.pgconn, self._values
        params = values.dump_sequence(args, [PyFormat.BINARY] * len(args))
        types, formats = values.types, values.formats
        name = self._names.get((sql, types))
        if name is None:
            if len(self._names) < _MOST_PREPARED:
                self._names[sql, types] = b""
            pgconn.send_query_params(_numbered(sql), params, types, formats, _BINARY)
        else:
            if not name:
                name = self._names[sql, types] = b"s%d" % list(self._names).index((sql, types))
                pgconn.send_prepare(name, _numbered(sql), types)
                wanted.append(False)
            pgconn.send_query_prepared(name, params, formats, _BINARY)
        wanted.append(True)

    def _receive(self) -> PQGen[list[PGresult]]:
        pgconn = self.pgconn
        results: list[PGresult] = []
        heard = time.monotonic()
        while True:
            if (yield waiting.Wait.RW if pgconn.flush() else waiting.Wait.R):
                heard = time.monotonic()
                pgconn.consume_input()
            elif time.monotonic() - heard > self._patience_seconds:
                raise Silence(f"no answer for {self._patience_seconds:g} seconds")
            while not pgconn.is_busy():
                # None comes between one statement's result and the next.
                if (result := pgconn.get_result()) is None:
                    if pgconn.status != pq.ConnStatus.OK:
                        raise psycopg.OperationalError("the connection was lost")
                elif result.status == _SYNC:
                    return results
                elif result.status == _FAILED:
                    raise errors.error_from_result(result)
                else:
                    results.append(result)


def _numbered(sql: str) -> bytes:
    """Turns each `?` outside quotes into $1, $2 and so on."""
    numbers = itertools.count(1)
    return re.sub(r"('[^']*')|\?", lambda found: found[1] or f"${next(numbers)}", sql).encode()
