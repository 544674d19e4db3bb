"""Rows that a transaction has read ahead, kept until one of its own writes could change them.

Only the simplest shapes of SQL are understood. Any other write forgets every read of its table,
and any other read is forgotten at every write to a table that it names.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, NamedTuple

from rightofway.store.base import Row

Args = tuple[Any, ...]

_NEWEST = " ORDER BY seq DESC LIMIT ?"
_NAMES = r"\w+(?:, \w+)*"
_SLICE = re.compile(rf"SELECT ({_NAMES}) FROM (\w+) WHERE (\w+) = \?( (?:AND|ORDER|LIMIT) .*)?")
_WIDENS = re.compile(r"\b(?:SELECT|OR|OFFSET)\b", re.IGNORECASE)
_TABLE = re.compile(r"(?:INSERT INTO|UPDATE|DELETE FROM) (\w+) ")
_INSERT = re.compile(rf"INSERT INTO \w+ \(({_NAMES})\) VALUES \(\?(?:, \?)*\)(.*)")
_UPSERT = re.compile(rf" ON CONFLICT \(({_NAMES})\) DO UPDATE SET \w+ = excluded\.\w+")
_UPDATE = re.compile(r"UPDATE \w+ SET (\w+ = \?(?:, \w+ = \?)*) WHERE id = \?")


class SqlStatement(NamedTuple):
    sql: str
    args: Args = ()


class _Read(NamedTuple):
    # Every word of the query, which includes each table that it reads.
    words: frozenset[str]
    # The query sees only rows in which this column equals its first argument.
    column: str | None = None
    selected: tuple[str, ...] = ()
    # What follows that first condition.
    rest: str = ""


class _Write(NamedTuple):
    table: str
    # Afterwards, each of these columns of the written row holds one of the arguments.
    columns: tuple[str, ...] = ()
    # Whether it updates one row. Its arguments are then the columns' values, and the last is `id`.
    is_update: bool = False


@lru_cache(maxsize=1024)
def _read_of(sql: str) -> _Read:
    words, found = frozenset(re.findall(r"\w+", sql)), _SLICE.fullmatch(sql)
    # An OR in brackets cannot reach past the first condition.
    if found is None or _WIDENS.search(re.sub(r"\((?!SELECT)[^()]*\)", "", found[4] or "")):
        return _Read(words)
    return _Read(words, found[3], tuple(found[1].split(", ")), found[4] or "")


@lru_cache(maxsize=1024)
def _write_of(sql: str) -> _Write | None:
    if (table := _TABLE.match(sql)) is None:
        return None
    if insert := _INSERT.fullmatch(sql):
        upsert = _UPSERT.fullmatch(insert[2])
        if upsert or not insert[2]:
            return _Write(table[1], tuple((upsert or insert)[1].split(", ")))
    if update := _UPDATE.fullmatch(sql):
        return _Write(table[1], (*re.findall(r"\w+", update[1]), "id"), is_update=True)
    return _Write(table[1])


class _Results:
    """The results of one query, for each set of arguments that it was asked with."""

    def __init__(self, sql: str) -> None:
        self.read = _read_of(sql)
        self.rows: dict[Args, list[Row]] = {}
        # The arguments of each result, filed under its first argument, and under its rows' ids.
        self._by_value: dict[object, set[Args]] = {}
        # None stands for the ids of rows that were read without them.
        self._by_id: dict[object, set[Args]] = {}

    def add(self, args: Args, rows: list[Row]) -> None:
        self.rows[args] = rows
        if self.read.column is not None:
            self._by_value.setdefault(args[0], set()).add(args)
        if self.read.column not in (None, "id"):
            for row in rows:
                self._by_id.setdefault(self._id_of(row), set()).add(args)

    def follow(self, write: _Write, values: Args) -> None:
        """Brings the results up to date with a write to their table, or forgets them."""
        if self.read.column not in write.columns:
            self.rows.clear()
            return
        holding = self._by_id.pop(values[-1], ()) if write.is_update else ()
        updated = [(args, self._updated(args, write, values)) for args in holding]
        stale = [*holding, *self._by_id.pop(None, ())] if write.is_update else []
        for value in self._by_value.keys() & values:
            stale += self._by_value.pop(value)
        for args in stale:
            self.rows.pop(args, None)
        for args, rows in updated:
            if rows is not None:
                self.add(args, rows)

    def _id_of(self, row: Row) -> object:
        return row[self.read.selected.index("id")] if "id" in self.read.selected else None

    def _updated(self, args: Args, write: _Write, values: Args) -> list[Row] | None:
        """Returns a result after an update of one of its rows, if that can be worked out."""
        _, column, selected, rest = self.read
        rows, new = self.rows.get(args), dict(zip(write.columns, values, strict=True))
        if rows is None or rest not in ("", _NEWEST) or "seq" in new or column is None:
            return None
        others = [row for row in rows if self._id_of(row) != new["id"]]
        if len(others) == len(rows):
            return None
        if new[column] != args[0]:
            # A result that was cut off at its limit would gain a row that was never read.
            return None if rest and len(rows) >= args[-1] else others
        return [
            tuple(map(new.get, selected, row)) if self._id_of(row) == new["id"] else row
            for row in rows
        ]


class Prefetched:
    """Queries that are still in the transaction's queue, and the rows of those that were sent."""

    def __init__(self) -> None:
        # The place in the queue of each query that has not been sent.
        self.queued: dict[SqlStatement, int] = {}
        self._results: dict[str, _Results] = {}

    def find(self, query: SqlStatement) -> list[Row] | None:
        return self.results_of(query.sql).get(query.args)

    def results_of(self, sql: str) -> dict[Args, list[Row]]:
        results = self._results.get(sql)
        return {} if results is None else results.rows

    def add(self, query: SqlStatement, rows: list[Row]) -> None:
        if query.sql not in self._results:
            self._results[query.sql] = _Results(query.sql)
        self._results[query.sql].add(query.args, rows)

    def receive(self, results: list[list[Row]]) -> None:
        """Keeps the rows of the queued queries, given the results of the whole queue."""
        for query, place in self.queued.items():
            self.add(query, results[place])
        self.queued.clear()

    def forget_changed_by(self, statement: SqlStatement) -> None:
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
                results.follow(write, statement.args)
