"""Observing at each door, through an outage, and from `init --observe` to enforcing."""

import asyncio
import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import rightofway
from rightofway.api.plans import run
from rightofway.integrations.tools import Action, ToolCall, ToolGuard
from support import COMMAND, ROOT, coding

POLICY = """
policy_version: 1
scope:
  mode: observe
  people: {dana: admin}
  resources:
    bill: {actions: {pay: {money: true}, open: {}, shut: {}}}
    door: {mode: auto}
  rules:
    - {id: banned, actions: [pay], when: action.amount == 13, then: deny}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    bank: {currency: USD, writer: clerk, approval_above: 100}
"""


def payer(agent, keys, **more):
    fields = {"resource": "bill:{bill}", "key": "pay-{bill}", "amount": "{amount}"}

    @agent.action("pay", fails_on=(), **{"account": "bank", **fields, **more})
    def pay(bill, amount):
        keys.append(rightofway.current().provider_key)
        return len(keys)

    return pay


def start(cli, policy=POLICY):
    Path("rightofway.yaml").write_text(policy)
    cli("store", "create")
    return rightofway.open()


def enforce(cli):
    path = Path("rightofway.yaml")
    path.write_text(path.read_text().replace("mode: observe", "mode: auto"))
    assert cli("policy", "bump", "--approved-by", "dana", "--reason", "Go.").exit_code == 0


def test_every_door_says_what_is_not_enforced(cli, caplog):
    start(cli).close()
    said = "Not enforced, only observed: the whole scope (apart from the kind door)"
    assert said in caplog.text
    for command in (["check"], ["inbox", "--person", "dana"], ["report"]):
        assert said in " ".join(cli(*command).stdout.split())


def test_the_report_counts_what_would_have_been_stopped_and_then_what_was(cli):
    with start(cli) as row:
        pay = payer(row.agent("clerk"), [])
        for bill, amount in [(1, 40), (1, 40), (2, 13), (3, 500), *((n, n) for n in range(50, 69))]:
            pay(bill, amount)
        payer(row.agent("clerk"), [], key="other")(1, 40)
        row.agent("a").act("open", "bill:9", key="k", begin=True)
        row.agent("b").act("shut", "bill:9", key="k", begin=True)
        report = row.report()
    found = report.observed
    assert (found.duplicates.count, found.duplicates.money) == (2, {"USD": 80})
    assert [each.rules for each in (found.collisions, found.denials, found.reviews)] == [
        {"in_progress": 1},
        {"banned": 1},
        {"approval_threshold": 1},
    ]
    assert [each.action for each in report.readiness if each.is_ready] == ["pay"]
    assert "banned" not in report.never_fired
    assert cli("replay").exit_code == cli("log", "verify").exit_code == 0

    enforce(cli)
    with rightofway.open() as row, pytest.raises(rightofway.Lost):
        payer(row.agent("clerk"), [], key="new")(3, 500)
    prevented = json.loads(cli("report", "--json").stdout)["prevented"]
    assert prevented["duplicates"]["rules"] == {"already_done": 1}


def test_a_suggested_policy_loads_and_admits_what_was_seen(cli):
    cli("init", "--observe")
    with rightofway.open() as row:
        payer(row.agent("clerk"), [], currency="eur")(1, "12.50")
        payer(row.agent("no"), [], account="yen", currency="JPY")(2, "900")
        with row.agent("clerk").spend("models", up_to="0.0004"):
            row.agent("coder").claim("file:a.py")
    Path("rightofway.yaml").write_text(cli("policy", "suggest").stdout)
    enforce(cli)
    with rightofway.open() as row:
        assert payer(row.agent("clerk"), [], currency="EUR")(3, "12.50") == 1
        assert row.agent("clerk").balance("models").spent == "0.0004"
        assert row.agent("stranger").claim("file:b.py").rule == "unknown_caller"
        assert row.agent("clerk").act("burn", "bill:1", key="k").rule == "out_of_scope"
        with pytest.raises(rightofway.Lost):
            payer(row.agent("no"), [], account="yen", key="again")(2, "900")


def test_an_adapter_runs_a_repeated_and_a_superseded_call(open_row):
    actions = {name: Action(resource="bill:{id}") for name in ("open", "shut")}
    guard, ran = ToolGuard(open_row(POLICY).agent("a"), actions), []
    for number, name in enumerate(["open", "open", "shut", "open"]):
        call = ToolCall(name, {"id": 1}, f"call_{number}", conversation="chat")
        run(guard.perform(actions[name], call, lambda: ran.append(1)), guard.transport)
    assert len(ran) == 4


