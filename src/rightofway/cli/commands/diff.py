from __future__ import annotations

import sys

import click

from rightofway.api import stores
from rightofway.cli import options, output, progress
from rightofway.policy import hazards
from rightofway.values.text import counted, listing
from rightofway.workbench import diff
from rightofway.workbench.examples import conflicts


@click.command("diff")
@click.argument("old")
@click.argument("new", required=False)
@click.option("--strict", is_flag=True, help="Fail if the meaning changed.")
@options.places
@options.as_json
def command(old: str, new: str | None, strict: bool, as_json: bool) -> None:
    """Show what changed in meaning between two policies, with conflicts that end differently.

    NEW defaults to the policy in use. Comments and layout do not count. No store is touched.
    """
    paths = (options.policy_path(file) for file in (old, new))
    store = options.given("store")
    # The edit may be the one that mends a hazard.
    before, after = (
        stores.load_held_policy(path, store, tolerated=hazards.EVERY) for path in paths
    )
    with progress.bar("Trying requests") as advance:
        found = diff.compare(before, after, advance)
    if as_json:
        output.json_line(found)
    elif not found.changes:
        output.say("The two policies mean the same.", colour="green")
    else:
        _show(found)
    sys.exit(strict and bool(found.changes))


def _show(found: diff.PolicyDiff) -> None:
    versions = f"From version {found.old_version} to {found.new_version}"
    output.say(f"{versions}, {counted(len(found.changes), 'setting')} changed:", bold=True)
    rows = (
        (each.setting, *("(not set)" if side is None else side for side in (each.old, each.new)))
        for each in found.changes
    )
    output.table(("Setting", "Old", "New"), rows, indent=2)
    for each in found.crossings:
        way = "rises above" if each.rises else "falls below"
        where = f"for {listing(each.slots)}: trust" if each.slots else "in no slot yet: authority"
        output.say()
        output.say(
            f"{each.writer} {way} the first-party line {where} was {each.old}, and is {each.new}.",
            colour="yellow",
        )
    for example in found.examples:
        output.say()
        what = "The winner changes" if example.winner_changes else "What it waits for changes"
        output.say(f"{what} when:", bold=True)
        output.say(f"  A: {conflicts.request(example.a)}")
        output.say(f"  B: {conflicts.request(example.b)}")
        output.say(f"  Old: {conflicts.outcome(example.old)}")
        output.say(f"  New: {conflicts.outcome(example.new)}")
    if not any(example.winner_changes for example in found.examples):
        output.say()
        output.say("No example changes its winner. `rightofway replay` tries the logged conflicts.")
    if found.needs_bump:
        output.warn("The version did not go up, so run `rightofway policy bump` before using it.")
