import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rightofway.policy import loader
from rightofway.workbench import advice

CLEAN = """\
policy_version: 1
scope:
  people: {dana: admin, lee: approver, sam: viewer}
  agents: {boss: lead, "hand-*": worker}
  resources:
    invoice:
      owner: {"eu-*": hand-1}
      actions: {pay: {money: true, window: 5s}, note: {reversible: true}}
  rules:
    - {id: big, when: action.amount > 900, then: review, counterexample: small}
ladder:
  - {id: human, when: action.source == "human", counterexample: c}
  - {id: owner, when: agent.id == resource.owner_agent_id, counterexample: c}
  - {id: roles, order: [lead, worker], counterexample: c}
  - {id: escalate, queue: conflicts}
merge:
  records: {invoice: {"*": ladder}}
  memory:
    slots: {diet: one}
    writers: {boss: {authority: 0.9, competence: [diet]}}
money:
  accounts:
    main: {currency: USD, writer: hand-1, approvers: [dana]}
escalation:
  queues:
    conflicts: {answered_by: [lee], notify: ["env:CHAT"]}
    approvals: {notify: ["env:CHAT"]}
"""
LAST = "  - {id: escalate"


@pytest.fixture
def check(cli, write_policy):
    def run(text, *args):
        write_policy(text)
        return cli("check", *args)

    return run


def test_a_rung_of_unused_roles_is_idle(check):
    ran = check(CLEAN.replace("[lead, worker]", "[legal, sales]"), "--ignore", "unused_role")
    assert "no agent has the role legal or sales" in ran.stdout


def test_a_clean_policy_has_no_advice(check):
    ran = check(CLEAN, "--strict")
    assert ran.exit_code == 0
    assert ran.stdout.endswith("version 1 is valid.\n")


@pytest.mark.parametrize(
    ("old", "new", "code", "line", "said"),
    [
        ("policy_version: 1\n", "", "section_order", 27, "out of order, after `scope`"),
        ('      owner: {"eu-*": hand-1}\n', "", "idle_rung", 12, "until an admin assigns"),
        ("[lead, worker]", "[lead, worker, legal]", "unused_role", 14, "has the role 'legal'"),
        (", counterexample: small", "", "no_counterexample", 10, "rule big has no"),
        ("worker], counterexample: c", "worker]", "no_counterexample", 14, "rung roles has no"),
        ("[lee]", "[sam]", "unanswerable_queue", 26, "Nobody can answer the queue conflicts"),
        ("[lee]", "[]", "unanswerable_queue", 26, "Nobody can answer the queue conflicts"),
        ("[lee]", "[lee, sam], signatures: 2", "unanswerable_queue", 26, "only lee can"),
        ("[dana]", "[sam]", "unanswerable_queue", 23, "Nobody can answer for main"),
        ("dana: admin", "dana: approver", "no_admin", 3, "Make one person an admin"),
        ('[lee], notify: ["env:CHAT"]', "[lee]", "unheard_queue", 26, "queues.conflicts.notify"),
        ('    approvals: {notify: ["env:CHAT"]}\n', "", "unheard_queue", 10, "queue approvals"),
        (", window: 5s", "", "no_window", 8, "With no `window`, pay can"),
        ("writer: hand-1", 'writer: "hand-*"', "several_writers", 23, "several writers"),
        ('"*": ladder', "total: ladder", "no_merge_rule", 17, "fields of invoice"),
        ("[diet]", "[diet, deit]", "unlisted_slot", 20, "'deit' is not a slot"),
    ],
)
def test_each_piece_of_advice(check, old, new, code, line, said):
    text = CLEAN.replace(old, new) + old * (code == "section_order")
    ran = check(text, "--json")
    (found,) = json.loads(ran.stdout)["advice"]
    assert (ran.exit_code, found["code"], found["line"]) == (0, code, line)
    assert said in found["message"]
    strict = check(text, "--strict")
    assert strict.exit_code == 1
    assert f"rightofway.yaml:{line}: " in strict.stdout
    assert check(text, "--strict", "--ignore", code).exit_code == 0


def idle(*rungs, policy=CLEAN):
    added = "".join(f"  - {{id: r{index}, {rung}}}\n" for index, rung in enumerate(rungs))
    loaded = loader.parse(policy.replace(LAST, added + LAST), "p.yaml")
    found = advice.advise(loaded, [code for code in advice.CHECKS if code != "idle_rung"])
    return [each.message.partition("The rung ")[2].split()[0] for each in found]


@pytest.mark.parametrize(
    "rungs",
    [
        ['when: action.source == "agent"'],
        ['when: agent.role == "lead"'],
        ['when: agent.id == "nobody"'],
        ["when: 'matches(agent.id, \"foot-*\")'"],
        ['when: resource.name == "7"'],
        ['when: action.name == "refund"'],
        ["compare: position.scope"],
        ["when: action.amount > 5 and action.amount < 3"],
        ["compare: action.amount", "when: action.amount > 100"],
        ["when: action.urgent", "when: not action.urgent"],
        ["when: action.amount >= 0, queue: conflicts", "compare: observation.sequence_number"],
    ],
)
def test_rungs_that_never_decide(rungs):
    assert idle(*rungs) == [f"r{len(rungs) - 1}"]


@pytest.mark.parametrize(
    "rungs",
    [
        ['when: agent.id == "hand-77"'],
        ["when: 'matches(agent.id, \"*-eu\")'"],
        ['when: agent.role == "admin"'],
        ['when: action.name == "update"'],
        ['when: resource.name == "7" and action.urgent'],
        ["when: action.amount > 5.01 and action.amount < 5.05"],
        ["when: action.amount > 100", "compare: action.amount"],
        ["when: action.amount <= 100, queue: conflicts", "compare: action.amount"],
        ["when: action.params.a.b == 3 and action.params.c != null"],
        ["when: action.params.a == action.params.b and action.params.a != null"],
        ["when: '\"vip\" in action.params.tags'", "compare: action.params.score"],
        ["when: 'action.channel in [\"phone\"]'", 'when: action.channel == "chat"'],
        ["when: action.payee == null and action.amount > 0"],
    ],
)
def test_rungs_that_can_decide(rungs):
    assert idle(*rungs) == []


@given(st.lists(st.integers(1, 6), min_size=2, max_size=3))
def test_a_threshold_is_idle_exactly_when_it_repeats_one_above(thresholds):
    least = f"policy_version: 1\nladder:\n{LAST}, queue: q, timeout_minutes: 1}}\n"
    rungs = [f"when: action.params.n != null and action.params.n > {each}" for each in thresholds]
    repeats = [f"r{at}" for at, each in enumerate(thresholds) if each in thresholds[:at]]
    assert idle(*rungs, policy=least) == repeats


@pytest.mark.parametrize(("authority", "status"), [("0.4", 1), ("0.6", 1), ("0.61", 0)])
def test_an_authority_near_the_line_fails(check, authority, status):
    text = CLEAN.replace("0.9", authority)
    ran = check(text)
    assert ran.exit_code == status
    assert (":20: merge.memory.writers.boss.authority" in ran.stdout) == bool(status)
    assert json.loads(check(text, "--json").stdout)["ok"] == (not status)
