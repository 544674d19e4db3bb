"""`mode: observe` in the engine: all goes ahead, is booked, and says what would have been."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import rightofway

POLICY = """
policy_version: 1
scope:
  mode: observe
  people: {dana: admin}
  agents: {clerk: payables, cash: finance, other: finance}
  resources:
    bill:
      actions:
        pay: {money: true}
        tip: {money: true, once: false, possible_duplicate: false}
        freeze: {}
        mail: {}
    room: {}
  rules:
    - {id: banned, actions: [pay], when: 'action.payee == "crook"', then: deny}
ladder:
  - {id: seniority, order: [finance, payables]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records: {bill: {note: ladder, total: sum}}
  memory: {slots: {city: one}, writers: {cash: {authority: 0.9, competence: [city]}}}
money:
  accounts:
    bank: {currency: USD, writer: clerk, opening_balance: 1000, approval_above: 100}
"""
ENFORCED = POLICY.replace("  mode: observe\n", "")
BUMP = "policy_version: 2\nchanges: [{version: 2, date: 2030-01-01, approved_by: dana, reason: go}]"
LATER = ENFORCED.replace("policy_version: 1", BUMP)


def ask(agent, key, amount=10, bill=1, action="pay", **more):
    fields = {"account": "bank", "amount": amount, "payee": "acme", "begin": True} | more
    return agent.act(action, f"bill:{bill}", key=key, **fields)


def pay(agent, key, *args, **more):
    asked = ask(agent, key, *args, **more)
    assert asked.status == "started", asked
    assert agent.finish(key, outcome="done", attempt=asked.attempt).status == "done"
    return asked


def would(decision):
    return decision.would.status, decision.would.rule


@pytest.mark.parametrize(
    ("name", "fields", "expected"),
    [
        ("clerk", {}, ("started", "unopposed")),
        ("clerk", {"payee": "crook"}, ("denied", "banned")),
        ("clerk", {"amount": 500}, ("pending", "approval_threshold")),
        ("clerk", {"amount": 5000}, ("denied", "insufficient_funds")),
        ("cash", {}, ("pending", "single_writer")),
        ("clerk", {"action": "wire"}, ("denied", "out_of_scope")),
        ("clerk", {"action": "mail"}, ("error", "invalid_request")),
    ],
)
def test_a_payment_goes_ahead_and_would_is_what_enforcing_says(simulate, name, fields, expected):
    enforced = ask(simulate(ENFORCED).agent(name), "k", **fields)
    row = simulate(POLICY)
    assert (
        would(pay(row.agent(name), "k", **fields)) == (enforced.status, enforced.rule) == expected
    )
    assert row.person("dana").balance("bank").spent == f"{fields.get('amount', 10)}.00"
    assert row.person("dana").inbox().reviews == []


def test_a_stranger_is_still_refused(simulate):
    assert ask(simulate(POLICY).agent("nobody"), "k").rule == "unknown_caller"


def test_each_repeat_runs_is_booked_and_keeps_the_provider_key(simulate):
    row = simulate(POLICY)
    clerk = row.agent("clerk")
    attempts = [ask(clerk, "k") for _ in range(3)] + [ask(clerk, "k", 20)]
    assert [each.would.status for each in attempts] == ["started", "running", "running", "error"]
    assert len({each.provider_key for each in attempts}) == 1
    for each in (attempts[2], attempts[0], attempts[3], attempts[1]):
        done = clerk.finish("k", outcome="done", attempt=each.attempt)
        assert (done.id, done.status, done.replayed) == (each.id, "done", False)
    again = ask(clerk, "k")
    assert (again.would.status, again.would.replayed) == ("done", True)
    assert clerk.finish("k", outcome="done").id == again.id
    balance = row.person("dana").balance("bank")
    assert (balance.spent, balance.held) == ("60.00", "0.00")


def test_a_repeat_can_be_asked_for_and_begun_in_two_steps(simulate):
    clerk = simulate(POLICY).agent("clerk")
    pay(clerk, "k")
    granted = ask(clerk, "k", begin=False)
    started = clerk.begin("k")
    assert (granted.status, started.status, started.id) == ("granted", "started", granted.id)
    assert started.would.replayed
    assert clerk.begin("k").attempt == started.attempt + 1


def test_a_dry_run_of_a_repeat_stores_nothing(simulate):
    row = simulate(POLICY)
    pay(row.agent("clerk"), "k")
    before = len(list(row.log()))
    tried = ask(row.agent("clerk"), "k", dry_run=True)
    assert (tried.status, tried.would.replayed, len(list(row.log()))) == ("granted", True, before)


def test_rivals_all_go_and_nobody_is_displaced(simulate):
    row = simulate(POLICY)
    asked = [
        row.agent(name).act(action, "bill:1", key="k")
        for name, action in [("clerk", "mail"), ("cash", "freeze"), ("other", "mail")]
    ]
    assert would(asked[2]) == ("pending", "escalate")
    assert row.agent("cash").defer("bill:1", key="d").status == "granted"
    assert would(row.agent("clerk").status("k")) == ("granted", "unopposed")
    begun = [row.agent(name).begin("k") for name in ("clerk", "cash", "other")]
    assert [each.status for each in begun] == ["started"] * 3
    assert would(begun[0]) == ("lost", "seniority")
    assert row.person("dana").inbox().reviews == []


def test_what_was_paid_while_observing_is_not_paid_again(open_row):
    clerk = open_row(POLICY).agent("clerk")
    pay(clerk, "k")
    pay(clerk, "elsewhere", bill=2, account="petty")
    first, second = (ask(clerk, "tip", bill=3, action="tip") for _ in range(2))
    clerk.finish(id=first.id, outcome="failed")
    clerk.finish(id=second.id, outcome="done", attempt=second.attempt)

    clerk = open_row(LATER).agent("clerk")
    replay = ask(clerk, "k")
    assert (replay.status, replay.replayed, replay.would) == ("done", True, None)
    assert [ask(clerk, f"new-{bill}", bill=bill).rule for bill in (1, 2)] == ["already_done"] * 2
    assert ask(clerk, "tip", bill=3, action="tip").status == "done"


def test_enforcing_takes_over_what_is_still_open(open_row):
    row = open_row(POLICY)
    clerk = row.agent("clerk")
    ask(clerk, "lost-track")
    assert clerk.finish("lost-track", outcome="unknown").review is None
    ask(clerk, "unbegun", 5000, bill=2, begin=False)
    assert row.person("dana").inbox().reviews == []

    row = open_row(LATER)
    assert [each.type for each in row.person("dana").inbox().reviews] == ["unknown"]
    assert row.agent("clerk").begin("unbegun").status == "expired"
    assert ask(row.agent("clerk"), "unbegun", 5000, bill=2).rule == "insufficient_funds"
    assert row.person("dana").balance("bank").held == "10.00"


def test_an_observed_rule_weakens_no_other(simulate):
    clerk = simulate(ENFORCED.replace("then: deny", "then: deny, mode: observe")).agent("clerk")
    assert would(pay(clerk, "a", payee="crook")) == ("denied", "banned")
    held = ask(clerk, "b", 500, bill=2, payee="crook")
    assert (held.rule, would(held)) == ("approval_threshold", ("denied", "banned"))
    assert ask(clerk, "a", payee="crook").status == "done"
    assert ask(clerk, "c", bill=3).would is None


@pytest.mark.parametrize("then", ["deny", "review"])
def test_a_rule_can_stay_enforced_under_an_observed_scope(simulate, then):
    row = simulate(POLICY.replace("then: deny", f"then: {then}, mode: enforce"))
    for _ in range(2):
        stopped = ask(row.agent("clerk"), "k", payee="crook")
        assert (stopped.status, stopped.rule) == ({"deny": "denied"}.get(then, "pending"), "banned")
    if then == "review":
        row.person("dana").approve(stopped.id, review=stopped.review.id)
        pay(row.agent("clerk"), "k", payee="crook")


def test_an_observed_action_yields_to_enforced_claims_and_cannot_carry_enforced_money(simulate):
    row = simulate(ENFORCED.replace("mail: {}", "mail: {mode: observe}"))
    row.agent("cash").claim("bill:1")
    assert row.agent("clerk").act("mail", "bill:1", key="a", begin=True).rule == "held"
    assert ask(row.agent("clerk"), "b", bill=2, action="mail").rule == "invalid_request"


def test_an_observed_kind_is_no_way_round_an_enforced_account(simulate):
    clerk = simulate(ENFORCED.replace("room: {}", "room: {mode: observe}")).agent("clerk")
    asked = clerk.act("pay", "room:1", key="k", account="bank", amount=500, payee="acme")
    assert (asked.status, asked.would) == ("pending", None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pay: {money: true}", "pay: {money: true, mode: observe}"),
        ("room: {}", "room: {mode: observe, actions: {hire: {money: true}}}"),
        ("money:\n", "money:\n  any_account: true\n"),
        ("cash: finance", "cash: {role: finance, mode: observe}"),
    ],
)
def test_unsafe_mixtures_do_not_load(simulate, old, new):
    with pytest.raises(rightofway.PolicyError, match="observe"):
        simulate(ENFORCED.replace(old, new))


def test_an_observed_claim_is_granted_and_takes_nothing_from_the_holder(simulate):
    row = simulate(POLICY)
    first, second = (row.agent(name).claim("room:a", key="k") for name in ("cash", "clerk"))
    assert (second.status, would(second)) == ("granted", ("lost", "held"))
    assert second.token == first.token
    assert [each["agent"] for each in row.person("dana").claims().claims] == ["cash"]
    assert would(row.agent("clerk").act("x", "room:a", key="x", begin=True)) == ("lost", "held")
    later = row.submit({"op": "status", "agent": "clerk", "key": "k", "after": "2h"})
    assert later.status == "expired"


def test_an_overlapping_booking_is_stored_and_binds_once_enforced(open_row):
    def book(row, key, start, end):
        times = {"start": f"2099-01-01T{start}:00Z", "end": f"2099-01-01T{end}:00Z"}
        return row.agent("clerk").book("room:a", key=key, **times)

    row = open_row(POLICY)
    for hour in (10, 11, 12):
        book(row, f"at-{hour}", f"{hour}:00", f"{hour}:30")
    long = book(row, "long", "09:00", "18:00")
    assert (long.status, would(long)) == ("granted", ("lost", "overlap"))
    assert book(open_row(LATER), "late", "16:00", "17:00").rule == "overlap"


def test_a_losing_update_is_written_and_the_earlier_value_is_kept(simulate):
    row = simulate(POLICY)
    row.agent("cash").update("bill:1", {"note": "first", "total": 1}, base=0, key="a")
    later = row.agent("clerk").update("bill:1", {"note": "second", "total": 2}, base=0, key="b")
    assert (later.status, would(later)) == ("done", ("partial", "seniority"))
    record = row.agent("clerk").get("bill:1")
    assert record.values == {"note": "second", "total": 3}
    assert [each["value"] for each in record.shadow["note"]] == ["first"]
    unlisted = row.agent("clerk").update("car:1", {"colour": "red"}, base=0, key="c")
    assert (unlisted.status, row.agent("clerk").get("car:1").values) == ("done", {"colour": "red"})


def test_a_belief_is_stored_and_recall_still_ranks(simulate):
    row = simulate(POLICY)
    row.agent("cash").remember("ann", "city", "Oslo", key="a")
    weaker = row.agent("clerk").remember("ann", "city", "Rome", key="b")
    assert (weaker.status, weaker.would.status, weaker.value) == ("done", "lost", "Oslo")
    assert would(row.agent("clerk").remember("ann", "pet", "cat", key="c"))[1] == "no_merge_rule"
    assert row.agent("clerk").recall("ann", "pet").value == "cat"


def test_rival_proposals_both_go_ahead(simulate):
    row = simulate(POLICY)
    for name, choice in (("cash", "uuid"), ("other", "int")):
        asked = row.agent(name).propose("db/ids", choice, concern="speed", key="k")
    assert (asked.status, asked.would.status) == ("granted", "pending")
    assert row.agent("other").finish("k", outcome="done").status == "done"


def test_instalments_paid_while_observing_count_towards_their_total(open_row):
    pay(open_row(POLICY).agent("clerk"), "a", 60, total=100)
    clerk = open_row(LATER).agent("clerk")
    assert ask(clerk, "b", 50, total=100).rule == "total"
    assert ask(clerk, "c", 40, total=100).status == "started"


def test_a_payment_from_an_unlisted_account_can_be_settled_and_reversed(simulate):
    row = simulate(POLICY.replace("money:\n", "money:\n  any_account: true\n"))
    clerk = row.agent("clerk")
    ask(clerk, "k", account="petty", begin=False)
    assert clerk.begin("k").amount == "10"
    assert clerk.finish("k", outcome="done", amount=8).amount == "8"
    assert ask(clerk, "again", account="petty", dry_run=True).would.rule == "already_done"
    assert row.person("dana").reverse("clerk:k", reason="A slip.").status == "ok"
    assert ask(clerk, "again", account="petty").would.goes_ahead


@pytest.mark.parametrize("rule", ["at_once: 1", "limits: [{count: 1, per: 1h}]"])
def test_rules_over_history_are_observed_too(simulate, rule):
    clerk = simulate(POLICY.replace("mail: {}", f"mail: {{{rule}}}")).agent("clerk")
    asked = [clerk.act("mail", f"bill:{n}", key=str(n), begin=True) for n in range(2)]
    assert [(each.status, each.would.goes_ahead) for each in asked] == [
        ("started", True),
        ("started", False),
    ]


def test_racing_repeats_each_run_and_are_booked(open_row):
    row = open_row(POLICY)

    def repeat(_):
        started = ask(row.agent("clerk"), "k", 1)
        row.agent("clerk").finish("k", outcome="done", attempt=started.attempt)
        return started

    with ThreadPoolExecutor(6) as pool:
        started = list(pool.map(repeat, range(24)))
    assert sorted(each.attempt for each in started) == list(range(1, 25))
    assert len({each.provider_key for each in started}) == 1
    assert row.person("dana").balance("bank").spent == "24.00"


def test_a_mode_at_the_top_of_the_file_is_sent_to_the_scope(simulate):
    with pytest.raises(rightofway.PolicyError, match="It belongs under `scope`"):
        simulate("mode: observe\n" + ENFORCED)
