"""Requests that share a commit get the answers, and leave the log, that they would have alone."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rightofway import StoreError
from rightofway.access.calls import Submission
from rightofway.policy import loader
from rightofway.store import log
from support.serving import POLICY, payment

keys = st.sampled_from("abc")
requests = st.builds(
    lambda body, agent: {**body, "agent": agent},
    st.one_of(
        st.builds(payment, keys, st.sampled_from(["5", "900", "1.001"]), begin=st.booleans()),
        st.builds(payment, keys, resource=st.just("invoice:a")),
        st.builds(dict, op=st.sampled_from(["begin", "cancel", "status", "nonsense"]), key=keys),
        st.builds(dict, op=st.just("finish"), key=keys, outcome=st.just("done")),
    ),
    st.sampled_from(["billing", "treasury", "stranger"]),
)


def job(request):
    return Submission({**request, "agent": "billing"})


def entries(engine):
    return [(e.seq, e.type, e.cause, e.body) for e in log.stream(engine.store)]


@given(sent=st.lists(requests, min_size=2, max_size=12))
def test_together_is_the_same_as_one_after_another(new_simulation, sent):
    policy = loader.parse(POLICY, "rightofway.yaml")
    with new_simulation(policy) as apart, new_simulation(policy) as together:
        assert together.submit_many([Submission(each) for each in sent]) == list(
            map(apart.submit, sent)
        )
        assert entries(together) == entries(apart)


def test_a_shared_commit_verifies_and_replays(open_row, cli, store):
    row = open_row(POLICY)
    row.tokens.revoke(row.tokens.create(agent="billing"))
    finish = {"op": "finish", "key": "a", "outcome": "done"}
    sent = [payment("a", begin=True), payment("b", "900"), finish, payment("c", "1.001")]
    row.engine.submit_many([job(each) for each in sent])
    for command in (["log", "verify"], ["replay"]):
        ran = cli(*command, "--store", store)
        assert ran.exit_code == 0, ran.output


def test_they_share_one_transaction(open_row, monkeypatch):
    engine, opened = open_row(POLICY).engine, []
    begin = engine.store.transaction
    monkeypatch.setattr(engine.store, "transaction", lambda locks: opened.append(1) or begin(locks))
    decisions = engine.submit_many([job(payment(f"k{n}")) for n in range(30)])
    assert ({decision.status for decision in decisions}, len(opened)) == ({"granted"}, 1)


def test_a_request_that_fails_takes_nobody_with_it(open_row):
    row = open_row(POLICY)
    row.agent("billing").submit(payment("broken"))
    with row.engine.store.transaction() as tx:
        tx.run("UPDATE tickets SET body = 'damaged', holds_on = NULL")
    first, failed, last = row.engine.submit_many([job(payment(k)) for k in ("a", "broken", "z")])
    assert isinstance(failed, StoreError)
    assert (first.status, last.status) == ("granted", "granted")
    assert row.agent("billing").balance("operating").held == "30.00"


def test_a_deadline_that_the_group_set_and_passed_is_settled(open_row):
    engine = open_row(POLICY).engine
    jobs = [job(payment(f"k{n}", ttl="0.001s")) for n in range(50)]
    assert {decision.status for decision in engine.submit_many(jobs)} == {"granted"}
    time.sleep(0.002)
    assert engine.submit_many([job({"op": "status", "key": "k49"})] * 2)[0].status == "expired"


@pytest.mark.parametrize("size", [1, 3])
def test_a_closed_store_fails_them_all(open_row, size):
    row = open_row(POLICY)
    row.close()
    outcomes = row.engine.submit_many([job(payment(f"k{n}")) for n in range(size)])
    assert [type(outcome) for outcome in outcomes] == [StoreError] * size
