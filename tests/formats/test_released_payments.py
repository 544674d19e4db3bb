"""What a released store has paid still replays, and counts under the rules that came later."""

import gzip
from pathlib import Path

import pytest

from rightofway.audit import chain
from rightofway.engine.simulation import START, Simulation
from rightofway.policy import loader
from rightofway.store.sqlite import SqliteStore
from rightofway.values.times import HOUR

# The released store paid 950 on INV-7 and refunded 600 of it, does not know what became of 30 on
# INV-8, holds 5,000 for a review on INV-9, and checked and then froze invoice 1.
POLICY = """
policy_version: 2
changes: [{version: 2, date: 2030-01-01, approved_by: dana, reason: Bound refunds.}]
scope:
  people: {dana: admin}
  resources:
    invoice:
      actions:
        pay: {money: true}
        refund: {money: true, once: false, only_after: [pay], within: 2h, capped_by: [pay]}
        check: {}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    till: {currency: USD, writer: clerk, opening_balance: 90000, approval_above: 900}
"""


@pytest.fixture
def act(tmp_path):
    path = tmp_path / "old.db"
    kept = Path(__file__).with_name("format-1-payments.db.gz")
    path.write_bytes(gzip.decompress(kept.read_bytes()))
    store = SqliteStore(path)
    with Simulation(loader.parse(POLICY, "rightofway.yaml"), store, START + HOUR) as simulation:

        def send(action, name, key, amount=None):
            money = {"account": "till", "amount": amount, "payee": "v-7"} if amount else {}
            sent = {"op": "act", "agent": "clerk", "action": action, "key": key, "begin": True}
            return simulation.submit({**sent, "resource": f"invoice:{name}", **money})

        yield send
        assert chain.verify(store).ok


def test_a_payment_replays_and_stays_paid(act):
    assert act("pay", "INV-7", "paid", 950).result == "receipt-paid"
    assert act("pay", "INV-7", "new", 950).rule == "already_done"


@pytest.mark.parametrize("name, amount", [("inv7", 950), ("inv8", 30), ("inv9", 5000)])
def test_done_unknown_and_held_payments_have_twins(act, name, amount):
    assert act("pay", name, "new", amount).rule == "possible_duplicate"


@pytest.mark.parametrize(
    "amount, rule", [(300, "unopposed"), (301, "approval_threshold"), (351, "capped_by")]
)
def test_earlier_refunds_count(act, amount, rule):
    assert act("refund", "INV-7", "new", amount).rule == rule


def test_an_earlier_act_knows_that_it_was_superseded(act):
    assert act("check", "1", "checked").superseded_by == "clerk:frozen"
