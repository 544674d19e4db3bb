from __future__ import annotations

import click

from rightofway.cli import options, output, streaming
from rightofway.engine.simulation import Simulation
from rightofway.policy import loading


@click.command("simulate")
@click.argument("files", nargs=-1, metavar="[POLICY] FILE")
@options.places
@options.as_json
def command(files: tuple[str, ...], as_json: bool) -> None:
    """Answer requests on a throwaway store, with a clock that they set.

    FILE has one JSON request a line; - is standard input. A request may carry `at` (a time) or
    `after` (a duration). The clock starts at 2030-01-01T00:00:00Z.
    """
    if len(files) not in (1, 2):
        raise click.UsageError("Give a file of requests, or - for standard input.")
    policy = loading.load(options.policy_path(files[0] if len(files) == 2 else None))
    with click.open_file(files[-1], "rb") as requests, Simulation(policy) as simulation:
        for decision in streaming.decisions(requests, simulation.submit):
            output.decision(decision, as_json=as_json)
