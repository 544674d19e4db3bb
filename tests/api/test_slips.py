"""Slips in guarded code, each of which could pay twice, not pay, or leak."""

import functools
from concurrent.futures import Future

import pytest
import tenacity

import rightofway
from rightofway.api import templates
from rightofway.values import secrets

POLICY = """
policy_version: 1
scope:
  mode: MODE
  resources: {invoice: {actions: {pay: {money: true}}}}
  rules: [{id: banned, actions: [pay], when: 'action.payee == "crook"', then: deny}]
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money: {accounts: {till: {currency: USD, writer: clerk, approval_above: 100}}}
"""
TERMS = {"resource": "invoice:{invoice}", "key": "{invoice}", "account": "till", "fails_on": ()}


@pytest.fixture
def guard(simulate):
    def make(policy=POLICY, mode="auto", **terms):
        clerk = simulate(policy.replace("MODE", mode)).agent("clerk")
        return clerk.action("pay", **{**TERMS, "amount": 5, "payee": "acme", **terms})

    return make


def test_nothing_on_a_guarded_function_runs_it_unguarded(guard):
    @guard()
    @tenacity.retry
    def pay(invoice):
        """Pays."""

    assert (pay.__doc__, pay.statistics, hasattr(pay, "retry_with")) == ("Pays.", {}, False)


@pytest.mark.parametrize(
    "found", [rightofway.DidNotHappen(), rightofway.DidNotHappen, filter(None, []), Future()]
)
def test_what_only_looks_like_a_find_leaves_the_outcome_unknown(guard, found):
    @guard(reconcile=lambda invoice: found)
    def pay(invoice):
        raise TimeoutError

    for error in (TimeoutError, rightofway.OutcomeUnknown):
        with pytest.raises(error):
            pay(1)


@pytest.mark.parametrize(
    "payee", ["vendor}", "{{vendor}}", "{{ vendor | trim }}", "{{vendor[0]}}", "{{vendor:>3}}"]
)
def test_braces_that_would_not_be_filled_are_refused(guard, payee):
    with pytest.raises(rightofway.InvalidValueError, match=r"Write \{"):
        guard(payee=payee)(lambda invoice, vendor: None)


@pytest.mark.parametrize(("payee", "warns"), [("vendor", 1), ("${vendor}", 1), ("{{{vendor}}}", 0)])
def test_text_that_looks_like_a_template_is_pointed_out(guard, caplog, payee, warns):
    templates.warn_once.cache_clear()
    guard(payee=payee)(lambda invoice, vendor: None)
    assert caplog.text.count("`payee`") == warns


@pytest.mark.parametrize("text", ["{card.number}", "{card}", "{order.card.number}", "{gateway}"])
def test_a_reason_prints_no_secret_that_params_would_hide(text):
    card = {"number": "hunter2"}
    arguments = {"card": card, "order": {"card": card}, "gateway": "https://u:hunter2@pay.example"}
    filled = templates.Template("reason", text).fill(arguments)
    assert "(hidden)" in filled and "hunter2" not in filled


@pytest.mark.parametrize(
    "url",
    ["postgres://u:pw@db/x\n", "smtp://me@shop.example:pw@mail.example"],
    ids=["read from a file", "an address for a user"],
)
def test_a_url_with_a_password_as_people_have_it(url):
    hidden = secrets.conceal({"a": url, "b": "ssh://git@host.example:22/repo"})
    assert list(map(secrets.is_hidden, hidden.values())) == [True, False]


@pytest.mark.parametrize(
    ("terms", "session"),
    [({"amount": 0}, None), ({"amount": -5}, None), ({"payee": "Acme "}, None), ({}, object())],
)
def test_a_malformed_call_runs_only_where_all_of_it_is_observed(guard, caplog, terms, session):
    def pay(invoice, session):
        rightofway.current().amount = 4
        return rightofway.current().provider_key

    guarded = functools.partial(guard, **terms)
    assert guarded(mode="observe")(pay)(1, session)
    assert "is not recorded" in caplog.text
    binding = POLICY.replace("then: deny", "then: deny, mode: enforce")
    # A small stand-in amount passes this rule, which says nothing of the real one.
    ceiling = binding.replace('action.payee == "crook"', "action.amount > 1000")
    for stopping in (guarded(), guarded(binding, mode="observe"), guarded(ceiling, mode="observe")):
        with pytest.raises(rightofway.InvalidRequest):
            stopping(pay)(1, session)


@pytest.mark.parametrize("key", ["{invoice}", "", None, lambda invoice: None])
def test_malformed_calls_share_a_provider_key_only_as_retries(tmp_path, key):
    keys = []
    for project in ("staging", "live"):
        (policy := tmp_path / project / "rightofway.yaml").parent.mkdir()
        policy.write_text(POLICY.replace("MODE", "observe"))
        with rightofway.open(policy, create=True) as row:

            @row.agent("clerk").action("pay", **{**TERMS, "key": key, "amount": 0})
            def pay(invoice):
                return rightofway.current().provider_key

            keys += [pay(1), pay(2)]
            assert (pay(1) == keys[-2]) is (key == "{invoice}")
    assert len(set(keys)) == 4
