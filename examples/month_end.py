"""A month of payables, reconciled to the cent against a fake bank."""

from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import rightofway
from rightofway.demo.bank import Bank

POLICY = """
policy_version: 1
scope:
  people: {dana: admin, lee: approver}
  agents: {clerk: payables}
  resources:
    invoice:
      actions:
        pay: {money: true}
        refund: {money: true, once: false, capped_by: [pay]}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    operating: {currency: USD, writer: clerk, opening_balance: 20000, approval_above: 1000}
"""


def main(folder: Path) -> None:
    (folder / "rightofway.yaml").write_text(POLICY)
    with rightofway.simulate(folder / "rightofway.yaml") as row:
        clerk, lee, dana = row.agent("clerk"), row.person("lee"), row.person("dana")
        today = date(2030, 1, 1)  # A simulation's clock starts here.
        bank = Bank(folder, lambda: today)

        def wait(days: int) -> None:
            nonlocal today
            today += timedelta(days)
            row.advance(f"{days}d")

        def guarded(action: str):
            @clerk.action(
                action,
                key="{job}",
                resource="invoice:{invoice}",
                account="operating",
                amount="{amount}",
                total="{total}",
                payee="{payee}",
                fails_on=ConnectionRefusedError,
            )
            def send(job, invoice, payee, amount, total=None, trouble=None):
                attempt = rightofway.current()
                attempt.reference = f"TX-{job}"
                return bank.send(invoice, Decimal(amount), attempt.reference, trouble, payee)

            return send

        pay, refund = guarded("pay"), guarded("refund")

        print("Three equal instalments are paid, and a fourth is not.")
        for part in "abc":
            pay(f"101{part}", "101", "Acme Paper", "300.10", total="900.30")
            wait(2)
        try:
            pay("101d", "101", "Acme Paper", "300.10", total="900.30")
        except rightofway.Lost as refused:
            print(" ", refused.decision.message)

        print("A refund counts apart from the total.")
        refund("101r", "101", "Acme Paper", "45.99")

        print("An approver lowers 7000.00 to 4000.00.")
        with suppress(rightofway.Pending):
            pay("102", "102", "Brandt Steel", "7000.00")
        lee.approve("clerk:102", review=lee.inbox().reviews[0].id, amount="4000.00")
        pay("102", "102", "Brandt Steel", "4000.00")
        wait(3)

        print("A cheque is written by hand, and the agent does not pay that invoice again.")
        dana.record(
            "operating", "invoice:103", "412.50", payee="Cole & Sons", reference="558",
            reason="Paid by cheque.",
        )  # fmt: skip
        try:
            pay("103", "103", "Cole & Sons", "412.50")
        except rightofway.Lost as refused:
            print(" ", refused.decision.message)
        wait(9)
        bank.book(Decimal("-412.50"), "", "000558")

        print("The bank times out twice: once after paying, and once before.")
        for invoice, amount, trouble in (("104", "250.75", "after"), ("105", "99.01", "before")):
            with suppress(TimeoutError):
                pay(invoice, invoice, "Dunn Freight", amount, trouble=trouble)
        wait(2)

        print("A payment comes back, since the payee's account is closed.")
        pay("106", "106", "Eze Catering", "640.00")
        wait(4)
        bank.book(Decimal("640.00"), "Eze Catering", "RETURN-106")
        dana.reverse("clerk:106", reference="RETURN-106", reason="The account is closed.")
        wait(6)

        print("\nThe bank's export settles the unknown outcomes:")
        export = bank.export(folder / "january.csv")
        for finding in dana.reconcile("operating", export, apply=True).findings:
            print(f"  {finding.books[0].id} is {finding.proposed}. {finding.message}")

        statement = dana.statement("operating", month="2030-01")
        print(f"\n{'Opening balance':<48}{statement.opening:>10}")
        for line in statement.lines:
            print(
                f"{line.date}  {line.type:<9} {line.resource:<12} {line.payee:<13}{line.amount:>10}"
            )
        print(f"{'Closing balance':<48}{statement.closing:>10}")

        result = dana.reconcile("operating", export)
        print(f"\nBank {result.bank_total}, books {result.books_total}. {result.message}")
        assert result.agrees and result.difference == "0.00", result.findings
        assert Decimal(statement.opening) + Decimal(result.bank_total) == Decimal(statement.closing)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
