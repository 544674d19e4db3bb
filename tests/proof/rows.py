"""One seeded session at a row of a real table, which agents edit and a person changes.

The session keeps its own count of the visits, and remembers the last note that the person typed.
"""

import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import rightofway
from proof.checker.history import require

_POLICY = """
policy_version: 1
scope: {people: {dana: admin}}
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge: {records: {customer: {visits: sum, note: ladder}}}
"""
_ROW = "customer:1"
FATES = ["well"] * 4 + ["raced", "fails before", "fails after", "dies before", "dies after"]
# No agent adds this much. An equal sum after a failed save cannot be told from that save.
_A_PERSONS_VISITS = 1000


class Killed(BaseException):
    """The process dies, and reports nothing more about its save."""


class Session:
    def __init__(self, seed, row, db):
        self.pick, self.row, self.db, self.counts = random.Random(seed), row, db, Counter()
        db.row_factory = sqlite3.Row
        db.execute("CREATE TABLE customers AS SELECT 0 AS visits, NULL AS note")
        self.visits, self.persons_note, self.is_in_doubt = 0, None, False
        self.loaded, self.columns, self.fate = {}, "*", "well"
        self.sync()

    def load(self):
        self.loaded = dict(self.db.execute(f"SELECT {self.columns} FROM customers").fetchone())
        return self.loaded

    def save(self, changes):
        require(changes.keys() <= self.loaded.keys(), "a column was saved unread", changes)
        fate, self.fate = self.fate, "well"
        self.counts[f"save: {fate}"] += 1
        if fate == "raced":
            self.change_by_hand()
        is_unchanged = dict(self.loaded) == self.load()
        if is_unchanged and not fate.endswith("before"):
            columns = ", ".join(f"{name} = :{name}" for name in changes)
            self.db.execute(f"UPDATE customers SET {columns}", changes)
        if fate.startswith("fails"):
            raise ConnectionError
        if fate.startswith("dies"):
            self.is_in_doubt = True
            raise Killed
        return is_unchanged

    def change_by_hand(self):
        if self.pick.random() < 0.6:
            self.visits += _A_PERSONS_VISITS
            self.db.execute("UPDATE customers SET visits = visits + ?", (_A_PERSONS_VISITS,))
        else:
            self.persons_note = f"by hand {self.pick.random()}"
            self.db.execute("UPDATE customers SET note = ?", (self.persons_note,))

    def edit(self):
        pick, agent = self.pick, self.row.agent(self.pick.choice(["help-1", "help-2"]))
        self.columns, self.fate = pick.choice(["*", "*", "visits"]), pick.choice(FATES)
        edit = agent.edit(_ROW, load=self.load, save=self.save)
        with suppress(rightofway.Refused, ConnectionError, Killed), edit as customer:
            self.is_in_doubt = False
            self.visits += (more := pick.randint(1, 9))
            customer["visits"] += more
            if self.columns == "*" and pick.random() < 0.3:
                customer["note"] = f"by an agent {pick.random()}"
            if pick.random() < 0.2:
                self.change_by_hand()

    def sync(self):
        self.columns, self.fate, self.is_in_doubt = "*", "well", False
        self.row.agent("help-1").sync(_ROW, load=self.load, save=self.save)

    def reject_all(self):
        dana = self.row.person("dana")
        while reviews := dana.inbox().reviews:
            dana.reject(reviews[0].requests[0].id, review=reviews[0].id)

    def check(self):
        self.reject_all()
        self.sync()
        record, found = self.row.person("dana").get(_ROW, limit=1000), self.load()
        require(found["visits"] == self.visits, "a visit is lost or doubled", found, self.visits)
        is_alike = all(record.values.get(name) == value for name, value in found.items())
        require(is_alike, "the row and the record differ", found, record.values)
        is_kept = self.persons_note in (None, found["note"])
        require(is_kept, "a person's note was overwritten unasked", found, self.persons_note)
        self.counts["checks"] += 1

    def play(self, moves):
        for _ in range(moves):
            move = self.pick.choices(["edit", "change_by_hand", "check"], [6, 2, 1])[0]
            # The docs say what a person's change does to a save whose end nobody saw.
            if not (move == "change_by_hand" and self.is_in_doubt):
                self.counts[f"move: {move}"] += 1
                getattr(self, move)()
        self.check()


def run(seed, moves=80):
    """Returns what happened, counted."""
    with TemporaryDirectory() as folder, closing(sqlite3.connect(":memory:")) as db:
        policy = Path(folder, "rightofway.yaml")
        policy.write_text(_POLICY)
        with rightofway.simulate(policy) as row:
            session = Session(seed, row, db)
            session.play(moves)
    return session.counts
