"""Eight processes on PostgreSQL, beside eight that run a bare four-statement transaction."""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import rightofway
from harness import PAYMENTS, Ratio, payment, workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.postgres import Cluster, find_programs

PROCESSES, ROUNDS, SECONDS = 8, 5, 0.7
ACCOUNT = "{currency: USD, writer: invoice-agent, opening_balance: 1000000, approval_above: never}"
POLICY = PAYMENTS + "".join(f"    own-{each}: {ACCOUNT}\n" for each in range(PROCESSES))
BARE_TABLES = (
    "CREATE TABLE requests (id TEXT PRIMARY KEY, body TEXT);"
    "CREATE TABLE log (seq BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body TEXT)"
)

Work = Callable[[str], None]


def bare(url: str, process: int) -> Work:
    """Two selects and two writes, with no lock and no chain."""
    import psycopg

    db = psycopg.connect(url)

    def transact(name: str) -> None:
        body = "x" * 200
        db.execute("SELECT body FROM requests WHERE id = %s", (name,)).fetchone()
        db.execute("SELECT seq FROM log ORDER BY seq DESC LIMIT 1").fetchone()
        db.execute("INSERT INTO requests VALUES (%s, %s)", (name, body))
        db.execute("INSERT INTO log (body) VALUES (%s)", (body,))
        db.commit()

    return transact


def decide(policy: Path, url: str, account: str | None, process: int) -> Work:
    row = rightofway.open(policy, store=url, create=True)
    money = {"action": "void", "account": None, "amount": None}
    if account is not None:
        money = {"account": account.format(process)}

    def act(name: str) -> None:
        request = {**payment(0), "key": name, "resource": f"invoice:{name}", **money}
        assert row.submit(request).status == "granted"

    return act


def count(prepare: Callable[[int], Work], starts: float, process: int) -> int:
    work, done = prepare(process), 0
    for number in range(10):
        work(f"{starts}-{process}-warm-{number}")
    time.sleep(max(starts - time.time(), 0))
    while time.time() < starts + SECONDS:
        work(f"{starts}-{process}-{done}")
        done += 1
    return done


def rate(prepare: Callable[[int], Work]) -> float:
    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("fork")) as pool:
        return sum(pool.map(partial(count, prepare, time.time() + 0.7), range(PROCESSES))) / SECONDS


def measure() -> list[Ratio]:
    if find_programs() is None:
        print("It is skipped, since it needs PostgreSQL's `initdb`.")
        return []
    with Cluster(fsync=True) as cluster, workspace(POLICY) as folder:
        with cluster.connect() as db:
            db.execute(BARE_TABLES)
        ours = partial(decide, folder / "rightofway.yaml", cluster.url)
        # Once here, so that each forked process starts with everything imported.
        ours(None, 0)("first")
        works = [partial(ours, account) for account in (None, "own-{}", "operating")]
        rounds = [list(map(rate, [partial(bare, cluster.url), *works])) for _ in range(ROUNDS)]
    theirs, acts, own, shared = map(statistics.median, zip(*rounds, strict=True))
    against = "a bare four-statement transaction"
    return [
        Ratio("8 processes: acts on unrelated resources", against, acts, theirs),
        Ratio("8 processes: payments, an account each", against, own, theirs),
        Ratio("8 processes: payments from one account", against, shared, theirs),
    ]
