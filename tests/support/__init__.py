"""What tests share."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests" / "cases"
POLICIES = CASES / "policies"
COMMAND = [sys.executable, "-m", "rightofway"]


def run_cli(*args, cwd=None, input="", env=None):
    """The real command, in a process of its own."""
    return subprocess.run(
        [*COMMAND, *map(str, args)],
        cwd=cwd,
        input=input,
        env=env,
        capture_output=True,
        text=True,
        timeout=120,
    )


def outcome(decision):
    return decision.status, decision.rule
