"""Rows that a transaction has read ahead, kept until one of its own writes could change them.

Only the simplest shapes of SQL are understood. Any other write forgets every read of its table,
and any other read is forgotten at every write to a table that it names.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from rightofway.store.base import Row

_NAMES = r"\w+(?:, \w+)*"
_SLICE = re.compile(rf"SELECT ({_NAMES}) FROM (\w+) WHERE (\w+) = \?( (?:AND|ORDER|LIMIT) .*)?")
_WIDENS = re.compile(r"\b(?:SELECT|OR|OFFSET)\b", re.IGNORECASE)
_TABLE = re.compile(r"(?:INSERT INTO|UPDATE|DELETE FROM) (\w+) ")
_INSERT = re.compile(rf"INSERT INTO \w+ \(({_NAMES})\) VALUES \(\?(?:, \?)*\)(.*)")
_UPSERT = re.compile(rf" ON CONFLICT \(({_NAMES})\) DO UPDATE SET \w+ = excluded\.\w+")
_UPDATE = re.compile(r"UPDATE \w+ SET (\w+ = \?(?:, \w+ = \?)*) WHERE id = \?")


class Statement(NamedTuple):
    sql: str
    args: tuple[Any, ...] = ()


class _Read(NamedTuple):
    # Every word of the query, which includes each table that it reads.
    words: frozenset[str]
    # The query sees only rows in which this column equals its first argument.
    column: str | None = None
    # The place of `id` among the columns that it returns.
    id_place: int | None = None


class _Write(NamedTuple):
    table: str
    # Afterwards, each of these columns of the written row holds one of the arguments.
    columns: frozenset[str] = frozenset()
    # Whether it can take a row out of a query's result. Its last argument is then the row's id.
    moves_row: bool = False


@lru_cache(maxsize=1024)
def _read_of(sql: str) -> _Read:
    words, found = frozenset(re.findall(r"\w+", sql)), _SLICE.fullmatch(sql)
    # An OR in brackets cannot reach past the first condition.
    if found is None or _WIDENS.search(re.sub(r"\((?!SELECT)[^()]*\)", "", found[4] or "")):
        return _Read(words)
    selected = found[1].split(", ")
    return _Read(words, found[3], selected.index("id") if "id" in selected else None)


@lru_cache(maxsize=1024)
def _write_of(sql: str) -> _Write | None:
    if (table := _TABLE.match(sql)) is None:
        return None
    if insert := _INSERT.fullmatch(sql):
        upsert = _UPSERT.fullmatch(insert[2])
        if upsert or not insert[2]:
            return _Write(table[1], frozenset((upsert or insert)[1].split(", ")))
    if update := _UPDATE.fullmatch(sql):
        return _Write(table[1], frozenset([*re.findall(r"\w+", update[1]), "id"]), moves_row=True)
    return _Write(table[1])


class _Results:
    """The results of one query, for each set of arguments that it was asked with."""

    def __init__(self, sql: str) -> None:
        self.read = _read_of(sql)
        self.rows: dict[tuple[Any, ...], list[Row]] = {}
        # The arguments of each result, filed under its first argument, and under its rows' ids.
        self.by_value: dict[object, list[tuple[Any, ...]]] = {}
        # None stands for the ids of rows that were read without them.
        self.by_id: dict[object, list[tuple[Any, ...]]] = {}

    def add(self, args: tuple[Any, ...], rows: list[Row]) -> None:
        self.rows[args] = rows
        _, column, id_place = self.read
        if column is not None:
            self.by_value.setdefault(args[0], []).append(args)
        if column not in (None, "id"):
            for row in rows:
                self.by_id.setdefault(None if id_place is None else row[id_place], []).append(args)

    def forget(self, write: _Write, args: tuple[Any, ...]) -> None:
        if self.read.column not in write.columns:
            self.rows.clear()
            return
        for value in args:
            self._drop(self.by_value.pop(value, ()))
        if write.moves_row:
            self._drop([*self.by_id.pop(args[-1], ()), *self.by_id.pop(None, ())])

    def _drop(self, stale: Iterable[tuple[Any, ...]]) -> None:
        for args in stale:
            self.rows.pop(args, None)


class Prefetched:
    """Queries that are still in the transaction's queue, and the rows of those that were sent."""

    def __init__(self) -> None:
        # The place in the queue of each query that has not been sent.
        self.queued: dict[Statement, int] = {}
        self._results: dict[str, _Results] = {}

    def find(self, query: Statement) -> list[Row] | None:
        results = self._results.get(query.sql)
        return None if results is None else results.rows.get(query.args)

    def add(self, query: Statement, rows: list[Row]) -> None:
        if query.sql not in self._results:
            self._results[query.sql] = _Results(query.sql)
        self._results[query.sql].add(query.args, rows)

    def receive(self, results: list[list[Row]]) -> None:
        """Keeps the rows of the queued queries, given the results of the whole queue."""
        for query, place in self.queued.items():
            self.add(query, results[place])
        self.queued.clear()

    def forget_changed_by(self, statement: Statement) -> None:
        """Forgets what a write could change. After a lock or any other statement, that is all."""
        write = _write_of(statement.sql)
        if write is None:
            self.queued.clear()
            self._results.clear()
            return
        for query in [each for each in self.queued if write.table in _read_of(each.sql).words]:
            del self.queued[query]
        for results in self._results.values():
            if write.table in results.read.words:
                results.forget(write, statement.args)
