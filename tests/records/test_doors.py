import asyncio
import json
import subprocess
import sys

import pytest

import rightofway
from support.records import POLICY, RESOURCE, Desk


def test_edit_merges_what_the_block_changed(open_row):
    row = open_row(POLICY)
    row.agent("help").update(RESOURCE, {"name": "Ada", "visits": 1, "tags": ["a"]}, base=0)
    with row.agent("promo").edit(RESOURCE) as customer:
        row.agent("audit").update(RESOURCE, {"visits": 5, "tier": "gold"}, base=1)
        customer["visits"] += 1
        customer["tags"].append("b")
        del customer["name"]
    assert customer.decision.values == {"visits": 6, "tags": ["a", "b"], "tier": "gold"}


def test_edit_raises_unless_all_is_written_and_sends_nothing_after_an_error(simulate):
    row = simulate(POLICY)
    promo = row.agent("promo")
    with pytest.raises(KeyError), promo.edit(RESOURCE) as customer:
        customer["name"] = "Ada"
        customer["visits"] += 1
    assert promo.get(RESOURCE).revision == 0
    with pytest.raises(rightofway.Lost) as lost, promo.edit(RESOURCE) as customer:
        customer.update(name="Ada", plan="pro")
    assert lost.value.decision.status == "partial"
    with pytest.raises(rightofway.Pending), promo.edit(RESOURCE) as customer:
        customer["credit"] = 5
    with pytest.raises(rightofway.Denied), promo.edit("order:1"):
        pytest.fail("The block ran.")


def test_edit_works_with_asyncio(open_row):
    agent = open_row(POLICY).agent("help")

    async def visit(barrier):
        async with agent.edit(RESOURCE) as customer:
            await barrier.wait()
            customer["visits"] = customer.get("visits", 0) + 1

    async def main():
        barrier = asyncio.Barrier(5)
        await asyncio.gather(*(visit(barrier) for _ in range(5)))
        return await agent.aio.get(RESOURCE)

    assert asyncio.run(main()).values == {"visits": 5}


def test_merge_needs_no_store(write_policy):
    rules, base = rightofway.load_policy(write_policy(POLICY)), {"tier": "free", "tags": ["a"]}
    merged = rules.merge(
        "customer",
        base,
        [
            {"agent": "promo", "set": {"tier": "gold", "tags": ["a", "b"]}},
            {"agent": "audit", "set": {"tier": "blocked", "credit": 5}},
            {"agent": "intern", "set": {"name": "Eve"}},
            {"agent": "nobody", "set": {"name": "Eve"}},
            {"agent": "help", "set": {"shoe": 9}},
        ],
    )
    assert merged.values == {"tier": "blocked", "tags": ["a", "b"]}
    assert merged.shadow == {
        "tier": [{"value": "gold", "agent": "promo", "rule": "role_seniority"}]
    }
    reasons = ["unopposed", "review", "confirm_mode", "unknown_caller", "no_merge_rule"]
    assert [decision.rule for decision in merged.decisions] == reasons
    assert base == {"tier": "free", "tags": ["a"]}
    with pytest.raises(ValueError, match="Update 0: The field 'tags'"):
        rules.merge("customer", base, [{"agent": "help", "set": {"tags": "b"}}])


def test_the_commands_read_and_write(cli, write_policy):
    write_policy(POLICY)
    update = ("update", RESOURCE, "--base", 0, "--agent")
    assert cli(*update, "audit", "tier=007", "visits:=0.10", "name=a=b\x1b[2J").exit_code == 0
    assert cli(*update, "promo", "tier=gold", "visits:=1").exit_code == 1
    for wrong in (["tier"], ["tier:=gold"], ["tier=a", "tier=b"]):
        assert cli(*update, "audit", *wrong).exit_code == 2
    values = json.loads(cli("get", RESOURCE, "--json").output)["values"]
    assert values == {"tier": "007", "visits": 1.1, "name": "a=b\x1b[2J"}
    shown = cli("get", RESOURCE).output
    assert "role_seniority" in shown and "\x1b" not in shown
    cli(*update, "audit", "tier=008")
    assert 'tier is now "007".' in cli("inbox").output


WORKER = """
import sys, rightofway
policy, store, name = sys.argv[1:]
agent = rightofway.open(policy, store=store).agent(name)
print("ready", flush=True)
sys.stdin.readline()
agent.update("customer:1", {"tier": name}, base=0)
for number in range(15):
    with agent.edit("customer:1") as customer:
        customer["visits"] = customer.get("visits", 0) + 1
        customer.setdefault("notes", []).append(f"{name} {number}")
"""


def test_racing_processes_lose_nothing(open_row, store, write_policy):
    desk, names = Desk(open_row(POLICY)), ["promo", "help", "help2", "audit"]
    command = [sys.executable, "-c", WORKER, write_policy(POLICY), store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([*command, name], **pipes) for name in names]
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 4
    for worker in workers:
        print(file=worker.stdin, flush=True)
    for worker in workers:
        worker.communicate(timeout=120)
        assert worker.returncode == 0
    record = desk.get()
    assert (record.values["visits"], record.values["tier"], record.disputed) == (60, "audit", [])
    assert sorted(record.values["notes"]) == sorted(f"{n} {i}" for n in names for i in range(15))
    assert {value for value, _ in desk.shadow("tier")} == {"promo", "help", "help2"}
