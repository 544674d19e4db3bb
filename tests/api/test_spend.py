import asyncio

import pytest

import rightofway


@pytest.fixture
def helper(agents):
    return agents.agent("helper")


def funds(handle):
    balance = handle.balance("models")
    return balance.held, balance.spent


def test_it_holds_the_most_and_charges_the_cost_rounded_up(helper):
    with helper.spend("models", up_to="0.50") as call:
        assert funds(helper) == ("0.500000", "0.000000")
        call.amount = 0.1234561
    assert funds(helper) == ("0.000000", "0.123457")


@pytest.mark.parametrize(("cost", "spent"), [(None, "0.500000"), (0, "0.000000"), (3, "3.000000")])
def test_no_cost_is_charged_in_full_and_an_overrun_is_recorded(helper, cost, spent):
    with helper.spend("models", up_to="0.50") as call:
        if cost is not None:
            call.amount = cost
    assert funds(helper) == ("0.000000", spent)


@pytest.mark.parametrize(("error", "spent"), [(KeyError, "0.000000"), (OSError, "0.500000")])
def test_only_a_definite_failure_is_free(agents, helper, error, spent):
    with pytest.raises(error), helper.spend("models", up_to="0.50", fails_on=KeyError):
        raise error
    assert funds(helper) == ("0.000000", spent)
    assert agents.person("dana").inbox().reviews == []


def test_a_spent_budget_refuses_the_block(helper):
    async def main():
        async with helper.spend("models", up_to=2):
            pass
        async with helper.spend("models", up_to="0.000001"):
            pytest.fail("the block ran")

    with pytest.raises(rightofway.Denied, match="limit"):
        asyncio.run(main())
