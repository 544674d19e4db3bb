import pytest

from support.receiving import Receiver

POLICY = """
policy_version: {version}
changes: [{{version: {version}, date: 2030-01-01, approved_by: dana, reason: To tell people.}}]
scope:
  people: {{dana: admin, lee: approver, sam: viewer}}
  resources:
    order: {{mode: confirm}}
    doc: {{actions: {{edit: {{reversible: true}}}}}}
ladder:
  - {{id: escalate, queue: approvals}}
escalation:
  queues:
    approvals: {{timeout: {timeout}, on_timeout: {then}, notify: {notify}}}
"""


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as listening:
        monkeypatch.setenv("HOOK", listening.webhook)
        monkeypatch.setenv("CHAT", f"json://{listening.place}/hush")
        yield listening


@pytest.fixture
def policy():
    def text(*notify, timeout="30d", then="expire", version=1):
        notify = list(notify or ["env:HOOK"])
        return POLICY.format(notify=notify, timeout=timeout, then=then, version=version)

    return text


@pytest.fixture
def ask():
    """Opens a review."""

    def act(row, key="a", **more):
        request = {"op": "act", "agent": "bot", "key": key, "action": "ship"}
        decision = row.submit({**request, "resource": f"order:{key}", **more})
        assert decision.status == "pending", decision
        return decision

    return act
