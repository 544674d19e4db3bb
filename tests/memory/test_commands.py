import json
import re
from pathlib import Path

import pytest


@pytest.fixture
def memory(cli, store):
    assert cli("init", "--template", "memory").exit_code == 0
    return lambda *args: cli("memory", *args, "--store", store)


def test_remember_and_recall(memory):
    assert memory("remember", "u", "diet", "fish", "--as-of", "2020-01-01").exit_code == 0
    assert memory("remember", "u", "diet", "meat", "--agent", "travel-agent").exit_code == 1
    assert memory("remember", "u", "languages", "--value-json", "42").exit_code == 0
    assert memory("remember", "u", "languages", "007", "--confidence", "0.5").exit_code == 0
    values = json.loads(memory("recall", "u", "--json").stdout)["values"]
    assert values == {"diet": "fish", "languages": [42, "007"]}
    assert memory("recall", "u", "diet").stdout.splitlines()[0] == "fish"
    assert "no value" in memory("recall", "u", "diet", "--as-of", "2019-01-01").stdout


def test_mistakes_say_what_to_do(memory):
    assert "--value-json" in memory("remember", "u", "diet", "--value-json", "{").stderr
    local = memory("remember", "u", "diet", "fish", "--as-of", "2020-01-01T09:00")
    assert "no UTC offset" in local.stderr
    assert "needs a `value`" in memory("remember", "u", "diet").stdout
    assert "Did you mean 'diet'" in memory("recall", "u", "deit").stdout
    assert "Did you mean 'diet'" in memory("conflicts", "--slot", "deit").stderr


def test_no_conflicts_are_printed_as_zeros(memory):
    printed = memory("conflicts").stdout
    assert re.search(r"agent against user +0\n.*agent against agent +0\n", printed)
    counts = json.loads(memory("conflicts", "--json").stdout)
    assert (counts["conflicts"], counts["agent_vs_agent"], counts["pairs"]) == (0, 0, [])


def test_conflicts_outlive_their_losers_and_print_no_control_codes(memory):
    for agent, value in [("user", "fish"), ("calendar-agent", "\x9b2J\u202e"), ("tidier", "eggs")]:
        memory("remember", "u", "diet", value, "--agent", agent)
    found = json.loads(memory("conflicts", "--json", "--limit", 1).stdout)
    assert (found["agent_vs_user"], found["agent_vs_agent"], len(found["pairs"])) == (2, 1, 1)
    assert "And 2 more" in memory("conflicts", "--limit", 1).stdout
    assert json.loads(memory("conflicts", "--json", "--subject", "other").stdout)["beliefs"] == 0
    printed = memory("conflicts").stdout + memory("recall", "u", "diet").stdout
    assert "2J" in printed and printed.replace("\n", "").isprintable()


def test_trust_lists_who_is_above_the_line(memory):
    slots = json.loads(memory("trust", "--json").stdout)["slots"]
    assert slots["diet"]["above"] == ["user"]
    assert slots["schedule"]["above"] == ["user", "calendar-agent"]


def test_a_simulation_prints_what_was_recalled(cli):
    cli("init", "--template", "memory")
    printed = cli("simulate", "rightofway.yaml", "requests.jsonl").stdout
    assert "Value: pescatarian" in printed
    assert 'languages: ["Dutch","Tamil"]' in printed


def test_check_fails_when_an_authority_is_near_the_line(cli, memory):
    assert cli("check").exit_code == 0
    policy = Path("rightofway.yaml")
    policy.write_text(policy.read_text().replace("authority: 0.7", "authority: 0.55"))
    checked = cli("check")
    assert checked.exit_code == 1
    assert "travel-agent" in checked.output
    assert "within 0.1" in memory("trust").stderr
