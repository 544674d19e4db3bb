from decimal import Decimal

import pytest

import rightofway
from rightofway.api.plans import run
from rightofway.integrations.tools import Action, ToolCall, ToolGuard
from rightofway.integrations.wording import refusal_text

POLICY = """
policy_version: 1
scope:
  resources:
    order: {actions: {cancel: {once: true}, remind: {}}}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
"""
CANCEL = Action("cancel", resource="order:{order.id}")


def carry_out(guard, call, tool):
    return run(guard.perform(guard.action_for(call.name), call, tool), guard.transport)


@pytest.mark.parametrize("number", [42, 42.0, "42", Decimal("4.2e1")])
def test_a_number_has_one_spelling(number):
    assert CANCEL.fields(ToolCall("t", {"order": {"id": number}}))["resource"] == "order:42"


@pytest.mark.parametrize("value", [None, "", " 42", True, [42], {"a": 1}, float("nan"), "4\0"])
def test_an_argument_that_names_nothing_is_refused(value):
    with pytest.raises(rightofway.InvalidRequest) as refused:
        CANCEL.fields(ToolCall("t", {"order": {"id": value}}))
    assert "Correct the arguments" in refusal_text(refused.value.decision)


def test_arguments_are_only_ever_params(open_row):
    guard = ToolGuard(open_row(POLICY).agent("a"), {"t": CANCEL})
    arguments = {"order": {"id": "{key}"}, "person": "dana", "channel": "phone", "key": "k"}
    request = guard.request(CANCEL, ToolCall("t", arguments, "call_1"))
    assert (request["agent"], request["resource"]) == ("a", "order:{key}")
    assert request["origin"].startswith("call_1.") and request["params"] == arguments
    assert not {"person", "channel"} & set(request)


@pytest.mark.parametrize("template", ["order:{", "order:{}", "order:{a[}", "order:{a!x}"])
def test_a_broken_template_is_refused_at_once(template):
    with pytest.raises(ValueError, match="not a template"):
        Action(resource=template)


def test_an_id_counts_within_its_scope(open_row):
    guard = ToolGuard(open_row(POLICY).agent("a"), {"remind": Action(resource="order:{id}")})
    turns = iter(range(9))
    calls = [ToolCall("remind", {"id": 1}, "call_0", scope) for scope in "aab"]
    assert [carry_out(guard, call, lambda: next(turns)) for call in calls] == [0, 0, 1]


def test_a_refusal_names_the_rule_the_rival_and_the_cure(open_row):
    row = open_row(POLICY)
    call = ToolCall("t", {"order": {"id": 1}}, "call_0")
    carry_out(ToolGuard(row.agent("first"), {"t": CANCEL}), call, lambda: None)
    with pytest.raises(rightofway.Lost) as refused:
        carry_out(ToolGuard(row.agent("second"), {"t": CANCEL}), call, lambda: None)
    text = refusal_text(refused.value.decision)
    assert "already_done" in text and "first" in text and "Do not try it again" in text


def test_only_listed_tools_run_and_never_as_a_person(open_row):
    row = open_row(POLICY)
    guard = ToolGuard(row.agent("a"), {"get_*": None, "get_rid": CANCEL})
    assert (guard.action_for("get_order"), guard.action_for("get_rid")) == (None, CANCEL)
    with pytest.raises(rightofway.Denied):
        guard.action_for("cancel")
    with pytest.raises(ValueError, match="may not act as a person"):
        ToolGuard(row.person("dana"), {})
