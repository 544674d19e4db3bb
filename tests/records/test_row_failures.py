"""Rows that refuse a value, match no condition, or are deleted."""

import sqlite3
from contextlib import closing
from functools import partial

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


def refuse(changes):
    raise sqlite3.OperationalError("database is locked")


def test_a_save_gets_no_column_that_its_load_leaves_out(table):
    table.db.execute("UPDATE customers SET phone = NULL")
    with pytest.raises(sqlite3.Error), table.edit(refuse) as customer:
        customer["phone"] = "a guess"
    table.db.execute("UPDATE customers SET phone = 'typed'")

    def visits():
        return {"visits": table.load()["visits"]}

    with table.agent.edit("customer:1", load=visits, save=table.save) as customer:
        customer["visits"] += 1
    assert tuple(table.load()) == ("typed", 6)


def test_a_field_that_a_document_lacks_is_saved_by_the_next_edit(table):
    document = {"visits": 1}
    edit = partial(table.agent.edit, "customer:2", load=document.copy)
    with pytest.raises(sqlite3.Error), edit(save=refuse) as customer:
        customer["phone"] = "2"
    with edit(save=document.update) as customer:
        customer["visits"] += 1
    assert document == {"visits": 2, "phone": "2"}


@pytest.mark.parametrize("theirs", [1, 2])
def test_a_persons_increment_in_the_gap_counts_beside_an_equal_one(table, theirs):
    def save(changes):
        if table.load()["visits"] != 5:
            return table.save(changes)
        table.db.execute("UPDATE customers SET visits = visits + ?", (theirs,))
        return False

    with table.edit(save) as customer:
        customer["visits"] += 1
    assert table.load()["visits"] == 6 + theirs


def test_a_save_that_the_table_ignores_is_no_success(table):
    table.db.execute("CREATE TRIGGER t BEFORE UPDATE ON customers BEGIN SELECT RAISE(IGNORE); END")
    edit = table.edit(lambda changes: table.save(changes) or None)
    with pytest.raises(rightofway.Lost, match="did not take phone"), edit as customer:
        customer["phone"] = "2"
    assert table.agent.get("customer:1").shadow["phone"][0]["value"] == "2"


def test_a_save_to_a_row_that_has_gone_is_no_success(table):
    table.change(phone="2")
    table.db.execute("DELETE FROM customers")
    with pytest.raises(rightofway.Lost), table.edit(lambda changes: None) as customer:
        customer["visits"] = 1


def test_an_edit_from_before_an_erasure_brings_nothing_back(open_row):
    row = open_row(POLICY)
    bot = row.agent("bot")
    bot.update("customer:1", {"name": "Joan", "visits": 1}, base=0)
    read = bot.get("customer:1")
    row.person("dana").submit({"op": "erase", "resource": "customer:1"})
    stale = bot.update("customer:1", read.values | {"visits": 2}, base=read.revision)
    assert (stale.rule, bot.get("customer:1").values) == ("stale_base", {})
    with bot.edit("customer:1") as customer:
        customer["visits"] = 1
    assert bot.get("customer:1").values == {"visits": 1}
