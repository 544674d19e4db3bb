import pytest

from rightofway.audit import search
from rightofway.audit.explain import authorisations, explain
from rightofway.audit.report import build
from support.workload import Workload, adopt, policy, policy_text

PAY = {"op": "act", "agent": "payer", "action": "pay", "account": "operating", "key": "p"}


def results(comparison):
    return [rung.result for rung in comparison.rungs]


@pytest.mark.parametrize("order", [("payer", "audit"), ("audit", "payer")])
def test_both_sides_see_the_ladder_of_their_day(simulate, order):
    row = simulate(policy_text())
    for agent in order:
        row.agent(agent).act("void", resource="invoice:1", key="k", params={"by": agent})
    adopt(row.engine, policy(version=2, order="sales"))
    (won,), (lost,) = (explain(row.engine, f"{who}:k").comparisons for who in ("audit", "payer"))
    assert results(won) == ["equal", "equal", "wins", "not reached", "not reached"]
    assert (lost.result, lost.rule, lost.policy_version) == ("loses", "role_seniority", 1)
    assert (lost.rungs[2].own, lost.rungs[2].rival) == ("sales", "compliance")
    assert won.facts == lost.rival_facts
    assert won.facts["action.params"] == {"by": "audit"}


@pytest.mark.parametrize("order", [("payer", "audit"), ("audit", "payer")])
def test_a_records_writers_meet_in_either_order(simulate, order):
    row = simulate(policy_text())
    for agent in order:
        update = {"op": "update", "resource": "customer:1", "base": 0, "key": "k"}
        row.submit({**update, "agent": agent, "set": {"name": agent}})
    (met,) = explain(row.engine, "payer:k").comparisons
    assert (met.rival, met.result, met.rule) == ("audit:k", "loses", "role_seniority")
    assert [(use.rule, use.count) for use in build(row.engine).rules] == [("role_seniority", 1)]


def test_params_are_kept_when_an_answer_brings_the_meeting_about(simulate):
    row = simulate(policy_text())
    row.agent("payer").act("void", resource="invoice:1", key="k")
    row.submit({**PAY, "agent": "cash", "resource": "invoice:1", "amount": 5, "params": {"n": 1}})
    row.submit({"op": "approve", "agent": "payer", "id": "cash:p", "params": {"n": 2}})
    (met,) = explain(row.engine, "cash:p").comparisons
    assert met.facts["action.params"] == {"n": 1}


def test_a_tie_shows_where_comparing_stopped_and_who_answered(simulate):
    row = simulate(policy_text())
    for agent in ("cash", "bank"):
        seen = {"source": agent, "sequence_number": 1}
        row.agent(agent).act("void", resource="invoice:1", key="k", observation=seen)
    row.submit({"op": "approve", "person": "lee", "id": "bank:k", "reason": "It is newer."})
    told = explain(row.engine, "bank:k")
    assert results(told.comparisons[0])[3:] == ["incomparable", "tie"]
    assert told.comparisons[0].rungs[3].own == "1 from bank"
    assert told.approvers == ["lee"]
    assert told.reviews[0].events[-1]["reason"] == "It is newer."


def test_every_request_of_a_mixed_workload_is_explained_as_it_stands(simulate):
    row = simulate(policy_text())
    Workload(row.engine, 1).run(120)
    row.engine.settle()
    logged = search.search(row.engine, search.Query())
    for request_id in {shown["id"] for shown in logged if "action" in shown}:
        told = explain(row.engine, request_id)
        assert told.status == row.person("dana").status(id=request_id).status
        assert told.steps


def test_history_says_who_authorised_it_and_under_which_version(simulate):
    row = simulate(policy_text())
    row.submit({**PAY, "resource": "invoice:1", "amount": 900, "ttl": "1m"})
    row.submit({"op": "approve", "person": "lee", "id": "payer:p"})
    adopt(row.engine, policy(version=2))
    row.submit({**PAY, "resource": "invoice:1", "amount": 900, "after": "2d"})
    assert list(authorisations(row.engine, "invoice:1")) == []
    row.submit({"op": "approve", "person": "dana", "id": "payer:p"})
    (allowed,) = authorisations(row.engine, "invoice:1")
    assert (allowed.approvers, allowed.policy_version, allowed.amount) == (["dana"], 2, "900.00")
    assert allowed.policy["approved_by"] == "dana"


def test_the_commands(desk):
    assert "it loses by role_seniority" in desk.cli("explain", "payer:p").stdout
    assert desk.lines("explain", "payer:q")[0]["facts"]["action.payee"] == "v-13"
    assert desk.cli("explain", "payer:nothing").exit_code == 1
    assert "the policy, with no approver" in desk.cli("history", "invoice:1").stdout
    (history,) = desk.lines("history", "invoice:1")
    assert [each["id"] for each in history["authorisations"]] == ["audit:f"]
    assert len(history["entries"]) == 3
    assert desk.cli("history", "4471").exit_code == 2


def test_a_duplicate_is_not_said_to_go_to_a_queue(simulate):
    row = simulate(policy_text())
    for key in "ab":
        row.agent("payer").act("void", resource="invoice:1", key=key)
    (met,) = explain(row.engine, "payer:b").comparisons
    assert f"{met.verdict} {met.rule}" == "is level, so it is settled as duplicate"
