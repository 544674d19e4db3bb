import json
import os
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from support import COMMAND

POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
  agents: {bot: support, rival: support}
  resources:
    file: {}
    room: {}
    customer: {}
    order:
      actions:
        refund: {money: true}
        set_status: {}
        call: {channels: {phone: allow}}
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records: {customer: {"*": ladder}}
  memory: {slots: {diet: one}}
money:
  accounts:
    refunds: {currency: USD, writer: bot, opening_balance: 1000, approval_above: 100}
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def backend():
    """The door does not touch the store."""
    return "sqlite"


@pytest.fixture
def row(open_row):
    return open_row(POLICY)


@pytest.fixture
def over_stdio(row, store, tmp_path):
    def connect(*args, **options):
        command = StdioServerParameters(
            command=COMMAND[0],
            args=[*COMMAND[1:], "mcp", "--agent", "bot", *map(str, args)],
            env={**os.environ, "RIGHTOFWAY_STORE": store, "SHOP_KEY": "k"},
            cwd=tmp_path,
        )
        return Client(command, **options)

    return connect


@pytest.fixture
def effects(tmp_path):
    path = tmp_path / "effects.txt"
    path.touch()
    return lambda: path.read_text().splitlines()


@pytest.fixture
def lax(tmp_path):
    """The arguments that wrap a server which accepts everything, and gives one reply."""

    def wrap(properties=None, reply=None, **more):
        schema = {"type": "object", "properties": {"order": {"type": "string"}}, **more}
        schema["properties"] |= properties or {}
        reply = reply or {"result": {"content": [{"type": "text", "text": "fine"}]}}
        (tmp_path / "lax.json").write_text(json.dumps({"schema": schema, "reply": reply}))
        return ["--wrap", "--", sys.executable, Path(__file__).with_name("lax.py")]

    return wrap
