"""Which wrapped calls are one job, and what a call's error says of its effect."""

import json

import pytest

from rightofway.integrations.mcp.failures import says_it_failed
from rightofway.integrations.schemas import essence_of, shape_of, understood
from rightofway.values.json_values import digest, to_json_value
from support import run_cli

pytestmark = pytest.mark.anyio

MAPPING = """\
tools:
  refund:
    resource: "order:{order}"
    account: refunds
    amount: "{amount}"
    fails_on: [declined]
  set_status: {resource: "order:{order}", hide: [code]}
"""
TEXT = {"type": "string"}
FIELDS = {"amount": TEXT, "code": TEXT, "to": TEXT}


@pytest.fixture(autouse=True)
def mapping(tmp_path):
    (tmp_path / "rightofway-mcp.yaml").write_text(MAPPING)


@pytest.fixture
def talk(over_stdio, lax):
    """Makes each call, and returns "ok" or the error's text for each."""

    async def run(calls, properties=None, tool="set_status", **more):
        said = []
        async with over_stdio(*lax(FIELDS | (properties or {}), **more)) as client:
            for arguments in calls:
                result = await client.call_tool(tool, {"order": "1", **arguments})
                text = " ".join(part.text for part in result.content)
                said.append(text if result.is_error else "ok")
        return said

    return run


@pytest.mark.parametrize("code", [-32600, -32601, -32602])
async def test_no_error_code_proves_that_a_call_did_not_run(row, talk, effects, code):
    reply = {"error": {"code": code, "message": "The result misfits its schema."}}
    said = await talk([{"amount": "20"}] * 2, tool="refund", reply=reply)
    assert all("(unknown" in each for each in said) and len(effects()) == 1
    assert row.agent("bot").balance("refunds").held == "20.00"


async def test_fails_on_reads_a_protocol_error_too(row, talk, effects):
    reply = {"error": {"code": -32000, "message": "Declined"}}
    assert await talk([{"amount": "20"}] * 2, tool="refund", reply=reply) == ["Declined"] * 2
    assert (len(effects()), row.agent("bot").balance("refunds").held) == (2, "0.00")


async def test_words_that_an_error_quotes_from_the_call_prove_nothing(row, talk, effects):
    reply = {"error": {"code": -32000, "message": "Timed out (customer declined deliv...)"}}
    call = {"amount": "20", "to": "customer declined delivery"}
    said = await talk([call] * 2, tool="refund", reply=reply)
    assert all("(unknown" in each for each in said) and len(effects()) == 1


@pytest.mark.parametrize(
    ("error", "arguments", "has_failed"),
    [
        ("Order closed: 4", {"order": 4, "why": "the order came late", "grade": "d"}, True),
        ("Timed out setting order closed", {"status": "Closed"}, False),
        ("Timed out: order closed", {"lines": [{"why": "order\n  closed"}]}, False),
        ("Timed out: {'order closed': 1}", {"tags": {"order closed": 1}}, False),
    ],
)
def test_only_the_servers_own_words_count(error, arguments, has_failed):
    assert says_it_failed(error, ["order closed"], arguments) is has_failed


async def test_a_password_and_a_nested_hidden_name_are_not_stored(row, talk, effects):
    word = {"type": "string", "format": "password"}
    properties = {
        "iban": {"anyOf": [word, {"type": "null"}]},
        "bank": {"properties": {"words": {"items": {"$ref": "#/properties/iban"}}, "code": TEXT}},
    }
    call = {"iban": "hush-1", "bank": {"words": ["hush-2"], "code": "hush-3"}}
    assert await talk([call, call, call | {"iban": "hush-4"}], properties) == ["ok"] * 3
    assert len(effects()) == 2 and "hush-1" in effects()[0]
    assert "hush" not in row.person("dana").history("order:1").to_json()


async def test_what_release_0_1_stored_of_a_password_still_replays(row, talk, effects):
    params = {"order": "1", "iban": "DE89"}
    key = "mcp/set_status." + digest(["set_status order:1 None", "set_status", params])[:24]
    row.agent("bot").act("set_status", "order:1", key=key, params=params, begin=True)
    row.agent("bot").finish(key, outcome="done", result={"content": []})
    assert await talk([params], {"iban": {"type": "string", "format": "password"}}) == ["ok"]
    assert effects() == []


async def test_a_field_that_the_tool_lacks_is_not_blamed_on_the_model(talk, tmp_path):
    (tmp_path / "rightofway-mcp.yaml").write_text(MAPPING.replace("{order}", "{order.id}"))
    [told] = await talk([{}])
    assert "The developer must mend this" in told and "no field 'id'" in told


