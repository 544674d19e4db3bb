import pytest

from rightofway.values.times import parse_duration

POLICY = """
policy_version: 1
scope:
  people: {dana: admin, omar: admin, lee: approver, sam: viewer}
  agents: {clerk: payables}
  resources:
    invoice:
      actions:
        pay: {money: true}
        refund: {money: true, once: false, capped_by: [pay]}
        tip: {money: true, once: false}
        gift: {money: true, once: false, limits: [{count: 1, per: day}]}
        thank: {only_after: [pay]}
        audit: {}
  rules:
    - {id: large, actions: [tip], when: action.amount > 5000, then: deny}
    - {id: costly, actions: [audit], when: resource.spent > 500, then: deny}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  rates: {USD: 1, JPY: 0.0067}
  accounts:
    till:
      currency: USD
      writer: clerk
      opening_balance: 90000
      approval_above: 1000
      limits: [{amount: 5000, per: day}]
    tokyo: {currency: JPY, writer: clerk, approval_above: 150000}
"""


class Shop:
    def __init__(self, row):
        self.row, self.clerk, self.dana = row, row.agent("clerk"), row.person("dana")

    def advance(self, duration):
        self.row.engine.advance(parse_duration(duration))

    def ask(self, key, amount, invoice=1, action="pay", **more):
        terms = {"account": "till", "amount": amount, "payee": "Acme", **more}
        return self.clerk.act(action, f"invoice:{invoice}", key=key, **terms)

    def pay(self, key, amount, invoice=1, action="pay", outcome="done", reference=None, **more):
        asked = self.ask(key, amount, invoice, action, begin=True, **more)
        if asked.status != "started":
            return asked
        return self.clerk.finish(key, outcome=outcome, attempt=asked.attempt, reference=reference)

    def record(self, amount, invoice=1, **more):
        terms = {"payee": "Acme", "reason": "By cheque.", **more}
        return self.dana.record("till", f"invoice:{invoice}", amount, **terms)


@pytest.fixture
def shop_policy():
    return POLICY


@pytest.fixture
def shop(simulate):
    return Shop(simulate(POLICY))


@pytest.fixture
def real_shop(open_row, store, monkeypatch):
    """A shop that commands can open too."""
    monkeypatch.setenv("RIGHTOFWAY_STORE", str(store))
    monkeypatch.setenv("RIGHTOFWAY_PERSON", "dana")
    return Shop(open_row(POLICY))
