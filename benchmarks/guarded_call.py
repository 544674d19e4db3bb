"""A guarded payment, reserved and settled in two synced commits, against a DBOS workflow."""

import sqlite3
from contextlib import closing
from pathlib import Path

from dbos import DBOS, SetWorkflowID

import rightofway
from harness import Ratio, rates, workspace


@DBOS.step()
def send(invoice: int) -> str:
    return f"receipt-{invoice}"


@DBOS.workflow()
def pay_with_dbos(invoice: int) -> str:
    return send(invoice)


def workflow(number: int) -> None:
    with SetWorkflowID(f"pay-{number}"):
        pay_with_dbos(number)


def against_dbos(folder: Path, *, wal: bool) -> list[float]:
    database = folder / "dbos.sqlite"
    if wal:
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
    url = f"sqlite:///{database}"
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    DBOS.launch()
    with rightofway.open(folder) as row:

        @row.agent("invoice-agent").action(
            "pay",
            resource="invoice:{invoice}",
            key="pay-{invoice}",
            account="operating",
            amount="12.50",
            fails_on=(),
        )
        def pay(invoice: int) -> str:
            return f"receipt-{invoice}"

        try:
            return rates(pay, workflow, seconds=0.4)
        finally:
            DBOS.destroy()


def measure() -> list[Ratio]:
    work, peer = "a guarded call, two synced commits", "a one-step DBOS workflow"
    with workspace() as default, workspace() as wal:
        return [
            Ratio(work, f"{peer}, default SQLite", *against_dbos(default, wal=False), 8, 15),
            Ratio(work, f"{peer}, SQLite in WAL mode", *against_dbos(wal, wal=True)),
        ]
