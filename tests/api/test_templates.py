"""A template gives one job one name, or stops the call."""

from decimal import Decimal
from types import SimpleNamespace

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


def test_a_number_has_one_spelling(payer):
    pay, calls = payer()
    assert {pay(each) for each in (4471, 4471.0, Decimal("4471.00"))} == {"billing:pay-4471"}
    assert calls == [4471]


@pytest.mark.parametrize(
    ("invoice", "said"), [(None, "is None"), (float("nan"), "is nan"), (object(), "invoice.id")]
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
    with pytest.raises(rightofway.Refused, match=r"differs from it in params\.amount\."):
        pay(1, amount="400")
