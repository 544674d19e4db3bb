"""What a server and its client say to each other besides calls and results."""

import sys
from pathlib import Path

import anyio
import mcp_types as types
import pytest
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged

pytestmark = pytest.mark.anyio

DESK = ["--wrap", "--", sys.executable, Path(__file__).with_name("desk.py")]
MAPPING = """\
reads: ["get_*"]
tools:
  refund: {resource: "order:{order}", account: refunds, amount: 5}
"""
BY_CARD = types.ElicitResult(action="accept", content={"method": "card"})


@pytest.fixture(autouse=True)
def mapping(tmp_path):
    (tmp_path / "rightofway-mcp.yaml").write_text(MAPPING)


@pytest.fixture
def asked():
    return []


@pytest.fixture
def elicit(asked):
    async def answer(context, params):
        asked.append(params.message)
        return BY_CARD

    return answer


async def list_roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///srv/shop")])


@pytest.mark.parametrize(
    ("mode", "server"),
    [("legacy", "both"), ("auto", "both"), ("2026-07-28", "both"), ("legacy", "stateless")],
)
async def test_questions_and_progress_reach_the_client(
    row, over_stdio, effects, elicit, asked, mode, server
):
    progress = []

    async def note(*report):
        progress.append(report)

    options = {"elicitation_callback": elicit, "list_roots_callback": list_roots}
    async with over_stdio(*DESK, server, mode=mode, **options) as client:
        assert (await client.call_tool("get_abilities")).content[0].text == "elicitation roots"
        assert (await client.call_tool("get_roots")).content[0].text == "file:///srv/shop"
        for _ in range(2):
            result = await client.call_tool("refund", {"order": "1"}, progress_callback=note)
            assert (result.is_error, result.content[0].text) == (False, "card")
    assert (asked, effects()) == (["How shall it be paid?"], ["refund 1 by card"])
    assert progress == [(1, 2, "paying"), (2, 2, "paying")]
    assert row.agent("bot").balance("refunds").spent == "5.00"


async def test_a_question_is_asked_again_and_its_answer_fits_one_call(over_stdio, effects, elicit):
    async with over_stdio(*DESK, elicitation_callback=elicit) as client:
        first = await client.session.call_tool("refund", {"order": "1"}, allow_input_required=True)
        answers = dict.fromkeys(first.input_requests, BY_CARD)
        with pytest.raises(Exception, match="has ended"):
            await client.call_tool(
                "refund", {"order": "2"}, input_responses=answers, request_state=first.request_state
            )
        assert not (await client.call_tool("refund", {"order": "1"})).is_error
    assert effects() == ["refund 1 by card"]


async def test_a_client_that_leaves_a_question_open_leaves_no_call_running(row, over_stdio, elicit):
    async with over_stdio(*DESK, elicitation_callback=elicit) as client:
        await client.session.call_tool("refund", {"order": "1"}, allow_input_required=True)
    assert [review.type for review in row.person("dana").inbox().reviews] == ["unknown"]


async def test_changes_reach_a_stateless_client(over_stdio):
    wanted = {"tools_list_changed": True, "resource_subscriptions": ["desk://queue"]}
    async with over_stdio(*DESK) as client, client.listen(**wanted) as changes:
        assert (await client.call_tool("get_abilities")).content[0].text == ""
        await client.call_tool("get_more")
        with anyio.fail_after(60):
            heard = {await anext(changes), await anext(changes)}
        assert heard == {ToolsListChanged(), ResourceUpdated("desk://queue")}
        listed = [tool.name for tool in (await client.list_tools()).tools]
        assert "get_new" in listed and "drop_new" not in listed


async def test_changes_reach_a_client_that_shook_hands(over_stdio):
    changed = anyio.Event()

    async def hear(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async with over_stdio(*DESK, mode="legacy", message_handler=hear) as client:
        assert client.server_capabilities.tools.list_changed
        await client.call_tool("get_more")
        with anyio.fail_after(60):
            await changed.wait()
        assert (await client.call_tool("get_new")).content[0].text == "new"


async def test_a_server_that_asks_for_roots_by_itself_gets_them(over_stdio, lax, tmp_path):
    sending, heard = anyio.create_memory_object_stream(10)
    with sending, heard, anyio.fail_after(90):
        options = {"list_roots_callback": list_roots, "message_handler": sending.send}
        async with over_stdio(*lax(), **options) as client:
            await heard.receive()
            await client.session.send_notification(types.RootsListChangedNotification())
            await heard.receive()
    assert (tmp_path / "roots.txt").read_text().count("file:///srv/shop") == 2


async def test_a_stateless_client_can_answer_a_server_that_shakes_hands(over_stdio, lax, tmp_path):
    async with over_stdio(*lax(), mode="2026-07-28", list_roots_callback=list_roots) as client:
        with anyio.fail_after(90):
            while not (tmp_path / "roots.txt").exists():
                assert not (await client.call_tool("refund", {"order": "1"})).is_error
    assert "file:///srv/shop" in (tmp_path / "roots.txt").read_text()
