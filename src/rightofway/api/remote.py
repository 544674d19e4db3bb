"""A handle whose requests go to a server."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec

from rightofway.api import outages, telemetry
from rightofway.api.handles import Agent
from rightofway.api.plans import Identity, Span, Transport
from rightofway.protocol.admin import CALL_HEADER, CALL_MEMORY_SECONDS, Token
from rightofway.protocol.decisions import Decision, FullDecision, invalid
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError, StoreError, TokenError
from rightofway.values.json_values import TOO_LARGE, decoder, encode
from rightofway.values.secrets import conceal_request
from rightofway.values.times import SECOND, check_datetimes, parse_duration

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 1.0
# A mistyped URL should not take the whole of `retry_for` to show.
_CONNECT_SECONDS = 2.0
_ANSWERED = (200, 400, 403, 413, 422)
_WORTH_RETRYING = (408, 429, 502, 503, 504)
_read_decision = decoder(FullDecision).decode


class Remote(Transport):
    """The `Transport` to one server, or to several that share a store."""

    def __init__(
        self, urls: Sequence[str], token: str, timeout: float, retry_for: float, allow_http: bool
    ) -> None:
        # The HTTP and TLS modules are slow to import, and most programs never need them.
        from rightofway.api.connections import HttpPool

        self._servers = [HttpPool(url, timeout, allow_http=allow_http) for url in urls]
        self._preferred = 0
        self.place = frozenset(urls), token
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._retry_for = retry_for
        seen = self._seen = outages.SeenObserved()
        self.store_id = lambda: urls[0]
        self._outage = outages.Outage(lambda sent, _: seen.allows(sent), self.store_id)

    def submit(self, request: Mapping[str, Any]) -> Decision:
        """Sends a request. After a `StoreError`, it may or may not have been decided."""
        return self._outage.submit(request, self._send)

    def _send(self, request: Mapping[str, Any]) -> Decision:
        if not telemetry.is_on():
            return self._submit(request, {})
        with telemetry.span(request, "CLIENT") as span:
            decision = self._submit(request, span.headers())
            span.record(decision)
        return decision

    def _submit(self, request: Mapping[str, Any], trace: Mapping[str, str]) -> Decision:
        try:
            check_datetimes(request)
            body = encode(conceal_request(request))
        except InvalidValueError as error:
            return invalid(str(error))
        if len(body) > limits.REQUEST_BYTES:
            return invalid(TOO_LARGE)
        reply, tries = self._call("/v1/requests", body, self._retry_for, trace)
        decision = _decision_in(reply)
        if decision is None:
            raise self._not_a_server()
        self._seen.note(request, decision)
        if decision.status == "started" and tries > 1:
            # Retrying has used up some of its ttl, and the effect must not outlast that.
            renewed = self.submit({"op": "renew", "id": decision.id})
            if (renewed.status, renewed.attempt) != ("running", decision.attempt):
                return renewed
            decision.expires = renewed.expires
        return decision

    def whoami(self) -> Token:
        reply, _ = self._call("/v1/whoami", None, min(self._retry_for, _CONNECT_SECONDS), {})
        try:
            return msgspec.json.decode(reply, type=Token)
        except msgspec.DecodeError:
            raise self._not_a_server() from None

    def close(self) -> None:
        for server in self._servers:
            server.close()

    def _call(
        self, path: str, body: bytes | None, seconds: float, trace: Mapping[str, str]
    ) -> tuple[bytes, int]:
        """The reply, and how many tries it took. They share an id, so at most one has effect."""
        from rightofway.api.connections import FAULTS

        headers = {**self._headers, **trace, CALL_HEADER: os.urandom(16).hex()}
        # The wall clock runs on while a laptop sleeps, as does the server's forgetting.
        began, began_by_wall = time.monotonic(), time.time()
        pause, tries, place = _FIRST_PAUSE_SECONDS, 0, self._preferred
        while True:
            server, tries = self._servers[place], tries + 1
            try:
                code, reply = server.exchange(path, body, headers)
            except FAULTS as error:
                fault = f"{getattr(error, 'strerror', None) or error}."
            else:
                if code in _ANSWERED:
                    self._preferred = place
                    return reply, tries
                said = _decision_in(reply)
                fault = f"HTTP {code}." if said is None else said.message
                if code == 401:
                    raise TokenError(f"{server.url} refuses the token: {fault} Ask for a new one.")
                if code not in _WORTH_RETRYING:
                    break
            place = (place + 1) % len(self._servers)
            # Jitter keeps the clients of a restarted server from all coming back at once.
            time.sleep(pause * (0.5 + os.urandom(1)[0] / 512))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            is_late = time.monotonic() - began >= seconds and tries > len(self._servers)
            if is_late or time.time() - began_by_wall > CALL_MEMORY_SECONDS / 2:
                break
        raise StoreError(
            f"{server.url} gave no decision, so nothing is granted: {fault} Check the URL and the "
            "server, then send the request again with the same key."
        )

    def _not_a_server(self) -> StoreError:
        url = self._servers[self._preferred].url
        return StoreError(f"{url} does not answer as a rightofway server does. Check the URL.")


def _decision_in(reply: bytes) -> Decision | None:
    try:
        decision: Decision = _read_decision(reply)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    return decision


class RemoteAgent(Agent):
    """An `Agent` with connections, which close with it or when it is collected."""

    _transport: Remote

    def close(self) -> None:
        """Closes the connections."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def connect(
    url: str | Sequence[str] | None = None,
    *,
    token: str | None = None,
    instance: str | None = None,
    channel: str | None = None,
    timeout: Span = "10s",
    retry_for: Span = "15s",
    allow_http: bool = False,
) -> RemoteAgent:
    """Connects to a server as the agent or person whom the token names.

    Args:
        url: The server, or several that share a store. It defaults to `RIGHTOFWAY_URL`.
        token: The token's secret. It defaults to `RIGHTOFWAY_TOKEN`.
        instance: Names the holder of the caller's claims.
        channel: The channel that the requests come over.
        timeout: How long to wait for a reply before sending the call again, which is safe.
        retry_for: How long to keep sending it.
        allow_http: Allows an unencrypted connection to another machine.

    Returns:
        The handle.

    Raises:
        TokenError: The server refuses the token.
        StoreError: No server answers.
    """
    url = url or os.environ.get("RIGHTOFWAY_URL")
    if not url:
        raise InvalidValueError("Give the server's URL, or set RIGHTOFWAY_URL.")
    token = (token if token is not None else os.environ.get("RIGHTOFWAY_TOKEN", "")).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise TokenError(
            "Pass `token`, or set RIGHTOFWAY_TOKEN, to what `rightofway token create` printed."
        )
    each_try, all_tries = parse_duration(timeout) / SECOND, parse_duration(retry_for) / SECOND
    if not each_try:
        raise InvalidValueError("`timeout` must be longer than zero, such as 10s.")
    remote = Remote([url] if isinstance(url, str) else url, token, each_try, all_tries, allow_http)
    return RemoteAgent(remote, Identity(remote.whoami().caller, instance, channel))
