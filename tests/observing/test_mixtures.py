"""Random requests while the modes change: the books stay true, and enforced promises hold."""

import random
from collections import Counter

import pytest

import rightofway
from rightofway.audit.replay import replay

POLICY = """
policy_version: {version}
changes: [{{version: {version}, date: 2030-01-01, approved_by: dana, reason: why not}}]
scope:
  mode: {0}
  people: {{dana: admin}}
  agents: {{a: high, b: low, c: low}}
  resources:
    bill:
      mode: {1}
      actions:
        pay: {{money: true, mode: {2}, retry_safe: true}}
        tip: {{money: true, once: false, mode: {2}}}
        freeze: {{mode: {3}, at_once: 2}}
  rules:
    - {{id: odd, when: action.amount == 13, then: review, mode: {4}}}
ladder:
  - {{id: rank, order: [high, low]}}
  - {{id: escalate, queue: conflicts, timeout_minutes: 30}}
merge:
  records: {{bill: {{"*": ladder}}}}
money:
  accounts:
    bank: {{currency: USD, writer: "*", opening_balance: 900, approval_above: 50}}
"""


def random_request(pick, who):
    bill, key = f"bill:{pick.randrange(12)}", f"k{pick.randrange(25)}"
    money = {"account": "bank", "amount": pick.choice([5, 13, 60])}
    act = {"op": "act", "resource": bill, "key": key, "begin": pick.random() < 0.6}
    choices = [
        *({**act, "action": action, **money} for action in ("pay", "pay", "tip")),
        {**act, "action": "freeze"},
        {"op": "begin", "key": key},
        {"op": "cancel", "key": key},
        {"op": "defer", "resource": bill, "key": f"d{key}"},
        {"op": "claim", "resources": [bill], "key": f"c{key}", "instance": who},
        {"op": "release", "instance": who},
        {"op": "update", "resource": bill, "set": {"note": key}, "base": 0},
    ]
    return {**pick.choice(choices), "agent": who}


@pytest.mark.parametrize("seed", [0, 10])
def test_the_books_stay_true_while_modes_change(tmp_path, seed):
    pick, path = random.Random(seed), tmp_path / "rightofway.yaml"
    running, spent, paid = [], 0, Counter()
    for version in range(1, 9):
        modes = [pick.choice(["observe", "observe", "auto"]) for _ in range(5)]
        path.write_text(POLICY.format(*modes, version=version))
        with rightofway.open(path, create=True) as row:
            dana = row.person("dana")
            for _ in range(60):
                answer = row.submit(random_request(pick, pick.choice("abc")))
                if answer.status == "started":
                    assert answer.observed or answer.action != "pay" or not paid[answer.resource]
                    running.append(answer)
                if running and pick.random() < 0.4:
                    act = running.pop(pick.randrange(len(running)))
                    outcome = pick.choice(["done", "done", "failed", "unknown"])
                    ended = dana.finish(id=act.id, outcome=outcome, attempt=act.attempt)
                    assert ended.status == outcome, ended
                    if outcome == "done" and act.amount:
                        spent += int(float(act.amount))
                        paid[act.resource] += act.action == "pay"
                if answer.review is not None and pick.random() < 0.5:
                    dana.approve(answer.id, review=answer.review.id)
            assert dana.balance("bank").spent == f"{spent}.00"
            held = Counter(each["resource"] for each in dana.claims().claims)
            assert max(held.values(), default=1) == 1
    with rightofway.open(path) as row, replay(row.engine, row.engine.policy) as again:
        assert list(again.changes) == []
        assert row.report().observed.requests
