import asyncio

import pytest
from agents import Agent, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from rightofway.integrations.openai_agents import approve
from support.frameworks import LARGE, SMALL, DeclinedError, refunding
from support.frameworks.openai_agents import CONFIG, Rig


def refund(order: int, amount: str) -> str:
    return "sent"


@pytest.fixture
def rig(row, tmp_path):
    return lambda tool: Rig(row.agent("support"), tool, refunding(), tmp_path)


def held(row):
    return row.agent("support").balance("shop").held


def test_the_sdks_timeout_is_an_unknown_outcome(rig, row):
    @function_tool(timeout=1)
    async def refund(order: int, amount: str) -> str:
        await asyncio.Event().wait()

    told = rig(refund).start(SMALL).told
    assert "may have taken effect" in told
    assert [review.type for review in row.person("dana").inbox().reviews] == ["unknown"]


@pytest.mark.parametrize(
    ("error", "told"), [(DeclinedError, "Try another card."), (OSError, "may have taken effect")]
)
def test_a_tools_own_error_text_is_for_failures(rig, error, told):
    @function_tool(failure_error_function=lambda context, error: "Try another card.")
    def refund(order: int, amount: str) -> str:
        raise error

    assert told in rig(refund).start(SMALL).told


def test_the_sdks_yes_alone_leaves_nothing_in_the_way(rig, row):
    rig(refund).start(LARGE)
    assert "withdrawn" in rig(refund).insist().told
    assert held(row) == "0.00"
    assert rig(refund).start(LARGE, "b").pauses[0]["rule"] == "approval_threshold"


def test_tools_that_pause_by_themselves_are_refused(rig):
    with pytest.raises(ValueError, match="in the policy"):
        rig(function_tool(refund, needs_approval=True))
    with pytest.raises(TypeError, match="guard its tools"):
        rig(Agent(name="Billing").as_tool("refund", "Refunds."))


def test_a_nested_agents_call_pauses_a_streamed_run(rig, row):
    def agent(name, tool, arguments):
        steps = [[function_call(tool.name, arguments, call_id=name)], [assistant_message("Done.")]]
        return Agent(name=name, model=ScriptedModel(steps), tools=[tool])

    async def stream(input, **options):
        result = Runner.run_streamed(outer, input, run_config=CONFIG, **options)
        async for _ in result.stream_events():
            pass
        return result

    async def converse():
        state = (await stream("Please.", context={"run": "a"})).to_state()
        [pause] = await run.guard.pauses(state)
        approve(row.person("dana"), pause)
        return await stream(await run.guard.release(state))

    run = rig(refund)
    inner = agent("inner", run.tool, LARGE).as_tool("billing", "Refunds.", run_config=CONFIG)
    outer = agent("outer", inner, {"input": "Refund it."})
    assert asyncio.run(converse()).final_output == "Done."
    assert row.agent("support").balance("shop").spent == "400.00"
