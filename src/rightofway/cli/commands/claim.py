from __future__ import annotations

from typing import Any

import click

from rightofway.cli import claiming, options, output


@click.command("claim")
@click.argument("resources", metavar="RESOURCE...", nargs=-1, required=True)
@claiming.terms(default_ttl="15m")
@options.caller
@options.as_json
def command(resources: tuple[str, ...], instance: str | None, as_json: bool, **terms: Any) -> None:
    """Claim resources, all or none, until they are released or expire.

    Run it again to renew. To hold them only while a command runs, use `rightofway with`.
    """
    instance = claiming.lasting_instance(instance)
    answer = options.open_handle().claim(resources, instance=instance, **terms)
    if not as_json:
        claiming.warn_of_worktrees(answer)
    output.conclude(answer, as_json=as_json, succeeded=answer.status == "granted")
