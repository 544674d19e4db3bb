"""Timing two things against each other in one run, since only the ratio carries over."""

import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import rightofway
from rightofway.access.calls import Submission

PAYMENTS = """
policy_version: 1
scope:
  agents: {invoice-agent: sales, treasury-agent: finance}
  resources:
    invoice: {actions: {pay: {money: true}, void: {}, amend: {mode: confirm}}}
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: owner_agent, when: agent.id == resource.owner_agent_id}
  - {id: role_seniority, order: [compliance, finance, support, sales, marketing]}
  - {id: freshness, compare: observation.sequence_number}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    operating:
      {currency: USD, writer: invoice-agent, opening_balance: 1000000000, approval_above: never}
"""


class Ratio(NamedTuple):
    """`ours` and `theirs` are operations a second, unless they are costs, where lower is better."""

    work: str
    against: str
    ours: float
    theirs: float
    is_cost: bool = False

    @property
    def key(self) -> tuple[str, str]:
        return self.work, self.against

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


_numbers = count()


def timer(work: Callable[[int], object], seconds: float, threads: int = 1) -> Callable[[], float]:
    """Measures a rate each time that it is called. `work` never gets the same number twice."""

    def repeat(started: float) -> int:
        done = 0
        while time.perf_counter() - started < seconds:
            work(next(_numbers))
            done += 1
        return done

    def rate() -> float:
        started = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            done = repeat(started) if threads == 1 else sum(pool.map(repeat, [started] * threads))
        return done / (time.perf_counter() - started)

    return rate


def in_turns(*timers: Callable[[], float], rounds: int = 9) -> list[float]:
    """Each one's median rate. They take turns, so that a slow spell hits them all."""
    samples = [[rate() for rate in timers] for _ in range(rounds + 1)]
    return [statistics.median(own) for own in zip(*samples[1:], strict=True)]


def rates(*works: Callable[[int], object], rounds: int = 11, seconds: float = 0.2) -> list[float]:
    return in_turns(*(timer(work, seconds) for work in works), rounds=rounds)


@contextmanager
def workspace(policy: str = PAYMENTS) -> Iterator[Path]:
    """A folder with a policy and its store, beside this file: /tmp may never reach a disk."""
    with TemporaryDirectory(dir=Path(__file__).parent, prefix=".run-") as folder:
        (Path(folder) / "rightofway.yaml").write_text(policy)
        rightofway.open(folder, create=True).close()
        yield Path(folder)


def bare_sqlite(folder: Path) -> Callable[[int], None]:
    """The least for a durable decision: two selects and two writes, in one synced transaction."""
    db = sqlite3.connect(folder / "bare.db", isolation_level=None)
    db.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"
        "CREATE TABLE requests (id TEXT PRIMARY KEY, body TEXT);"
        "CREATE TABLE log (seq INTEGER PRIMARY KEY, body TEXT);"
    )

    def transact(number: int) -> None:
        key, body = f"invoice-agent:pay-{number}", "x" * 200
        db.execute("BEGIN IMMEDIATE")
        db.execute("SELECT body FROM requests WHERE id = ?", (key,)).fetchone()
        db.execute("SELECT seq FROM log ORDER BY seq DESC LIMIT 1").fetchone()
        db.execute("INSERT INTO requests VALUES (?, ?)", (key, body))
        db.execute("INSERT INTO log (body) VALUES (?)", (body,))
        db.execute("COMMIT")

    return transact


def guarded_payment(
    row: rightofway.RightOfWay, effect: Callable = lambda invoice: f"receipt-{invoice}"
) -> Callable:
    names = {"resource": "invoice:{invoice}", "key": "pay-{invoice}"}
    money = {"account": "operating", "amount": "12.50"}
    return row.agent("invoice-agent").action("pay", **names, **money, fails_on=())(effect)


def ask_for_approvals(row: rightofway.RightOfWay, reviews: int) -> None:
    asked = {"op": "act", "agent": "invoice-agent", "action": "amend"}
    jobs = [
        Submission({**asked, "key": f"{n}", "resource": f"invoice:r{n}"}) for n in range(reviews)
    ]
    assert {decision.status for decision in row.engine.submit_many(jobs)} == {"pending"}


def payment(number: int) -> dict[str, object]:
    return {
        "op": "act",
        "agent": "invoice-agent",
        "key": f"pay-{number}",
        "action": "pay",
        "resource": f"invoice:{number}",
        "account": "operating",
        "amount": "12.50",
    }
