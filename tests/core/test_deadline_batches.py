"""Deadlines that are applied together leave the log that they would have left one at a time."""

import random

import pytest

from rightofway.engine import core
from rightofway.policy import loader
from rightofway.store import log

POLICY = """
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 3}]
money: {accounts: {till: {currency: USD, writer: "*", approval_above: 100}}}
escalation:
  queues: {conflicts: {}, approvals: {timeout: 1m, on_timeout: second}, second: {timeout: 7s}}
"""


def requests(seed):
    pick = random.Random(seed)
    for number in range(60):
        own = {"agent": f"a{number}", "key": "k", "after": f"{pick.randrange(2)}s"}
        own["ttl"] = f"{pick.choice([65, 70, 90, 400])}s"
        money = {"account": "till", "amount": pick.choice([5, 500])}
        yield own | pick.choice(
            [
                {"op": "act", "action": "pay", "resource": f"invoice:{number % 45}", **money},
                {"op": "act", "action": "send", "resource": f"mail:{number}", "begin": True},
                {"op": "act", "action": f"plan-{number}", "resource": f"task:{number % 4}"},
                {
                    "op": "claim",
                    "instance": "i",
                    "resources": [f"desk:{number % 3}"],
                    "queue": True,
                },
            ]
        )


@pytest.mark.parametrize("seed", range(3))
def test_batches_change_neither_the_order_nor_the_results(new_simulation, monkeypatch, seed):
    def run():
        with new_simulation(loader.parse(POLICY, "rightofway.yaml")) as engine:
            assert "error" not in {engine.submit(each).status for each in requests(seed)}
            before = len(list(log.stream(engine.store)))
            engine.submit({"op": "inbox", "agent": "a", "after": "1h"})
            return [(*each[:6], each.body) for each in log.stream(engine.store, before)]

    together = run()
    monkeypatch.setattr(core, "_FEW_DEADLINES", 1)
    assert len(together) > 30
    assert together == run()
