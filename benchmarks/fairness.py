"""Eight processes that all ask as fast as they can: the slowest one's rate, against the mean."""

import multiprocessing
import time
from pathlib import Path

import rightofway
from harness import Ratio, payment, workspace

PROCESSES, SECONDS = 8, 5


def saturate(folder: Path, process: int, together) -> float:
    """A lock error would end the benchmark here."""
    with rightofway.open(folder) as row:
        together.wait()
        done, ends = 0, time.monotonic() + SECONDS
        while time.monotonic() < ends:
            assert row.submit(payment(done * PROCESSES + process)).status == "granted"
            done += 1
    return done / SECONDS


def measure() -> list[Ratio]:
    context = multiprocessing.get_context("spawn")
    with workspace() as folder, context.Manager() as manager, context.Pool(PROCESSES) as pool:
        together = manager.Barrier(PROCESSES)
        shares = pool.starmap(saturate, [(folder, n, together) for n in range(PROCESSES)], 1)
    work = "the slowest of eight saturating processes"
    return [Ratio(work, "its fair share", min(shares), sum(shares) / PROCESSES)]
