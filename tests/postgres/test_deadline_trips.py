"""Deadlines that read limits or teach a timeout still take few round trips."""

import pytest

import rightofway
from rightofway.state import timeouts
from rightofway.store.postgres_connection import PipelinedConnection

POLICY = """
policy_version: 1
scope: {resources: {invoice: {actions: {pay: {money: true%s}}}}}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money: {accounts: {till: {currency: USD, writer: clerk, approval_above: 1000%s}}}
escalation: {queues: {conflicts: {}, approvals: {timeout: %s}}}
"""
POLICIES = {
    "account": POLICY % ("", ", limits: [{amount: 90000000, per: 24h}]", "1h"),
    "agent": POLICY % ("", ", limits: [{amount: 90000000, per: 24h, by: agent}]", "1h"),
    "action": POLICY % (", limits: [{count: 9000, per: 24h}]", "", "1h"),
    "calibrated": POLICY % ("", "", "calibrated"),
}


@pytest.fixture
def trips(monkeypatch):
    made, exchange = [], PipelinedConnection.exchange
    monkeypatch.setattr(
        PipelinedConnection, "exchange", lambda *args: made.append(1) or exchange(*args)
    )
    return made


def pay(number, amount=6000, **more):
    what = {"key": str(number), "action": "pay", "resource": f"invoice:{number}"}
    return {"op": "act", "agent": "clerk", "account": "till", "amount": amount, **what, **more}


@pytest.mark.parametrize(("amount", "status"), [(6000, "pending"), (10, "granted")])
@pytest.mark.parametrize("name", POLICIES)
def test_deadlines_at_different_times_take_few(simulate, trips, name, amount, status):
    row = simulate(POLICIES[name])
    for number in range(120):
        assert row.submit(pay(number, amount + number, after="1s")).status == status
    trips.clear()
    assert row.submit(pay("unrelated", 5, after="9h")).status == "granted"
    assert len(trips) <= 30
    assert row.agent("clerk").status("119").status != status


def test_a_run_of_deadlines_teaches_what_it_would_on_sqlite(simulate, trips, tmp_path):
    def learnt(row):
        for number in range(25):
            row.submit(pay(f"a{number}", 7000 + number))
            answer = {"op": "reject", "person": "dana", "id": f"clerk:a{number}"}
            assert row.submit({**answer, "after": f"{50 - number}m"}).status == "rejected"
        for number in range(40):
            row.submit(pay(number, 6000 + number, after="1s"))
        trips.clear()
        row.submit(pay("unrelated", 5, after="9h"))
        assert len(trips) <= 30
        with row.engine.store.reading() as reader:
            state = timeouts.latest_waits(reader, "queue:approvals"), timeouts.load(reader)
        return state, [(each["seq"], each["seconds"]) for each in row.log(type="threshold")]

    policy = tmp_path / "on-sqlite.yaml"
    policy.write_text(POLICIES["calibrated"])
    with rightofway.simulate(policy) as on_sqlite:
        expected = learnt(on_sqlite)
    assert learnt(simulate(POLICIES["calibrated"])) == expected
    assert expected[0][1]["queue:approvals"].samples == 65
