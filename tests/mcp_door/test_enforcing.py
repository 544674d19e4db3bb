"""A wrapper that has no mapping is of use only while the policy observes."""

import pytest

pytestmark = pytest.mark.anyio

OBSERVING = """
policy_version: 1
scope: {mode: observe}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
"""


@pytest.fixture
def row(open_row):
    return open_row(OBSERVING)


async def test_it_refuses_calls_once_the_policy_is_enforced(over_stdio, lax, effects, open_row):
    change = "changes: [{version: 2, date: 2030-01-01, approved_by: dana, reason: Enforce.}]"
    async with over_stdio(*lax()) as client:
        assert not (await client.call_tool("refund", {"order": "1"})).is_error
        open_row(OBSERVING.replace("1\nscope: {mode: observe}", f"2\n{change}"))
        refused = await client.call_tool("refund", {"order": "2"})
    assert "restart the wrapper" in refused.content[0].text and len(effects()) == 1
