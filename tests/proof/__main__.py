"""The long runs, by hand: `python -m proof --help`, in `tests`."""

import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import click

from proof import simulator
from rightofway.store import open_store
from rightofway.store.sqlite import SqliteStore
from support.postgres import Cluster


@click.group()
def main():
    """Each command prints what it counted, and exits with 1 at the first broken promise."""


def _show(counts):
    for name, number in sorted(counts.items()):
        print(f"{number:>11,}  {name}", flush=True)


@main.command()
@click.option("--requests", default=1_000_000, help="Stop once this many have been sent.")
@click.option("--seed", default=0, help="The first seed.")
@click.option("--moves", default=1500, help="The length of each seed's run.")
@click.option("--on", type=click.Choice(["memory", "file", "postgres"]), help="Only this store.")
@click.option("--keep-going", is_flag=True, help="Go on to the next seed after a failure.")
def simulate(requests, seed, moves, on, keep_going):
    """Of every 50 seeds, one runs on PostgreSQL, one on a SQLite file and the rest in memory."""
    counts, cluster = Counter(), None
    with ExitStack() as stack:
        for each in count(seed):
            kind = on or {0: "postgres", 25: "file"}.get(each % 50, "memory")
            with tempfile.TemporaryDirectory() as folder:
                if kind == "postgres":
                    cluster = cluster or stack.enter_context(Cluster())
                    store = open_store(cluster.new_store())
                else:
                    store = SqliteStore(Path(folder, "store.db") if kind == "file" else None)
                try:
                    run = simulator.simulate(each, store, moves)
                except simulator.RunFailedError as error:
                    if not keep_going:
                        raise
                    click.echo(f"On {kind}. {error}", err=True)
                    run = Counter(failures=1)
            counts.update(run, seeds=1, **{f"requests on {kind}": run["requests"]})
            click.echo(f"seed {each}: {counts['requests']:,} requests", err=True)
            if counts["requests"] >= requests:
                break
    _show(counts)
    sys.exit(counts["failures"] > 0)


main()
