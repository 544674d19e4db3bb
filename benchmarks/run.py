"""Runs the benchmarks, or those named, and prints each beside its peer. Exits 1 below a floor."""

import os
import platform
import sqlite3
import sys
from importlib import import_module
from pathlib import Path


def main(chosen: list[str]) -> int:
    files = sorted(Path(__file__).parent.glob("*.py"))
    names = [file.stem for file in files if "\ndef measure(" in file.read_text()]
    if unknown := set(chosen) - set(names):
        print(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(names)}.")
        return 2
    print(
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )
    missed = False
    for name in chosen or names:
        for found in import_module(name).measure():
            is_short = found.at_least is not None and found.ratio < found.at_least
            missed |= is_short
            targets = {"at least": found.at_least, "goal": found.goal}
            marks = ", ".join(f"{label} {value:.3g}" for label, value in targets.items() if value)
            print(f"\n{found.work}: {found.ours:,.0f}/s\n  {found.against}: {found.theirs:,.0f}/s")
            note = f" ({marks})" * bool(marks) + "  BELOW THE FLOOR" * is_short
            print(f"  ratio {found.ratio:.2f}{note}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
