import pytest

POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
  agents: {oncall: ops, "*": dev}
  resources:
    file: {}
    doc: {paths: true, worktrees: block, ignore_case: true}
    task: {}
    deploy: {preempt: true}
    vault: {}
    ticket: {}
  rules:
    - {id: no_secrets, when: 'matches(resource.id, "file:secrets/*")', then: deny}
    - {id: vault_review, actions: [claim], when: resource.kind == "vault", then: review}
    - id: owners_only
      when: resource.kind == "ticket" and resource.owner_agent_id != null
        and resource.owner_agent_id != agent.id
      then: deny
ladder:
  - {id: role_seniority, order: [ops, dev]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
"""


class Floor:
    """Speaks for any holder: `a` is coder's instance a, and `oncall` is an agent."""

    def __init__(self, row):
        self.row = row

    def send(self, op, who, **fields):
        agent = who if who == "oncall" else "coder"
        caller = {"person": who} if who == "dana" else {"agent": agent, "instance": who}
        return self.row.submit({"op": op, **caller, **fields})

    def claim(self, who, *resources, **fields):
        return self.send("claim", who, resources=resources, **fields)

    def release(self, who, *resources, **fields):
        return self.send("release", who, resources=resources or None, **fields)

    def status(self, decision, **fields):
        return self.send("status", "dana", id=decision.id, **fields)

    def held(self, **fields):
        listed = self.send("claims", "dana", **fields).claims
        return [(each["resource"], each.get("instance")) for each in listed]

    def log(self, resource):
        entries = self.send("history", "dana", resource=resource).entries
        return [(each["type"], each.get("outcome")) for each in entries]


@pytest.fixture
def floor(simulate):
    return Floor(simulate(POLICY))


@pytest.fixture
def row(open_row):
    return open_row(POLICY)
