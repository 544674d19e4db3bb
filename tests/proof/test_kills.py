import os
import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks its workers.")
def test_killed_workers_lose_nothing_and_start_nothing_twice(store):
    # In a process of its own, since this one has threads and must not fork.
    command = [sys.executable, "-m", "proof", "kill", "--kills", "20", "--store", store]
    ran = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr
    assert " 20  kills\n" in ran.stdout
