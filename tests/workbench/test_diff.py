import json

import pytest

import rightofway
from rightofway.policy import loader
from rightofway.workbench.examples.conflicts import conflicts, play
from support import POLICIES

OFFICE = """\
policy_version: 1
scope:
  agents: {clerk: sales, cfo: finance}
  resources:
    invoice: {actions: {pay: {money: true}, void: {}}}
ladder:
  - {id: seniority, order: [finance, sales]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    main: {currency: USD, writer: clerk, approval_above: 500}
"""
RULE = (
    "  rules: [{id: late, when: action.params.days != null and action.params.days > 9, then: deny}]"
)


@pytest.fixture
def diff(cli, write_policy):
    def run(before, old, new, *args):
        text = write_policy(before, "old.yaml").read_text()
        assert old in text
        write_policy(text.replace(old, new), "new.yaml")
        ran = cli("diff", "old.yaml", "new.yaml", *args)
        return json.loads(ran.stdout) if "--json" in args else ran

    return run


def test_layout_is_no_change(diff):
    ran = diff(OFFICE, "500}", "500.00}  # a comment", "--strict")
    assert (ran.exit_code, ran.stdout) == (0, "The two policies mean the same.\n")


def test_it_shows_the_setting_and_a_conflict_that_turns(diff):
    ran = diff(OFFICE, "[finance, sales]", "[sales, finance]")
    assert ran.exit_code == 0
    assert "ladder.seniority.order" in ran.stdout
    assert "  A: cfo " in ran.stdout
    assert "Old: A goes, by seniority\n  New: B goes, by seniority" in ran.stdout
    assert "policy bump" in ran.stderr
    assert diff(OFFICE, "[finance, sales]", "[sales, finance]", "--strict").exit_code == 1


@pytest.mark.parametrize(
    ("policy", "old", "new", "rule"),
    [
        (OFFICE, "clerk: sales", "clerk: finance", "escalate"),
        (OFFICE, "  resources:", RULE + "\n  resources:", "late"),
        (OFFICE, "500}", "500, max_per_action: 700}", "max_per_action"),
        (OFFICE, "500}", '500, payees: ["v-*"]}', "payees"),
        (OFFICE, "  - {id: sen", "  - {id: rush, when: action.urgent}\n  - {id: sen", "rush"),
        ("team", "data: [db/schema]", "data: [etl]", "closest_scope"),
        ("assistant", "0.7", "0.2", "authority"),
    ],
)
def test_the_example_really_ends_differently(diff, tmp_path, policy, old, new, rule):
    example = diff(policy, old, new, "--json")["examples"][0]
    assert example["winner_changes"]
    assert example["new"]["rule"] == rule
    endings = []
    for name in ("old.yaml", "new.yaml"):
        with rightofway.simulate(tmp_path / name) as row:
            ids = [row.submit(example[side] | {"key": side}).id for side in "ab"]
            states = [row.submit({"op": "status", "person": "dana", "id": each}) for each in ids]
        endings.append([state.status for state in states])
    assert endings[0] != endings[1]


def test_a_threshold_changes_what_the_winner_waits_for(diff):
    (example,) = diff(OFFICE, "500}", "200}", "--json")["examples"]
    assert not example["winner_changes"]
    assert example["a"]["amount"] == 201
    assert "approval_threshold" in example["new"]["waits_for"]


def test_a_change_that_turns_nothing_says_so(diff):
    assert "No example changes its winner." in diff(OFFICE, "minutes: 30", "minutes: 45").stdout


@pytest.mark.parametrize(
    ("old", "new", "crossings"),
    [
        ("0.7", "0.2", [("work-calendar", False, ["schedule"])]),
        ("0.7", "0.8", []),
        ("0.3, competence: []", "0.8, competence: [diet]", [("travel-agent", True, ["diet"])]),
        ("0.3, competence: []", "0.8, competence: []", [("travel-agent", True, [])]),
        ("0.9, competence: [", "0.9, competence: [diet, ", [("calendar-agent", True, ["diet"])]),
        (
            "    slots:",
            "    first_party: 0.8\n    slots:",
            [("work-calendar", False, ["schedule"])],
        ),
    ],
)
def test_writers_that_cross_the_line(diff, old, new, crossings):
    found = diff("assistant", old, new, "--json")["crossings"]
    assert [(each["writer"], each["rises"], each["slots"]) for each in found] == crossings


def test_a_secret_is_not_shown(diff):
    queues = 'escalation: {queues: {conflicts: {notify: ["json://localhost/hush"]}}}\nmoney:'
    ran = diff(OFFICE, "money:\n", queues + "\n")
    assert "notify" in ran.stdout
    assert "hush" not in ran.output


@pytest.mark.parametrize("path", sorted(POLICIES.glob("*.yaml")), ids=lambda path: path.stem)
def test_forecasts_agree_with_the_engine(path):
    policy = loader.load(path)
    sample = {(each.op, each.forecasts): each for each in conflicts([policy])}
    decided = [each for each in sample.values() if each.forecasts[0].answer != "both"]
    assert decided
    assert [each for each in decided if play(policy, each).answer != each.forecasts[0].answer] == []
