"""A receiver of notices on loopback."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SECRET = "whsec_" + "c2VjcmV0" * 4
PATIENCE_SECONDS = 90


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Answers with each of `statuses` and then with 200, but only while `answering` is set."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiving)
        self.place = f"127.0.0.1:{self.server_address[1]}"
        self.webhook = f"http://{self.place}/hush#{SECRET}"
        self.statuses, self.received, self._arrivals = [], [], queue.Queue()
        self.retry_after = None
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def next(self):
        return self._arrivals.get(timeout=PATIENCE_SECONDS)

    def handle_error(self, *about):
        """A sender that a test has killed hears no answer."""

    def __exit__(self, *error):
        self.answering.set()
        self.shutdown()
        self.server_close()


class _Receiving(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        received = Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.server.received.append(received)
        self.server._arrivals.put(received)
        self.server.answering.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("location", f"http://{self.server.place}/elsewhere")
        if self.server.retry_after is not None:
            self.send_header("retry-after", self.server.retry_after)
        self.send_header("content-length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    do_GET = do_POST  # noqa: N815

    def log_message(self, *words):
        pass
