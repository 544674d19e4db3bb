"""Decides a log's requests again under another policy, and finds where the outcomes differ."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from rightofway.audit.search import (
    Track,
    Versions,
    body_of,
    is_filing,
    length,
    resources_of,
    untracked,
    whole_log,
)
from rightofway.engine import activation, clock_leaps, deadlines
from rightofway.engine.core import Engine, Result
from rightofway.engine.router import restored
from rightofway.engine.session import Session
from rightofway.engine.simulation import Simulation
from rightofway.policy.differences import differences
from rightofway.policy.model import Policy
from rightofway.state import abridgement, log_entries, tickets
from rightofway.state.leaps import Leap
from rightofway.store import log
from rightofway.store.base import WHOLE_WORLD, Lock, NewEntry, Store
from rightofway.store.log import Entry
from rightofway.store.sqlite import SqliteStore
from rightofway.values.errors import StoreError
from rightofway.values.json_values import decode, decoder, encode, same

LOGGED, CANDIDATE, BASELINE = range(3)


class ReplayOutcome(msgspec.Struct, omit_defaults=True):
    """How one sending of a request ended. A grant that was never used still counts as granted."""

    status: str
    rule: str
    # Whether the request waited for a review on the way.
    reviewed: bool = False
    # What the request left in a record.
    values: dict[str, Any] | None = None


class Changed(msgspec.Struct):
    # The request's id or, where it has none, its caller and op.
    request: str
    # The request's first entry in the log.
    seq: int
    # One outcome for each time that it was decided afresh.
    was: list[ReplayOutcome]
    would_be: list[ReplayOutcome]


class OutcomeChange(msgspec.Struct):
    resource: str
    requests: list[Changed]


class _State(msgspec.Struct, array_like=True):
    seq: int
    resource: str
    request: str
    is_sending: bool
    outcome: ReplayOutcome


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
        """Records the outcome in an entry's body. `seq` is the logged entry that caused it."""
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
        outcome = ReplayOutcome(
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
            runs: tuple[list[ReplayOutcome], ...] = ([], [], [])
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

    def changes(self) -> Iterator[OutcomeChange]:
        rows = self._run("SELECT resource, body FROM changes ORDER BY resource, seq")
        for resource, group in groupby(rows, itemgetter(0)):
            yield OutcomeChange(resource, [_read_changed(body) for _, body in group])

    def _run(self, sql: str, *args: object) -> sqlite3.Cursor:
        try:
            return self._scratch.execute(sql, args)
        except sqlite3.OperationalError as error:
            cure = "Free some space, or set TMPDIR to a larger disk."
            raise StoreError(f"The replay's scratch file failed ({error}). {cure}") from None


def _fold(outcomes: list[ReplayOutcome], state: _State) -> None:
    new = state.outcome
    if new.status == "started":
        new.status = "running"
    if state.is_sending or not outcomes:
        outcomes.append(new)
    elif (outcomes[-1].status, new.status) != ("granted", "expired"):
        new.reviewed |= outcomes[-1].reviewed
        outcomes[-1] = new


def _alike(left: list[ReplayOutcome], right: list[ReplayOutcome]) -> bool:
    """Whether two outcomes are the same. The same result by another rule is no change."""
    return len(left) == len(right) and all(
        (one.status, one.reviewed) == (other.status, other.reviewed)
        and same(one.values, other.values)
        for one, other in zip(left, right, strict=True)
    )


class Replayed(NamedTuple):
    policy_version: int
    # The last version that decided anything.
    compared_with: int
    # The policy means the same as that one, so each request met the version of its day.
    as_logged: bool
    requests: int
    erased: int
    # Requests that end differently only because of an earlier version or an erasure.
    passed_over: int
    changed: int
    changes: Iterator[OutcomeChange]


class _Run(Simulation):
    """One replay, by a single policy or, if none is given, by each logged version in turn."""

    def __init__(self, source: Engine, versions: Versions, policy: Policy | None) -> None:
        self._logged: list[NewEntry] = []
        self._unlogged: list[dict[str, Any]] = []
        self._key = ""
        self._versions = versions if policy is None else None
        # The scratch store is on disk, so that a long log takes little memory. It needs no sync.
        self._folder = TemporaryDirectory(prefix="rightofway-replay-")
        store = SqliteStore(Path(self._folder.name, "store.db"))
        store.cursor().execute("PRAGMA synchronous=OFF")
        super().__init__(policy or versions.at(1), store, versions.began)
        # A draft moves no money in a real store, and is worth trying only if it does here.
        self.simulated = source.simulated or policy is not None

    def close(self) -> None:
        super().close()
        self._folder.cleanup()

    def new_key(self) -> str:
        return self._key

    def transact(self, work: Callable[[Session], Result], locks: Iterable[Lock] = ()) -> Result:
        def keeping(session: Session) -> Result:
            result = work(session)
            self._logged += session.entries
            return result

        return super().transact(keeping, locks)

    def take_bodies(self) -> list[dict[str, Any]]:
        logged, self._logged = self._logged, []
        bodies = (abridgement.restore(decode(entry.body)) for entry in logged)
        unlogged, self._unlogged = [{"decision": each} for each in self._unlogged], []
        return [restored(self.store, body) for body in bodies] + unlogged

    def repeat(self, entry: Entry, body: dict[str, Any]) -> None:
        """Does again whatever caused the entry."""
        if entry.type == "policy" and self._versions is None:
            return
        if entry.type == log.CLOCK_ENTRY:
            if "leap" in body:
                self._set_back(Leap(**body["leap"]), entry.at)
            return
        # On PostgreSQL a request can be logged a moment after it was decided.
        self.set_clock(max(entry.effective if "request" in body else entry.at, self.now))
        if entry.type == "policy" and self._versions is not None:
            policy = self._versions.at(entry.seq)
            self.active = activation.adopt(self.store, policy.source, "the log", policy)
        elif "request" in body:
            self._send(dict(body["request"]), body)
        elif entry.cause is None:
            self.transact(deadlines.apply)

    def _set_back(self, leap: Leap, now: int) -> None:
        def work(session: Session) -> None:
            session.read_clock()
            clock_leaps.set_back(session, leap, now)

        self.transact(work, [WHOLE_WORLD])
        self.store.simulated_now = self.now = now

    def finish(self) -> None:
        """Applies the remaining deadlines.

        Another policy has deadlines that no entry stands for.
        """
        if self._versions is None:
            self.settle()

    def _send(self, request: dict[str, Any], body: dict[str, Any]) -> None:
        ticket_id = body.get("decision", {}).get("id") or ""
        self._key = ticket_id.partition(":")[2] or "~"
        if request["op"] in ("approve", "reject") and body.get("reviews"):
            self.settle()
            with self.store.reading() as reader:
                ticket = tickets.find(reader, ticket_id)
            asked, review = body["reviews"][0], ticket.review if ticket else None
            # An answer counts only for the question that it was given to.
            if review is None or review.type != asked["type"]:
                return
            if review.type == "gate" and review.rule != asked["rule"]:
                return
            request["review"] = review.id
        decision = self.submit(request)
        if is_filing(body) and ticket_id and decision.id not in (None, ticket_id):
            # An observed repeat has an id of its own. Enforcing answers it from its key, unlogged.
            about = {"id": ticket_id, "resource": body["decision"].get("resource")}
            if decision.replayed:
                self._unlogged.append(about | {"status": "replayed", "rule": "same_key"})
            elif decision.rule == "key_reused":
                self._unlogged.append(about | {"status": decision.status, "rule": decision.rule})


@contextmanager
def replay(
    engine: Engine, policy: Policy, *, every_version: bool = False, track: Track = untracked
) -> Iterator[Replayed]:
    """Replays a store's log without writing to it. Read `changes` before the block ends.

    Unless `every_version`, a change that the present policy would make too is passed over, so that
    only the effect of the edit is left.
    """
    end = length(engine.store)
    versions = Versions(engine.store)
    deciding = versions.deciding(end)
    is_same = not differences(deciding[-1].spec, policy.spec)
    with engine.store.reading() as reader:
        has_erasures = bool(log.page(reader, 0, 1, log_entries.SUBJECT))
    policies: list[Policy | None]
    if is_same and not every_version:
        # Each request meets the version of its day, which checks that the log reproduces.
        policies, baseline = [None], CANDIDATE if has_erasures else LOGGED
    elif has_erasures or (len(deciding) > 1 and not every_version):
        policies, baseline = [policy, None if every_version else deciding[-1]], BASELINE
    else:
        policies, baseline = [policy], LOGGED
    with closing(Outcomes()) as outcomes:
        with ExitStack() as stack:
            runs = [stack.enter_context(_Run(engine, versions, each)) for each in policies]
            counts = _decide_again(
                engine.store, whole_log(engine.store, track, end), runs, outcomes
            )
        changed, passed_over = outcomes.compare(baseline)
        about = (policy.version, deciding[-1].version, policies[0] is None)
        yield Replayed(*about, *counts, passed_over, changed, outcomes.changes())


def _decide_again(
    source: Store, entries: Iterable[Entry], runs: list[_Run], outcomes: Outcomes
) -> tuple[int, int]:
    """Sends the logged requests again. Returns their number, and that of erased entries."""
    requests = erased = last = 0

    def collect(seq: int) -> None:
        for number, run in enumerate(runs, CANDIDATE):
            for decided in run.take_bodies():
                outcomes.note(number, seq, decided)

    for entry in entries:
        last = entry.seq
        if entry.salt is None:
            erased += 1
        elif entry.type not in log_entries.TYPES:
            body = restored(source, body_of(entry))
            requests += "request" in body
            outcomes.note(LOGGED, entry.seq, body)
            for run in runs:
                run.repeat(entry, body)
            collect(last)
    for run in runs:
        run.finish()
    collect(last)
    return requests, erased
