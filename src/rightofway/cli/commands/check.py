from __future__ import annotations

import sys

import click

from rightofway.cli import options, output
from rightofway.policy import loading
from rightofway.values.errors import PolicyError


@click.command("check")
@click.argument("file", metavar="[POLICY]", required=False)
@options.places
@options.as_json
def command(file: str | None, as_json: bool) -> None:
    """Check a policy, and say where each fault is and how to mend it."""
    try:
        path = options.policy_path(file)
        policy = loading.load(path)
    except PolicyError as error:
        if not as_json:
            raise
        output.json_line({"ok": False, "errors": [each._asdict() for each in error.problems]})
        sys.exit(2)
    if as_json:
        output.json_line({"ok": True, "errors": [], "policy_version": policy.version})
    else:
        output.say(f"{path}: version {policy.version} is valid.", colour="green")
