"""Payments that were observed on an unlisted account enter its ledger once it is listed."""

import pytest

OBSERVING = """
policy_version: 1
scope: {mode: observe}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money: {any_account: true}
"""
LISTED = """
policy_version: 2
changes: [{version: 2, date: 2030-01-01, approved_by: dana, reason: go}]
scope:
  resources:
    bill:
      actions:
        pay: {money: true, limits: [{count: 3, per: 1h}]}
        refund: {money: true, once: false, capped_by: [pay]}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money:
  accounts:
    bank:
      currency: USD
      writer: clerk
      approval_above: never
      limits: [{amount: 2000, per: 1h}]
"""


def ask(row, key, amount, bill="1", action="pay", **more):
    terms = {"account": "bank", "amount": amount, "payee": "acme", "begin": True} | more
    return row.agent("clerk").act(action, f"bill:{bill}", key=key, **terms)


def pay(row, key, *args, outcome="done", **more):
    asked = ask(row, key, *args, **more)
    assert asked.status == "started", asked
    row.agent("clerk").finish(key, outcome=outcome, attempt=asked.attempt)
    return asked


def books(row):
    balance = row.person("dana").balance("bank")
    return balance.spent, balance.held


def test_they_count_towards_twins_caps_and_limits(open_row):
    row = open_row(OBSERVING)
    pay(row, "a", 900, "INV-7")
    pay(row, "b", 900, "2")
    row = open_row(LISTED)
    assert books(row) == ("1800.00", "0.00")
    assert ask(row, "a", 900, "INV-7").replayed
    assert ask(row, "again", 900, "INV-7").rule == "already_done"
    assert ask(row, "over", 300, "3").rule == "limit"
    assert row.person("dana").reverse("clerk:b", reason="A slip.").status == "ok"
    assert ask(row, "twin", 900, "inv7").rule == "possible_duplicate"
    assert ask(row, "much", 901, "INV-7", "refund").rule == "capped_by"
    assert ask(row, "some", 50, "INV-7", "refund").status == "started"


def test_instalments_go_on_from_where_they_were(open_row):
    row = open_row(OBSERVING)
    pay(row, "first", 400, total=1000)
    assert pay(row, "second", 400, total=1000).would.goes_ahead
    row = open_row(LISTED)
    assert ask(row, "third", 400, total=1000).rule == "total"
    pay(row, "third", 200, total=1000)
    assert ask(row, "fourth", 1, total=1000).rule == "already_done"


def test_a_later_total_does_not_reopen_what_was_paid_in_full(open_row):
    row = open_row(OBSERVING)
    pay(row, "whole", 1000)
    pay(row, "part", 400, total=1000)
    assert ask(open_row(LISTED), "rest", 100, total=1000).status == "denied"


@pytest.mark.parametrize("mode", ["observe", "auto"])
def test_each_state_is_booked_as_it_stands(open_row, mode):
    row = open_row(OBSERVING)
    pay(row, "done", 1, "a")
    pay(row, "done", 1, "a")
    pay(row, "unknown", 20, "b", outcome="unknown")
    pay(row, "failed", 5, "c", outcome="failed")
    pay(row, "euros", 7, "d", currency="EUR")
    pay(row, "reversed", 9, "e")
    row.person("dana").reverse("clerk:reversed", reason="A slip.")
    ask(row, "running", 300, "f")
    ask(row, "granted", 4000, "g", begin=False)
    row = open_row(LISTED.replace("scope:\n", f"scope:\n  mode: {mode}\n"))
    assert books(row) == ("2.00", "4320.00" if mode == "observe" else "320.00")
    assert len(row.person("dana").inbox().reviews) == (mode == "auto")
    for key in ("running", "unknown"):
        assert row.agent("clerk").finish(key, outcome="done").status == "done"
    assert books(row)[0] == "322.00"


def test_each_is_booked_at_the_time_that_it_was_paid(open_row):
    pay(open_row(OBSERVING), "a", 900)
    row = open_row(LISTED)
    assert books(row) == ("900.00", "0.00")
    _, finish, booking = row.log(id="clerk:a")
    assert booking["effective"] == finish["effective"] and "postings" in booking
