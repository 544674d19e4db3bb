from __future__ import annotations

from typing import Any

import click

from rightofway.cli import claiming, options, output


@click.command("release")
@click.argument("resources", metavar="[RESOURCE]...", nargs=-1)
@click.option("--own", is_flag=True, help="As a person, free only your own claims.")
@claiming.instance
@claiming.worktree
@claiming.reason
@options.caller
@options.as_json
def command(resources: tuple[str, ...], instance: str | None, as_json: bool, **terms: Any) -> None:
    """Free claims.

    A person frees anyone's claims on or within the resources: 'file:**' frees every file. An agent
    frees its own, by default all of them.
    """
    instance = claiming.lasting_instance(instance)
    answer = options.open_handle().release(*resources, instance=instance, **terms)
    is_still_held = bool(answer.rivals) and not answer.resources
    output.conclude(answer, as_json=as_json, succeeded=not (answer.refused or is_still_held))
