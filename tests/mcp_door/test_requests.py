from contextlib import asynccontextmanager

import httpx2
import msgspec
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from rightofway.integrations.mcp import requests
from rightofway.protocol.decoder import OPS
from support.serving import Served

pytestmark = pytest.mark.anyio

REFUND = {"key": "r1", "action": "refund", "resource": "order:1", "account": "refunds"}
LISTING = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture
def served(row):
    with Served(row) as running:
        yield running


@asynccontextmanager
async def over_http(served, token, **options):
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=90) as http,
        Client(streamable_http_client(f"{served.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


async def call(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).structured_content


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("door", ["stdio", "http"])
async def test_a_model_pays_once_and_only_when_a_person_agrees(
    row, over_stdio, request, door, mode
):
    if door == "stdio":
        connection = over_stdio("--channel", "chat", mode=mode)
    else:
        token = row.tokens.create(agent="bot", channels=["chat"])
        connection = over_http(request.getfixturevalue("served"), token, mode=mode)
    async with connection as client:
        asked = await call(client, "act", **REFUND, amount=400.1, payee=None)
        assert (asked["id"], asked["status"], asked["amount"]) == ("bot:r1", "pending", "400.10")

        for tool in ("approve", "reject", "submit", "deposit"):
            answer = {"id": "bot:r1", "review": asked["review"]["id"]}
            assert (await client.call_tool(tool, answer)).is_error
        for field in ("agent", "person", "channel", "instance", "op", "observation"):
            refused = await call(client, "act", **REFUND, amount=1, **{field: "dana"})
            assert f"takes no '{field}'" in refused["message"]
        phoning = await call(client, "act", key="c", action="call", resource="order:2")
        assert (phoning["status"], phoning["rule"]) == ("denied", "channel")
        wrapped = await call(client, "finish", key="mcp/x", attempt=1, outcome="failed")
        assert "wrapped tools" in wrapped["message"]

        row.person("dana").approve(id="bot:r1", review=asked["review"]["id"])
        statuses = [(await call(client, "act", **REFUND, amount="400.10"))["status"] for _ in "12"]
        assert statuses == ["started", "running"]
        await call(client, "finish", key="r1", attempt=1, outcome="done", result="re_1")
        assert (await call(client, "act", **REFUND, amount="400.10"))["result"] == "re_1"
        assert (await call(client, "balance", account="refunds"))["balance"] == "599.90"


async def test_every_tool_works_and_claims_end_with_the_connection(row, over_stdio):
    slot = {"start": "2031-01-01T09:00:00Z", "end": "2031-01-01T10:00:00Z"}
    steps = [
        ("claim", {"resources": ["file:a", "file:b", "customer:1"]}, "granted"),
        ("release", {"resources": ["file:a"]}, "ok"),
        ("claims", {}, "ok"),
        ("get", {"resource": "customer:1"}, "ok"),
        ("update", {"key": "u", "resource": "customer:1", "base": 0, "set": {"a": 1.5}}, "done"),
        ("book", {"key": "b", "resource": "room:1", **slot}, "granted"),
        ("defer", {"key": "d", "resource": "order:1", "reason": "Auditing."}, "granted"),
        ("cancel", {"key": "d"}, "cancelled"),
        ("status", {"key": "d"}, "cancelled"),
        ("propose", {"key": "p", "topic": "db", "choice": "uuid", "concern": "Merges."}, "started"),
        ("finish", {"key": "p", "attempt": 1, "outcome": "done"}, "done"),
        ("remember", {"subject": "user:ada", "slot": "diet", "value": "vegan"}, "done"),
        ("remember", {"subject": "user:bo", "slot": "diet", "value": "eggs", "ttl": "7d"}, "done"),
        ("recall", {"subject": "user:ada"}, "ok"),
        ("recall", {"subject": "user:bo", "min_trust": 0.5}, "ok"),
    ]
    async with over_stdio() as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == list(requests.TOOLS)
        for tool, arguments, status in steps:
            assert (tool, (await call(client, tool, **arguments))["status"]) == (tool, status)
        assert len(row.agent("rival").submit({"op": "claims"}).claims) == 2
    assert row.agent("rival").submit({"op": "claims"}).claims == []


def test_each_argument_is_a_field_of_its_request():
    for name, tool in requests.TOOLS.items():
        fields = {field.encode_name for field in msgspec.structs.fields(OPS[name])}
        assert tool.schema(with_holder=False)["properties"].keys() <= fields


async def test_two_conversations_with_one_token_are_two_holders(row, served):
    async with over_http(served, row.tokens.create(agent="bot")) as client:
        first = await call(client, "claim", resources=["file:a"])
        second = await call(client, "claim", resources=["file:a"])
        assert (first["status"], second["status"]) == ("granted", "lost")
        assert (await call(client, "release"))["status"] == "error"
        await call(client, "release", holder=second["rivals"][0]["instance"])
        assert (await call(client, "claim", resources=["file:a"]))["status"] == "lost"
        await call(client, "release", holder=first["holder"])
        assert (await call(client, "claim", resources=["file:a"]))["status"] == "granted"


def test_only_an_agents_live_token_gets_in(row, served):
    revoked = row.tokens.create(agent="bot")
    row.tokens.revoke(revoked, by="dana")
    for token, code in [(None, 401), (revoked, 401), (row.tokens.create(person="dana"), 403)]:
        assert served.http(token).post("/mcp", json=LISTING).status_code == code
    assert served.http(agent="bot").post("/mcp", content=b" " * 2**21).status_code == 413


@pytest.mark.parametrize("name", ["dana", "nobody"])
def test_the_command_takes_only_an_agent_in_scope(row, store, cli, name):
    ran = cli("mcp", "--agent", name, "--store", store)
    assert (ran.exit_code, ran.stdout) == (2, "") and name in ran.stderr
