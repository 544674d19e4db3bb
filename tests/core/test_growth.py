"""Costs that must grow no faster than the job. Each is a count of work, and nothing is timed."""

import json
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

import rightofway
from rightofway.policy.ladder import Ladder
from rightofway.state import abridgement, tickets
from rightofway.store import log, open_store
from rightofway.values import phrases

POLICY = """
policy_version: 1
scope:
  people: {dana: admin, lee: approver}
  agents: {"*": dev}
  resources: {task: {}, deploy: {preempt: true}, file: {}, invoice: {}}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money: {accounts: {till: {currency: USD, writer: clerk, approval_above: 1000, approvers: [dana]}}}
"""


@pytest.fixture
def count(monkeypatch):
    """Counts the calls of a function while some work is done."""

    def calls(owner, name, work):
        made, real = [], getattr(owner, name)
        with monkeypatch.context() as patched:
            patched.setattr(owner, name, lambda *args: made.append(1) or real(*args))
            work()
        return len(made)

    return calls


def claim(row, who, *resources, **fields):
    request = {"op": "claim", "agent": "w", "instance": str(who), "resources": resources}
    return row.submit({**request, **fields})


def holders(row, **fields):
    listed = row.submit({"op": "claims", "person": "dana", **fields}).claims
    return [each["instance"] for each in listed]


def queue_up(row, resource, waiters, **held):
    claim(row, "holder", resource, **held)
    for n in range(waiters):
        assert claim(row, n, resource, queue=True).status == "pending"


def release(row, who):
    row.submit({"op": "release", "agent": "w", "instance": str(who)})


@pytest.mark.parametrize(
    ("resource", "held"), [("task:1", {}), ("deploy:1", {}), ("file:src", {"shared": True})]
)
def test_dead_waiters_cost_in_proportion_to_their_number(simulate, count, resource, held):
    def cost(waiters):
        row = simulate(POLICY)
        queue_up(row, resource, waiters, **held)
        release(row, "holder")
        read = count(tickets, "parse", lambda: claim(row, "next", resource, after="1m"))
        assert holders(row) == ["next"]
        return read

    assert cost(50) <= 15 * cost(5)


def test_a_handover_decides_only_the_waiter_whose_turn_it_is(simulate, count):
    def cost(waiters):
        row = simulate(POLICY)
        queue_up(row, "task:1", waiters)
        found = count(tickets, "find", lambda: release(row, "holder"))
        assert holders(row) == ["0"]
        return found

    assert cost(30) == cost(3)


def test_a_dead_waiter_frees_one_that_a_holder_kept_out_when_it_came(simulate):
    row = simulate(POLICY)
    claim(row, "a", "task:1")
    claim(row, "b", "task:2")
    claim(row, "dead", "task:1", "task:2", queue=True)
    claim(row, "live", "task:1", queue=True, after="10s")
    release(row, "a")
    assert holders(row) == ["b"]
    assert holders(row, after="6s") == ["live", "b"]


def test_joining_a_tie_compares_in_proportion_to_its_size(simulate, count):
    row = simulate(POLICY)

    def join(n):
        assert row.agent(f"a{n}").act(f"plan-{n}", "task:1", key="k").status in (
            "pending",
            "granted",
        )

    costs = [count(Ladder, "compare", lambda n=n: join(n)) for n in range(51)]
    assert costs[50] <= 12 * costs[5]


def test_an_inbox_reads_only_its_page(simulate, count):
    row = simulate(POLICY)

    def costs(numbers):
        for n in numbers:
            row.agent("clerk").act(
                "pay", f"invoice:{n}", key=str(n), account="till", amount=2000 + n
            )
        callers = row.agent("other"), row.person("lee"), row.person("dana")
        return [count(tickets, "parse", lambda c=c: c.inbox(limit=3)) for c in callers]

    assert costs(range(4)) == costs(range(4, 40)) == [1, 1, 4]


@pytest.fixture
def paid(write_policy, tmp_path):
    path = tmp_path / "paid.db"
    open_store(path).close()
    with rightofway.open(write_policy(POLICY), store=path) as row:
        clerk = row.agent("clerk")
        for n in range(300):
            terms = {"account": "till", "amount": 12, "payee": f"v-{n}", "begin": True}
            clerk.act("pay", f"invoice:{n}", key=str(n), **terms)
            assert clerk.finish(str(n), outcome="done", attempt=1).status == "done"
        yield row, path


def test_a_payment_takes_at_most_2000_bytes(paid, tmp_path):
    open_store(tmp_path / "empty.db").close()
    rightofway.open(tmp_path / "rightofway.yaml", store=tmp_path / "empty.db").close()
    sizes = []
    for path in (paid[1], tmp_path / "empty.db"):
        with closing(sqlite3.connect(path)) as db:
            db.execute("VACUUM INTO ?", (f"{path}.copy",))
        sizes.append(path.with_suffix(".db.copy").stat().st_size)
    assert (sizes[0] - sizes[1]) / 300 <= 2000


def test_an_abridged_entry_is_json_hashed_as_stored_and_is_shown_whole(paid):
    row, _ = paid
    for entry in log.stream(row.engine.store, subject="invoice:7"):
        assert "message" not in json.loads(entry.body)["decision"]
        assert sha256(entry.salt + entry.body.encode()).digest() == entry.digest
    act, finish = row.log(resource="invoice:7")
    assert (act["rule"], act["facts"]["action.payee"]) == ("unopposed", "v-7")
    assert finish["decision"]["message"] == "clerk's pay took effect."
    assert finish["postings"] == [{"type": "spend", "amount": "12.00"}]


@pytest.mark.parametrize("attempt", ["1", "1.0", "true", "2", "null"])
def test_abridging_keeps_a_value_that_only_resembles_the_usual_one(attempt):
    body = f'{{"decision":{{"id":"a:k","action":"pay","attempt":{attempt}}}}}'
    assert abridgement.full_text(abridgement.abridge(body.encode()).decode()) == body


def test_a_ticket_whose_values_look_like_phrases_or_codes_comes_back_whole():
    values = {"id": "a:k", "note": '","key":"\x01\x1f', "inner": {"id": "x", "key": "y"}}
    text = json.dumps(values, separators=(",", ":"))
    assert len(phrases.shorten(text)) < len(text)
    assert phrases.expand(phrases.shorten(text)) == text
