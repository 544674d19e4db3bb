"""Runs the benchmarks, or those named, and exits with 1 on a regression from what is published."""

import argparse
import os
import platform
import sqlite3
import sys
import time
from importlib import import_module

import published

from harness import Ratio

# Each heading of the page, with the benchmarks that fill its table.
SECTIONS = {
    "Against peers": ("powertools", "guarded_call", "gated_call", "ladder", "decision"),
    "Under load and over time": (
        *("threads", "server", "fairness", "long_log", "claims", "records", "memory"),
    ),
    "Growth": ("growth",),
    "PostgreSQL": ("postgres", "distant_postgres"),
    "The coding-agent hook": ("hook",),
}
HEADINGS = {name: heading for heading, names in SECTIONS.items() for name in names}


def measure(name: str) -> list[Ratio]:
    print(f"\n{name}:", flush=True)
    started = time.monotonic()
    found = import_module(name).measure()
    print(*map(published.as_row, found), f"({time.monotonic() - started:.0f} s)", sep="\n")
    return found


def regressions(found: list[Ratio]) -> list[str]:
    figures = published.ratios()
    return [
        f"{each.work}, against {each.against}: {each.ratio:.2f}, not {figures[each.key]}"
        for each in found
        if each.key in figures and published.has_regressed(each, figures[each.key])
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(HEADINGS))
    parser.add_argument("--write", action="store_true", help="put the rows in docs/benchmarks.md")
    given = parser.parse_args()
    if unknown := set(given.names) - set(HEADINGS):
        parser.error(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(HEADINGS)}.")
    print(
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )
    slower = []
    for name in given.names or HEADINGS:
        found = measure(name)
        if given.write:
            published.write(HEADINGS[name], found)
        elif regressions(found):
            # A slow spell of the machine seldom hits the same row twice.
            suspects = {each.key for each in found if regressions([each])}
            slower += regressions([each for each in measure(name) if each.key in suspects])
        for each in found:
            if each.key not in published.ratios():
                print(f"Not published yet, so not checked: {each.work}")
    for line in slower:
        print(f"REGRESSION: {line}")
    return int(bool(slower))


if __name__ == "__main__":
    sys.exit(main())
