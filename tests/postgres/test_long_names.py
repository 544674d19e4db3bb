"""A name that is accepted must fit every index, or its request could never be settled."""

import random

import pytest

from rightofway.values import limits
from support import outcome

POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
  agents: {a: sales}
  resources:
    doc: {actions: {send: {once: true}}}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
"""


@pytest.fixture(params=["sqlite", "postgres"])
def backend(request):
    return request.param


def noise(size):
    """Text of this many bytes that does not compress."""
    chance = random.Random(size)
    wide = "".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(size // 4))
    return wide + "x" * (size % 4)


def test_the_longest_act_can_be_finished(simulate):
    agent = simulate(POLICY).agent("a")
    resource = "doc:" + noise(limits.NAMES_BYTES - len("doc:ak"))
    assert outcome(agent.act("send", resource + "x", key="k")) == ("error", "invalid_request")
    assert agent.act("send", resource, key="k", begin=True).status == "started"
    assert agent.submit({"op": "finish", "key": "k", "outcome": "done"}).status == "done"


def test_the_longest_claim_is_granted(simulate):
    row = simulate(POLICY)
    resource = "doc:" + noise(1000)
    worktree = noise(limits.CLAIM_NAMES_BYTES - 2 * 1004 - len("ai"))
    claim = {"op": "claim", "agent": "a", "instance": "i", "resources": [resource]}
    assert "2600 bytes" in row.submit({**claim, "worktree": worktree + "x"}).message
    assert row.submit({**claim, "worktree": worktree}).status == "granted"