def test_one_wrap_is_the_whole_set_up(cli, tmp_path):
    anyio, mcp = pytest.importorskip("anyio"), pytest.importorskip("mcp")
    cli("init", "--observe")
    wrap = [
        "mcp",
        "--agent",
        "bot",
        "--wrap",
        "--",
        sys.executable,
        f"{ROOT}/tests/mcp_door/shop.py",
    ]
    cache = {"XDG_CACHE_HOME": str(tmp_path)}
    server = mcp.StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], *wrap], env=cache)

    async def refund_twice():
        async with mcp.Client(server) as client:
            for _ in range(2):
                assert not (await client.call_tool("refund", {"order": "1", "amount": 5})).is_error

    anyio.run(refund_twice)
    assert json.loads(cli("report", "--json").stdout)["observed"]["duplicates"]["count"] == 1
    shutil.rmtree(".rightofway")
    anyio.run(refund_twice)
    assert Path("effects.txt").read_text().splitlines() == ["refund 1"] * 4


def test_only_observed_work_goes_on_without_its_store_and_recording_resumes(cli, caplog):
    keys = []
    with start(cli, POLICY.replace("then: deny", "then: deny, mode: enforce")) as row:
        payer(row.agent("clerk"), keys)(1, 10)
    shutil.move(".rightofway", "away")
    with rightofway.open() as row:
        pay = payer(row.agent("clerk"), keys)
        assert (pay(1, 10), keys[1]) == (2, keys[0])
        assert "is not recorded" in caplog.text
        with row.agent("clerk").claim("bill:1"):
            pay(2, 10)
        with pytest.raises(rightofway.StoreError):
            pay(3, 13)
        with pytest.raises(rightofway.StoreError):
            row.agent("clerk").act("open", "door:1", key="k", begin=True)
        shutil.move("away", ".rightofway")
        pay(4, 10)
        assert row.person("dana").balance("bank").spent == "20.00"


def test_the_outage_warning_gives_a_command_that_books_the_payment(cli, caplog):
    start(cli).close()
    shutil.move(".rightofway", "away")
    with rightofway.open() as row:
        payer(row.agent("clerk"), [], payee="-O'Neil & Co")("a b", "10.50")
    shutil.move("away", ".rightofway")
    command = shlex.split(caplog.messages[-1].rpartition(": rightofway ledger record ")[2])
    assert cli("ledger", "record", "--person", "dana", *command).exit_code == 0
    enforce(cli)
    with rightofway.open() as row, pytest.raises(rightofway.Lost):
        payer(row.agent("clerk"), [])("a b", "10.50")


def test_a_replay_says_how_enforcing_answers_an_observed_repeat(cli):
    with start(cli) as row:
        for amount in (10, 10, 20):
            payer(row.agent("clerk"), [])(1, amount)
    enforce(cli)
    shown = cli("replay").stdout
    assert "same_key" in shown and "key_reused" in shown and "no decision" not in shown


def test_a_file_that_observes_does_not_outvote_the_last_policy_read(cli):
    with start(cli) as row:
        enforce(cli)
        cli("balance")
        row.agent("clerk").inbox()
    Path("rightofway.yaml").write_text(POLICY)
    shutil.rmtree(".rightofway")
    with pytest.raises(rightofway.StoreError):
        rightofway.open()


def test_a_client_goes_on_with_what_its_server_observed(cli):
    pytest.importorskip("starlette")
    from support.serving import Served

    with start(cli) as row:
        with Served(row) as served:
            token = row.tokens.create(agent="clerk")
            clerk = rightofway.connect(served.url, token=token, retry_for="10ms")
            pay = payer(clerk, [])
            assert [pay(1, 500), pay(1, 500)] == [1, 2]
            clerk.act("open", "door:1", key="k")
        with clerk:
            assert pay(1, 500) == 3
            with pytest.raises(rightofway.StoreError):
                clerk.act("open", "door:2", key="l")


def test_an_edit_that_a_hook_would_refuse_is_one_collision(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    (tmp_path / "gitconfig").write_text("[user]\nname = Dana\nemail = dana@example.com\n")
    repo = coding.make_repository(tmp_path.resolve() / "repo")
    coding.change_policy(repo, "scope:\n", "scope:\n  mode: observe\n")
    for session in ("one", "two"):
        assert not coding.is_refusal(coding.Claude(repo, session).append("src/a.py", session))
    with rightofway.open(repo / "rightofway.yaml") as row:
        collisions = row.report().observed.collisions
    assert (collisions.count, collisions.examples[0].resource) == (1, "file:src/a.py")


def test_async_work_goes_on_without_its_store(cli):
    start(cli).close()
    shutil.rmtree(".rightofway")
    with rightofway.open() as row:

        @row.agent("clerk").action("open", resource="bill:1", key="k", fails_on=())
        async def open_bill():
            return "opened"

        assert asyncio.run(open_bill()) == "opened"
