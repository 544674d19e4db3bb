"""Counts round trips, and holds the rows that were read ahead to what the server would say."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rightofway.access.calls import Submission
from rightofway.engine.jobs import Job
from rightofway.store import open_store
from rightofway.store.base import RESOURCE
from rightofway.store.postgres_connection import PipelinedConnection

POLICY = """
policy_version: 1
scope: {resources: {file: {paths: true}, invoice: {}}}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money: {accounts: {till: {currency: USD, writer: clerk, approval_above: 1000}}}
escalation: {queues: {conflicts: {}, approvals: {timeout: 1h}}}
"""


@pytest.fixture
def trips(monkeypatch):
    made, exchange = [], PipelinedConnection.exchange
    monkeypatch.setattr(
        PipelinedConnection, "exchange", lambda *args: made.append(1) or exchange(*args)
    )
    return made


def act(number, **more):
    what = {"key": str(number), "action": "pay", "resource": f"invoice:{number}"}
    return {"op": "act", "agent": "clerk", **what, **more}


def test_a_group_takes_as_few_as_one_request(open_row, trips):
    row = open_row(POLICY)
    row.tokens.create(agent="clerk")
    (token,) = row.tokens.list()

    def serve(name, sent):
        trips.clear()
        jobs = [Submission(each, token, f"{name}{n}") for n, each in enumerate(sent)]
        return {each.status for each in row.engine.submit_many(jobs)}, len(trips)

    payments = [act(n, account="till", amount=n + 1, begin=True) for n in range(50)]
    assert serve("pay", payments) == ({"started"}, 2)
    finishes = [{"op": "finish", "key": str(n), "outcome": "done"} for n in range(50)]
    assert serve("finish", finishes) == ({"done"}, 3)
    assert row.agent("clerk").balance("till").spent == "1275.00"


@pytest.mark.parametrize("by", ["", ", by: agent"])
def test_a_group_reads_a_limit_once_and_keeps_to_it(open_row, trips, by):
    row = open_row(POLICY.replace("1000}", f"1000, limits: [{{amount: 400, per: 24h{by}}}]}}"))
    row.submit(act("first", account="till", amount=100, begin=True))
    row.submit({"op": "finish", "agent": "clerk", "key": "first", "outcome": "done"})
    trips.clear()
    sent = [Job(act("x" * n, account="till", amount=10, begin=True)) for n in range(1, 32)]
    told = [each.status for each in row.engine.submit_many(sent)]
    assert told[:30] == ["started"] * 30 and told[30] != "started"
    assert len(trips) <= 8


def test_a_claim_of_many_files_takes_a_few(open_row, trips):
    clerk, files = open_row(POLICY).agent("clerk"), [f"file:src/{n}.py" for n in range(200)]
    for send, status in (clerk.claim, "granted"), (clerk.claim, "granted"), (clerk.release, "ok"):
        trips.clear()
        assert send(files).status == status
        assert len(trips) <= 10


def test_many_deadlines_take_few(simulate, trips):
    row = simulate(POLICY)
    row.engine.submit_many([Job(act(n, account="till", amount=6000)) for n in range(500)])
    trips.clear()
    assert row.submit(act("unrelated", after="2h")).status == "granted"
    assert len(trips) <= 50
    assert row.agent("clerk").status("499").status != "pending"


def test_a_group_that_waits_keeps_no_unrelated_request_waiting(open_row, cluster):
    row = open_row(POLICY)
    with ThreadPoolExecutor(2) as pool, row.engine.store.transaction() as tx:
        tx.lock([(RESOURCE, "invoice:1")])
        tx.send()
        group = pool.submit(row.engine.submit_many, [Job(act(1)), Job(act(2))])
        pool.submit(row.submit, act(1))
        cluster.await_waiters(2)
        others = row.engine.submit_many([Job(act(3)), Job(act(4))])
        assert not group.done()
    assert {each.status for each in [*others, *group.result()]} == {"granted"}


def test_a_write_that_the_server_refuses_fails_only_its_own_request(open_row):
    row = open_row(POLICY)
    with row.engine.store.transaction() as tx:
        tx.run("ALTER TABLE tickets ADD CHECK (id <> 'clerk:2')")
    told = row.engine.submit_many([Job(act(n)) for n in range(1, 4)])
    assert [getattr(each, "status", "refused") for each in told] == [
        "granted",
        "refused",
        "granted",
    ]


READS = [
    "SELECT body FROM things WHERE id = ?",
    "SELECT seq, id, body FROM things WHERE place = ?",
    "SELECT body FROM things WHERE place = ?",
    "SELECT id, body FROM things WHERE place = ? ORDER BY seq DESC LIMIT ?",
    "SELECT id FROM things WHERE place = ? AND (body = 'a' OR body = 'b')",
    "SELECT id FROM things WHERE place = ? AND body = 'a' OR body = 'b'",
    "SELECT count(*) FROM things WHERE place = ?",
]
WRITES = [
    "UPDATE things SET place = ?, body = ? WHERE id = ?",
    "UPDATE things SET body = ? WHERE id = ?",
    "INSERT INTO things (place, body, id) VALUES (?, ?, ?) "
    "ON CONFLICT (id) DO UPDATE SET place = excluded.place",
    "DELETE FROM things WHERE id = ?",
]
words = st.sampled_from("abc")


def test_rows_that_were_read_ahead_are_never_stale(store):
    opened = open_store(store)
    queries = [(sql, (each, 2)[: sql.count("?")]) for sql in READS for each in "abc123"]

    @settings(max_examples=15)
    @given(st.lists(st.tuples(st.sampled_from(WRITES), words, words, st.sampled_from("123456"))))
    def check(writes):
        with opened.transaction() as tx:
            tx.run("DELETE FROM things")
            for row in zip("aaabb", "abcab", "12345", strict=True):
                tx.run("INSERT INTO things (place, body, id) VALUES (?, ?, ?)", row)
            for sql, *values in writes[:5]:
                for query in queries:
                    tx.expect(*query)
                tx.send()
                tx.run(sql, values[-sql.count("?") :])
                for read, args in queries:
                    assert sorted(tx.rows(read, args)) == sorted(tx.rows(f"{read} ", args)), read

    try:
        with opened.transaction() as tx:
            tx.run("CREATE TABLE things (seq SERIAL, id TEXT PRIMARY KEY, place TEXT, body TEXT)")
        check()
    finally:
        opened.close()
