from decimal import Decimal

import pytest

from rightofway.policy.conditions import Facts, RuleError, compile_condition

PARAMS = {"one": 1, "yes": True, "tags": ["vip"], "to": {"land": "NO"}, "text": "a b"}
FACTS = Facts("coder-1", None, "agent", "pay", params=PARAMS, amount=Decimal("0.30"))


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("action.amount == 0.3", True),
        ("action.amount < 0.30000000000000000001", True),
        ("-1 < action.amount <= 0.29", False),
        ("action.params.one == true", False),
        ("action.params.yes in [1]", False),
        ("action.params.yes and not action.urgent", True),
        ('"vip" in action.params.tags and "b" in action.params.text', True),
        ('action.params.to.land not in ["SE"]', True),
        ('matches(agent.id, "coder-?") and not matches(agent.id, "coder-[1]")', True),
        ("action.payee == null or action.payee > 1", True),
        ("action.payee != null and action.payee > 1", False),
    ],
)
@pytest.mark.parametrize("strict", [False, True])
def test_evaluation(condition, holds, strict):
    assert compile_condition(condition, strict=strict)(FACTS) is holds


@pytest.mark.parametrize(
    "condition",
    ["action.payee > 1", 'action.amount > "1"', "action.params.yes > 0", "action.params.one"],
)
def test_what_cannot_be_evaluated_names_the_condition(condition):
    with pytest.raises(RuleError, match=condition):
        compile_condition(condition)(FACTS)


@pytest.mark.parametrize(
    "condition",
    [
        'action.payee == "v"',
        'action.payee in ["v"]',
        '"v" in action.params.absent',
        'matches(action.payee, "*")',
        "action.params.absent",
        "agent.id in [action.payee]",
    ],
)
def test_an_absent_fact_is_false_on_a_ladder_and_an_error_in_a_rule(condition):
    assert compile_condition(condition)(FACTS) is False
    with pytest.raises(RuleError, match="the request has no"):
        compile_condition(condition, strict=True)(FACTS)
