"""Faults that the simulator found where the books, reviews and observing meet."""

import itertools

import pytest

from rightofway.access.calls import Submission
from rightofway.engine import activation
from rightofway.policy import loader
from rightofway.values.times import DAY
from support import outcome

POLICY = """
policy_version: 1
scope:
  people: {dana: admin, lee: approver}
  resources:
    invoice: {actions: {pay: {money: true}, tip: {money: true, once: false}}}
    order: {mode: observe, actions: {ship: {}}}
  rules:
    - {id: risky, when: action.params.risk != null, then: review, queue: pair}
ladder: [{id: escalate, queue: approvals}]
money:
  accounts:
    main:
      {currency: USD, writer: bob, opening_balance: 500, approval_above: 100, approvers: [dana]}
escalation: {queues: {approvals: {timeout: never}, pair: {timeout: never, signatures: 2}}}
"""


@pytest.fixture
def row(simulate):
    return simulate(POLICY)


def test_an_erasure_keeps_the_receipt_of_an_observed_act_that_started(row):
    sent = {"op": "act", "agent": "bob", "key": "k", "action": "burn", "resource": "order:1"}
    row.agent("bob").act("pay", "invoice:9", key="old", account="main", amount=900)
    call = Submission({**sent, "begin": True}, call="one")
    (first,) = row.engine.submit_many([call])
    assert (first.status, first.would.status) == ("started", "denied")
    erased = row.submit(
        {"op": "erase", "person": "dana", "resource": "invoice:9", "reason": "Old."}
    )
    (again,) = row.engine.submit_many([call])
    assert (erased.status, again.id, again.attempt) == ("ok", first.id, 1)


def test_a_carried_signature_does_not_pass_a_gate_that_its_giver_never_saw(row):
    bob, dana, lee = row.agent("bob"), row.person("dana"), row.person("lee")
    bob.act("tip", "invoice:1", key="rival", account="main", amount=10)
    tied = bob.act("tip", "invoice:1", key="k", account="main", amount=60, params={"risk": 1})
    # While dana reads the tie, which lists no threshold, the sum on the invoice passes it.
    paid = {"op": "record", "person": "dana", "key": "hand", "reason": "By hand.", "action": "tip"}
    row.submit({**paid, "resource": "invoice:1", "account": "main", "amount": 70})
    risky = dana.approve(tied.id, review=tied.review.id)
    assert outcome(risky) == ("pending", "risky")
    assert outcome(lee.approve(tied.id, review=risky.review.id)) == (
        "pending",
        "approval_threshold",
    )


def test_a_lowered_payment_that_loses_to_holds_is_told_whose_they_are(row):
    bob = row.agent("bob")
    holder = bob.act("pay", "invoice:1", key="large", account="main", amount=480)
    asked = row.agent("ann").act("pay", "invoice:2", key="k", account="main", amount=900)
    lost = bob.approve(asked.id, review=asked.review.id, amount=40)
    assert (lost.rule, [each.id for each in lost.rivals]) == ("reserve_held", [holder.id])


def test_a_payment_that_is_recorded_twice_gets_a_write_up(row):
    paid = {"op": "record", "person": "dana", "reason": "By hand.", "resource": "invoice:1"}
    for key in ("first", "second"):
        entered = row.submit({**paid, "key": key, "account": "main", "amount": 70})
    assert (entered.status, entered.writeup.owner) == ("lost", "dana")


def test_a_limit_that_is_adopted_during_a_leap_counts_what_came_before_it(row):
    bob, store = row.agent("bob"), row.engine.store

    def ship(key):
        return bob.act("ship", f"order:{key}", key=key, begin=True)

    bob.finish(id=ship("first").id, outcome="done")
    store.simulated_now += 400 * DAY
    limited = POLICY.replace(
        "mode: observe, actions: {ship: {}}", "actions: {ship: {limits: [{count: 1, per: 1h}]}}"
    ).replace("policy_version: 1", "policy_version: 2")
    change = "changes: [{version: 2, date: 2030-01-01, approved_by: dana, reason: A limit.}]"
    new = loader.parse(limited + change, "p.yaml")
    activation.adopt(store, new.source, "p.yaml", new)
    store.simulated_now -= 400 * DAY
    assert outcome(ship("second")) == ("denied", "limit")


def test_an_act_from_a_leap_that_is_amended_to_done_counts_in_its_limit(simulate):
    limited = "actions: {ship: {limits: [{count: 1, per: 1h}]}}"
    row = simulate(POLICY.replace("mode: observe, actions: {ship: {}}", limited))
    bob, store = row.agent("bob"), row.engine.store
    bob.claim("invoice:1")
    store.simulated_now += 400 * DAY + DAY // 4
    first = bob.act("ship", "order:1", key="first", begin=True)
    bob.finish(id=first.id, outcome="failed")
    store.simulated_now -= 400 * DAY
    row.submit(
        {"op": "amend", "person": "dana", "id": first.id, "outcome": "done", "reason": "Sent."}
    )
    assert outcome(bob.act("ship", "order:2", key="second", begin=True)) == ("denied", "limit")


