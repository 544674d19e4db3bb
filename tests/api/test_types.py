"""Each request's own type of decision, for a type checker and at run time."""

import asyncio
import pickle
import subprocess
import sys

import pytest

import rightofway
from rightofway.api.plans import Timer

# `--strict` reports an unused `type: ignore`, so each such line must be an error.
PROGRAM = """
from typing import assert_type

import rightofway as r

row = r.open()
agent = row.agent("payer")
assert_type(agent.inbox().reviews[0], r.Handoff)
assert_type(r.connect().inbox().reviews[0].requests[0], r.Party)
assert_type(agent.balance("operating"), r.Balance)
assert_type(agent.act("pay", "invoice:1", key="k", reason="due"), r.Decision)
assert_type(agent.book("room:a", "9", "10", key="k").suggestion, r.Slot | None)
assert_type(agent.update("customer:1", {}, base=agent.get("customer:1").revision), r.UpdateDecision)
assert_type(agent.bookings().bookings[0], r.Rival)
assert_type(agent.recall("ada"), r.Recall)
assert_type(agent.claim("file:a").token, int | None)
assert_type(row.explain("payer:k"), r.Explanation)
assert_type(row.report().conflicts, int)
print(agent.history("invoice:1").entries[0]["seq"], agent.claims().claims[0], next(row.log()))
agent.balance("operating").suggestion  # type: ignore[attr-defined]
agent.act("pay", key="k").reviews  # type: ignore[attr-defined]
agent.act("pay")  # type: ignore[call-arg]
agent.act("pay", key="k", resaon="due")  # type: ignore[call-arg]
agent.balance(1)  # type: ignore[arg-type]


async def main() -> None:
    assert_type((await agent.aio.inbox()).reviews[0], r.Handoff)
    assert_type(await r.connect().aio.get("customer:1"), r.Record)
    assert_type(await agent.aio.claim("file:a"), r.Lease)
    (await agent.aio.balance("operating")).suggestion  # type: ignore[attr-defined]
    agent.aio.inbox().reviews  # type: ignore[attr-defined]
"""

READS = [
    ("balance", {"account": "operating"}, rightofway.Balance),
    ("inbox", {}, rightofway.Inbox),
    ("get", {"resource": "customer:1"}, rightofway.Record),
    ("history", {"resource": "invoice:1"}, rightofway.History),
    ("claims", {}, rightofway.Claims),
    ("bookings", {}, rightofway.Bookings),
    ("recall", {"subject": "ada"}, rightofway.Recall),
]


@pytest.fixture
def row():
    policy = f"{rightofway.__path__[0]}/templates/payments/rightofway.yaml"
    with rightofway.simulate(policy) as opened:
        yield opened


def test_a_users_program_passes_a_strict_type_check(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize("caller", ["dana", "stranger"])
@pytest.mark.parametrize(("op", "fields", "kind"), READS)
def test_a_read_has_its_own_type_and_the_same_json(row, caller, op, fields, kind):
    handle, sent = row.person(caller), row.submit({"op": op, "person": caller, **fields})
    for read in getattr(handle, op)(**fields), asyncio.run(getattr(handle.aio, op)(**fields)):
        assert type(read) is kind
        assert read.to_json() == sent.to_json() == pickle.loads(pickle.dumps(read)).to_json()


def test_a_refused_read_has_empty_results(row):
    inbox = row.person("stranger").inbox()
    assert inbox.refused
    assert inbox.reviews == []
    assert "reviews" not in inbox.to_dict()


def test_another_requests_field_is_none_and_a_misspelt_one_raises(row):
    balance = row.person("dana").balance("operating")
    assert balance.suggestion is None
    assert not hasattr(balance, "sugestion")
    assert row.submit({"op": "inbox", "person": "dana"}).reviews == []


def test_a_view_keeps_its_fields_in_the_order_of_the_json():
    order = rightofway.FullDecision.__struct_encode_fields__
    # A reconciliation is worked out by the handle, and no server sends one.
    for view in set(rightofway.Decision.__subclasses__()) - {rightofway.Reconciliation}:
        own = list(view.__struct_encode_fields__)
        assert own == [name for name in order if name in own], view


def test_a_wait_passes_in_the_transports_time(row):
    class Skipping(Timer):
        seconds = 0.0

        def now(self):
            return self.seconds

        def sleep(self, seconds):
            self.seconds += seconds

    row.timer = Skipping()
    terms = {"account": "operating", "amount": 9000, "payee": "v-7"}
    asked = row.agent("invoice-agent").act("pay", "invoice:1", key="k", wait="2m", **terms)
    assert asked.status == "pending"
    assert row.timer.seconds == pytest.approx(120)


def test_the_log_is_read_from_an_open_store(row):
    row.agent("treasury-agent").defer("invoice:1", key="hold", ttl="7d")
    assert [entry["id"] for entry in row.log(resource="invoice:*")] == ["treasury-agent:hold"]
    assert list(row.log(until="2000-01-01")) == []
    assert row.explain("treasury-agent:hold").status == "granted"
    assert row.report().requests == 1
    with pytest.raises(rightofway.InvalidValueError, match="not a time"):
        row.log(since="yesterday")
