"""Runs the application under uvicorn."""

from __future__ import annotations

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette

from rightofway.server.limits import TimedHeaders
from rightofway.values.errors import RightOfWayError

LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 10
# A load balancer usually closes an idle connection after a minute, and must be the first to.
_KEEP_ALIVE_SECONDS = 75


class Server(uvicorn.Server):
    """Serves an application. It listens as soon as it is made, so `url` works at once.

    Port 0 picks a free port. `certificate` and `key` are the paths of PEM files, for HTTPS.
    Raises `RightOfWayError` if the address or the certificate cannot be used.
    """

    def __init__(
        self,
        app: Starlette,
        host: str = LOOPBACK,
        port: int = 0,
        *,
        certificate: str | None = None,
        key: str | None = None,
    ) -> None:
        config = uvicorn.Config(
            app,
            lifespan="on",
            http=TimedHeaders,
            ws="none",
            log_config=None,
            # There is no access log, because URLs hold callers' keys.
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        try:
            config.load()
        except ssl.SSLError:
            raise RightOfWayError(
                f"{certificate} and its key cannot be used. Give a matching pair of PEM files."
            ) from None
        super().__init__(config)
        self._app = app
        self._socket = _listen(host, port)
        shown = f"[{host}]" if ":" in host else host
        self.url = f"http{'s' * bool(certificate)}://{shown}:{self._socket.getsockname()[1]}"

    def run_until_stopped(self) -> None:
        with self._socket:
            self.run([self._socket])

    @contextmanager
    def in_background(self) -> Iterator[str]:
        """Serves from a thread while the block runs, and yields the URL."""
        thread = threading.Thread(target=self.run_until_stopped, name="rightofway-server")
        thread.start()
        try:
            yield self.url
        finally:
            self.should_exit = True
            thread.join()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._app.state.shared.watcher.close()
        await super().shutdown(sockets)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise RightOfWayError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another with --host or --port."
        ) from None
    # Connections inherit this option. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
