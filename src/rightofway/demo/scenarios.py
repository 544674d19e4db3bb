"""The four collisions. Each runs twice, and only the bank's record says how it went."""

from __future__ import annotations

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from rightofway.api import embedded
from rightofway.demo.bank import Bank
from rightofway.demo.worker import DemoJob
from rightofway.values.errors import RightOfWayError

_TIMEOUT_SECONDS = 60


class Worker:
    def __init__(self, folder: Path, mode: str, job: DemoJob) -> None:
        arguments = [str(folder), mode, msgspec.json.encode(job).decode()]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "rightofway.demo.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def read_line(self) -> str:
        assert self.process.stdout is not None
        line = str(self.process.stdout.readline()).strip()
        if not line:
            raise RightOfWayError("One of the demo's workers stopped early.")
        return line

    def go(self) -> None:
        print(file=self.process.stdin, flush=True)

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()


class ScenarioRun:
    """One run of one scenario: its folder, its workers and, with rightofway, its store."""

    def __init__(self, folder: Path, *, guarded: bool, cleanup: ExitStack) -> None:
        self.folder, self.guarded, self._cleanup = folder, guarded, cleanup
        self.bank = Bank(folder)
        self.story: list[str] = []
        policy = shutil.copy(Path(__file__).with_name("policy.yaml"), folder / "rightofway.yaml")
        row = cleanup.enter_context(embedded.open(policy, store=folder / "store.db", create=True))
        self.dana = row.person("dana")

    def start_workers(self, *jobs: DemoJob) -> list[Worker]:
        workers = [Worker(self.folder, "with" if self.guarded else "without", job) for job in jobs]
        for worker in workers:
            self._cleanup.callback(worker.kill)
        for worker in workers:
            worker.read_line()
        return workers

    def wait_until(self, happened: Callable[[], object]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not happened():
            if time.monotonic() > deadline:
                raise RightOfWayError("The demo's workers are not getting anywhere.")
            time.sleep(0.005)


def deferral(run: ScenarioRun) -> None:
    invoice = {"4471": 4000}
    payer, treasury = run.start_workers(
        DemoJob("invoice-agent", invoice, "wire", "It is due today."),
        DemoJob("treasury-agent", invoice, "defer", "Cash is low this week."),
    )
    payer.go()
    run.wait_until(lambda: run.bank.payments() or run.dana.history("invoice:4471").entries)
    treasury.go()
    treasury.read_line()
    run.story.append(f"invoice-agent is told: {payer.read_line()}")


def retry_storm(run: ScenarioRun) -> None:
    invoices = {str(number): 100 for number in range(1, 11)}
    trouble = {"2": "after", "5": "before", "7": "after", "9": "after"}
    workers = run.start_workers(*[DemoJob("invoice-agent", invoices, trouble=trouble)] * 4)
    for worker in workers:
        worker.go()
    receipts = {worker.read_line() for worker in workers for _ in invoices}
    run.story.append(
        f"After each timeout the bank is asked, not paid. All four workers end with the same "
        f"{len(receipts)} receipts."
    )


def crash(run: ScenarioRun) -> None:
    invoice = {"5120": 750}
    doomed, replacement = run.start_workers(
        DemoJob("invoice-agent", invoice, hangs=True, ttl="1s"),
        DemoJob("invoice-agent", invoice, reconciles=False),
    )
    doomed.go()
    doomed.read_line()
    doomed.process.kill()
    replacement.go()
    run.story.append(f"The replacement is told: {replacement.read_line()}")
    for review in run.dana.inbox().reviews or ():
        request = run.dana.status(id=review.requests[0].id)
        receipt = run.bank.look_up(str(request.provider_key))
        settled = run.dana.finish(id=request.id, outcome="done", result=receipt)
        run.story.append(f"dana finds it at the bank, and resolves it as {settled.status}.")


def tie(run: ScenarioRun) -> None:
    workers = run.start_workers(
        DemoJob("treasury-agent", {"6300": 900}, "wire", "Pay in full."),
        DemoJob("cash-agent", {"6300": 882}, "wire", "Take the 2% discount."),
    )
    for worker in workers:
        worker.go()
    if run.guarded:
        run.wait_until(lambda: run.dana.inbox().reviews)
        review = (run.dana.inbox().reviews or [])[0]
        run.dana.approve("cash-agent:pay-6300", review=review.id, reason="We qualify for it.")
        run.story += [f"dana is asked: {review.question}", "dana picks cash-agent's."]
    for worker in workers:
        worker.read_line()


class Scenario(NamedTuple):
    title: str
    setting: str
    # How many payments there should be.
    right: int
    play: Callable[[ScenarioRun], None]
    # The resource whose log is worth showing.
    shown: str | None = None


SCENARIOS = (
    Scenario(
        "Pay or defer",
        "invoice-agent wants to pay $4,000. A moment later, treasury wants to defer it.",
        0,
        deferral,
        "invoice:4471",
    ),
    Scenario(
        "Retry storm",
        "Four workers each get the same ten $100 invoices, and the bank times out on four.",
        10,
        retry_storm,
    ),
    Scenario(
        "Killed mid-payment",
        "A worker is killed just after the bank takes its $750. Another picks the job up.",
        1,
        crash,
        "invoice:5120",
    ),
    Scenario("A tie", "Two equals want to pay one invoice, for $900 and for $882.", 1, tie),
)


class Tally(msgspec.Struct):
    payments: int
    dollars: int


class DemoReport(msgspec.Struct):
    title: str
    setting: str
    right: int
    without: Tally
    guarded: Tally = msgspec.field(name="with")
    story: list[str] = []
    log: list[dict[str, object]] = []


def _run_once(
    scenario: Scenario, *, guarded: bool
) -> tuple[Tally, list[str], list[dict[str, object]]]:
    with TemporaryDirectory(prefix="rightofway-demo-") as folder, ExitStack() as cleanup:
        run = ScenarioRun(Path(folder), guarded=guarded, cleanup=cleanup)
        scenario.play(run)
        payments = run.bank.payments()
        entries = run.dana.history(scenario.shown).entries if scenario.shown else None
        log = [entry for entry in entries or () if entry["type"] != "renew"]
        return Tally(len(payments), int(sum(each.dollars for each in payments))), run.story, log


def run_all() -> Iterator[DemoReport]:
    for scenario in SCENARIOS:
        without, _, _ = _run_once(scenario, guarded=False)
        yield DemoReport(
            scenario.title,
            scenario.setting,
            scenario.right,
            without,
            *_run_once(scenario, guarded=True),
        )
