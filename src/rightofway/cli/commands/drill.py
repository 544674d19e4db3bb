from __future__ import annotations

import sys

import click

from rightofway.api import stores
from rightofway.cli import options, output, progress
from rightofway.workbench import drills

_COLOURS = {"passed": "green", "failed": "red", "not applicable": "yellow"}


@click.command("drill")
@click.argument("file", metavar="[POLICY]", required=False)
@click.option(
    "--only", multiple=True, type=click.Choice(list(drills.DRILLS)), help="Run just this drill."
)
@options.places
@options.as_json
def command(file: str | None, only: tuple[str, ...], as_json: bool) -> None:
    """Build failure tests from a policy, and run them with real processes.

    They run on scratch stores, whatever --store says, and notify nobody.
    """
    policy = stores.load_held_policy(options.policy_path(file), options.given("store"))
    names = [name for name in drills.DRILLS if name in only or not only]
    with progress.bar("Running drills", len(names)) as advance:
        results = drills.run(policy, names, advance)
    statuses: list[str] = [result.status for result in results]
    # A run in which nothing could be checked has shown nothing.
    ok = "passed" in statuses and "failed" not in statuses
    if as_json:
        output.json_line({"ok": ok, "policy_version": policy.version, "drills": results})
        sys.exit(not ok)
    for result in results:
        output.say(
            f"{result.drill} ({result.about}): {result.status}",
            colour=_COLOURS[result.status],
        )
        for line in result.checked:
            output.say(f"  - {line}")
        for line in result.skipped:
            output.say(f"  - Not checked: {line}", colour="yellow")
        if result.failure is not None:
            output.say(f"  - Failed: {result.failure}", colour="red")
    totals = ", ".join(f"{statuses.count(status)} {status}" for status in _COLOURS)
    output.say(f"{totals}.", colour="green" if ok else "red")
    sys.exit(not ok)
