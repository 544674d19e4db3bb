"""A template gives one job one name, or stops the call."""

from dataclasses import make_dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

import rightofway

POLICY = """
policy_version: 1
scope:
  rules: [{id: blocked, when: 'action.payee in ["v-13"]', then: deny}]
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money:
  accounts: {operating: {currency: USD, writer: billing, approval_above: never}}
"""


@pytest.fixture
def payer(simulate):
    billing, calls = simulate(POLICY).agent("billing"), []

    def guard(name="{invoice}", **fields):
        @billing.action(
            "pay",
            resource=f"invoice:{name}",
            key=f"pay-{name}",
            account="operating",
            amount="{amount}",
            payee="{vendor}",
            reason="For {vendor}.",
            fails_on=(),
            **fields,
        )
        def pay(invoice, vendor="v-7", amount="400.00"):
            calls.append(invoice)
            return rightofway.current().id

        return pay, calls

    return guard


Plan = Enum("Plan", {"PRO": "pro"}, type=str)
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "equals", "spelt"),
    [
        ("{invoice}", (4471, 4471.0, Decimal("4471.00")), "4471"),
        ("{invoice:06}", (4471, 4471.0), "004471"),
        ("{invoice}", (0.5, Decimal("0.50")), "0.5"),
        ("{invoice}", (Plan.PRO, "pro"), "pro"),
        ("{invoice}", ({"b", "a"}, ["a", "b"], ("a", "b")), '["a","b"]'),
        ("{invoice}", ({"b": 1, "a": 2}, {"a": 2, "b": 1}), '{"a":2,"b":1}'),
        ("{invoice}", (NOON, NOON.astimezone(ZoneInfo("CET"))), "2030-01-01 12:00:00+00:00"),
    ],
)
def test_equal_values_have_one_spelling(payer, name, equals, spelt):
    pay, calls = payer(name, params=lambda *args: {})
    assert {pay(each) for each in equals} == {f"billing:pay-{spelt}"}
    assert len(calls) == 1


def test_a_set_inside_an_argument_is_stored_in_order(payer):
    pay, calls = payer("{invoice.id}")
    invoice = make_dataclass("Invoice", ["id", "tags"])
    # These collide in a set, so each keeps the order that it was made in.
    assert pay(invoice(1, {0, 8})) == pay(invoice(1, set([8, 0])))  # noqa: C405
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("invoice", "said"),
    [
        (None, "is None"),
        (float("nan"), "is nan"),
        (object(), "address"),
        (Plan.PRO.upper, "address"),
    ],
)
def test_what_names_no_job_is_refused(payer, invoice, said):
    pay, calls = payer(params=lambda *args: {})
    with pytest.raises(rightofway.InvalidRequest, match=said):
        pay(invoice)
    assert calls == []


def test_a_missing_payee_is_missing_to_the_rules(payer):
    pay, calls = payer()
    with pytest.raises(rightofway.Denied) as refused:
        pay(1, None)
    assert (refused.value.decision.rule, calls) == ("rule_error", [])


def test_attributes_items_formats_and_braces(payer):
    pay, _ = payer("{{{invoice.id:04}}}-{invoice.lines[0]!r}", params=lambda *args: {})
    assert pay(SimpleNamespace(id=7, lines=["a"])) == "billing:pay-{0007}-'a'"
    with pytest.raises(rightofway.InvalidRequest, match=r"`invoice\.id` is None"):
        pay(SimpleNamespace(id=None, lines=["a"]))


def test_a_changed_argument_is_named(payer):
    pay, _ = payer()
    pay(1)
    with pytest.raises(rightofway.Refused, match=r"differs from it in amount and params\.amount\."):
        pay(1, amount="401")
