import json
import os
import subprocess
import sys
import textwrap

import pytest

from rightofway.workbench.cases import load_cases, matches, orders
from support import ROOT

PAYMENTS = ROOT / "src/rightofway/templates/payments"
POLICY = """
policy_version: 1
scope:
  agents: {boss: lead, "hand-*": worker}
  rules:
    - {id: no_drop, actions: [drop], then: deny}
ladder:
  - {id: human, when: action.source == "human"}
  - {id: seniority, order: [lead, worker]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
"""
CASES = """\
policy: rightofway.yaml
cases:
  - name: the lead wins
    steps:
      - {op: act, agent: hand-1, key: k, action: edit, resource: "page:1"}
      - {op: defer, agent: boss, key: k, resource: "page:1", expect: {status: granted}}
  - name: equals tie
    steps:
      - any_order:
          - {op: act, agent: hand-1, key: k, action: edit, resource: "page:1"}
          - {op: act, agent: hand-2, key: k, action: move, resource: "page:1"}
"""
STEP = "{op: inbox, agent: boss}"


@pytest.fixture
def run(cli, write_policy, tmp_path):
    def start(*args, cases=CASES, policy=POLICY):
        write_policy(policy, with_store=False)
        (tmp_path / "cases.yaml").write_text(textwrap.dedent(cases))
        return cli("test", *args)

    return start


def test_it_names_what_no_case_reaches(run, tmp_path):
    report = json.loads(run("--json").stdout)
    assert (report["ok"], report["passed"]) == (True, 2)
    assert report["coverage"][0]["reached"] == {"rung seniority": 1, "rung escalate": 1}
    assert report["coverage"][0]["unreached"] == ["rule no_drop", "rung human"]
    assert "No case reaches the rule no_drop." in run("cases.yaml").stdout
    assert (run().exit_code, run("--strict").exit_code) == (0, 1)
    assert not (tmp_path / ".rightofway").exists()


def test_a_rung_of_one_ladder_does_not_cover_its_namesake(run):
    own = "  resources: {page: {}, db: {ladder: [{id: escalate, queue: conflicts}]}}\n  rules:"
    report = json.loads(run("--json", policy=POLICY.replace("  rules:", own)).stdout)
    assert "rung escalate of the ladder for db" in report["coverage"][0]["unreached"]


def test_a_failure_names_its_line_its_field_and_its_order(run):
    cases = CASES.replace(
        'move, resource: "page:1"', 'move, resource: "page:1", expect: {status: pending}'
    )
    ran = run("cases.yaml", cases=cases)
    assert ran.exit_code == 1
    assert "FAILED cases.yaml:11: equals tie" in ran.stdout
    assert 'status: wanted "pending", got "granted"' in ran.stdout
    assert "order  lines 11\n" in ran.stdout


def test_a_step_with_no_expect_must_be_accepted(run):
    ran = run(cases=CASES.replace("action: move", "action: drop"))
    assert ran.exit_code == 1
    assert "denied (no_drop)" in ran.stdout


def test_cases_run_against_another_policy(run, write_policy):
    write_policy(POLICY.replace("[drop]", "[move]"), "next.yaml")
    assert run("cases.yaml", "--policy", "next.yaml").exit_code == 1


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("equals tie", 0, "hold: 1 of 1"),
        (
            "the lead wins",
            1,
            "rightofway.yaml:9: ladder[1].counterexample: The rung seniority does",
        ),
        ("equal ties", 1, "No case is named 'equal ties'. Did you mean 'equals tie'?"),
    ],
)
def test_counterexamples(run, name, status, said):
    ran = run(policy=POLICY.replace("worker]}", f"worker], counterexample: {name}}}"))
    assert ran.exit_code == status
    assert said in ran.stdout


def test_a_counterexample_is_found_beside_the_policy(run, tmp_path):
    (tmp_path / "one.yaml").write_text(
        f"policy: rightofway.yaml\ncases: [{{name: a, steps: [{STEP}]}}]"
    )
    policy = POLICY.replace("then: deny}", "then: deny, counterexample: equals tie}")
    assert run("one.yaml", policy=policy).exit_code == 0


