"""The command that removes personal data."""

from __future__ import annotations

import sys

import click

from rightofway.cli import options, output
from rightofway.cli.registry import HelpSection, Who, run_by

HELP = HelpSection.AFTER, 40


@click.command("erase")
@run_by(Who.PERSON)
@click.argument("named", metavar="[RESOURCE]", required=False)
@click.option("--resource", metavar="KIND:NAME", help="The same as RESOURCE.")
@click.option("--subject", metavar="NAME", help="A subject of memory.")
@click.option("--reason", help="Why. It stays in the log, so put no personal data in it.")
@click.option("--dry-run", is_flag=True, help="Say how much would go, and erase nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@options.caller
@options.as_json
def erase(
    named: str | None,
    resource: str | None,
    subject: str | None,
    reason: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Remove a resource's or a subject's values everywhere, for good. For admins."""
    if [named, resource, subject].count(None) != 2:
        raise click.UsageError("Name one thing to erase: a resource, or --subject NAME.")
    request = {"op": "erase", "resource": named or resource, "subject": subject, "reason": reason}
    handle = options.open_handle()
    if not (yes or dry_run):
        if as_json or not sys.stdin.isatty():
            raise click.UsageError("This cannot be undone. Try --dry-run, then add --yes.")
        trial = output.require(handle.submit({**request, "dry_run": True}), as_json=False)
        output.say(trial.message)
        click.confirm("This cannot be undone. Erase them?", abort=True)
    output.conclude(handle.submit({**request, "dry_run": dry_run}), as_json=as_json)
