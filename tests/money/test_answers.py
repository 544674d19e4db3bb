"""Lowering a payment, rejecting every side, one answer for several gates, and the proposal."""

import json
from decimal import Decimal

import pytest

import rightofway
from rightofway.api.plans import run
from rightofway.integrations.tools import Action, ToolCall, ToolGuard
from support.serving import Served

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
scope:
  people: {dana: admin, lee: approver, kim: approver}
  agents: {clerk: payables, cash: payables, boss: lead}
  resources:
    invoice:
      actions:
        pay: {money: true}
        tip: {money: true, once: false}
        tag: {reversible: high}
        label: {reversible: true}
        file: {reversible: medium}
        shred: {}
  rules:
    - {id: new_vendor, actions: [pay], when: 'action.payee == "new"', then: review}
    - {id: abroad, actions: [pay], when: 'action.payee == "far"', then: review, queue: pair}
money:
  accounts:
    till: {currency: USD, writer: "*", opening_balance: 90000, approval_above: 1000}
    safe: {currency: USD, writer: "*", opening_balance: 90000, approval_above: 1000,
           approvers: [dana]}
    yen: {currency: JPY, writer: "*", opening_balance: 90000, approval_above: 1000}
merge:
  memory:
    slots: {city: one}
escalation:
  instructors: [lead]
  manager: boss
  queues:
    conflicts: {on_timeout: proceed}
    pair: {signatures: 2}
    instructions: {timeout: calibrated, timeout_by_urgency: {medium: 2h, high: 30m},
                   on_timeout: proceed}
