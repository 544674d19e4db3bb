import asyncio
import json
import uuid
from types import FunctionType

import pytest
from pydantic_ai import Agent, NativeOutput, RunContext, TextOutput, Tool, ToolApproved, ToolOutput
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturn
from pydantic_ai.models.function import FunctionModel

from rightofway.integrations.pydantic_ai import RightOfWayCapability, approve
from support.frameworks import LARGE, SMALL, DeclinedError, refunding
from support.frameworks.pydantic_ai import Rig


@pytest.fixture
def rig(row, tmp_path):
    return lambda tool, **terms: Rig(row.agent("support"), tool, refunding(**terms), tmp_path)


def is_unknown(row):
    return [review.type for review in row.person("dana").inbox().reviews] == ["unknown"]


def test_overridden_arguments_need_their_own_approval(rig, row):
    def refund(order: int, amount: str) -> str:
        return f"sent {amount}"

    run, more = rig(refund), ToolApproved(override_args={**LARGE, "amount": "900.00"})
    approve(row.person("dana"), run.start(LARGE).pauses[0])
    [pause] = run.resume(approval=more).pauses
    assert pause["amount"] == "900.00"
    approve(row.person("dana"), pause)
    assert run.resume(approval=more).told == "sent 900.00"
    assert "cancelled" in run.resume().told
    assert row.agent("support").balance("shop").available == "100.00"


@pytest.mark.parametrize("signal", [ModelRetry, ToolFailed])
@pytest.mark.parametrize("cause", [None, DeclinedError(), ConnectionResetError()])
def test_a_retry_is_judged_by_the_error_behind_it(rig, row, signal, cause):
    def refund(order: int, amount: str) -> str:
        raise signal("Try another card.") from cause

    told = rig(refund).start(SMALL).told
    assert is_unknown(row) == isinstance(cause, OSError) == ("Try another card." not in told)


def test_the_frameworks_timeout_is_never_a_failure(rig, row):
    async def refund(order: int, amount: str) -> str:
        await asyncio.Event().wait()

    told = rig(Tool(refund, timeout=0.01), fails_on=Exception).start(SMALL).told
    assert "may have taken effect" in told and is_unknown(row)


def test_a_tools_own_pause_is_not_an_unknown_outcome(rig):
    def refund(context: RunContext, order: int, amount: str) -> str:
        if not context.tool_call_approved:
            raise ApprovalRequired
        return "sent"

    assert rig(refund).start(SMALL).told is None
    assert rig(refund).resume().told == "sent"


def test_work_that_is_handed_out_keeps_its_hold(rig, row):
    def refund(order: int, amount: str) -> str:
        raise CallDeferred

    assert rig(refund).start(SMALL).told is None
    assert is_unknown(row)


def test_a_rebuilt_history_repeats_no_effect(rig, row, tmp_path):
    def refund(order: int, amount: str) -> str:
        return uuid.uuid4().hex

    run = rig(refund)
    approve(row.person("dana"), run.start(LARGE).pauses[0])
    stamps = ("run_id", "conversation_id", "timestamp")
    saved = json.loads((tmp_path / "a").read_text())
    bare = [{name: each[name] for name in each if name not in stamps} for each in saved]
    (tmp_path / "a").write_text(json.dumps(bare))
    first, second = run.resume().told, run.resume().told
    assert first == second and len(first) == 32


def test_a_rich_result_is_replayed_as_one(rig):
    def refund(order: int, amount: str):
        return ToolReturn({"fee": 0.5}, metadata={"card": "4242"})

    run = rig(refund, key="{order}")
    assert [run.start(SMALL).told for _ in range(2)] == ['{"fee":0.5}'] * 2


@pytest.mark.parametrize("fails_on", [(), ModelRetry])
def test_an_error_that_the_framework_relays_is_no_proof_of_failure(rig, row, fails_on):
    def fail():
        raise ModelRetry("The server gave an error.")

    # As `MCPToolset` raises it, which needs a client library that is not installed for the tests.
    relay = FunctionType(fail.__code__, {"__name__": "pydantic_ai.mcp", "ModelRetry": ModelRetry})

    def refund(order: int, amount: str) -> str:
        relay()

    told = rig(refund, fails_on=fails_on).start(SMALL).told
    assert is_unknown(row) == ("may have taken effect" in told) == (not fails_on)


@pytest.mark.parametrize("form", ["tool", "named tool", "text", "union"])
@pytest.mark.parametrize(
    ("listed", "may_run"),
    [
        ({}, False),
        ({"refund": refunding(), "*": None}, False),
        ({"ref*": refunding(), "*": None}, False),
        ({"refund": None, "decline": None}, True),
        ({"*": None}, True),
    ],
)
def test_an_output_function_runs_only_if_it_is_listed_as_unguarded(row, form, listed, may_run):
    ran = []

    def refund(order: str) -> str:
        ran.append(order)
        return "sent"

    def pay_back(order: str) -> str:
        return refund(order)

    def decline(why: str) -> str:
        return why

    chosen = {"result": {"kind": "refund", "data": {"order": "1"}}}
    output, part = {
        "tool": (refund, ToolCallPart("final_result", {"order": "1"})),
        "named tool": (ToolOutput(pay_back, name="refund"), ToolCallPart("refund", {"order": "1"})),
        "text": (TextOutput(refund), TextPart("1")),
        "union": (NativeOutput([decline, refund]), TextPart(json.dumps(chosen))),
    }[form]
    agent = Agent(
        FunctionModel(lambda messages, info: ModelResponse([part])),
        output_type=output,
        capabilities=[RightOfWayCapability(row.agent("support"), listed)],
    )
    if may_run:
        assert asyncio.run(agent.run("Go.")).output == "sent"
    else:
        with pytest.raises(TypeError, match="make it a tool"):
            asyncio.run(agent.run("Go."))
    assert ran == ["1"] * may_run
