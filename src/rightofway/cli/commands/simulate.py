from __future__ import annotations

import signal
import sys
from contextlib import closing

import click

from rightofway.api import stores
from rightofway.cli import options, output, streaming
from rightofway.engine.simulation import Simulation
from rightofway.store import is_url, open_postgres
from rightofway.store.base import Store
from rightofway.store.sqlite import SqliteStore


@click.command("simulate")
@click.argument("files", nargs=-1, metavar="[POLICY] FILE")
@options.places
@options.as_json
def command(files: tuple[str, ...], as_json: bool) -> None:
    """Answer requests on a throwaway store, with a clock that they set.

    FILE has one JSON request a line; - is standard input. A request may carry `at` (a time) or
    `after` (a duration). The clock starts at 2030-01-01T00:00:00Z. With --store URL it runs on
    that PostgreSQL server, in a schema of its own that is dropped afterwards.
    """
    if len(files) not in (1, 2):
        raise click.UsageError("Give a file of requests, or - for standard input.")
    policy = stores.load_held_policy(
        options.policy_path(files[0] if len(files) == 2 else None), options.given("store")
    )
    with (
        click.open_file(files[-1], "rb") as requests,
        closing(_throwaway(options.given("store"))) as store,
    ):
        simulation = Simulation(policy, store)
        for decision in streaming.decisions(requests, simulation.submit):
            output.decision(decision, as_json=as_json)


def _throwaway(location: str | None) -> Store:
    if location is None or not is_url(location):
        return SqliteStore(None)
    # Being told to end must still drop the schema.
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))
    return open_postgres(location, temporary=True)
