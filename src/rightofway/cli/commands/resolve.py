from __future__ import annotations

from typing import Literal

import click

from rightofway.cli import options, output
from rightofway.values.json_values import parse_json


@click.command("resolve")
@click.argument("request_id", metavar="ID")
@click.argument("outcome", type=click.Choice(["done", "failed"]))
@click.option("--amount", help="What was really spent, if not the amount held.")
@click.option("--result", metavar="JSON", help="What a retry of the request gets back.")
@click.option("--attempt", type=int, help="The attempt that you checked. Default: the latest.")
@click.option("--reason", help="How you know. It is logged.")
@options.caller
@options.as_json
def command(
    request_id: str,
    outcome: Literal["done", "failed"],
    amount: str | None,
    result: str | None,
    attempt: int | None,
    reason: str | None,
    as_json: bool,
) -> None:
    """Record how an act with an unknown outcome ended.

    Ask the provider first: `failed` frees the money and lets the act run again.
    """
    handle = options.open_handle()
    state = handle.status(id=request_id)
    if state.status == "running" and attempt is None:
        raise click.UsageError(
            f"It is still running, and its outcome is unknown only after {state.expires}. "
            f"If you are sure that its worker is gone, add --attempt {state.attempt}."
        )
    answer = handle.finish(
        id=request_id,
        outcome=outcome,
        attempt=attempt or state.attempt,
        amount=amount,
        result=None if result is None else parse_json(result),
        reason=reason,
    )
    output.conclude(answer, as_json=as_json, succeeded=answer.status == outcome, is_own=False)
