"""Real servers on loopback, and a relay that loses their replies."""

import json
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import httpx
import pytest

import rightofway
from rightofway.server.app import create_app
from rightofway.server.running import Server
from support import COMMAND

# For tests of the door alone, which no back end can change.
one_backend = pytest.mark.parametrize("backend", ["sqlite"])


class Served(ExitStack):
    """A server in a thread. Like the store that it serves, it makes handles."""

    def __init__(self, row, **settings):
        super().__init__()
        self.row, self.app = row, create_app(row, **settings)
        self.url = self.enter_context(Server(self.app).in_background())

    def agent(self, name, **options):
        return self._connect({"agent": name}, options)

    def person(self, name, **options):
        return self._connect({"person": name}, options)

    def _connect(self, caller, options):
        token = self.row.tokens.create(**caller, channels=["*"])
        return self.enter_context(rightofway.connect(self.url, token=token, **options))

    def http(self, token=None, **terms):
        """A plain HTTP client, with this token, or a new one on these terms, or none."""
        token = self.row.tokens.create(**terms) if terms else token
        headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        client = httpx.Client(
            base_url=self.url, headers=headers, timeout=90, trust_env=False, verify=False
        )
        return self.enter_context(client)


@contextmanager
def serve_process(policy, store, *args):
    """`rightofway serve` in a process of its own. Yields the process and its URL."""
    command = [*COMMAND, "serve", "--port", "0", "--json", "--policy", policy, "--store", store]
    with subprocess.Popen([*map(str, command), *args], stdout=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.kill()


class Relay(ThreadingTCPServer):
    """Passes calls to a server. For each function in `losses`, it calls that and drops a reply."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.target = ("127.0.0.1", int(url.rpartition(":")[2]))
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.losses = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def lose_a_reply(self, meanwhile=lambda: None):
        self.losses.append(meanwhile)

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Relaying(BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as onward, suppress(OSError):
            threading.Thread(target=self._forward, args=(onward,), daemon=True).start()
            while data := onward.recv(65536):
                if self.server.losses:
                    self.server.losses.pop(0)()
                    break
                self.request.sendall(data)

    def _forward(self, onward):
        with suppress(OSError):
            while data := self.request.recv(65536):
                onward.sendall(data)
            onward.shutdown(socket.SHUT_WR)


POLICY = """
policy_version: 1
scope:
  people: {dana: admin, vic: viewer}
  agents: {billing: sales, treasury: finance}
  resources:
    invoice:
      actions:
        pay: {money: true}
        charge: {money: true, retry_safe: true}
        void: {}
        slow: {window: 0.2s}
        remind: {shared: true, channels: {phone: allow, chat: review, email: deny}}
ladder:
  - {id: role_seniority, order: [finance, sales]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    operating: {currency: USD, writer: billing, opening_balance: 100000, approval_above: 500}
"""


def payment(key, amount="10.00", **more):
    money = {"account": "operating", "amount": amount}
    return {"op": "act", "key": key, "action": "pay", "resource": f"invoice:{key}", **money, **more}
