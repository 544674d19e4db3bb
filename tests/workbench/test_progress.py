import os
import subprocess
import sys

import pytest

SCRIPT = """
from rightofway.cli.terminal import progress_bar
with progress_bar("Adding [up]", 5) as advance:
    advance(5)
print(10)
"""


def test_a_pipe_gets_no_bar():
    ran = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("10\n", "")


def test_a_terminal_gets_the_bar_and_standard_output_does_not():
    ours, theirs = pytest.importorskip("pty").openpty()
    env = {**os.environ, "TERM": "xterm"}
    ran = subprocess.run(
        [sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, stderr=theirs, env=env
    )
    shown = os.read(ours, 100_000).decode()
    os.close(theirs)
    os.close(ours)
    assert ran.stdout == b"10\n"
    assert "Adding [up]" in shown
