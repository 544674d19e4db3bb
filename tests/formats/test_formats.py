"""A store written by a release opens, whole, in every later one."""

import json
import sqlite3
from contextlib import closing

import pytest

from rightofway.audit import chain
from rightofway.engine import activation
from rightofway.engine.simulation import Simulation
from rightofway.store.sqlite import SqliteStore
from rightofway.values.json_values import decode
from rightofway.workbench.cases import matches
from support import workload
from support.released import RELEASED, kept, put_back, without_wording


def tables(path):
    with closing(sqlite3.connect(path)) as db:
        rows = db.execute("SELECT name, sql FROM sqlite_master").fetchall()
    return {name: (sql or "").split() for name, sql in rows}


def test_a_store_of_many_policy_versions_gives_the_same_answers_and_goes_on(tmp_path):
    path, record = tmp_path / "old.db", json.loads(kept("format-1.json"))
    path.write_bytes(kept("format-1.db"))
    store = SqliteStore(path)
    with Simulation(activation.current(store).policy, store, record["now"]) as simulation:
        for question, answer in zip(record["asked"], record["answers"], strict=True):
            assert matches(without_wording(decode(answer)), simulation.submit(question).to_dict())
        before = chain.verify(store)
        workload.Workload(simulation, seed=2, versions=False).run(100)
        after = chain.verify(store)
    assert before.ok and after.ok and after.entries > before.entries


@pytest.mark.parametrize("number", RELEASED)
def test_an_old_store_once_migrated_has_the_tables_of_a_new_one(number, tmp_path):
    """This fails if a released migration is edited. Add a new one instead."""
    put_back(number, str(tmp_path / "old.db"))
    for path in (tmp_path / "old.db", tmp_path / "new.db"):
        SqliteStore(path).close()
    assert tables(tmp_path / "old.db") == tables(tmp_path / "new.db")