def one_case(*steps):
    listed = "".join(f"      - {step}\n" for step in steps)
    return f"policy: rightofway.yaml\ncases:\n  - name: a\n    steps:\n{listed}"


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ("", "cases.yaml: It is empty."),
        ("[]", "It must be a mapping, with `policy` and `cases`."),
        (POLICY, "This is a policy."),
        ("policy: rightofway.yaml\ncase: []", ":2: case: Unknown key. Did you mean 'cases'?"),
        ("policy: rightofway.yaml\ncases: []", ":2: cases: It must be a list with at least one"),
        ("policy: gone.yaml\ncases: []", ":1: policy: There is no file 'gone.yaml'."),
        ("policy: rightofway.yaml\ncases: [{name: a}]", "cases[0]: It needs `steps`."),
        (CASES.replace("equals tie", "the lead wins"), ":7: cases[1].name: Line 3 has it too."),
        (one_case(STEP, "inbox"), ":6: cases[0].steps[1]: It must be a request"),
        (one_case("{anyorder: []}"), ":5: cases[0].steps[0]: It needs `op`"),
        (one_case("{expect: {status: ok}}"), "`expect` goes inside the request"),
        (one_case("{op: inbox, expect: ok}"), "expect: It must be a mapping"),
        (one_case("{op: inbox, expect: {rivlas: null}}"), "Did you mean 'rivals'?"),
        (one_case(f"{{any_order: [{STEP}], after: 1s}}"), "`any_order` stands alone."),
        (one_case(f"{{any_order: [{{any_order: [{STEP}]}}]}}"), "cannot hold another"),
        (one_case(f"{{any_order: [{', '.join([STEP] * 8)}]}}"), ":3: cases[0]: Its `any_order`"),
        (one_case(*[f"{{any_order: [{STEP}, {STEP}]}}"] * 13), "more than 5040 orders"),
    ],
)
def test_a_bad_file_is_located(run, cases, said):
    ran = run("cases.yaml", cases=cases)
    assert ran.exit_code == 2
    assert said in ran.stderr
    assert json.loads(run("cases.yaml", "--json", cases=cases).stdout)["errors"]


@pytest.mark.parametrize(
    ("wanted", "got", "is_match"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}, "d": 3}, True),
        ({"a": None}, {}, True),
        ({"a": {}}, {}, False),
        ([{}], [{}, {}], False),
        ([1, 2], [2, 1], False),
        (1, True, False),
    ],
)
def test_matching(wanted, got, is_match):
    assert matches(wanted, got) == is_match


def test_the_payments_template_passes_its_thirty_cases(cli):
    cli("init", "--template", "payments")
    report = json.loads(cli("test", "--strict", "--json").stdout)
    assert (report["ok"], report["passed"]) == (True, 30)
    assert len(report["coverage"][0]["counterexamples"]) == 5


def test_two_processes_resolve_the_thirty_conflicts_identically():
    script = (
        "import sys; from pathlib import Path\n"
        "from rightofway.workbench.cases import load_cases\n"
        "from rightofway.workbench.cases import Simulation, orders\n"
        "for case in load_cases(Path(sys.argv[1])):\n"
        "  for steps in orders(case):\n"
        "    with Simulation(case.policy) as simulation:\n"
        "      for step in steps: print(simulation.submit(step.request).to_json())"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script, PAYMENTS / "cases.yaml"],
            env={**os.environ, "PYTHONHASHSEED": seed, "TZ": zone},
        )
        for seed, zone in (("1", "Pacific/Kiritimati"), ("4242", "America/St_Johns"))
    )
    cases = load_cases(PAYMENTS / "cases.yaml")
    assert len(first.splitlines()) == sum(len(steps) for case in cases for steps in orders(case))
    assert first == second
