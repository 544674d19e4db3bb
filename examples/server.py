"""Two agents that cannot open the store share it through a server.

In a clone of rightofway, first run: pip install ".[server]"
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import rightofway
from rightofway.server.app import create_app
from rightofway.server.running import Server

POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
  agents: {invoice-agent: payables, audit-agent: compliance}
  resources:
    invoice: {actions: {pay: {money: true}, freeze: {}}}
ladder:
  - {id: role_seniority, order: [compliance, payables]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    operating: {currency: USD, writer: invoice-agent, opening_balance: 1000, approval_above: 500}
"""


def work(url, billing_token, audit_token):
    """All that an agent's machine needs is the URL and its own token."""
    billing = rightofway.connect(url, token=billing_token)
    audit = rightofway.connect(url, token=audit_token)

    @billing.action(
        "pay",
        resource="invoice:{invoice}",
        key="pay-{invoice}",
        account="operating",
        amount="{amount}",
        fails_on=(),
    )
    def pay(invoice, amount):
        print(f"  the bank sends {amount}")
        return f"receipt-{invoice}"

    print("Invoice 1 is asked for twice, and paid once:")
    print(" ", pay("1", "400.00"), pay("1", "400.00"))

    print("The auditor has frozen invoice 2:")
    audit.act("freeze", "invoice:2", key="freeze-2")
    try:
        pay("2", "90.00")
    except rightofway.Lost as lost:
        print(" ", lost.decision.message)


with TemporaryDirectory() as folder:
    policy = Path(folder) / "rightofway.yaml"
    policy.write_text(POLICY)
    # In production, these are `rightofway token create` and `rightofway serve`.
    with (
        rightofway.open(policy, store=Path(folder) / "store.db", create=True) as row,
        Server(create_app(row)).in_background() as url,
    ):
        tokens = [row.tokens.create(agent=name) for name in ("invoice-agent", "audit-agent")]
        work(url, *tokens)

        print("A revoked token gets nothing:")
        row.tokens.revoke(tokens[0])
        try:
            rightofway.connect(url, token=tokens[0])
        except rightofway.TokenError as error:
            print(" ", error)
