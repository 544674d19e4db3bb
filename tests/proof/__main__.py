"""The long runs, by hand: `python -m proof --help`, in `tests`."""

import logging
import os
import signal
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count, product
from pathlib import Path

import click

from proof import coding, fuzzers, kills, limits, plants, rows, simulator
from proof.doors.callers import DOORS
from proof.doors.run import play
from rightofway.store import open_store
from rightofway.store.sqlite import SqliteStore
from support.postgres import Cluster


@click.group()
def main():
    """Each command prints what it counted, and exits with 1 if a promise is broken."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _show(counts):
    for name, number in sorted(counts.items()):
        click.echo(f"{number:>11,}  {name}")


def _play(runs):
    """Plays each named run, and counts what happened in them all."""
    counts = Counter()
    for name, run in runs:
        try:
            counts.update(run(), runs=1)
        except AssertionError as error:
            click.echo(f"{name} failed: {error}", err=True)
            counts["failures"] += 1
    _show(counts)
    sys.exit(counts["failures"] > 0)


@main.command()
@click.option("--requests", default=1_000_000, help="Stop once this many have been sent.")
@click.option("--seed", default=0, help="The first seed.")
@click.option("--moves", default=1500, help="The length of each seed's run.")
@click.option("--on", type=click.Choice(["memory", "file", "postgres"]), help="Only this store.")
def simulate(requests, seed, moves, on):
    """Runs seed after seed: of each 50, one on PostgreSQL, one on a file and the rest in memory.

    If interrupted, it counts the seeds that have finished.
    """
    counts, cluster = Counter(), None
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        for each in count(seed):
            kind = on or {10: "postgres", 20: "file"}.get(each % 50, "memory")
            with tempfile.TemporaryDirectory() as folder:
                if kind == "postgres":
                    cluster = cluster or stack.enter_context(Cluster())
                    store = open_store(cluster.new_store())
                else:
                    store = SqliteStore(Path(folder, "store.db") if kind == "file" else None)
                try:
                    run = simulator.simulate(each, store, moves)
                except simulator.RunFailedError as error:
                    click.echo(f"{error} --on {kind}", err=True)
                    run = Counter(failures=1, requests=1)
            counts.update(run, seeds=1, **{f"requests on {kind}": run["requests"]})
            click.echo(f"Seed {each}: {counts['requests']:,} requests so far.", err=True)
            if counts["requests"] >= requests:
                break
    _show(counts)
    sys.exit(counts["failures"] > 0)


@main.command()
@click.option("--requests", default=100_000, help="Stop once this many have been sent.")
def fingerprint(requests):
    """Prints a line for each seed. A change that alters no behaviour alters no line."""
    for seed in count():
        sent, replies, head = simulator.fingerprint(seed)
        click.echo(f"{seed} {sent} {replies[:16]} {head[:16]}")
        if (requests := requests - sent) <= 0:
            break


@main.command("doors")
@click.option("--seeds", default=20, help="How many runs to play at each door.")
@click.option("--seed", default=0, help="The first seed.")
@click.option("--moves", default=100, help="The length of each run.")
@click.option("--door", type=click.Choice(list(DOORS)), help="Only this door.")
def play_doors(seeds, seed, moves, door):
    """Drives the decorator, the adapters and the MCP wrapper against a fake bank."""
    runs = product(range(seed, seed + seeds), [door] if door else DOORS)
    _play((f"Seed {each} at {name}", partial(play, each, name, moves)) for each, name in runs)


@main.command("rows")
@click.option("--seeds", default=1000, help="How many sessions to play.")
@click.option("--seed", default=0, help="The first seed.")
def play_rows(seeds, seed):
    """Plays agents and a person at one row of a table, whose saves fail, race and die."""
    logging.getLogger("rightofway").setLevel(logging.ERROR)
    _play((f"Seed {each}", partial(rows.run, each)) for each in range(seed, seed + seeds))


@main.command()
@click.option("--kills", "number", default=1000)
@click.option("--store", help="An empty store to use, in place of a temporary SQLite file.")
@click.option("--postgres", is_flag=True, help="Use a temporary PostgreSQL cluster.")
def kill(number, store, postgres):
    """Kills workers with SIGKILL while they pay."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if postgres:
            store = stack.enter_context(Cluster()).new_store()
        _show(kills.run(folder, store or folder / "store.db", number))


@main.command()
@click.option("--times", default=25, help="How many times as many seeds as in CI.")
def fuzz(times):
    """Feeds spoilt policies, conditions, globs and requests to what reads them."""
    for fuzzer, seeds in fuzzers.FUZZERS.items():
        counts = fuzzers.fuzz(fuzzer, range(seeds * times))
        _show({f"{fuzzer.__name__}: {outcome}": number for outcome, number in counts.items()})


@main.command("coding")
@click.option("--seeds", default=200, help="How many sessions to play.")
@click.option("--seed", default=0, help="The first seed.")
@click.option("--moves", default=80, help="The length of each session.")
def play_coding(seeds, seed, moves):
    """Plays coding agents in a git repository, and looks for every version that was written."""
    for name in [name for name in os.environ if name.startswith(("GIT_", "CLAUDE", "CODEX"))]:
        del os.environ[name]

    def session(each):
        with tempfile.TemporaryDirectory() as folder:
            settings = Path(folder, "gitconfig")
            settings.write_text("[user]\nname = Dana\nemail = dana@example.com\n")
            os.environ.update(GIT_CONFIG_GLOBAL=str(settings), GIT_CONFIG_NOSYSTEM="1")
            return coding.run(each, folder, moves)

    _play((f"Seed {each}", partial(session, each)) for each in range(seed, seed + seeds))


@main.command()
@click.argument("words", default="")
def plant(words):
    """Plants each bug, or those whose description has WORDS, and runs the tests that cover it."""
    counts = Counter()
    for each in plants.PLANTS:
        if words in each.bug:
            said = plants.catch(each)
            click.echo(f"{each.bug}: {'MISSED' if said is None else said}")
            counts["missed" if said is None else "caught"] += 1
    _show(counts)
    sys.exit(counts["missed"] > 0)


@main.command("limits")
@click.argument("words", default="")
@click.option("--quick", is_flag=True, help="Leave out the slow ones, as CI does.")
def try_limits(words, quick):
    """Tries each limit, or those whose name has WORDS, under a cap on memory and CPU time."""
    counts = Counter()
    for name, fault, seconds, mebibytes in limits.try_all(words, quick=quick):
        click.echo(f"{seconds:6.2f} s {mebibytes:5} MiB  {name}: {fault or 'ok'}")
        counts["wrong" if fault else "right"] += 1
    _show(counts)
    sys.exit(counts["wrong"] > 0)


main()
