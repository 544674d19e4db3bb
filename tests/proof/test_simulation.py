"""A short run of the simulator. `python -m proof simulate` is the long one."""

import subprocess
import sys
from collections import Counter

import pytest

from proof import crashes
from proof.simulator import RunFailedError, simulate
from rightofway.protocol.decoder import OPS
from rightofway.store import open_store
from rightofway.store.sqlite import SqliteStore
from support import ROOT

# The checker's rules that judge only rare events, each of which must come up.
JUDGED = [
    *("amendments", "at_once", "capped_by", "count limits", "gates covered", "instalments"),
    *("lowered payments", "observed acts", "only_after", "partial reversals", "recorded payments"),
    *("rejections of all", "sums without approval", "twins approved"),
    *("beliefs with a ttl", "bookings displaced", "imported events", "meetings", "ranked fields"),
    *("acts observed alone", "deposits reversed", "imports in parts"),
]


def test_promises_hold_through_every_request_and_every_crash():
    wanted = [
        # The coding sessions send `work`, and the row sessions `sync`.
        *(f"op: {op}" for op in OPS if op not in ("work", "sync")),
        *(f"crash: {step}" for step in (*crashes.STEPS, "before commit", "after commit")),
        *("clock back", "clock forward", "policies refused", "repeated", "replies lost"),
        *(f"checked: {rule}" for rule in JUDGED),
        *("clock leaps", "entries archived", "entries unarchived"),
    ]
    counts = Counter()
    for seed in range(12):
        counts += simulate(seed, SqliteStore(None))
        if seed >= 2 and all(counts[name] for name in wanted):
            break
    assert [name for name in wanted if not counts[name]] == []


def test_promises_hold_on_each_back_end(store):
    assert simulate(100, open_store(store), moves=300)["effects"] > 0


def test_a_seed_gives_the_same_run():
    first, second = (simulate(7, SqliteStore(None), moves=200) for _ in range(2))
    assert first == second


def test_a_failure_names_its_seed(monkeypatch):
    monkeypatch.setattr("rightofway.store.log.FORMAT", 2)
    with pytest.raises(RunFailedError, match=r"(?s)the chain is broken.*--seed 41"):
        simulate(41, SqliteStore(None), moves=5)


def test_the_checker_imports_nothing_that_it_checks():
    script = "import sys, proof.checker; sys.exit('rightofway' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests").returncode == 0
