"""Commands for the uncommitted work of coding agents."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from rightofway.cli import options, output
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.integrations.hooks import overlaps, work
from rightofway.integrations.hooks.refusals import Blocked
from rightofway.integrations.hooks.work import Work
from rightofway.values.text import counted, listing
from rightofway.values.times import SECOND, parse_duration

HELP = HelpSection.STATE, 25
_FILES_SHOWN = 20
_POLL_SECONDS = 1


@contextmanager
def _opened() -> Iterator[Work]:
    try:
        with work.opened() as opened:
            yield opened
    except Blocked as refusal:
        output.fail([str(refusal)], 1)


@click.group("work", invoke_without_command=True)
@run_by(Who.ANYONE)
@options.as_json
@click.pass_context
def group(ctx: click.Context, as_json: bool) -> None:
    """Show which coding agent holds which uncommitted files, and restore or hand them over."""
    if ctx.invoked_subcommand is not None:
        return
    with _opened() as opened:
        holders = opened.holders()
    if as_json:
        output.json_line({"holders": holders})
        return
    if not holders:
        output.say("No coding agent is active here.")
    for holder in holders:
        you = " (you)" * holder["is_caller"]
        place = f", in {holder['worktree']}" * (holder["worktree"] not in (None, opened.worktree))
        output.say(f"{holder['name']}{you}: last active {holder['ago']}{place}", bold=True)
        if holder["task"]:
            output.say(f"  task       {holder['task']}")
        for file in holder["files"][:_FILES_SHOWN]:
            output.say(
                f"  {'editing' if file['in_turn'] else 'holds':11}{opened.shown(file['path'])}"
            )
        if more := holder["files"][_FILES_SHOWN:]:
            output.say(f"  and {counted(len(more), 'more file')}, which --json lists")
        for path in holder["waits_for"]:
            output.say(f"  waits for  {opened.shown(path)}")


@group.command()
@run_by(Who.ANYONE)
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--list", "only_list", is_flag=True, help="List every kept version of each PATH.")
@click.option(
    "--version",
    "number",
    type=click.IntRange(1, 2**62),
    metavar="NUMBER",
    help="A version from the list.",
)
@options.as_json
def restore(paths: tuple[str, ...], only_list: bool, number: int | None, as_json: bool) -> None:
    """Bring back a file as it was before a command took work from it.

    If no command has, the file's latest change is undone. Restoring again undoes the restore. For
    a folder, all that the latest such command took there comes back. With no PATH, this lists what
    can be restored.
    """
    if number is not None and len(paths) != 1:
        raise click.UsageError("--version needs one PATH.")
    with _opened() as opened:
        files = list(dict.fromkeys(map(opened.resolve, paths)))
        if only_list or not files:
            found = [each for file in files for each in opened.versions(file)]
            found = found if files else opened.versions()
            _list_versions(opened, found, as_json)
            return
        # Every path is checked before any file is written.
        changes = {each.path: each for file in files for each in opened.find_versions(file, number)}
        restored = [opened.restore(change) for change in changes.values()]
    if as_json:
        output.json_line({"restored": restored})
        return
    for each in restored:
        name, before = opened.shown(each["path"]), f"before {_cause(each)}, {each['ago']}"
        if not each["changed"]:
            output.say(f"{name} is already as it was {before}. --list shows other versions.")
        else:
            state = "is back as it was" if each["existed"] else "is deleted, as it was"
            output.say(f"{name} {state} {before}. Restore it again to undo this.")


def _cause(version: dict[str, Any]) -> str:
    return str(version["cause"]).rstrip(",") + (f" by {version['by']}" if version["by"] else "")


def _list_versions(opened: Work, found: list[dict[str, Any]], as_json: bool) -> None:
    unkept = opened.unkept()
    if as_json:
        output.json_line({"versions": found, "not_kept": unkept})
        return
    if found:
        output.table(
            ("Version", "File", "Replaced", "By"),
            [
                (
                    each["version"] if each["is_kept"] else "not kept",
                    opened.shown(each["path"]),
                    each["ago"],
                    _cause(each),
                )
                for each in found
            ],
        )
    else:
        output.say("There is nothing to restore.")
    for path in unkept:
        output.say(f"No copy is kept of {opened.shown(path)}: it is too large, or not readable.")


@group.command()
@run_by(Who.ANYONE)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--to", "name", metavar="NAME", required=True, help="A name from `rightofway work`.")
@options.as_json
def give(paths: tuple[str, ...], name: str, as_json: bool) -> None:
    """Hand files or folders over to another conversation, with the uncommitted work in them."""
    with _opened() as opened:
        given = opened.give([*map(opened.resolve, paths)], name)
    if as_json:
        output.json_line({"given": given, "to": name})
    else:
        output.say(f"{name} now holds {listing(map(opened.shown, given))}.")


@group.command()
@run_by(Who.ANYONE)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.as_json
def release(paths: tuple[str, ...], as_json: bool) -> None:
    """End the ownership of files or folders, and leave their content as it is.

    A person ends anyone's, and an agent only its own.
    """
    with _opened() as opened:
        freed = opened.release([*map(opened.resolve, paths)])
    if as_json:
        output.json_line({"released": freed})
    else:
        output.say(f"Released {counted(len(freed), 'file')}.")


@group.command()
@run_by(Who.ANYONE)
@click.argument("path")
@click.option("--clean", is_flag=True, help="Wait until it is committed, clean or handed over.")
@click.option(
    "--timeout", default="100s", show_default=True, metavar="DURATION", help="When to give up."
)
@options.as_json
def wait(path: str, clean: bool, timeout: str, as_json: bool) -> None:
    """Wait until nobody else is editing a file. The exit status is 1 if someone still is."""
    deadline = time.monotonic() + parse_duration(timeout) / SECOND
    while True:
        with _opened() as opened:
            names = [
                each.name for each in opened.obstacles(opened.resolve(path), until_clean=clean)
            ]
        if not names or time.monotonic() >= deadline:
            break
        time.sleep(_POLL_SECONDS)
    if as_json:
        output.json_line({"free": not names, "holders": names})
    else:
        output.say(f"{path} is still held by {listing(names)}." if names else f"{path} is free.")
    if names:
        raise click.exceptions.Exit(1)


@group.command()
@run_by(Who.ANYONE)
@options.as_json
def conflicts(as_json: bool) -> None:
    """List the lines that two worktrees have both changed, where git could not merge them."""
    found = overlaps.everywhere(".")
    if as_json:
        listed = [
            {
                "file": each.name,
                "lines": each.lines,
                "ours": each.ours._asdict(),
                "theirs": each.theirs._asdict(),
            }
            for each in found
        ]
        output.json_line({"conflicts": listed})
    elif found:
        rows = [(each.place, str(each.ours), str(each.theirs)) for each in found]
        output.table(("Lines", "In", "Also changed in"), rows)
    else:
        output.say("Git can merge what the worktrees have changed.")
