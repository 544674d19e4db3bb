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
from harness import Ratio, guarded_payment, in_turns, timer, workspace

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


def against_dbos(*, wal: bool) -> list[float]:
    spawn = multiprocessing.get_context("spawn")
    with workspace() as folder, rightofway.open(folder) as row:
        database = folder / "dbos.sqlite"
        if wal:
            with closing(sqlite3.connect(database)) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
        with ProcessPoolExecutor(1, spawn) as peer:
            try:
                return in_turns(
                    timer(guarded_payment(row), SECONDS),
                    lambda: peer.submit(time_dbos, database).result(),
                )
            finally:
                peer.submit(stop_dbos).result()


def measure() -> list[Ratio]:
    work, peer = "a guarded payment", "a one-step DBOS workflow"
    return [
        Ratio(work, f"{peer}, SQLite in WAL mode", *against_dbos(wal=True)),
        Ratio(work, f"{peer}, default SQLite", *against_dbos(wal=False)),
    ]
