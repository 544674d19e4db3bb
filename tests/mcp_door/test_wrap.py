import os
import signal
import sys
from pathlib import Path

import anyio
import pytest

from rightofway.integrations.mcp.tool_map import ToolMapping
from rightofway.values.errors import FileError
from support import run_cli

pytestmark = pytest.mark.anyio

WRAP = ["--wrap", "--", sys.executable, Path(__file__).with_name("shop.py")]
MAPPING = """\
reads: ["get_*"]
tools:
  refund:
    resource: "order:{order}"
    account: refunds
    amount: "{amount}"
    fails_on: [declined, for refundArguments]
    hide: [card]
  set_status: {resource: "order:{order}", repeatable: true}
"""


@pytest.fixture(autouse=True)
def mapping(tmp_path):
    path = tmp_path / "rightofway-mcp.yaml"
    path.write_text(MAPPING)
    return path


async def say(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return " ".join(part.text for part in result.content)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_calls_are_governed_and_the_rest_passes_through(row, over_stdio, effects, mode):
    async with over_stdio(*WRAP, mode=mode) as client:
        listed = [tool.name for tool in (await client.list_tools()).tools]
        assert listed == ["get_process", "refund", "set_status"]
        assert "out_of_scope" in await say(client, "drop_orders")
        variables = (await client.call_tool("get_process")).structured_content["variables"]
        assert "SHOP_KEY" in variables and "RIGHTOFWAY_STORE" not in variables
        assert (await client.read_resource("shop://terms")).contents[0].text == "Thirty days."
        assert [each.name for each in (await client.list_resources()).resources] == ["terms"]
        assert len((await client.get_prompt("greet", {"name": "Ada"})).messages) == 1
        assert client.instructions == "Be kind to customers."

        refund = {"order": "1", "amount": 400.5, "card": "4242-hush"}
        assert "pending" in await say(client, "refund", **refund)
        (review,) = row.person("dana").inbox().reviews
        assert (effects(), "hush" in review.to_json()) == ([], False)
        row.person("dana").approve(id=review.requests[0].id, review=review.id)
        for _ in range(2):
            result = await client.call_tool("refund", refund)
            assert result.structured_content == {"refunded": 400.5}
        assert "nothing was done this time" in result.content[-1].text
        assert "already_done" in await say(client, "refund", order="1", amount=5)
        for wrong in ({"amount": "ten"}, {}, {"amount": -1}):
            assert "invalid_request" in await say(client, "refund", order="2", **wrong)

        for status in ("shut", "open", "shut"):
            said = await say(client, "set_status", order="3", status=status)
        assert "superseded" in said and "repeat_id" in said
        for _ in range(2):
            await say(client, "set_status", order="3", status="shut", repeat_id="again")
    assert effects() == ["refund 1", "shut 3", "open 3", "shut 3"]
    assert row.agent("bot").balance("refunds").spent == "400.50"


async def test_a_doubtful_outcome_is_held_and_never_repeated(row, over_stdio, effects):
    async with over_stdio(*WRAP) as client:
        for _ in range(2):
            assert "Declined" in await say(client, "refund", order="0", amount=1, how="unpaid")
            assert "(unknown" in await say(client, "refund", order="1", amount=10, how="vague")
            assert "(unknown" in await say(client, "refund", order="2", amount=20, how="crash")
        said = await say(client, "refund", order="0", amount=1, how=["soon"])
        assert "valid string" in said and "(unknown" not in said
        assert "in_progress" in await say(client, "refund", order="2", amount=20)
        # A server that died between calls leaves nothing in doubt.
        os.kill((await client.call_tool("get_process")).structured_content["pid"], signal.SIGKILL)
        assert "refunded" in await say(client, "refund", order="3", amount=3)
    async with over_stdio(*WRAP) as client:
        assert "nothing was done" in await say(client, "refund", order="3", amount=3.0)
    assert effects() == ["refund 1", "refund 2", "refund 3"]
    assert row.agent("bot").balance("refunds").held == "30.00"
    assert [review.type for review in row.person("dana").inbox().reviews] == ["unknown"] * 2


async def test_a_client_that_gave_up_gets_the_result_on_retry(over_stdio, effects, tmp_path):
    slow = {"order": "1", "amount": 10, "how": "slow"}
    async with over_stdio(*WRAP) as client:
        with anyio.fail_after(90):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(client.call_tool, "refund", slow)
                while not effects():
                    await anyio.sleep(0.02)
                tasks.cancel_scope.cancel()
            assert "(running" in await say(client, "refund", **slow)
            (tmp_path / "go").touch()
            while "(running" in (said := await say(client, "refund", **slow)):
                await anyio.sleep(0.02)
    assert "refunded" in said and effects() == ["refund 1"]


@pytest.mark.parametrize(
    ("right", "wrong", "line", "cure"),
    [
        ("reads", "raeds", 1, "Did you mean 'reads'"),
        ("get_*", "refund", 1, "under `tools` too"),
        ("    account: refunds\n", "", 3, "both `account` and `amount`"),
        ('"order:{order}"\n', '"ordr:{order}"\n', 4, "Did you mean 'order'"),
        ("account: refunds", "account: refund", 5, "Did you mean 'refunds'"),
        ('"{amount}"', "{amount}", 6, "needs quotes"),
        ('"{amount}"', '"{amonut}"', 6, "Did you mean 'amount'"),
        ("hide: [card]", "hide: [crad]", 8, "Did you mean 'card'"),
        ("hide: [card]", "hide: [order]", 8, "the log would show it"),
        ("hide: [card]", "key: same", 8, "the same job"),
        ("set_status: {", "set_status: {action: sett_status, ", 9, "Did you mean 'set_status'"),
        ('"{amount}"', '"{{amount}}"', 3, "doubled braces"),
        ("set_status: {", '"set_statuses_*": {action: call, ', 9, "no such tool"),
        ("set_status: {", "get_or_make: {action: call, ", 9, "no such tool"),
    ],
)
def test_a_fault_in_the_mapping_is_located(row, mapping, right, wrong, line, cure):
    mapping.write_text(MAPPING.replace(right, wrong, 1))
    schemas = {
        "refund": {"properties": dict.fromkeys(["order", "amount", "card"])},
        "set_status": {},
    }
    with pytest.raises(FileError) as raised:
        ToolMapping(mapping, row.engine.policy).compare(schemas)
    (problem,) = raised.value.problems
    assert problem.line == line and cure in problem.message


@pytest.mark.parametrize(
    ("command", "cause"),
    [(["./missing"], "cannot be started"), ([sys.executable, "-c", "pass"], "did not answer")],
)
def test_a_server_that_does_not_start_is_a_plain_error(row, store, tmp_path, command, cause):
    ran = run_cli("mcp", "--store", store, "--agent", "bot", "--wrap", "--", *command, cwd=tmp_path)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert cause in ran.stderr and "Traceback" not in ran.stderr


async def test_the_server_is_not_told_where_the_store_is(over_stdio, store, tmp_path, monkeypatch):
    with (tmp_path / "rightofway.yaml").open("a") as policy:
        policy.write("store: env:SHOP_STORE\n")
    monkeypatch.setenv("SHOP_STORE", store)
    async with over_stdio(*WRAP) as client:
        variables = (await client.call_tool("get_process")).structured_content["variables"]
    assert "SHOP_KEY" in variables and "SHOP_STORE" not in variables
