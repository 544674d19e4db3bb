"""A forked child leaves its parent's connections alone."""

import subprocess
import sys

SCRIPT = """
import gc, os, sys
from rightofway.store import open_store

store = open_store(sys.argv[1])
with store.reading() as reader:
    session = reader.row("SELECT pg_backend_pid()")
if os.fork() == 0:
    with store.reading() as reader:
        assert reader.row("SELECT pg_backend_pid()") != session
    gc.collect()
    sys.exit()
assert os.wait()[1] == 0
with store.reading() as reader:
    assert reader.row("SELECT pg_backend_pid()") == session
"""


def test_a_child_that_exits_normally_leaves_the_parents_session_open(store):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", SCRIPT, store]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
