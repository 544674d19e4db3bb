"""What callers put in a request stays out of notices, unless the queue opts in."""

import pytest

from rightofway.notices.sender import Sender
from rightofway.values.times import DAY

POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
  resources: {order: {mode: confirm}, doc: {}, customer: {}}
  rules: [{id: beliefs, actions: [remember], then: review}]
ladder: [{id: escalate, queue: approvals}]
merge:
  records: {customer: {"*": ladder}}
  memory: {slots: {"*": one}}
escalation:
  queues:
    approvals: {timeout: 1h, notify: ["env:HOOK", "env:CHAT"], notify_params: %s}
"""


def gate(agent, text):
    return agent.act("ship", "order:1", key="k", params={"to": [text]})


def tie(agent, text):
    return agent.act("edit", "doc:1", key="k", params={"amount": text})


def record(agent, text):
    fields = {"resource": "customer:1", "key": "k", "base": 0, "set": {"amount": text}}
    return agent.submit({"op": "update", **fields})


def belief(agent, text):
    return agent.remember("ada", "allergy", text)


@pytest.mark.parametrize("opts_in", [False, True])
@pytest.mark.parametrize("send", [gate, tie, record, belief])
def test_parameters_go_only_where_the_queue_opts_in(simulate, receiver, send, opts_in):
    row = simulate(POLICY % str(opts_in).lower())
    send(row.agent("one"), "needle-1")
    assert send(row.agent("two"), "needle-2").status == "pending"
    for _ in ("opened", "expired"):
        receiver.received.clear()
        Sender(row.engine).flush()
        assert len(receiver.received) >= 2
        assert {b"needle" in each.body for each in receiver.received} == {opts_in}
        row.engine.set_clock(row.engine.now + DAY)


def test_a_link_is_not_sent_to_someone_whose_last_token_was_revoked(
    simulate, policy, receiver, ask
):
    row = simulate(policy("dana=env:HOOK"))
    row.tokens.revoke(row.tokens.create(person="dana"))
    sender = Sender(row.engine, "https://row.example.com")
    ask(row)
    sender.flush()
    row.tokens.create(person="dana")
    ask(row, "b")
    sender.flush()
    assert ["link" in each.json["data"] for each in receiver.received] == [False, True]