def test_within_is_not_measured_from_when_an_unknown_outcome_was_found_out(simulate):
    ordered = "actions: {check: {}, ship: {only_after: [check], within: 1h}}"
    row = simulate(POLICY.replace("mode: observe, actions: {ship: {}}", ordered))
    bob = row.agent("bob")
    bob.act("check", "order:1", key="check", begin=True)
    row.engine.advance(30 * DAY)
    assert bob.finish(id="bob:check", outcome="done", attempt=1).status == "done"
    assert outcome(bob.act("ship", "order:1", key="ship")) == ("denied", "only_after")


def test_within_is_not_measured_from_a_success_that_was_amended_to_failed(simulate):
    ordered = "actions: {check: {}, ship: {only_after: [check], within: 1h}}"
    row = simulate(POLICY.replace("mode: observe, actions: {ship: {}}", ordered))
    bob = row.agent("bob")
    for key in ("old", "new"):
        row.engine.store.simulated_now += DAY
        bob.finish(id=bob.act("check", "order:1", key=key, begin=True).id, outcome="done")
    amend = {"op": "amend", "person": "dana", "id": "bob:new", "outcome": "failed"}
    assert row.submit({**amend, "reason": "It never ran."}).status == "failed"
    assert outcome(bob.act("ship", "order:1", key="ship")) == ("denied", "only_after")


@pytest.mark.parametrize("order", ["".join(keys) for keys in itertools.permutations("bcd")])
def test_within_skips_every_success_that_was_taken_back_in_any_order(simulate, order):
    ordered = "actions: {check: {}, ship: {only_after: [check], within: 60h}}"
    row = simulate(POLICY.replace("mode: observe, actions: {ship: {}}", ordered))
    bob = row.agent("bob")
    for key in "abcd":
        row.engine.store.simulated_now += DAY
        bob.finish(id=bob.act("check", "order:1", key=key, begin=True).id, outcome="done")
    for key in order:
        amend = {"op": "amend", "person": "dana", "id": f"bob:{key}", "outcome": "failed"}
        assert row.submit({**amend, "reason": "It never ran."}).status == "failed"
    assert outcome(bob.act("ship", "order:1", key="ship")) == ("denied", "only_after")


def test_an_erased_payment_still_has_near_twins(row):
    bob, terms = row.agent("bob"), {"account": "main", "amount": 40, "payee": "v-7", "begin": True}
    bob.act("pay", "invoice:12", key="first", **terms)
    bob.finish("first", outcome="done")
    assert row.submit({"op": "erase", "person": "dana", "resource": "invoice:12"}).status == "ok"
    assert bob.act("pay", "invoice:012", key="again", **terms).rule == "possible_duplicate"


@pytest.mark.parametrize("obstacle", ["claim", "rule"])
def test_a_waiting_payment_that_is_sent_again_while_observed_leaves_no_hold(row, obstacle):
    bob, dana = row.agent("bob"), row.person("dana")
    terms = {"key": "k", "account": "main", "amount": 300, "begin": True}
    assert bob.act("pay", "invoice:1", **terms).status == "pending"
    changes = "changes: [{version: 2, date: 2030-01-01, approved_by: dana, reason: Why.}]"
    text = POLICY.replace("policy_version: 1", f"policy_version: 2\n{changes}")
    text = text.replace("money: true", "money: true, mode: observe")
    if obstacle == "rule":
        text = text.replace("  rules:\n", "  rules:\n    - {id: none, then: deny, mode: enforce}\n")
    else:
        dana.claim("invoice:1")
    activation.adopt(row.engine.store, text, "rightofway.yaml")
    again = bob.act("pay", "invoice:1", **terms)
    held = {"started": "300.00", "denied": "0.00"}[again.status]
    assert dana.balance("main").held == held and dana.inbox().reviews == []


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_silence_lets_no_payment_go_whose_rival_lost_to_a_deferral(simulate, order):
    ladder = "[{id: fresh, compare: observation.sequence_number}, {id: escalate, queue: approvals}]"
    text = POLICY.replace("[{id: escalate, queue: approvals}]", ladder)
    row = simulate(text.replace("{timeout: never},", "{timeout: 1h, on_timeout: proceed},"))
    pay = {"op": "act", "action": "pay", "account": "main"}
    sides = [
        {**pay, "amount": 10, "observation": {"source": "erp", "sequence_number": 2}},
        {**pay, "amount": 20},
        {"op": "defer", "ttl": "1d", "observation": {"source": "erp", "sequence_number": 1}},
    ]
    for each in order:
        row.submit({**sides[each], "agent": "bob", "key": str(each), "resource": "invoice:1"})
    row.engine.advance(DAY // 12)
    assert [row.agent("bob").status(key).status for key in "012"] == ["lost", "lost", "granted"]
