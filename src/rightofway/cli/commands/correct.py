from __future__ import annotations

import click

from rightofway.cli import options, output


@click.command("correct")
@click.argument("request_id", metavar="ID")
@click.option("--wait", metavar="DURATION", help="How long to wait from now on, such as 12h.")
@click.option("--reason", help="What was wrong. It is logged.")
@options.caller
@options.as_json
def command(request_id: str, wait: str | None, reason: str | None, as_json: bool) -> None:
    """Record that a decision was wrong, and set how long to wait.

    ID is the request that waited, or the instruction. Nothing that has happened is undone.
    """
    answer = options.open_handle().correct(request_id, wait=wait, reason=reason)
    output.conclude(answer, as_json=as_json)