async def test_the_server_alone_judges_the_arguments(talk, effects):
    nested = "end"
    for _ in range(50):
        nested = [nested]
    odd = {
        "name": ({"type": "string", "pattern": r"^\p{L}+$"}, "Zoë"),
        "price": ({"type": "number", "multipleOf": 0.01}, 0.07),
        "count": ({"type": "integer"}, "42"),
        "mood": ({"enum": ["calm"]}, "CALM"),
        "when": ({"type": "string", "format": "date-time"}, "tomorrow"),
        "far": ({"$ref": "other.json#/x"}, 1),
        "loop": ({"$ref": "#/properties/loop"}, {"a": 1}),
        "broken": ({"type": 5, "properties": [], "anyOf": "x", "items": 3}, [{"a": None}]),
        "raw": (TEXT, "a\0b"),
        "deep": ({}, nested),
        "large": (TEXT, "x" * 1_100_000),
    }
    calls = [{name: value} for name, (_, value) in odd.items()] + [{"unlisted": 1}, {"raw": "\0"}]
    twice = [each for each in calls for _ in range(2)]
    schemas = {name: schema for name, (schema, _) in odd.items()}
    assert set(await talk(twice, schemas, required=["order", "to"])) == {"ok"}
    assert [json.loads(line) for line in effects()] == [{"order": "1", **each} for each in calls]


async def test_a_respelt_retry_is_the_same_call(talk, effects):
    properties = {
        "count": {"type": "integer", "default": 1},
        "due": {"type": "string", "format": "date-time"},
        "api_key": TEXT,
    }
    first = {"amount": "40", "due": "2030-01-01T08:00:00Z", "api_key": "old"}
    respelt = [
        {"amount": "40.00"},
        {"amount": 40},
        {"order": 1},
        {"due": "2030-01-01T09:00:00+01:00"},
        {"count": 1},
        {"count": "1"},
        {"count": None},
        {"api_key": "new"},
    ]
    said = await talk([first, *(first | each for each in respelt)], properties, tool="refund")
    assert set(said) == {"ok"} and len(effects()) == 1


async def test_an_argument_that_the_tool_does_not_list_makes_no_new_job(talk, effects):
    said = await talk([{}, {"retry": 2}, {"retry": 2, "repeat_id": "meant"}])
    assert said[::2] == ["ok", "ok"] and "params.retry" in said[1] and "repeat_id" in said[1]
    assert [json.loads(line) for line in effects()] == [{"order": "1"}, {"order": "1", "retry": 2}]


async def test_a_null_that_overrides_a_default_is_another_call(talk, effects):
    properties = {"owner": {"type": ["string", "null"], "default": "me"}}
    calls = [{}, {"owner": "me"}, {"owner": None}]
    assert await talk(calls, properties) == ["ok"] * 3 and len(effects()) == 2


async def test_one_instant_names_one_resource(talk, effects):
    calls = [{"order": "2030-01-01T08:00:00Z"}, {"order": "2030-01-01T09:00+01:00"}]
    assert await talk(calls) == ["ok"] * 2 and len(effects()) == 1


async def test_a_call_after_a_later_act_runs_only_on_purpose(over_stdio, lax, effects):
    async with over_stdio(*lax(FIELDS)) as client:

        async def move(to, **more):
            return await client.call_tool("set_status", {"order": "1", "to": to, **more})

        await move("open")
        # The tool is not `repeatable`, so a label alone repeats nothing.
        await move("open", repeat_id="eager")
        await move("closed")
        refused = await move("open")
        assert refused.is_error and "repeat_id" in refused.content[0].text
        assert "repeat_id" in (await client.list_tools()).tools[1].input_schema["properties"]
        for _ in range(2):
            assert not (await move("open", repeat_id="reopen")).is_error
    assert [json.loads(line)["to"] for line in effects()] == ["open", "closed", "open"]


async def test_the_retry_of_a_first_call_with_a_label_is_no_repeat(over_stdio, lax, effects):
    async with over_stdio(*lax(FIELDS)) as client:
        counts = []
        for to, label in [("open", "a"), ("closed", None), ("open", "a"), ("open", "b")]:
            sent = {"order": "1", "to": to, "repeat_id": label}
            assert not (await client.call_tool("set_status", sent)).is_error
            counts.append(len(effects()))
    assert counts == [1, 2, 2, 3]


