"""Rows that refuse a value, match no condition, or are deleted."""

import sqlite3
from contextlib import closing

import pytest

import rightofway
from rightofway.store import open_store, transfer

POLICY = """
policy_version: 1
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records:
    customer: {visits: sum, "*": ladder}
"""


class Customers:
    def __init__(self, db, agent):
        self.db, self.agent = db, agent
        db.row_factory = sqlite3.Row
        db.execute("CREATE TABLE customers (phone CHECK (phone != 'bad'), visits)")
        db.execute("INSERT INTO customers VALUES ('1', 5)")

    def load(self):
        return self.db.execute("SELECT * FROM customers").fetchone()

    def save(self, changes):
        if self.load() is None:
            self.db.execute("INSERT INTO customers DEFAULT VALUES")
        columns = ", ".join(f"{name} = :{name}" for name in changes)
        return self.db.execute(f"UPDATE customers SET {columns}", changes).rowcount

    def edit(self, save=None):
        return self.agent.edit("customer:1", load=self.load, save=save or self.save)

    def change(self, **values):
        with self.edit() as customer:
            customer.update(values)


@pytest.fixture
def table(simulate):
    with closing(sqlite3.connect(":memory:")) as db:
        yield Customers(db, simulate(POLICY).agent("bot"))


@pytest.mark.parametrize("field, value, back", [("phone", "bad", "1"), ("phnoe", "2", None)])
def test_a_value_that_the_table_refuses_holds_up_no_other(table, caplog, field, value, back):
    with pytest.raises(sqlite3.Error, match="set it back"):
        table.change(**{field: value})
    table.change(visits=6)
    assert tuple(table.load()) == ("1", 6) and field in caplog.text
    assert table.agent.get("customer:1").values[field] == value

    caplog.clear()
    table.change(**{field: back}, visits=7)
    assert tuple(table.load()) == ("1", 7) and not caplog.text


def test_a_trigger_that_tidies_an_unreported_save_is_no_person(table):
    def save(changes):
        table.save({"phone": changes["phone"].strip().upper()})
        raise ConnectionError

    with pytest.raises(ConnectionError), table.edit(save) as customer:
        customer["phone"] = " ext 1"
    table.change(phone="2")
    assert table.load()["phone"] == "2"


def test_a_count_of_no_rows_is_a_failed_condition(table):
    def save(changes):
        if table.load()["visits"] != 5:
            return table.save(changes)
        table.db.execute("UPDATE customers SET visits = 10")
        return 0

    with table.edit(save) as customer:
        customer["visits"] += 1
    assert table.load()["visits"] == 11


def test_a_sum_starts_again_after_its_row_is_deleted(table):
    table.change(visits=6)
    table.db.execute("DELETE FROM customers")
    table.change(visits=1)
    assert table.load()["visits"] == 1


def test_a_deleted_row_that_comes_back_meanwhile_is_left_alone(table):
    table.change(visits=6)
    table.db.execute("DELETE FROM customers")
    with pytest.raises(rightofway.Lost, match="Make the edit again"), table.edit() as customer:
        customer["visits"] = 1
        table.db.execute("INSERT INTO customers VALUES ('2', 20)")
    assert tuple(table.load()) == ("2", 20)


def test_an_unsaved_value_moves_with_the_store_and_goes_with_an_erasure(
    write_policy, store, tmp_path
):
    def fail(changes):
        raise ConnectionError

    policy, source = write_policy(POLICY), tmp_path / "old.db"
    open_store(str(source)).close()
    with closing(sqlite3.connect(":memory:")) as db:
        with rightofway.open(policy, store=source) as old, closing(open_store(store)) as target:
            table = Customers(db, old.agent("bot"))
            with pytest.raises(ConnectionError), table.edit(fail) as customer:
                customer.update(visits=6, phone="555-0100")
            transfer.move(old.engine.store, target)
        with rightofway.open(policy, store=store) as new:
            table.agent = new.agent("bot")
            table.change(visits=7)
            assert tuple(table.load()) == ("555-0100", 7)
            erased = new.submit({"op": "erase", "person": "ann", "resource": "customer:1"})
            assert erased.status == "ok"
            with new.engine.store.reading() as reader:
                for each in transfer.tables():
                    assert "555-0100" not in repr(reader.rows(f"SELECT * FROM {each.name}"))
            table.change(visits=8)
            assert tuple(table.load()) == ("555-0100", 8)
