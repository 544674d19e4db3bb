"""Totals, `resource.spent` and rates."""

import pytest

import rightofway
from rightofway.integrations.tools import Action, ToolCall
from support import outcome


def test_equal_instalments_go_on_to_the_total_and_never_pass_it(shop):
    assert [shop.pay(key, 400, total=900).status for key in "ab"] == ["done", "done"]
    assert outcome(shop.pay("c", 400, total=900)) == ("denied", "total")
    assert shop.pay("c", 100).status == "done"
    assert outcome(shop.pay("d", 1)) == ("lost", "already_done")


def test_a_total_cannot_change_or_come_late(shop):
    shop.pay("a", 300, total=900)
    assert outcome(shop.pay("b", 300, total=950)) == ("denied", "total")
    assert outcome(shop.pay("b", 300, account="tokyo")) == ("denied", "total")
    shop.pay("c", 300, invoice=2)
    assert outcome(shop.pay("d", 300, invoice=2, total=600)) == ("denied", "total")
    assert shop.ask("e", 300, invoice=3, total=200).rule == "invalid_request"


def test_the_threshold_judges_the_total_even_where_an_instalment_leaves_it_out(shop):
    assert shop.ask("a", 300, total=3000).rule == "approval_threshold"
    shop.row.person("lee").approve("clerk:a")
    assert shop.pay("a", 300, total=3000).status == "done"
    assert shop.ask("b", 300).rule == "approval_threshold"


def test_a_refund_counts_apart_and_a_reversal_makes_room(shop):
    shop.pay("a", 900, total=900)
    assert shop.pay("r", 200, action="refund").status == "done"
    assert shop.pay("b", 200).rule == "already_done"
    shop.dana.reverse("clerk:a", amount=150)
    assert (shop.pay("b", 200).rule, shop.pay("b", 150).status) == ("total", "done")


def test_a_granted_instalment_is_stopped_when_a_cheque_takes_its_room(shop):
    shop.pay("a", 300, total=900)
    shop.ask("b", 500)
    shop.record(300)
    assert outcome(shop.clerk.begin("b")) == ("denied", "total")
    assert shop.dana.balance("till").held == "0.00"


def test_a_guarded_function_states_a_total_and_records_a_reference(shop):
    terms = {"resource": "invoice:1", "account": "till", "amount": 300, "total": "{total}"}

    @shop.clerk.action("pay", key="{key}", fails_on=(), **terms)
    def pay(key, total):
        rightofway.current().reference = f" TX {key}\n"

    pay("a", 600), pay("b", 600)
    with pytest.raises(rightofway.Lost):
        pay("c", 600)
    assert [line.reference for line in shop.dana.statement("till").lines] == ["TX a", "TX b"]


def test_a_tool_states_a_total(shop):
    action = Action(resource="invoice:1", account="till", amount="{amount}", total="{whole}")
    fields = action.fields(ToolCall("pay", {"amount": 300, "whole": 3000}, "call-1"))
    given = {name: value for name, value in fields.items() if value is not None}
    assert shop.clerk.submit({"op": "act", **given}).rule == "approval_threshold"


def test_rules_read_amounts_and_spending_at_the_policys_rates(shop):
    def audit(key):
        return shop.clerk.act("audit", "invoice:1", key=key, dry_run=True).status

    assert shop.pay("a", 20000, action="tip", account="tokyo").status == "done"
    assert shop.pay("b", 20000, action="tip").rule == "large"
    assert audit("x") == "granted"
    assert shop.pay("c", 400, action="tip").status == "done"
    assert audit("y") == "denied"
    # The yen count towards the dollar account's threshold too.
    assert shop.pay("d", 500, action="tip").rule == "approval_threshold"
