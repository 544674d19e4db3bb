"""How costs grow with the size of the job. Times are processor time, and lower is better."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import rightofway
from harness import PAYMENTS, Ratio, ask_for_approvals, guarded_payment, workspace
from rightofway.store import transfer

POLICY = """
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
merge: {records: {customer: {notes: append}}}
"""
Cost = partial(Ratio, is_cost=True)


@contextmanager
def opened(policy: str = POLICY) -> Iterator[rightofway.RightOfWay]:
    with workspace(policy) as folder, rightofway.open(folder) as row:
        yield row


def milliseconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def stored_bytes(row: rightofway.RightOfWay) -> int:
    """The size of a backup, which has no free pages and no write-ahead log."""
    with TemporaryDirectory() as folder:
        transfer.back_up(row.engine.store, Path(folder, "backup.db"))
        return Path(folder, "backup.db").stat().st_size


def claim_behind(waiters: int) -> float:
    with opened() as row:
        first = row.agent("coder", instance="first")
        assert first.claim("task:deploy").status == "granted"
        waiting = {"op": "claim", "agent": "coder", "resources": ["task:deploy"], "queue": True}
        for number in range(waiters):
            assert row.submit({**waiting, "instance": f"gone-{number}"}).status == "pending"
        first.release()
        with mock.patch("time.time_ns", return_value=time.time_ns() + 90 * 10**9):
            return milliseconds(lambda: row.agent("latecomer").claim("task:deploy"))


def dead_waiters() -> Ratio:
    many, few = (statistics.median(claim_behind(size) for _ in range(3)) for size in (200, 20))
    return Cost("ms for a claim behind 200 dead waiters", "behind 20", many, few)


def large_tie() -> Ratio:
    with opened() as row:
        joins = (partial(row.agent(f"agent-{n}").act, f"plan-{n}", "task:a") for n in range(155))
        costs = [milliseconds(partial(join, key="plan")) for join in joins]
    many, few = (statistics.median(costs[size - 5 : size + 5]) for size in (150, 15))
    return Cost("ms to join a tie of 150", "a tie of 15", many, few)


def record_kilobytes(notes: int) -> float:
    with opened() as row:
        empty, agent = stored_bytes(row), row.agent("support")
        for number in range(notes):
            with agent.edit("customer:1") as values:
                note = f"Call {number}: the customer asked when the replacement part would ship."
                values["notes"] = [*values.get("notes", []), note]
        return (stored_bytes(row) - empty) / 1000


def long_record() -> Ratio:
    sizes = record_kilobytes(400), record_kilobytes(40)
    return Cost("KB for a record of 400 notes", "of 40 notes", *sizes)


def inbox_beside(reviews: int) -> float:
    with opened(PAYMENTS) as row:
        ask_for_approvals(row, reviews)
        return statistics.median(milliseconds(row.agent("idle").inbox) for _ in range(51))


def empty_inbox() -> Ratio:
    costs = inbox_beside(2000), inbox_beside(20)
    return Cost("ms for an empty inbox beside 2,000 reviews", "beside 20", *costs)


def payment_bytes() -> Ratio:
    with opened(PAYMENTS) as row:
        pay, empty = guarded_payment(row), stored_bytes(row)
        for number in range(1000):
            pay(number)
        each = (stored_bytes(row) - empty) / 1000
    return Cost("bytes stored for each guarded payment", "a budget", each, 2000)


def measure() -> list[Ratio]:
    return [dead_waiters(), large_tie(), long_record(), empty_inbox(), payment_bytes()]
