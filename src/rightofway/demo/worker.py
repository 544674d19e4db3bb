"""One agent's process. It says `ready`, waits for a line, does its job and prints what it saw."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

import rightofway
from rightofway.demo.bank import Bank, NoSuchPaymentError


class DemoJob(msgspec.Struct):
    agent: str
    # The dollars that are owed on each invoice.
    invoices: dict[str, int]
    action: str = "pay"
    reason: str | None = None
    # For each invoice, whether the first call times out `before` or `after` the money moves.
    trouble: dict[str, str] = {}
    # A worker that hangs stops once the bank has paid, and waits there to be killed.
    hangs: bool = False
    reconciles: bool = True
    ttl: str = "1m"


def _say(line: str) -> None:
    print(line, flush=True)


def _send(bank: Bank, job: DemoJob, invoice: str, reference: str) -> str:
    receipt = bank.send(invoice, job.invoices[invoice], reference, job.trouble.get(invoice))
    if job.hangs:
        _say("paid")
        sys.stdin.readline()
    return receipt


def careful(folder: Path, job: DemoJob) -> Callable[[str], str]:
    """Returns the work of a careful agent alone: check the shared notes, pay, and write one."""
    bank = Bank(folder)

    def work(invoice: str) -> str:
        note = folder / f"{invoice}.note"
        if job.action != "defer" and not note.exists():
            _send(bank, job, invoice, reference="")
        note.touch()
        return "finished"

    return work


def guarded(folder: Path, job: DemoJob) -> Callable[[str], str]:
    bank = Bank(folder)
    agent = rightofway.open(folder / "rightofway.yaml", store=folder / "store.db").agent(job.agent)

    def ask_the_bank(invoice: str, dollars: int) -> str:
        try:
            return bank.look_up(rightofway.current().provider_key)
        except NoSuchPaymentError:
            raise rightofway.DidNotHappen from None

    @agent.action(
        job.action,
        resource="invoice:{invoice}",
        key="pay-{invoice}",
        account="operating",
        amount="{dollars}",
        reason=job.reason,
        fails_on=(),
        reconcile=ask_the_bank if job.reconciles else None,
        ttl=job.ttl,
        wait="60s",
    )
    def pay(invoice: str, dollars: int) -> str:
        return _send(bank, job, invoice, rightofway.current().provider_key)

    def work(invoice: str) -> str:
        if job.action == "defer":
            return agent.defer(
                f"invoice:{invoice}", key="hold", ttl="7d", reason=job.reason
            ).message
        return pay(invoice, job.invoices[invoice])

    return work


def main(folder: str, mode: str, job_json: str) -> None:
    job = msgspec.json.decode(job_json, type=DemoJob)
    work = (guarded if mode == "with" else careful)(Path(folder), job)
    _say("ready")
    sys.stdin.readline()
    for invoice in job.invoices:
        while True:
            try:
                _say(work(invoice))
            except TimeoutError:
                continue
            except rightofway.Refused as refused:
                _say(f"{refused.decision.status}: {refused.decision.message}")
            break


if __name__ == "__main__":
    main(*sys.argv[1:])
