import pytest

from rightofway.engine import activation

SHOP = """
policy_version: 1
scope:
  people: {dana: admin, lee: approver, kim: approver, sam: viewer}
  agents: {clerk: payables, clerk-2: payables, cash: finance, audit: compliance}
  resources:
    invoice:
      actions:
        pay: {money: true}
        charge: {money: true}
        credit: {money: true, once: false}
        tip: {money: true, once: false, shared: true}
        top_up: {money: true, once: false, possible_duplicate: false}
        refund: {money: true, once: false, only_after: [pay], capped_by: [pay]}
        summarise: {money: true, once: false, accounts: [models]}
        wire: {money: true, accounts: [till]}
        check: {}
        freeze: {}
        mail: {shared: true}
        ship: {only_after: [check, mail], within: 1h}
    task: {max_claim: 2h}
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: role_seniority, order: [compliance, finance, payables]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    till: {currency: USD, writer: "clerk*", opening_balance: 90000, approval_above: 1000}
    fine: {currency: USD, decimals: 4, writer: "clerk*", approval_above: 1000}
    euros: {currency: EUR, writer: "clerk*", approval_above: never, max_per_action: 500}
    card:
      {currency: USD, writer: clerk, approval_above: never, payees: ["V-*"], max_per_resource: 700,
       limits: [{amount: 900, per: day}]}
    models: {currency: USD, decimals: 6, writer: "*", metered: true, approval_above: never}
"""


class Shop:
    def __init__(self, row):
        self.row, self.send = row, row.submit

    def ask(self, action, name, key, amount=None, who="clerk", **more):
        caller = "person" if who in ("dana", "lee", "kim") else "agent"
        money = {"account": "till", "amount": amount, "payee": "v-7"} if amount else {}
        fields = {"action": action, "resource": f"invoice:{name}", "key": key, **money, **more}
        return self.send({"op": "act", caller: who, **fields})

    def do(self, action, name, key, amount=None, who="clerk", **more):
        """Asks, and finishes it if it may start."""
        asked = self.ask(action, name, key, amount, who, begin=True, **more)
        if asked.status != "started":
            return asked
        return self.row.agent(who).finish(key, outcome="done", attempt=asked.attempt)

    def status(self, asked):
        return self.row.person("dana").status(id=asked.id)

    def adopt(self, policy):
        """Makes the text, which says version 1, the second version."""
        change = "changes: [{version: 2, date: 2030-01-01, approved_by: dana, reason: Why.}]"
        text = policy.replace("policy_version: 1", f"policy_version: 2\n{change}")
        activation.adopt(self.row.engine.store, text, "rightofway.yaml")

    def wait(self, length):
        self.send({"op": "inbox", "person": "dana", "after": length})


@pytest.fixture
def shop_policy():
    return SHOP


@pytest.fixture
def open_shop(simulate):
    return lambda policy=SHOP: Shop(simulate(policy))


@pytest.fixture
def shop(open_shop):
    return open_shop()
