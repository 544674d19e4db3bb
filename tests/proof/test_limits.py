import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory.")
def test_each_limit_admits_its_value_and_refuses_more_within_the_caps():
    command = [sys.executable, "-m", "proof", "limits", "--quick"]
    ran = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
