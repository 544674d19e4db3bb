"""One invoice, asked for three ways, is paid once."""

from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import rightofway

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    operating: {currency: USD, writer: invoice-agent, opening_balance: 1000, approval_above: 500}
"""


class CardDeclinedError(Exception):
    pass


def main(folder: Path) -> None:
    (folder / "rightofway.yaml").write_text(POLICY)
    with rightofway.open(folder, create=True) as row:
        billing = row.agent("invoice-agent")

        @billing.action(
            "pay",
            resource="invoice:{invoice}",
            key="{job}",
            account="operating",
            amount="{amount}",
            fails_on=CardDeclinedError,
        )
        def pay(job: str, invoice: str, amount: Decimal) -> str:
            print(f"  the bank sends {amount}")
            return f"receipt for {invoice}"

        print("First call:", pay("monday-run", "4471", Decimal("400.00")))
        print("A retry:", pay("monday-run", "4471", Decimal("400.00")))
        try:
            pay("tuesday-run", "4471", Decimal("400.00"))
        except rightofway.Lost as refused:
            print("A new key:", refused)
        print(billing.balance("operating").message)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
