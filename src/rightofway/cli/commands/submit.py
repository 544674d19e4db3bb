from __future__ import annotations

import sys
from typing import IO

import click

from rightofway.cli import options, output, streaming


@click.command("submit")
@click.argument("file", type=click.File("rb"), default="-")
@options.places
@options.as_json
def command(file: IO[bytes], as_json: bool) -> None:
    """Answer requests, one JSON object a line, from FILE or standard input.

    It prints one line of JSON for each, or text if it is writing to a terminal.
    """
    row, store_failed = options.open_store(), False
    for decision in streaming.decisions(file, row.engine.submit):
        output.decision(decision, as_json=as_json or not sys.stdout.isatty())
        store_failed |= decision.rule == streaming.STORE_ERROR
    if store_failed:
        sys.exit(2)
