"""A decision on a store with 200,000 log entries, against the same on a new one."""

import os

import rightofway
from harness import Ratio, payment, rates, workspace
from rightofway.access.calls import Submission

ENTRIES = int(os.environ.get("ENTRIES", "200000"))
BATCH = 500


def scattered(number: int) -> int:
    """Real keys are not in order, and an index that grows only at its end would flatter."""
    return number * 2_654_435_761 % 2**32


def fill(row: rightofway.RightOfWay) -> None:
    """Real payments, two entries each, that share commits."""
    for start in range(0, ENTRIES // 2, BATCH):
        jobs = []
        for number in range(start, start + BATCH):
            asked = {**payment(scattered(number)), "begin": True}
            done = {"op": "finish", "agent": asked["agent"], "key": asked["key"], "outcome": "done"}
            jobs += [Submission(asked), Submission(done)]
        assert row.engine.submit_many(jobs)[-1].status == "done"


def measure() -> list[Ratio]:
    with (
        workspace() as old_folder,
        workspace() as new_folder,
        rightofway.open(old_folder) as old,
        rightofway.open(new_folder) as new,
    ):
        fill(old)

        def pay_on(row: rightofway.RightOfWay):
            def pay(number: int) -> None:
                assert row.submit(payment(scattered(ENTRIES + number))).status == "granted"

            return pay

        measured = rates(pay_on(old), pay_on(new))
    work = f"a decision after {ENTRIES:,} log entries"
    return [Ratio(work, "the same on a new store", *measured)]
