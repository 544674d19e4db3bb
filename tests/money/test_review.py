"""Holders and twins under policies and actions that differ from the usual ones."""

import pytest

from rightofway.audit.explain import explain

HUMAN = '  - {id: human_override, when: action.source == "human"}\n'
SENIORITY = "  - {id: role_seniority, order: [compliance, finance, payables]}\n"
FRESHNESS = "  - {id: freshness, compare: observation.sequence_number}\n"


@pytest.mark.parametrize("comes_first", [True, False])
@pytest.mark.parametrize("rungs", [SENIORITY, FRESHNESS])
def test_a_holder_loses_to_a_person_whatever_the_ladder(open_shop, shop_policy, rungs, comes_first):
    shop = open_shop(shop_policy.replace(HUMAN + SENIORITY, rungs))
    clerk = shop.row.agent("clerk", instance="one")
    clerk.claim("invoice:1", ttl="1h")
    if not comes_first:
        assert shop.ask("pay", 1, "p", 400, instance="one").status == "granted"
    freeze = shop.ask("freeze", 1, "f", who="dana")
    assert (freeze.status, freeze.rule) == ("pending", "held")
    paid = shop.ask("pay", 1, "p", 400, instance="one", begin=True)
    assert (paid.status, paid.rule) == ("lost", "above_holder")
    for asked, result in ((paid, "loses"), (freeze, "wins")):
        met = explain(shop.row.engine, asked.id).comparisons
        assert {(each.result, each.rule) for each in met} == {(result, "above_holder")}
    clerk.release("invoice:1")
    assert shop.ask("freeze", 1, "f", who="dana", begin=True).status == "started"


@pytest.mark.parametrize("first, second", [("pay", "credit"), ("credit", "pay")])
def test_another_action_on_another_spelling_is_a_twin(shop, first, second):
    assert shop.do(first, "INV-7", "a", 400).status == "done"
    assert shop.do(second, "inv-007", "b", 400).rule == "possible_duplicate"
