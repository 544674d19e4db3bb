"""Nothing that befalls one request stops the store, or makes it forget a payment."""

import gc
import sys

import pytest

import rightofway
from rightofway.handlers.acts import lifecycle
from rightofway.store import sqlite, sqlite_files
from rightofway.values import limits
from support import outcome


def policy(version=1, resources="invoice: {}"):
    return f"""
    policy_version: {version}
    changes: [{{version: {version}, date: 2030-01-06, approved_by: dana, reason: Tidier.}}]
    scope: {{resources: {{{resources}}}}}
    ladder: [{{id: escalate, queue: conflicts, timeout_minutes: 30}}]
    money:
      accounts:
        operating: {{currency: USD, writer: billing, approval_above: never}}
        gas: {{currency: ETH, decimals: 18, writer: billing, approval_above: never, metered: true}}
    """


def pay(row, key, resource="invoice:EU-1", agent="billing", **more):
    return row.agent(agent).act("pay", resource, key=key, account="operating", amount=5, **more)


def paid(row, resource):
    pay(row, "first", resource, begin=True)
    assert row.agent("billing").finish("first", outcome="done").status == "done"


@pytest.mark.parametrize(
    ("before", "after"),
    [("", "ignore_case: true"), ("ignore_case: true", ""), ("", "paths: true")],
)
def test_a_policy_may_not_respell_a_paid_resource(open_row, before, after):
    paid(open_row(policy(1, f"invoice: {{{before}}}")), "invoice:EU//1")
    with pytest.raises(rightofway.PolicyError, match="could miss"):
        open_row(policy(2, f"invoice: {{{after}}}"))
    open_row(policy(2, "job: {}"))
    with pytest.raises(rightofway.PolicyError, match="could miss"):
        open_row(policy(3, f"'*': {{{after}}}"))


def test_a_policy_may_ignore_case_where_that_loses_nothing(open_row):
    paid(open_row(policy()), "invoice:eu-1")
    row = open_row(policy(2, "invoice: {ignore_case: true}"))
    assert outcome(pay(row, "second")) == ("lost", "already_done")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "a: {ignore_case: true, owner: {e*: x, E1: y}}",
            "a: {ignore_case: true, owner: {E1: y, e*: x}}",
        ),
        ("a: {actions: {b: {}}}", "a.actions.b: {}"),
    ],
)
def test_a_change_of_meaning_that_looks_like_none_needs_a_new_version(open_row, before, after):
    open_row(policy(1, before))
    with pytest.raises(rightofway.PolicyError, match="differs"):
        open_row(policy(1, after))


def test_a_deadline_that_raises_stops_only_its_own_request(simulate, monkeypatch, caplog):
    row = simulate(policy())
    billing = row.agent("billing")
    pay(row, "stuck", ttl="1m")
    with monkeypatch.context() as patch:
        patch.setattr(lifecycle, "expire", lambda contest, ticket: {}["fault"])
        assert (
            billing.submit({"op": "balance", "account": "operating", "after": "1h"}).held == "5.00"
        )
        assert outcome(billing.begin("stuck")) == ("error", "wrong_state")
        assert pay(row, "other", "invoice:2", begin=True).status == "started"
    assert "billing:stuck" in caplog.text
    assert billing.submit({"op": "status", "key": "stuck", "after": "1m"}).status == "expired"


def test_charging_an_unknown_outcome_again_cannot_overflow_the_ledger(simulate):
    billing = simulate(policy()).agent("billing")
    burn = {"op": "act", "action": "burn", "account": "gas", "amount": "0.99", "begin": True}
    for n in range(8):
        billing.submit({**burn, "key": f"k{n}"})
        billing.finish(f"k{n}", outcome="unknown")
    assert outcome(billing.finish("k0", outcome="done")) == ("error", "invalid_request")
    assert billing.balance("gas").spent == "7.92" + "0" * 16


def test_requests_that_wait_for_the_writer_are_capped_and_shut_nobody_out(simulate, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_RIVALS", 3)
    row = simulate(policy())
    rules = [pay(row, f"k{n}", agent="helper").rule for n in range(4)]
    assert rules == ["single_writer"] * 3 + ["too_many_rivals"]
    assert pay(row, "own").status == "granted"
    for n in range(4):
        row.agent("helper").defer("invoice:EU-1", key=f"d{n}")
    assert row.person("dana").defer("invoice:EU-1", key="stop").status == "granted"


@pytest.fixture
def local(write_policy):
    with rightofway.open(write_policy(policy())) as row:
        pay(row, "k")
        yield row


def interrupt(call, at, handler):
    """Runs `handler` where a signal could: as the store's code enters or leaves its nth call."""
    events = 0

    def profile(frame, event, argument):
        nonlocal events
        is_store = frame.f_code.co_filename in (sqlite.__file__, sqlite_files.__file__)
        if is_store and event in ("call", "c_return") and (events := events + 1) == at:
            handler()

    # The collector may close another test's store, and what a finalizer raises is ignored.
    gc.disable()
    sys.setprofile(profile)
    try:
        call()
    finally:
        sys.setprofile(None)
        gc.enable()
    return events >= at


@pytest.mark.skipif(sys.platform == "win32", reason="It has no flock.")
def test_ctrl_c_at_any_point_leaves_no_lock_held(local):
    def ctrl_c():
        raise KeyboardInterrupt

    store, renew = local.engine.store, lambda: local.agent("billing").renew("k")
    for at in range(1, 1000):
        try:
            interrupt(renew, at, ctrl_c)
            break
        except KeyboardInterrupt:
            assert not store.is_mine(), at
        for name in ("gate", "lock"):
            with open(f"{store.path}-{name}") as file:
                sqlite_files.flock(file.fileno(), sqlite_files.LOCK_EX | sqlite_files.LOCK_NB)
    assert 20 < at < 999


def test_a_signal_handler_that_sends_a_request_is_refused_at_once(local):
    billing, answers = local.agent("billing"), set()

    def handler():
        try:
            answers.add(billing.status("k").status)
        except rightofway.StoreError as error:
            answers.add("refused" if "signal handler" in str(error) else str(error))

    at = 1
    while interrupt(lambda: answers.add(billing.renew("k").status), at, handler):
        at += 1
    assert answers == {"granted", "refused"}
