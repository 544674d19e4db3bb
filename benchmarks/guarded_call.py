"""A guarded payment, reserved and settled in two synced commits, against a DBOS workflow.

DBOS has a process of its own, so that its background threads take no time from the other side.
"""

import multiprocessing
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path

import rightofway
from harness import Ratio, in_turns, timer, workspace

SECONDS = 0.4


@cache
def dbos_timer(database: Path):
    from dbos import DBOS, SetWorkflowID

    @DBOS.step()
    def send(invoice: int) -> str:
        return f"receipt-{invoice}"

    @DBOS.workflow()
    def pay(invoice: int) -> str:
        return send(invoice)

    def workflow(number: int) -> None:
        with SetWorkflowID(f"pay-{number}"):
            pay(number)

    url = f"sqlite:///{database}"
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    DBOS.launch()
    return timer(workflow, SECONDS)


def time_dbos(database: Path) -> float:
    return dbos_timer(database)()


def stop_dbos() -> None:
    from dbos import DBOS

    DBOS.destroy()


def guarded_timer(row: rightofway.RightOfWay, action: str, **money: str):
    guard = row.agent("invoice-agent").action(
        action, resource="invoice:{invoice}", key=action + "-{invoice}", fails_on=(), **money
    )
    return timer(guard(lambda invoice: f"receipt-{invoice}"), SECONDS)


def against_dbos(folder: Path, *, wal: bool) -> list[float]:
    """The rates of a payment, of a call that moves no money, and of DBOS."""
    database = folder / "dbos.sqlite"
    if wal:
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
    spawn = multiprocessing.get_context("spawn")
    with rightofway.open(folder) as row, ProcessPoolExecutor(1, spawn) as peer:
        try:
            return in_turns(
                guarded_timer(row, "pay", account="operating", amount="12.50"),
                guarded_timer(row, "void"),
                lambda: peer.submit(time_dbos, database).result(),
            )
        finally:
            peer.submit(stop_dbos).result()


def measure() -> list[Ratio]:
    work, peer = "a guarded payment, two synced commits", "a one-step DBOS workflow"
    with workspace() as default, workspace() as wal:
        paying, plain, theirs = against_dbos(default, wal=False)
        beside_wal, _, in_wal = against_dbos(wal, wal=True)
    return [
        Ratio(work, f"{peer}, default SQLite", paying, theirs, 8, 15),
        Ratio("a guarded call that moves no money", "the same", plain, theirs, 8, 15),
        Ratio(work, f"{peer}, SQLite in WAL mode", beside_wal, in_wal),
    ]
