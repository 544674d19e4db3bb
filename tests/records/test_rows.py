"""Records that live in a table of the user's, which people change too."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from datetime import date
from decimal import Decimal

import pytest

import rightofway
from rightofway.api import rows
from rightofway.audit.explain import explain
from rightofway.audit.replay import replay
from support.serving import Relay, Served

POLICY = """
policy_version: 1
scope:
  agents: {audit: compliance, "sales*": sales}
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: role_seniority, order: [compliance, sales]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records:
    customer: {visits: sum, notes: append, limit: review, blocked: ranked, "*": ladder}
"""
ID = "customer:1"


class Table(dict):
    """A row in memory, which remembers its saves."""

    def __init__(self, **values):
        super().__init__(values)
        self.saves = []

    def load(self):
        return dict(self)

    def save(self, changes):
        self.saves.append(changes)
        self.update(changes)

    def edit(self, handle, **options):
        return handle.edit(ID, **{"load": self.load, "save": self.save, **options})

    def change(self, handle, **values):
        with self.edit(handle) as customer:
            customer.update(values)


@pytest.fixture
def row(write_policy, store):
    with rightofway.open(write_policy(POLICY), store=store) as opened:
        yield opened


def test_first_sight_is_nobodys_and_a_later_change_is_a_persons(row):
    table, audit = Table(phone="1", name="Ada"), row.agent("audit")
    table.change(audit, phone="2")
    table["phone"] = "3"
    with pytest.raises(rightofway.Pending) as waiting:
        table.change(audit, phone="4", name="Ada King")
    assert waiting.value.decision.rule == "human_value"
    assert table == {"phone": "3", "name": "Ada King"}

    row.person("dana").approve(waiting.value.decision.id, review=waiting.value.decision.review.id)
    audit.sync(ID, load=table.load, save=table.save)
    assert table.saves == [{"phone": "2"}, {"name": "Ada King"}, {"phone": "4"}]


def test_a_change_during_the_block_is_merged_or_wins(row):
    table = Table(phone="1", visits=1)
    with pytest.raises(rightofway.Lost) as lost, table.edit(row.agent("audit")) as customer:
        customer.update(phone="2", visits=2)
        table.update(phone="3", visits=10)
    assert table.saves == [{"visits": 11}]
    assert lost.value.decision.fields["phone"].rule == "human_override"
    assert explain(row.engine, lost.value.decision.id) is not None
    with replay(row.engine, row.engine.policy) as replayed:
        assert (replayed.changed, replayed.requests > 2) == (0, True)


def test_values_keep_the_types_that_load_gave(row):
    before = {"score": 0.1, "due": date(2030, 1, 1), "fee": Decimal("1.50"), "on": 0, "memo": "x"}
    table = Table(**before, seen=None, points=[0.5], same=1.5)
    with table.edit(row.agent("sales")) as customer:
        assert repr(dict(customer)) == repr(dict(table))
        customer.update(score=2, due="2030-02-02", fee=2.25, on=True, memo=None)
        customer.update(seen=date(2030, 3, 3), points=[0.5, 1.5])
    saved = {"due": date(2030, 2, 2), "fee": Decimal("2.25"), "memo": None, "on": 1}
    saved |= {"points": [0.5, 1.5], "score": 2.0, "seen": date(2030, 3, 3)}
    assert repr(table.saves) == repr([saved])


def test_what_a_trigger_makes_of_a_save_is_not_a_persons(row):
    table, sales = Table(price=1.0, stamp=0), row.agent("sales")

    def save(changes):
        table.update(price=round(changes["price"], 1), stamp=table["stamp"] + 1)

    for price in (1.26, 2.44):
        with table.edit(sales, save=save) as customer:
            customer["price"] = price
    assert table == {"price": 2.4, "stamp": 2}
    assert sales.get(ID).values == {"price": Decimal("2.4"), "stamp": 2}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("landed", [False, True])
@pytest.mark.parametrize("error", [OSError, Killed])
def test_a_failed_save_is_mended_once_and_is_not_a_persons(row, error, landed):
    table, sales = Table(phone="1", visits=1, notes=["a"]), row.agent("sales")

    def save(changes):
        table.update(changes if landed else {})
        raise error

    with pytest.raises(error), table.edit(sales, save=save) as customer:
        customer.update(phone="2", visits=2, notes=["a", "b"])
    table["notes"] = [*table["notes"], "by hand"]
    with table.edit(sales):
        pass
    assert (table["phone"], table["visits"]) == ("2", 2)
    assert sorted(table["notes"]) == ["a", "b", "by hand"]
    table.change(sales, phone="3")
    assert table["phone"] == "3"


def test_a_conditional_save_closes_the_last_gap(row):
    table, by_hand = Table(phone="1", visits=1), [{"phone": "9", "visits": 5}]

    def save(changes):
        if by_hand:
            table.update(by_hand.pop())
            return False
        return table.save(changes)

    sales = row.agent("sales")
    with pytest.raises(rightofway.Lost) as lost, table.edit(sales, save=save) as customer:
        customer.update(phone="2", visits=2)
    assert table == {"phone": "9", "visits": 6}
    assert (lost.value.decision.status, lost.value.decision.rule) == ("partial", "outside_change")
    assert sales.get(ID).shadow["phone"][0]["value"] == "2"


def test_a_load_cannot_replace_a_record_that_has_its_own_values(row):
    row.agent("audit").update(ID, {"blocked": True}, base=0)
    table = Table(blocked=False)
    with pytest.raises(rightofway.Denied):
        table.change(row.agent("sales"))
    assert row.person("dana").sync(ID, load=table.load, save=table.save).values == table


def test_async_saves_never_interleave(row):
    table, inside = Table(visits=0), []

    async def load():
        return table.load()

    async def save(changes):
        inside.append(1)
        await asyncio.sleep(0.01)
        assert len(inside) == 1
        table.save(changes)
        inside.pop()

    async def visit(name):
        async with row.agent(name).edit(ID, load=load, save=save) as customer:
            customer["visits"] += 1

    async def main():
        await asyncio.gather(*(visit(f"sales-{n}") for n in range(6)))

    asyncio.run(main())
    assert table.saves == [{"visits": n} for n in range(1, 7)]
    with pytest.raises(ValueError, match="async with"), table.edit(row.agent("sales"), load=load):
        pass


def test_a_slow_save_keeps_its_turn(row, monkeypatch):
    monkeypatch.setattr(rows, "_RENEW_SECONDS", 0.01)
    table, renewals = Table(visits=0), set()

    def save(changes):
        while len(renewals) < 3:
            with row.engine.store.reading() as reader:
                renewals.add(reader.row("SELECT renewed FROM record_rows")[0])
            time.sleep(0.01)
        table.save(changes)

    with table.edit(row.agent("sales"), save=save) as customer:
        customer["visits"] = 1
    assert table == {"visits": 1}


WORKER = """
import os, sqlite3, sys, rightofway
db = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=60)
name, loaded = sys.argv[2], {}