async def test_only_a_new_label_repeats_a_payment_that_was_reversed(row, over_stdio, lax, effects):
    dana = row.person("dana")
    async with over_stdio(*lax(FIELDS)) as client:

        async def is_refused(label):
            sent = {"order": "1", "amount": 40, "repeat_id": label}
            return (await client.call_tool("refund", sent)).is_error

        assert not await is_refused("a")
        paid = dana.history("order:1").entries[0]["id"]
        assert not dana.reverse(paid, reason="It came back.").refused
        assert await is_refused("a") and len(effects()) == 1
        assert not await is_refused("b") and len(effects()) == 2


async def test_hidden_values_tell_jobs_apart_and_cannot_be_worked_out(
    talk, effects, store, tmp_path
):
    calls = [
        {"order": order, "code": code, "pin": pin, "login": {"password": "hunter-two"}}
        for order, code, pin in [("1", "c-7391", "p-4821"), ("1", "c-7392", "p-4821")]
    ]
    calls.append(calls[1] | {"pin": "p-4822"})
    properties = {"pin": TEXT, "login": {"type": "object"}}
    assert await talk([*calls, calls[2]], properties) == ["ok"] * 4 and len(effects()) == 3
    log = run_cli("log", "--store", store, "--json", cwd=tmp_path).stdout
    assert "order:1" in log
    for secret in ("c-739", "p-482", "hunter", digest("c-7391")[:8], digest(calls[0])[:8]):
        assert secret not in log
    # The key is the same whatever is hidden, so trying values against it shows nothing.
    keys = {json.loads(line).get("id") or "" for line in log.splitlines()}
    assert len({key[:40] for key in keys if "mcp/" in key}) == 1


async def test_a_call_that_release_0_1_made_is_not_run_again(row, talk, effects):
    key = "mcp/set_status.0b909298c1c727939641c9a9"
    params = {"order": "1", "to": "open", "code": "hidden 3224e753"}
    row.agent("bot").act("set_status", "order:1", key=key, params=params, begin=True)
    row.agent("bot").finish(key, outcome="done", result={"content": []})
    call = {"to": "open", "code": "c-1"}
    properties = {"urgent": {"type": "boolean", "default": False}}
    said = await talk([call, call | {"urgent": False}, call | {"code": "c-2"}], properties)
    assert said == ["ok"] * 3
    assert [json.loads(line)["code"] for line in effects()] == ["c-2"]


async def test_a_result_that_is_not_kept_is_no_silent_success(talk, effects):
    reply = {"result": {"content": [{"type": "text", "text": "x" * 1_100_000}]}}
    first, second = await talk([{}, {}], reply=reply)
    assert first == "ok" and "not kept" in second and len(effects()) == 1


SCHEMA = {
    "allOf": [{"$ref": "#/$defs/Order"}],
    "$defs": {
        "Order": {
            "properties": {
                "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
                "ship": {"$ref": "#/$defs/Ship", "default": {}},
                "pay": {"oneOf": [{"$ref": "#/$defs/Card"}, {"$ref": "#/$defs/Cash"}]},
                "label": {"type": ["string", "null"], "default": "new"},
                "owner": {"type": ["string", "null"]},
                "sku": TEXT,
                "next": {"$ref": "#/$defs/Order", "default": {}},
            }
        },
        "Line": {"properties": {"count": {"type": "integer", "default": 1}}},
        "Ship": {"type": "object", "properties": {"fast": {"type": "boolean", "default": False}}},
        "Card": {"properties": {"by": {"const": "card"}, "fee": {"default": 2}}},
        "Cash": {"properties": {"by": {"const": "cash"}, "fee": {"default": 0}}},
    },
}


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ({"lines": [{}]}, {"lines": [{"count": "1"}]}, True),
        ({"lines": [{"count": 2}]}, {"lines": '[{"count": 2.0}]'}, True),
        ({}, {"ship": {"fast": "false"}, "label": "new", "sku": None}, True),
        ({"pay": {"by": "cash"}}, {"pay": {"by": "cash", "fee": 0}}, True),
        ({"pay": {"by": "cash"}}, {"pay": {"by": "cash", "fee": 2}}, False),
        ({}, {"ship": {"fast": True}}, False),
        ({}, {"label": None}, False),
        ({}, {"owner": None}, True),
        ({"sku": "007"}, {"sku": "7"}, False),
    ],
)
def test_arguments_are_compared_as_the_schema_reads_them(one, other, is_same):
    shape = shape_of(SCHEMA)
    one, other = (understood(to_json_value(each), shape) for each in (one, other))
    assert (one == other) is is_same
    assert (essence_of(one, shape) == essence_of(other, shape)) is is_same
