import json
import os

import pytest

from rightofway.audit import search
from rightofway.audit.replay import replay
from support.workload import Workload, adopt, policy, policy_text

SEEDS = range(int(os.environ.get("SEEDS", "2")))
PAY = {"op": "act", "agent": "payer", "action": "pay", "account": "operating"}


def changes(engine, new, **options):
    with replay(engine, new, **options) as result:
        found = {
            change.resource: {
                each.request: [outcome.status for outcome in each.would_be]
                for each in change.requests
            }
            for change in result.changes
        }
    assert result.changed == len(found)
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_policy_changes_nothing(new_simulation, seed):
    with new_simulation(policy()) as engine:
        Workload(engine, seed).run(350)
        types = {shown["type"] for shown in search.search(engine, search.Query())}
        assert types >= {"act", "claim", "book", "update", "remember", "approve", "timeout"}
        assert engine.policy.version > 2
        assert changes(engine, engine.policy) == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_an_edit_that_touches_no_request_changes_nothing(simulate, seed):
    engine = simulate(policy_text()).engine
    Workload(engine, seed, versions=seed % 2).run(200)
    edited = engine.policy.source.replace("review_every: 7d", "review_every: 8d")
    assert changes(engine, simulate(edited).engine.policy) == {}


def test_a_real_store_replays_as_it_was_logged(open_row):
    engine = open_row(policy_text().replace("scope:", "draft: true\nscope:")).engine
    Workload(engine, 0, versions=False).run(60)
    assert changes(engine, engine.policy) == {}


def test_it_lists_each_resource_that_would_change_and_no_other(simulate):
    row = simulate(policy_text())
    for n, amount in enumerate([50, 400, 50]):
        row.submit({**PAY, "key": f"p{n}", "resource": f"invoice:{n}", "amount": amount})
    row.agent("audit").act("freeze", resource="invoice:0", key="f")
    for agent, visits in (("cash", 2), ("bank", 3)):
        update = {"op": "update", "resource": "customer:1", "base": 0, "key": "u"}
        row.submit({**update, "agent": agent, "set": {"visits": visits}})
    assert changes(row.engine, policy(order="sales, compliance", above=100, visits="max")) == {
        "invoice:0": {"payer:p0": ["granted"], "audit:f": ["lost"]},
        "invoice:1": {"payer:p1": ["pending"]},
        "customer:1": {"bank:u": ["done"]},
    }


def test_an_answer_is_not_given_to_another_question(simulate):
    row = simulate(policy_text(order="compliance"))
    row.submit({**PAY, "key": "p", "resource": "invoice:1", "amount": 400})
    row.agent("cash").act("void", resource="invoice:1", key="v")
    assert row.submit({"op": "approve", "person": "dana", "id": "payer:p"}).status == "granted"
    found = changes(row.engine, policy(order="sales", above=100))
    assert found["invoice:1"]["payer:p"] == ["pending"]


def test_what_an_earlier_version_decided_otherwise_is_listed_only_on_request(simulate):
    row = simulate(policy_text())
    for n, amount in enumerate([400, 50]):
        row.submit({**PAY, "key": f"p{n}", "resource": f"invoice:{n}", "amount": amount})
    adopt(row.engine, policy(version=2, above=100))
    assert list(changes(row.engine, row.engine.policy)) == ["invoice:0"], "it has decided nothing"
    row.submit({"op": "reviewed", "person": "dana"})
    assert changes(row.engine, row.engine.policy) == {}
    assert list(changes(row.engine, policy(above=10))) == ["invoice:1"]
    assert len(changes(row.engine, policy(above=10), every_version=True)) == 2


def test_the_command_does_not_adopt_the_policy_that_it_tries(desk, write_policy):
    assert desk.cli("replay").exit_code == 0
    write_policy(policy_text(version=2, order="sales"))
    result = desk.cli("replay", "rightofway.yaml", "--json")
    assert result.exit_code == 1
    assert [each["resource"] for each in json.loads(result.stdout)["changes"]] == ["invoice:1"]
    assert "would be:  lost (role_seniority)" in desk.cli("replay").stdout
    assert desk.sql("SELECT max(seq), max(policy_version) FROM log") == [(5, 1)]
