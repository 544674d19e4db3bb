"""The wrapper keeps to an action's `at_once`, and a mapping's `wait` waits for a place."""

import sys
from pathlib import Path

import anyio
import pytest

pytestmark = pytest.mark.anyio

POLICY = """
policy_version: 1
scope: {resources: {order: {actions: {set_status: {at_once: 1}}}}}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
"""
WRAP = ["--wrap", "--", sys.executable, Path(__file__).with_name("shop.py")]


@pytest.fixture
def row(open_row):
    return open_row(POLICY)


@pytest.mark.parametrize("waits", [False, True])
async def test_a_call_runs_only_when_it_has_a_place(row, over_stdio, tmp_path, waits):
    tool = f'{{resource: "order:{{order}}"{", wait: 60s" * waits}}}'
    (tmp_path / "rightofway-mcp.yaml").write_text(f"tools:\n  set_status: {tool}\n")
    rival = row.agent("rival")
    rival.act("set_status", "order:1", key="k", begin=True)

    async def free_the_place():
        while not list(row.log(rule="at_once")):
            await anyio.sleep(0.02)
        assert not (tmp_path / "effects.txt").exists()
        rival.finish("k", outcome="done")

    call = {"order": "2", "status": "packed"}
    async with over_stdio(*WRAP) as client, anyio.create_task_group() as tasks:
        if not waits:
            assert "at_once" in (await client.call_tool("set_status", call)).content[0].text
            await free_the_place()
        else:
            tasks.start_soon(free_the_place)
        assert not (await client.call_tool("set_status", call)).is_error
    assert (tmp_path / "effects.txt").read_text() == "packed 2\n"
