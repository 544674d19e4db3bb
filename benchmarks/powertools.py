"""A guarded payment, against AWS Lambda Powertools' idempotency on a synced Redis."""

import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import redis
from aws_lambda_powertools.utilities.idempotency import IdempotencyConfig, idempotent_function
from aws_lambda_powertools.utilities.idempotency.persistence.cache import CachePersistenceLayer

import rightofway
from harness import Ratio, guarded_payment, in_turns, timer, workspace

CALLERS, SECONDS = 16, 0.4


@contextmanager
def synced_redis(folder: Path) -> Iterator[redis.Redis]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
    command += ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert any(b"Ready to accept" in line for line in server.stdout), "Redis did not start."
            with redis.Redis("127.0.0.1", port, decode_responses=True) as client:
                yield client
        finally:
            server.terminate()


def idempotent(client: redis.Redis, effect: Callable, *, milliseconds: int = 60_000) -> Callable:
    """Wraps an effect with the default settings, in a Lambda call that has this long left."""
    context = SimpleNamespace(get_remaining_time_in_millis=lambda: milliseconds)
    wrapped = idempotent_function(
        effect,
        data_keyword_argument="invoice",
        persistence_store=CachePersistenceLayer(client=client),
        config=IdempotencyConfig(lambda_context=context),
    )
    return lambda number: wrapped(invoice={"number": number})


def confirm_repeats(client: redis.Redis) -> None:
    """Fails once the page is wrong to say that Powertools repeats an effect after a timeout."""
    runs = []

    def times_out(invoice: dict) -> None:
        runs.append("the provider timed out")
        raise TimeoutError

    def outlives_its_call(invoice: dict) -> None:
        runs.append("the Lambda call timed out")
        time.sleep(1.2)
        # Powertools lets this pass, so its record stays as a killed call would leave it.
        raise SystemExit

    for effect in (times_out, outlives_its_call):
        call = idempotent(client, effect, milliseconds=100)
        for _ in range(2):
            with suppress(TimeoutError, SystemExit):
                call(1)
    assert len(runs) == 4, runs


def measure() -> list[Ratio]:
    if shutil.which("redis-server") is None:
        print("It is skipped, since it needs `redis-server`.")
        return []
    with workspace() as folder, rightofway.open(folder) as row, synced_redis(folder) as client:
        confirm_repeats(client)
        sides = guarded_payment(row), idempotent(client, lambda invoice: f"receipt-{invoice}")
        found = in_turns(*(timer(side, SECONDS, each) for each in (1, CALLERS) for side in sides))
    peer = "Powertools on a synced Redis"
    return [
        Ratio("a guarded payment, one caller", peer, *found[:2]),
        Ratio(f"a guarded payment, {CALLERS} threads", f"{peer}, {CALLERS} threads", *found[2:]),
    ]
