import json

import pytest

from rightofway.policy import loader
from rightofway.workbench.drills.processes import DrillProcesses

POLICY = """\
policy_version: 1
draft: true
scope:
  people: {dana: admin, lee: approver}
  agents: {clerk: sales, cfo: finance}
  resources:
    invoice: {actions: {pay: {money: true, window: 1h}, void: {}}}
ladder:
  - {id: seniority, order: [finance, sales]}
  - {id: escalate, queue: conflicts}
money:
  accounts:
    main: {currency: JPY, writer: clerk, opening_balance: 900}
escalation:
  queues:
    conflicts: {timeout: 1h, on_timeout: leads, notify: ["env:CHAT"]}
    leads: {timeout: calibrated}
    approvals: {signatures: 2, on_timeout: proceed}
"""
# Each breaks one guard, in the drill's processes only.
SABOTAGE = {
    "collision": (
        "from rightofway.policy import rivalry\nrivalry.collide = lambda *args: False",
        "By the ladder A goes, but with A first both go",
    ),
    "duplicate": (
        "from rightofway.engine import idempotency\nidempotency.is_retry = lambda *args: False",
        "of 3 copies, 3 were taken as new",
    ),
    "crash": (
        "from rightofway.handlers.acts import lifecycle\n"
        "lifecycle._may_try_again = lambda *args: True",
        "A retry of an unknown outcome is started",
    ),
    "skew": (
        "from rightofway.store.sqlite import _Transaction as T\n"
        "def head(self, sound=T.head):\n"
        "    found, now = sound(self), self.store.simulated_now\n"
        "    self._tail = (*self._tail[:2], now)\n"
        "    found.now = now\n"
        "    return found\n"
        "T.head = head",
        "with a clock a day slow",
    ),
    "silence": (
        "from rightofway.state import reviews\nreviews.may_proceed = lambda *args: True\n"
        "reviews.on_timeout = lambda *args: 'proceed'",
        "It should wait in leads",
    ),
}


@pytest.fixture
def drill(cli, write_policy):
    def run(policy, *args):
        write_policy(policy, with_store=False)
        ran = cli("drill", "--json", *args)
        return ran.exit_code, {each["drill"]: each for each in json.loads(ran.stdout)["drills"]}

    return run


def test_a_sound_engine_passes_and_the_real_store_is_left_alone(drill, tmp_path):
    status, results = drill(POLICY, "--store", "real.db")
    assert status == 0
    assert [(each["status"], each["skipped"]) for each in results.values()] == [("passed", [])] * 5
    silence = " ".join(results["silence"]["checked"])
    assert "conflicts and then leads (escalate), it expired" in silence
    assert "approvals (approval_threshold), it kept waiting" in silence
    assert [path.name for path in tmp_path.iterdir()] == ["rightofway.yaml"]


@pytest.mark.parametrize("name", SABOTAGE)
def test_each_drill_fails_when_its_guard_is_broken(drill, name, tmp_path, monkeypatch):
    code, said = SABOTAGE[name]
    (tmp_path / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    status, results = drill(POLICY, "--only", name)
    assert (status, results[name]["status"]) == (1, "failed")
    assert said.lower() in results[name]["failure"].lower()


def test_drills_that_do_not_apply_say_so(drill):
    status, results = drill(POLICY.replace("{pay: {money: true, window: 1h}, void: {}}", "{}"))
    assert status == 0
    assert (results["crash"]["status"], results["skew"]["status"]) == ("not applicable",) * 2
    assert "admits no act" in results["crash"]["skipped"][0]


def test_a_run_that_checked_nothing_does_not_pass(drill):
    nothing = POLICY.replace("{pay: {money: true, window: 1h}, void: {}}", "{}")
    assert drill(nothing, "--only", "crash")[0] == 1


def test_a_payment_that_nobody_can_approve_fails(drill):
    status, results = drill(POLICY.replace("signatures: 2", "signatures: 3"), "--only", "crash")
    assert status == 1
    assert "Nobody may approve it." in results["crash"]["failure"]


def test_a_drill_notifies_nobody():
    with DrillProcesses(loader.parse(POLICY, "p.yaml")) as processes:
        assert [queue.notify for queue in processes.policy.queues.values() if queue.notify] == []


def test_an_empty_account_with_several_writers_is_drilled(drill):
    policy = POLICY.replace("clerk, opening_balance: 900", '"c*", opening_balance: 0')
    status, results = drill(policy, "--only", "collision", "--only", "crash")
    assert (status, results["crash"]["skipped"]) == (0, [])
