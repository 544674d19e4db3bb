"""32 callers of one server, whose requests share commits, against one caller, whose do not.

The server has a process of its own. The callers are bare sockets, so that the client's own work
takes as little as it can of the machine. Each call has an id, as those of `connect` do.
"""

import asyncio
import json
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import rightofway
from harness import Ratio, in_turns, payment, workspace

CALLERS = 32
ROUNDS = 5
SECONDS = 1.0


async def call_until(deadline: float, port: int, token: str, request: Callable) -> int:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    done = 0
    while time.perf_counter() < deadline:
        body = json.dumps(request(time.time_ns()))
        writer.write(
            f"POST /v1/requests HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
            f"Rightofway-Call: {uuid.uuid4()}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        reply = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        assert json.loads(reply)["status"] == "granted", reply
        done += 1
    writer.close()
    return done


async def rate(callers: int, port: int, token: str, request: Callable) -> float:
    started = time.perf_counter()
    calls = (call_until(started + SECONDS, port, token, request) for _ in range(callers))
    return sum(await asyncio.gather(*calls)) / (time.perf_counter() - started)


@contextmanager
def serving(folder: Path, *options: str) -> Iterator[int]:
    """Runs a server on loopback, and yields its port."""
    serve = ["-m", "rightofway", "serve", "--json", "--port", "0", "--rate", "1000000", *options]
    with subprocess.Popen([sys.executable, *serve], cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            yield int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
        finally:
            server.terminate()


def measure() -> list[Ratio]:
    with workspace() as folder:
        with rightofway.open(folder) as row:
            token = row.tokens.create(agent="invoice-agent")
        with serving(folder) as port:
            many, one = in_turns(
                lambda: asyncio.run(rate(CALLERS, port, token, payment)),
                lambda: asyncio.run(rate(1, port, token, payment)),
                rounds=ROUNDS,
            )
    return [Ratio(f"{CALLERS} callers of one server, sharing commits", "one caller", many, one)]
