"""A server whose PostgreSQL is 5 ms away, through a relay on loopback that delays each reply."""

import asyncio
import select
import socket
import socketserver
import sys
import threading
import time
from pathlib import Path

from server import CALLERS, rate, serving

import rightofway
from harness import PAYMENTS, Ratio, ask_for_approvals, in_turns, workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.postgres import Cluster, find_programs

DELAY, DEADLINES, TIMEOUT = 0.005, 500, 4
POLICY = (
    PAYMENTS + f"escalation: {{queues: {{conflicts: {{}}, approvals: {{timeout: {TIMEOUT}s}}}}}}"
)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 64

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.database_port, self.round_trips = cluster.port, 0
        self.url = cluster.url.replace(f":{self.database_port}/", f":{self.server_address[1]}/")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def connect(self) -> socket.socket:
        database = socket.create_connection(("127.0.0.1", self.database_port))
        database.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return database


class Forwarder(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        client, is_answer_due = self.request, False
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self.server.connect() as database:
            while True:
                source = select.select([client, database], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                if source is database and is_answer_due:
                    self.server.round_trips += 1
                    time.sleep(DELAY)
                is_answer_due = source is client
                (database if source is client else client).sendall(data)


def void(number: int) -> dict[str, object]:
    named = {"key": f"void-{number}", "resource": f"invoice:{number}"}
    return {"op": "act", "agent": "invoice-agent", "action": "void", **named}


def round_trips(row: rightofway.RightOfWay, relay: Relay, number: int) -> int:
    before = relay.round_trips
    assert row.submit(void(number)).status == "granted"
    return relay.round_trips - before


def measure() -> list[Ratio]:
    if find_programs() is None:
        print("It is skipped, since it needs PostgreSQL's `initdb`.")
        return []
    with (
        Cluster(fsync=True) as cluster,
        Relay(cluster) as relay,
        workspace(POLICY) as folder,
        rightofway.open(folder, store=cluster.url, create=True) as near,
    ):
        token = near.tokens.create(agent="invoice-agent")
        with serving(folder, "--store", relay.url) as port:
            many, one = in_turns(
                lambda: asyncio.run(rate(CALLERS, port, token, void)),
                lambda: asyncio.run(rate(1, port, token, void)),
                rounds=3,
            )
        with rightofway.open(folder, store=relay.url) as far:
            usual = min(round_trips(far, relay, -number) for number in (1, 2))
            ask_for_approvals(near, DEADLINES)
            time.sleep(TIMEOUT + 0.5)
            overdue = round_trips(far, relay, -3)
    waited = f"round trips for an unrelated act after {DEADLINES} deadlines"
    return [
        Ratio(f"acts by {CALLERS} callers of a server, 5 ms from it", "one caller", many, one),
        Ratio(waited, "with none due", overdue, usual, is_cost=True),
    ]
