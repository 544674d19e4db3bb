from __future__ import annotations

import getpass
from datetime import date

import click

from rightofway.cli import options, output
from rightofway.policy import editing


@click.group("policy")
@options.places
def command() -> None:
    """Change the policy's version."""


@command.command()
@click.argument("file", metavar="[POLICY]", required=False)
@click.option("--reason", required=True, help="What changed, and why.")
@click.option(
    "--approved-by",
    "--person",
    metavar="NAME",
    envvar="RIGHTOFWAY_PERSON",
    help="Who approved the change. Default: $RIGHTOFWAY_PERSON, or your login.",
)
@options.places
@options.as_json
def bump(file: str | None, reason: str, approved_by: str | None, as_json: bool) -> None:
    """Raise policy_version by one, and record who approved the change.

    A store adopts the new version the next time that it is opened.
    """
    path = options.policy_path(file)
    approver, today = approved_by or getpass.getuser(), date.today().isoformat()
    change = editing.bump(path, date=today, approved_by=approver, reason=reason)
    if as_json:
        output.json_line({"file": path, "policy_version": change.version, "change": change})
    else:
        output.say(f"{path} is now version {change.version}, approved by {approver}.")
