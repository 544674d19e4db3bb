import pytest

POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
  agents: {billing: sales, treasury: finance, helper: sales}
  resources:
    invoice:
      actions:
        pay: {money: true}
        charge: {money: true, retry_safe: true}
        void: {}
        slow: {window: 0.2s}
        remind: {shared: true, channels: {phone: allow}}
ladder:
  - {id: role_seniority, order: [finance, sales]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    operating: {currency: USD, writer: billing, opening_balance: 1000, approval_above: 500}
    models:
      currency: USD
      decimals: 6
      writer: "*"
      metered: true
      approval_above: never
      limits: [{amount: 2, per: 1h}]
"""


@pytest.fixture(params=["embedded", "http"])
def agents(request, open_row):
    """Makes handles: `agents.agent(name, ...)` and `agents.person(name)`."""
    row = open_row(POLICY)
    if request.param == "embedded":
        yield row
        return
    from support.serving import Served

    with Served(row) as served:
        yield served
