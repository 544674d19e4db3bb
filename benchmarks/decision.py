"""One durable decision, against the least that SQLite could do for one."""

import rightofway
from harness import Ratio, bare_sqlite, payment, rates, workspace


def measure() -> list[Ratio]:
    with workspace() as folder, rightofway.open(folder) as row:

        def act(number: int) -> None:
            request = {"op": "act", "agent": "invoice-agent", "action": "void"}
            decision = row.submit({**request, "key": f"{number}", "resource": f"invoice:{number}"})
            assert decision.status == "granted"

        def pay(number: int) -> None:
            assert row.submit(payment(number)).status == "granted"

        plain, money, bare = rates(act, pay, bare_sqlite(folder))
    peer = "a bare four-statement SQLite transaction"
    return [
        Ratio("one durable decision", peer, plain, bare),
        Ratio("one durable decision that holds money", peer, money, bare),
    ]
