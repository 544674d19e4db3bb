from __future__ import annotations

import click

from rightofway.cli import options, output


@click.command("cancel")
@click.argument("request_id", metavar="ID")
@click.option("--reason", help="Why. It is logged, and the author is told.")
@options.caller
@options.as_json
def command(request_id: str, reason: str | None, as_json: bool) -> None:
    """Lift an instruction, or withdraw a request that has not begun."""
    answer = options.open_handle().cancel(id=request_id, reason=reason)
    output.conclude(answer, as_json=as_json, succeeded=answer.status in ("cancelled", "rejected"))