"""


@pytest.fixture
def row(simulate):
    return simulate(POLICY)


def ask(row, amount, agent="clerk", key="k", resource="invoice:1", **more):
    fields = {"account": "till", "payee": "v", **more}
    return row.agent(agent).act("pay", resource, key=key, amount=amount, **fields)


def card(row, person="lee"):
    (review,) = row.person(person).inbox().reviews
    return review


def later(row, after, id):
    return row.submit({"op": "status", "person": "dana", "id": id, "after": after})


def test_only_a_begin_that_states_the_lowered_amount_starts(row):
    clerk, lee = row.agent("clerk"), row.person("lee")
    granted = lee.approve(ask(row, 7000).id, amount=4000)
    assert (granted.status, granted.amount) == ("granted", "4000.00")
    assert (granted.lowered_from, lee.balance("till").held) == ("7000.00", "4000.00")
    for told in (
        clerk.begin("k"),
        clerk.begin("k", amount=7000),
        ask(row, 7000, begin=True),
        ask(row, 3000, begin=True),
    ):
        assert (told.status, told.rule, told.amount) == ("denied", "amount_lowered", "4000.00")
    assert ask(row, 4000, begin=True, payee="other").rule == "key_reused"
    assert clerk.begin("k", amount="4000.0").status == "started"
    assert clerk.finish("k", outcome="done", amount=5000).rule == "exceeds_hold"
    assert clerk.finish("k", outcome="done").amount == "4000.00"
    assert ask(row, 7000, begin=True).rule == "amount_lowered"
    assert (lee.balance("till").spent, lee.balance("till").held) == ("4000.00", "0.00")


@pytest.mark.parametrize("amount", [7000.01, 0, -1, "1.001", "NaN"])
def test_an_approval_takes_no_amount_but_a_lower_one(row, amount):
    asked = ask(row, 7000)
    assert row.person("lee").approve(asked.id, amount=amount).rule == "invalid_request"
    assert card(row).requests[0].signed == []


def test_only_the_argument_that_fills_the_amount_may_differ(row):
    bank = []

    @row.agent("clerk").action(
        "pay",
        resource="invoice:1",
        key="k",
        payee="v",
        fails_on=(),
        account="till",
        amount=lambda cents, cap, memo: Decimal(cents) / 100,
    )
    def pay(cents, cap, memo):
        bank.append(cents)
        return cents

    with pytest.raises(rightofway.Pending):
        pay(700000, 700000, "rent")
    row.person("lee").approve("clerk:k", amount=4000)
    with pytest.raises(rightofway.AmountLowered, match=r"4000\.00"):
        pay(700000, 700000, "rent")
    for cap, memo in ((400000, "rent"), (700000, "other")):
        with pytest.raises(rightofway.InvalidRequest):
            pay(400000, cap, memo)
    assert pay(400000, 700000, "rent") == pay(400000, 700000, "rent")
    assert bank == [400000]


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("name", ["pay", "tip"])
def test_a_tool_call_with_the_lowered_amount_finds_its_approval(row, name, has_ids):
    action = Action(resource="invoice:1", account="till", amount="{amount}", payee="v")
    guard, bank = ToolGuard(row.agent("clerk"), {name: action}), []

    def call(amount, id):
        sent = ToolCall(name, {"amount": amount}, id if has_ids else None)
        return run(guard.perform(action, sent, lambda: bank.append(amount)), guard.transport)

    with pytest.raises(rightofway.Pending) as pending:
        call(7000, "a")
    row.person("lee").approve(pending.value.decision.id, amount=400)
    with pytest.raises(rightofway.AmountLowered):
        call(7000, "a")
    call(400, "b")
    call(400, "b")
    assert (bank, row.person("lee").inbox().reviews) == ([400], [])


@pytest.mark.parametrize("amounts", [(4000, None), (None, 4000), (4000, 5000), (5000, 4000)])
def test_the_lowest_of_several_signatures_is_granted(row, amounts):
    asked = ask(row, 7000, payee="far")
    assert row.person("lee").approve(asked.id, amount=amounts[0]).status == "pending"
    assert card(row, "kim").requests[0].lowered_to == (amounts[0] and f"{amounts[0]}.00")
    granted = row.person("kim").approve(asked.id, amount=amounts[1])
    assert (granted.status, granted.amount) == ("granted", "4000.00")


def test_an_amount_lowered_to_that_of_a_twin_is_put_to_a_person(row):
    ask(row, 400, key="first", resource="invoice:INV-1")
    lowered = row.person("lee").approve(ask(row, 7000, resource="invoice:inv1").id, amount=400)
    assert (lowered.rule, card(row).proposed.op) == ("possible_duplicate", "reject")
    assert ask(row, 7000, resource="invoice:inv1").status == "pending"


def test_rejecting_all_frees_nothing_and_rejecting_one_names_who_let_the_other_go(row):
    lee = row.person("lee")
    first, second = ask(row, 320), ask(row, 310, "cash")
    assert "lets clerk's pay of 320.00 USD go ahead" in card(row).requests[0].if_rejected
    lee.reject(first.id, all=True, reason="Fake.")
    assert {lee.status(id=each.id).status for each in (first, second)} == {"rejected"}
    assert lee.balance("till").held == "0.00"
    first, second = ask(row, 32, "clerk", "b", "invoice:2"), ask(row, 31, "cash", "b", "invoice:2")
    lee.reject(first.id)
    assert lee.status(id=second.id).approvers == ["lee"]


def test_one_answer_counts_for_the_listed_gates_that_its_giver_may_pass(row):
    asked, _ = ask(row, 3200, payee="new", account="safe"), ask(row, 3100, "cash")
    gates = [(gate.rule, gate.covered) for gate in card(row).requests[1].gates]
    assert gates == [("new_vendor", True), ("approval_threshold", False)]
    assert row.person("lee").approve(asked.id).rule == "approval_threshold"
    assert row.person("dana").approve(asked.id).approvers == ["lee", "dana"]


def test_one_answer_is_one_signature_of_a_later_gate(row):
    asked, _ = ask(row, 3200, payee="far"), ask(row, 3100, "cash")
    assert row.person("lee").approve(asked.id).rule == "abroad"
    assert row.person("lee").approve(asked.id).status == "pending"
    assert row.person("kim").approve(asked.id).status == "granted"


def test_an_answer_does_not_count_for_a_gate_that_its_review_did_not_list(row):
    asked, _ = ask(row, 3200), ask(row, 3100, "cash")
    row.person("dana").instruct("clerk", key="i")
    assert row.person("lee").approve(asked.id).rule == "instruction"


def test_an_agents_answer_passes_no_gate_that_is_for_people(row):
    row.agent("boss").instruct("clerk", key="i")
    assert row.agent("boss").approve(ask(row, 7000).id).rule == "approval_threshold"


@pytest.mark.parametrize(
    ("sides", "proposed", "reason", "then"),
    [
        (("shred", "tag"), "clerk:k", "it can be undone", "granted"),
        (("shred", "file"), "clerk:k", "it is the easiest to undo", "pending"),
        ((5, "shred"), "clerk:k", "it moves no money", "pending"),
        ((5, 4), "clerk:k", "it moves less money", "pending"),
        (("label", "tag"), None, None, "pending"),
    ],
)
def test_the_proposal_is_the_side_that_risks_least(row, sides, proposed, reason, then):
    for agent, side in zip(("cash", "clerk"), sides, strict=True):
        if isinstance(side, str):
            row.agent(agent).act(side, "invoice:1", key="k")
        else:
            ask(row, side, agent)
    found = card(row).proposed
    assert (found and found.id, found and found.reason) == (proposed, reason)
    assert later(row, "31m", "clerk:k").status == then


def test_amounts_in_two_currencies_are_not_compared(row):
    ask(row, 5), ask(row, 400, "cash", account="yen")
    assert card(row).proposed is None


def test_the_manager_names_a_default_that_silence_takes(row):
    for agent in ("cash", "clerk"):
        row.agent(agent).propose("db", agent, key="k", concern="Rework.")
    assert row.agent("cash").recommend("cash:k").rule == "not_allowed"
    assert row.agent("boss").recommend("clerk:k", reason="Simpler.").status == "pending"
    assert later(row, "31m", "clerk:k").review.queue == "conflicts"
    assert card(row).proposed.text == "Approve clerk:k, since boss recommends it: Simpler."
    assert later(row, "30m", "clerk:k").status == "granted"


def test_the_caller_of_decide_names_a_default(write_policy):
    rules = rightofway.load_policy(write_policy(POLICY))
    sides = [{"agent": name, "choice": f"by {name}"} for name in ("cash", "clerk")]
    shared = {"topic": "db", "concern": "Rework."}
    assert rules.decide(sides, **shared).proposed is None
    for default in ("clerk", "by clerk", sides[1]):
        assert rules.decide(sides, default=default, **shared).proposed == sides[1]
    with pytest.raises(ValueError, match="one of the contenders"):
        rules.decide(sides, default="nobody", **shared)


@pytest.mark.parametrize("key", ["k", "another"])
def test_a_resent_request_shows_the_earlier_amount_and_its_refusal(row, key):
    row.person("kim").reject(ask(row, 7000).id, reason="Too much.")
    ask(row, 6000, key=key)
    earlier = card(row).requests[0].earlier
    assert (earlier.amount, earlier.message) == ("7000.00", "kim rejected it: Too much.")


def test_a_beliefs_review_shows_what_stands_now(row):
    row.person("dana").instruct("clerk", key="i")
    row.agent("clerk").remember("ann", "city", "Oslo")
    row.agent("cash").remember("ann", "city", "Rome")
    assert (card(row).standing.value, card(row).standing.by) == ("Rome", "cash")


@pytest.mark.parametrize(
    ("urgent", "level", "minutes"),
    [(True, "high", 30), ("high", "high", 30), ("medium", "medium", 120), ("low", "low", 480)],
)
def test_urgent_work_waits_less_and_goes_only_if_plainly_reversible(row, urgent, level, minutes):
    row.agent("boss").instruct("clerk", key="i")
    for action in ("tag", "file"):
        row.agent("clerk").act(action, f"invoice:{action}", key=action, urgent=urgent)
    assert later(row, f"{minutes - 1}m", "clerk:tag").status == "pending"
    assert later(row, "1m", "clerk:tag").status == "granted"
    assert later(row, "1m", "clerk:file").status == "pending"
    logged = json.dumps(row.person("dana").history("invoice:file").entries[0]["held_by"])
    assert f'"urgent": "{level}", "reversible": "medium"' in logged


def test_an_agent_corrects_only_its_own_instructions(row):
    boss = row.agent("boss")
    own, other = boss.instruct("clerk", key="i"), row.person("dana").instruct("cash", key="i")
    held = row.agent("clerk").act("tag", "invoice:1", key="k")
    assert boss.correct(own.id, wait="12h").status == boss.correct(held.id).status == "ok"
    assert boss.correct(other.id).rule == row.agent("clerk").correct(held.id).rule == "not_allowed"


def test_the_answers_work_over_http(row):
    with Served(row) as served:
        lee, asked, _ = served.person("lee"), ask(served, 3200), ask(served, 3100, "cash")
        review = card(served)
        assert review.requests[1].gates[0].covered
        assert lee.recommend(asked.id, review=review.id).status == "pending"
        assert lee.approve(asked.id, review=review.id, amount=3000).status == "granted"
        assert served.agent("clerk").begin("k").amount == "3000.00"
        assert ask(served, 3000, begin=True).status == "started"
        sides = [
            ask(served, 5 + n, who, "b", "invoice:2") for n, who in enumerate(("clerk", "cash"))
        ]
        lee.reject(sides[0].id, review=card(served).id, all=True)
        assert lee.status(id=sides[1].id).status == "rejected"


@pytest.mark.parametrize("key", ["k", "another"])
@pytest.mark.parametrize("ending", ["failed", "expired"])
def test_a_lowered_amount_outlasts_its_request(row, ending, key):
    clerk, lee = row.agent("clerk"), row.person("lee")
    lowered = lee.approve(ask(row, 7000).id, amount=500)
    if ending == "failed":
        clerk.begin("k", amount=500)
        clerk.finish("k", outcome="failed")
    assert later(row, "25h", lowered.id).status == ending
    if (ending, key) == ("expired", "k"):
        assert ask(row, 900).rule == "key_reused"
        return
    assert ask(row, 900, key=key, dry_run=True).rule == "refused_before"
    assert ask(row, 400, key=key, account="yen", dry_run=True).rule == "refused_before"
    assert ask(row, 500, key=key, begin=True).status == "started"


def test_one_approval_lifts_a_lowered_amount_and_passes_the_threshold(row):
    lee = row.person("lee")
    later(row, "25h", lee.approve(ask(row, 7000).id, amount=500).id)
    again = ask(row, 7000, key="again")
    assert [gate.rule for gate in card(row).requests[0].gates] == ["refused_before"]
    assert lee.approve(again.id).status == "granted"


def test_a_lowered_amount_outlasts_an_amendment_and_covers_only_its_own_action(row):
    clerk, dana = row.agent("clerk"), row.person("dana")
    lowered = dana.approve(ask(row, 7000).id, amount=500)
    clerk.begin("k", amount=500)
    clerk.finish("k", outcome="done")
    dana.amend(lowered.id, "failed", reason="It never went.")
    assert ask(row, 900, key="more", dry_run=True).rule == "refused_before"
    assert ask(row, 500, key="part", total=1000, dry_run=True).rule == "refused_before"
    assert clerk.act("tip", "invoice:1", key="tip", account="till", amount=600).status == "granted"


def test_one_signer_s_lower_amount_outlasts_a_review_that_lapses(row):
    asked = ask(row, 900, payee="far")
    assert row.person("dana").approve(asked.id, amount=500).status == "pending"
    assert later(row, "25h", asked.id).status == "expired"
    assert ask(row, 900, key="again").rule == "refused_before"
