from __future__ import annotations

from typing import Any

import click

from rightofway.cli import claiming, options, output


@click.command("book")
@click.argument("resource")
@click.argument("start")
@click.argument("end")
@click.option("--key", required=True, help="Your name for it. A retry with it books nothing twice.")
@click.option("--replaces", metavar="KEY", help="Move this booking of yours, or change nothing.")
@claiming.zone
@claiming.wait
@claiming.reason
@options.caller
@options.as_json
def command(resource: str, start: str, end: str, as_json: bool, **terms: Any) -> None:
    """Book a resource from START up to END, written as 2030-03-01T09:00+01:00."""
    output.conclude(options.open_handle().book(resource, start, end, **terms), as_json=as_json)
