"""How each request ended in several runs of one log, kept on disk, and where the runs differ."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from rightofway.audit.search import is_filing, resources_of
from rightofway.values.errors import StoreError
from rightofway.values.plain import decoder, encode, same

LOGGED, CANDIDATE, BASELINE = range(3)


class Outcome(msgspec.Struct, omit_defaults=True):
    """How one sending of a request ended. A grant that was never used still counts as granted."""

    status: str
    rule: str
    # It waited for a review on the way.
    reviewed: bool = False
    # What it left in a record.
    values: dict[str, Any] | None = None


class Changed(msgspec.Struct):
    # Its id or, where it has none, its caller and op.
    request: str
    # Its first entry in the log.
    seq: int
    # One outcome for each time that it was decided afresh.
    was: list[Outcome]
    would_be: list[Outcome]


class Change(msgspec.Struct):
    resource: str
    requests: list[Changed]


class _State(msgspec.Struct, array_like=True):
    seq: int
    resource: str
    request: str
    is_sending: bool
    outcome: Outcome


_read_state = decoder(_State).decode
_read_changed = decoder(Changed).decode


class Outcomes:
    def __init__(self) -> None:
        # With no name, SQLite spills to a file that nobody else can open and that cannot be left.
        self._scratch = sqlite3.connect("", check_same_thread=False)
        self._scratch.executescript(
            "CREATE TABLE states (request, run, state); CREATE TABLE changes (resource, seq, body)"
        )

    def close(self) -> None:
        self._scratch.close()

    def note(self, run: int, seq: int, body: dict[str, Any]) -> None:
        """Takes an entry's body. `seq` is the logged entry that brought it about."""
        decision, request = body.get("decision"), body.get("request")
        if decision is None or decision["status"] == "ok":
            return
        is_sending = is_filing(body)
        # A follow-up that was denied names a request, and is not that request's state.
        is_trace = decision["status"] == "denied" and "action" not in decision and not is_sending
        if decision["id"] is not None and not is_trace:
            key = name = decision["id"]
        elif request is not None:
            key, name = str(seq), f"{request.get('agent') or request['person']}'s {request['op']}"
        else:
            return
        resources = resources_of({**body, "resource": decision.get("resource")})
        outcome = Outcome(
            decision["status"], decision["rule"], "review" in decision, decision.get("values")
        )
        state = _State(seq, ", ".join(resources) or name, name, is_sending, outcome)
        self._run("INSERT INTO states VALUES (?, ?, ?)", key, run, encode(state))

    def compare(self, baseline: int) -> tuple[int, int]:
        """Finds the requests that the candidate ends unlike both the log and the baseline.

        Returns how many resources they are on, and how many requests differ from the log alone.
        """
        passed_over = 0
        rows = self._run("SELECT request, run, state FROM states ORDER BY request, rowid")
        for _, group in groupby(rows, itemgetter(0)):
            runs: tuple[list[Outcome], ...] = ([], [], [])
            first = None
            for _, run, stored in group:
                state = _read_state(stored)
                first = first or state
                _fold(runs[run], state)
            assert first is not None
            if _alike(runs[LOGGED], runs[CANDIDATE]):
                continue
            if _alike(runs[baseline], runs[CANDIDATE]):
                passed_over += 1
                continue
            changed = encode(Changed(first.request, first.seq, runs[LOGGED], runs[CANDIDATE]))
            self._run("INSERT INTO changes VALUES (?, ?, ?)", first.resource, first.seq, changed)
        return self._run("SELECT count(DISTINCT resource) FROM changes").fetchone()[0], passed_over

    def changes(self) -> Iterator[Change]:
        rows = self._run("SELECT resource, body FROM changes ORDER BY resource, seq")
        for resource, group in groupby(rows, itemgetter(0)):
            yield Change(resource, [_read_changed(body) for _, body in group])

    def _run(self, sql: str, *args: object) -> sqlite3.Cursor:
        try:
            return self._scratch.execute(sql, args)
        except sqlite3.OperationalError as error:
            cure = "Free some space, or set TMPDIR to a larger disk."
            raise StoreError(f"The replay's scratch file failed ({error}). {cure}") from None


def _fold(outcomes: list[Outcome], state: _State) -> None:
    new = state.outcome
    if new.status == "started":
        new.status = "running"
    if state.is_sending or not outcomes:
        outcomes.append(new)
    elif (outcomes[-1].status, new.status) != ("granted", "expired"):
        new.reviewed |= outcomes[-1].reviewed
        outcomes[-1] = new


def _alike(left: list[Outcome], right: list[Outcome]) -> bool:
    """The same result by another rule is no change."""
    return len(left) == len(right) and all(
        (one.status, one.reviewed) == (other.status, other.reviewed)
        and same(one.values, other.values)
        for one, other in zip(left, right, strict=True)
    )
