import pytest

import rightofway
from rightofway.audit import search

POLICY = """
policy_version: 1
scope:
  people: {dana: admin, lee: approver, sam: viewer}
  agents: {lead: management, "back-*": backend, dba: data, "*": other}
  areas: {backend: [db, api], data: [db/schema]}
  precedents: {api: rest, release: fridays}
  resources:
    page:
      actions:
        post: {reversible: true}
        email: {}
        health: {shared: true}
        refund: {money: true, reversible: true}
        ask: {mode: confirm, reversible: true}
    file: {}
    room: {}
    customer: {}
  rules:
    - {id: no_plain, actions: [propose], when: position.choice == "plain", then: deny, reason: No.}
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: escalate, queue: conflicts}
merge:
  records: {customer: {"*": ladder}}
  memory: {slots: {diet: one}}
money:
  accounts:
    cash: {currency: USD, writer: payer, opening_balance: 100, approval_above: never}
escalation:
  manager: lead
  instructors: [management]
  queues:
    conflicts: {CONFLICTS}
    approvals: {APPROVALS}
    leads: {answered_by: [lee], timeout: 1h, on_timeout: proceed}
    instructions: {notify: ["env:HOOK"], INSTRUCTIONS}
"""


def policy_text(instructions="on_timeout: proceed", conflicts="timeout: 4h", approvals=""):
    text = POLICY.replace("INSTRUCTIONS", instructions).replace("CONFLICTS", conflicts)
    return text.replace("APPROVALS", approvals)


class Team:
    """A simulated store, with short ways to send the usual requests."""

    def __init__(self, row):
        self.row, self.engine = row, row.engine

    def send(self, op, who, **fields):
        caller = "person" if who in ("dana", "lee", "sam") else "agent"
        return self.row.submit({"op": op, caller: who, **fields})

    def instruct(self, key="w", who="dana", to=("*",), **fields):
        return self.send("instruct", who, key=key, to=list(to), **fields)

    def act(self, key, action="post", who="writer", **fields):
        return self.send("act", who, key=key, action=action, resource=f"page:{key}", **fields)

    def propose(self, who, topic, choice, **fields):
        fields = {"key": "k", "concern": f"{who} minds.", **fields}
        return self.send("propose", who, topic=topic, choice=choice, **fields)

    def status(self, id, **fields):
        return self.send("status", "dana", id=id, **fields)

    def wait(self, span):
        self.send("inbox", "dana", after=span)

    def entries(self, **query):
        return list(search.search(self.engine, search.Query(**query)))

    def notices(self):
        with self.engine.store.reading() as reader:
            return [tuple(row) for row in reader.rows("SELECT request, occasion FROM outbox")]


@pytest.fixture
def new_team(simulate):
    return lambda **queues: Team(simulate(policy_text(**queues)))


@pytest.fixture
def team(new_team):
    return new_team()


@pytest.fixture
def rules(write_policy):
    return rightofway.load_policy(write_policy(policy_text()))


@pytest.fixture
def run(cli, write_policy, monkeypatch):
    """The command line, as dana, beside the policy."""
    write_policy(policy_text(conflicts="timeout: calibrated"))
    monkeypatch.setenv("RIGHTOFWAY_PERSON", "dana")
    return cli
