"""What the commands for claims and bookings share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from rightofway.cli import options, output
from rightofway.cli.options import Command

if TYPE_CHECKING:
    from rightofway.protocol.decisions import Decision

# A person's commands are one holder, unless they name an instance.
_PERSONS_INSTANCE = "shell"


def _as_hooks_name_it(ctx: click.Context, parameter: click.Parameter, given: str | None) -> object:
    """Two names for one worktree would let two holders have one file."""
    if given is None or not os.path.isdir(given):
        return given
    from rightofway.integrations.hooks import places

    folder = places.real(given)
    root = places.worktree_of(folder)
    # A bare name may be any label, and only happen to be a folder's too.
    is_path = given.startswith(".") or os.sep in given or root == folder
    return str(root) if root and is_path else given


instance = click.option("--instance", metavar="NAME", help="Which running copy of the agent.")
worktree = click.option(
    "--worktree",
    metavar="FOLDER",
    callback=_as_hooks_name_it,
    help="The git worktree of the paths: its folder, or a name of your own.",
)
zone = click.option("--zone", metavar="NAME", help="The time zone of times with no UTC offset.")
reason = click.option("--reason", help="Why. Rivals are told, and it is logged.")
wait = click.option("--wait", metavar="DURATION", help="How long to wait for a turn or a review.")
_shared = click.option("--shared", is_flag=True, help="Let other shared claims in.")


def terms(default_ttl: str) -> Callable[[Command], Command]:
    """Adds the options of a claim."""
    ttl = click.option(
        "--ttl",
        metavar="DURATION",
        default=default_ttl,
        show_default=True,
        help="How long it lasts unless it is renewed.",
    )
    return lambda command: ttl(_shared(wait(reason(instance(worktree(command))))))


def lasting_instance(given: str | None) -> str:
    """For a claim that outlives the command, so that a later one can renew or release it."""
    if given is None and options.given("agent") is not None:
        raise click.UsageError("Add --instance NAME: a claim's holder is an agent and an instance.")
    return given or _PERSONS_INSTANCE


def pages(ask: Callable[[int | None], Decision], *, as_json: bool) -> Iterator[Decision]:
    """Every page of a listing. With `as_json` they are printed instead, one a line."""
    cursor = None
    while True:
        page = ask(cursor)
        if page.refused:
            output.conclude(page, as_json=as_json)
        if as_json:
            output.json_line(page)
        else:
            yield page
        if (cursor := page.cursor) is None:
            return


def warn_of_worktrees(answer: Decision) -> None:
    for other in answer.warnings or ():
        output.warn(f"{other.caller} holds {other.resource} too, in the worktree {other.worktree}.")
