"""Threads or tasks of one process, whose payments share commits, against one that pays alone."""

import asyncio
import time
from itertools import count

import rightofway
from harness import Ratio, guarded_payment, in_turns, timer, workspace

CALLERS, SECONDS = 16, 0.4


def measure() -> list[Ratio]:
    numbers = count(10**9)

    async def send(invoice: int) -> str:
        return f"receipt-{invoice}"

    async def rate(callers: int) -> float:
        async def pay_until_time() -> None:
            while time.perf_counter() - started < SECONDS:
                receipts.append(await pay_async(next(numbers)))

        started, receipts = time.perf_counter(), []
        await asyncio.gather(*(pay_until_time() for _ in range(callers)))
        return len(receipts) / (time.perf_counter() - started)

    with workspace() as folder, rightofway.open(folder) as row:
        pay, pay_async = guarded_payment(row), guarded_payment(row, send)
        found = in_turns(
            timer(pay, SECONDS, CALLERS),
            timer(pay, SECONDS),
            lambda: asyncio.run(rate(CALLERS)),
            lambda: asyncio.run(rate(1)),
            rounds=7,
        )
    return [
        Ratio(f"payments by {CALLERS} threads", "one thread", *found[:2]),
        Ratio(f"payments by {CALLERS} tasks", "one task", *found[2:]),
    ]