def load():
    loaded["visits"] = db.execute("SELECT visits FROM customers").fetchone()[0]
    return dict(loaded)

def save(changes):
    if name == "sales-killed":
        os._exit(9)
    sql = "UPDATE customers SET visits = ? WHERE visits = ?"
    return db.execute(sql, (changes["visits"], loaded["visits"])).rowcount == 1

agent = rightofway.open().agent(name)
for _ in range(10):
    with agent.edit("customer:1", load=load, save=save) as customer:
        customer["visits"] += 1
"""


def test_racing_and_killed_processes_lose_no_visit(write_policy, tmp_path):
    path = tmp_path / "crm.db"
    env = {**os.environ, "RIGHTOFWAY_POLICY": str(write_policy(POLICY))}

    def start(name):
        return subprocess.Popen([sys.executable, "-c", WORKER, path, name], env=env, cwd=tmp_path)

    with closing(sqlite3.connect(path, isolation_level=None, timeout=60)) as db:
        db.executescript("CREATE TABLE customers (visits); INSERT INTO customers VALUES (0)")
        assert start("sales-killed").wait() == 9
        workers = [start(f"sales-{n}") for n in range(3)]
        while db.execute("SELECT visits FROM customers").fetchone() == (0,):
            assert any(worker.poll() is None for worker in workers)
            time.sleep(0.01)
        for _ in range(20):
            db.execute("UPDATE customers SET visits = visits + 100")
            time.sleep(0.01)
        assert [worker.wait() for worker in workers] == [0, 0, 0]
        assert db.execute("SELECT visits FROM customers").fetchone() == (2031,)


def test_an_edit_waits_for_approval_out_of_turn_and_then_saves(row):
    table, dana = Table(limit=1, phone="1"), row.person("dana")

    def approve():
        while not (reviews := dana.inbox().reviews):
            time.sleep(0.01)
        table.change(row.agent("audit"), phone="2")
        dana.approve(reviews[0].requests[0].id, review=reviews[0].id)

    reviewer = threading.Thread(target=approve, daemon=True)
    reviewer.start()
    with table.edit(row.agent("sales"), wait="60s") as customer:
        customer["limit"] = 2
    reviewer.join()
    assert table.saves == [{"phone": "2"}, {"limit": 2}]


@pytest.mark.parametrize("lost_reply", range(5))
def test_over_http_a_lost_reply_changes_nothing(row, lost_reply):
    table, calls = Table(visits=0.5, due=date(2030, 1, 1)), []
    with Served(row) as served, Relay(served.url) as relay:

        def at_step(function):
            def step(*args):
                calls.append(function)
                if len(calls) == lost_reply:
                    relay.lose_a_reply()
                return function(*args)

            return step

        with rightofway.connect(relay.url, token=row.tokens.create(agent="sales")) as sales:
            with sales.edit(ID, load=at_step(table.load), save=at_step(table.save)) as customer:
                customer.update(visits=1.5, due=date(2030, 2, 2))
                table["visits"] = 10.0
            assert not relay.losses
    assert repr(table.saves) == repr([{"due": date(2030, 2, 2), "visits": 11.0}])
    with row.engine.store.reading() as reader:
        assert "2030-02-02" not in str(reader.rows("SELECT body FROM receipts"))


def test_erasing_forgets_the_row(row):
    table = Table(phone="555-0100")
    table.change(row.agent("sales"), phone="555-0199")
    assert row.person("dana").submit({"op": "erase", "resource": ID}).status == "ok"
    with row.engine.store.reading() as reader:
        kept = reader.rows("SELECT seen FROM record_rows") + reader.rows("SELECT body FROM log")
    assert "555-01" not in str(kept)
    table.change(row.agent("sales"), phone="1")
    assert table == {"phone": "1"}


@pytest.mark.parametrize("value", [False, None])
def test_a_ranked_value_stands_until_a_review(row, value):
    audit, sales = row.agent("audit"), row.agent("sales")
    audit.update(ID, {"blocked": True}, base=0)
    assert sales.update(ID, {"blocked": False}, base=0).status == "lost"
    waiting = sales.update(ID, {"blocked": value}, base=1)
    assert (waiting.status, waiting.rule) == ("pending", "ranked")
    assert waiting.values == {"blocked": True}
    assert (
        row.person("dana").approve(waiting.id, review=waiting.review.id).values.get("blocked")
        is value
    )
    assert audit.update(ID, {"blocked": True}, base=2).status == "done"
    assert audit.update(ID, {"blocked": False}, base=3).status == "done"


def test_merge_honours_an_updates_own_base_and_nulls(write_policy):
    rules = rightofway.load_policy(write_policy(POLICY))
    now = {"visits": 5, "phone": "2", "fax": None, "memo": "x", "name": "A"}
    old = {**now, "visits": 1, "phone": "1"}
    updates = [
        {"agent": "sales", "base": old, "set": {**old, "visits": 2, "memo": None, "name": "B"}},
        {"agent": "audit", "base": old, "set": {"phone": "3"}},
        {"agent": "sales-2", "base": 2, "set": {"name": "C"}},
    ]
    merged = rules.merge("customer", now, updates)
    assert merged.values == {"visits": 6, "phone": "2", "fax": None, "memo": None, "name": "C"}
    assert [each.rule for each in merged.decisions] == ["sum", "stale_base", "unopposed"]
    with pytest.raises(ValueError, match=r"Update 1: `base` is .?9"):
        rules.merge("customer", now, [updates[0], {**updates[2], "base": 9}])
