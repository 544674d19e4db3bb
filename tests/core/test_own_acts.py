"""A tool call finds its agent's open acts by their resource or their origin."""

import pytest

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
"""


@pytest.fixture
def own(simulate):
    row = simulate(POLICY)
    for agent, number in (("a", 1), ("a", 2), ("a", 3), ("b", 4)):
        act = {"op": "act", "agent": agent, "action": "ship", "key": str(number)}
        row.submit({**act, "resource": f"order:{number}", "origin": f"call-{number % 2}"})

    def listed(**filters):
        ready = row.submit({"op": "inbox", "agent": "a", "own": True, **filters}).ready
        return [each.id for each in ready]

    return listed


def test_only_the_acts_that_bear_on_the_call_are_listed(own):
    assert own() == ["a:1", "a:2", "a:3"]
    assert own(resource="order:1") == ["a:1"]
    assert own(resource="order:1", origin="call-0") == ["a:1", "a:2"]
    assert own(resource="order:4") == []
