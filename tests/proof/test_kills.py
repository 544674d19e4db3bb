import os
import subprocess
import sys
from contextlib import closing

import pytest

from rightofway.store import open_store
from support import ROOT


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks its workers.")
def test_killed_workers_lose_nothing_and_start_nothing_twice(store):
    # In a process of its own, since this one has threads and must not fork.
    command = [sys.executable, "-m", "proof", "kill", "--kills", "20", "--store", store]
    ran = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr
    assert " 20  kills\n" in ran.stdout


def test_sqlite_syncs_each_commit(tmp_path):
    """No kill can show this, since the system's cache outlives a process."""
    full = 2
    with closing(open_store(tmp_path / "store.db")) as store, store.transaction() as tx:
        assert tx.row("PRAGMA synchronous") == (full,)
