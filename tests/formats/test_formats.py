"""A store written by a release opens, whole, in every later one."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rightofway.audit import chain
from rightofway.engine import activation
from rightofway.engine.simulation import Simulation
from rightofway.store.sqlite import SqliteStore
from rightofway.values.json_values import decode
from rightofway.workbench.cases import matches
from support import workload

RELEASED = [1]
# With `result`, which the questions ask for as a person who is not its author.
WORDING = ("result", "message", "next", "question", "note", "then", "text", "options")


def kept(number, suffix):
    return gzip.decompress(Path(__file__).with_name(f"format-{number}.{suffix}.gz").read_bytes())


def without_wording(value):
    if isinstance(value, dict):
        return {key: without_wording(item) for key, item in value.items() if key not in WORDING}
    return list(map(without_wording, value)) if isinstance(value, list) else value


def tables(path):
    with closing(sqlite3.connect(path)) as db:
        rows = db.execute("SELECT name, sql FROM sqlite_master").fetchall()
    return {name: (sql or "").split() for name, sql in rows}


@pytest.fixture(params=RELEASED)
def old(request, tmp_path):
    path = tmp_path / "old.db"
    path.write_bytes(kept(request.param, "db"))
    return path, json.loads(kept(request.param, "json"))


def test_an_old_store_gives_the_same_answers_and_goes_on(old):
    path, record = old
    store = SqliteStore(path)
    with Simulation(activation.current(store).policy, store, record["now"]) as simulation:
        for question, answer in zip(record["asked"], record["answers"], strict=True):
            assert matches(without_wording(decode(answer)), simulation.submit(question).to_dict())
        before = chain.verify(store)
        workload.Workload(simulation, seed=2, versions=False).run(100)
        after = chain.verify(store)
    assert before.ok and after.ok and after.entries > before.entries


def test_an_old_store_once_migrated_has_the_tables_of_a_new_one(old, tmp_path):
    """This fails if a released migration is edited. Add a new one instead."""
    for path in (old[0], tmp_path / "new.db"):
        SqliteStore(path).close()
    assert tables(old[0]) == tables(tmp_path / "new.db")
