#!/usr/bin/env python3
"""Sets up `.venv` in this folder, then runs one task in it.

usage: python3 dev.py demo | test [PYTEST ARGS] | lint | docs | bench [NAME...]
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")

# Task -> the extra that it needs, and its commands. Arguments go to the last one.
TASKS = {
    "demo": ("", [["rightofway", "demo"]]),
    "test": ("[test]", [["pytest", "-n", "auto"]]),
    "lint": (
        "[test,lint]",
        [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]],
    ),
    "docs": ("", [["python", "scripts/api_reference.py"]]),
    "bench": ("[benchmarks]", [["python", "benchmarks/run.py"]]),
}


def run(program, *args):
    status = subprocess.call([str(BIN / program), *args], cwd=ROOT)
    if status:
        sys.exit(status)


def install(extra):
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = VENV / f"installed-{hashlib.sha256(wanted + extra.encode()).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing rightofway{extra} into .venv ...", flush=True)
    if not BIN.exists():
        venv.create(VENV, with_pip=True)
    run("python", "-m", "pip", "install", "-q", "-c", "constraints.txt", "-e", f".{extra}")
    stamp.touch()


def main():
    if sys.version_info < (3, 11):  # noqa: UP036 - this script runs before anything is installed
        sys.exit("rightofway needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extra, commands = TASKS[sys.argv[1]]
    install(extra)
    for command in commands[:-1]:
        run(*command)
    run(*commands[-1], *sys.argv[2:])


if __name__ == "__main__":
    main()
