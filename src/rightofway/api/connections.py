"""Kept-alive HTTP connections to one server, safe across threads and `fork`."""

from __future__ import annotations

import http.client
import os
import ssl
import weakref
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from rightofway.values.errors import InvalidValueError
from rightofway.values.names import is_loopback

FAULTS = (OSError, http.client.HTTPException)


class HttpPool:
    """Connections that follow no redirect and use no proxy, so the token goes nowhere else."""

    def __init__(self, url: str, timeout_seconds: float, *, allow_http: bool) -> None:
        try:
            parts = urlsplit(url.strip())
            self._host, self._port = parts.hostname or "", parts.port
        except ValueError:
            self._host = ""
        if not self._host or parts.scheme not in ("http", "https") or "@" in parts.netloc:
            raise InvalidValueError(
                "A server's URL is like https://example.com or http://127.0.0.1:8470, with no "
                "name or password in it."
            )
        self._prefix = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        self.url = f"{parts.scheme}://{parts.netloc}{self._prefix}"
        if parts.scheme == "http" and not (allow_http or is_loopback(self._host)):
            raise InvalidValueError(
                f"{self.url} would carry the token unencrypted. Use https, or pass "
                "allow_http=True on a network that you trust."
            )
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._timeout = timeout_seconds
        # By process id: a forked child must not read its parent's replies.
        self._idle: dict[int, list[http.client.HTTPConnection]] = {}
        weakref.finalize(self, _close_all, self._idle)

    def exchange(
        self, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> tuple[int, bytes]:
        """POSTs the body, or GETs if there is none. Raises one of `FAULTS`."""
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._open()
        try:
            connection.request(
                "GET" if body is None else "POST", self._prefix + path, body, headers
            )
            response = connection.getresponse()
            reply = response.status, response.read()
        except BaseException:
            connection.close()
            # Whatever ended this one, such as a restart, has most likely ended the others.
            self.close()
            raise
        idle.append(connection)
        return reply

    def close(self) -> None:
        _close_all(self._idle)

    def _open(self) -> http.client.HTTPConnection:
        if self._tls is None:
            return http.client.HTTPConnection(self._host, self._port, self._timeout)
        return http.client.HTTPSConnection(
            self._host, self._port, timeout=self._timeout, context=self._tls
        )


def _close_all(idle: dict[int, list[http.client.HTTPConnection]]) -> None:
    for connections in list(idle.values()):
        try:
            while True:
                connections.pop().close()
        except IndexError:
            continue
