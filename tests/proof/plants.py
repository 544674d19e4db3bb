"""Real bugs, planted one at a time in a scratch copy, to show that the tests catch each."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from support import ROOT

SIMULATION = "proof/test_simulation.py::test_promises_hold_through_every_request_and_every_crash"


class Plant(NamedTuple):
    bug: str
    file: str
    right: str
    wrong: str
    caught_by: str = SIMULATION

    def applied_to(self, root):
        """The file's text with the bug in it."""
        text = (root / "src" / "rightofway" / self.file).read_text()
        assert text.count(self.right) == 1, f"{self.file} has changed: plant `{self.bug}` anew."
        return text.replace(self.right, self.wrong)


_LISTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
PLANTS = [Plant(**each) for each in _LISTED["plant"]]


def catch(plant):
    """What the first failing test said, or None if all passed."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in ("src", "tests"):
            shutil.copytree(ROOT / name, scratch / name)
        shutil.copy(ROOT / "pyproject.toml", scratch)
        (scratch / "src" / "rightofway" / plant.file).write_text(plant.applied_to(ROOT))
        ran = subprocess.run(
            [
                sys.executable,
                "-m",
                "pytest",
                "-x",
                "--tb=line",
                # One back end is enough, but `-k` also matches the name of a folder.
                *(() if plant.caught_by.startswith("postgres/") else ("-k", "not postgres")),
                f"tests/{plant.caught_by}",
            ],
            cwd=scratch,
            env={**os.environ, "PYTHONPATH": str(scratch / "src"), "COLUMNS": "220"},
            capture_output=True,
            text=True,
        )
    assert ran.returncode in (0, 1), ran.stdout + ran.stderr
    said = (
        line.partition(" - ")[2] for line in ran.stdout.splitlines() if line.startswith("FAILED")
    )
    return next(said, None)
