"""Sends one message to one address. A URL is a secret, so no library's words are passed on."""

from __future__ import annotations

import logging
import re
import ssl
import threading
import urllib.error
import urllib.request
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from email.message import Message as Headers
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from rightofway._version import __version__
from rightofway.notices.background import Address, UnusableError
from rightofway.notices.deliveries import GONE, LONGEST_REST, Failure
from rightofway.notices.messages import Message
from rightofway.values.json_values import encode
from rightofway.values.names import is_loopback
from rightofway.values.text import clip
from rightofway.values.times import SECOND

Channel = Callable[[Message], Failure | None]

ATTEMPT_SECONDS = 15
_SECRET_BYTES = 16
_TALKATIVE = ("apprise", "urllib3", "requests", "oauthlib")
_TOO_SLOW = Failure(f"The receiver did not answer within {ATTEMPT_SECONDS} seconds.")

# While a notice is on its way: the HTTP statuses that the libraries would have logged.
_statuses: ContextVar[list[int] | None] = ContextVar("rightofway.statuses", default=None)


def open_channel(address: Address) -> Channel:
    """Prepares a channel without connecting. Raises `UnusableError`."""
    return partial(_attempt, _webhook(address) if address.secrets else _service(address))


def _attempt(send: Channel, message: Message) -> Failure | None:
    """Times the whole attempt from outside, since a socket's timeout restarts with each byte."""
    outcomes: list[Failure | None] = []

    def run() -> None:
        try:
            outcomes.append(send(message))
        except Exception as error:
            outcomes.append(_explain(getattr(error, "reason", None), error))

    thread = threading.Thread(target=run, name="rightofway-attempt", daemon=True)
    thread.start()
    thread.join(ATTEMPT_SECONDS)
    return outcomes[0] if outcomes else _TOO_SLOW


def _explain(reason: object, error: Exception) -> Failure:
    cause = reason if isinstance(reason, Exception) else error
    if isinstance(cause, TimeoutError):
        return _TOO_SLOW
    if isinstance(cause, ssl.SSLError):
        return Failure("No secure connection could be made. Check the receiver's certificate.")
    return Failure(f"The receiver could not be reached ({type(cause).__name__}).")


def _refusal(status: int) -> Failure:
    if 300 <= status < 400:
        return Failure(
            f"The receiver redirects ({status}), which is not followed. Give its new URL."
        )
    if status == 410:
        return Failure(GONE, is_gone=True)
    return Failure(f"The receiver answered {status}.")


def _retry_after(headers: Headers) -> int:
    """Reads `Retry-After` as a length of time: zero if it is missing, unreadable or past."""
    asked = str(headers.get("retry-after", "")).strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        seconds = float(asked)
    elif (until := _http_date(asked)) is not None:
        # A date is measured by the receiver's own clock, if the reply has a `Date`.
        now = _http_date(str(headers.get("date", ""))) or datetime.now(UTC)
        seconds = (until - now).total_seconds()
    else:
        return 0
    return int(max(0, min(seconds * SECOND, LONGEST_REST)))


def _http_date(text: str) -> datetime | None:
    try:
        time = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *args: Any) -> None:
        return None


def _key(secret: str) -> bytes:
    """Checks the secret here, since the library would skip what is not base64 and sign anyway."""
    text = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SECRET_BYTES:
        raise UnusableError(
            f"A signing secret is whsec_ and at least {_SECRET_BYTES} bytes in base64. "
            "`rightofway notices secret` makes one."
        )
    return key


def _webhook(address: Address) -> Channel:
    from standardwebhooks import Webhook

    signers = [Webhook(_key(secret)) for secret in address.secrets]
    proxies: dict[str, str] | None = (
        {} if is_loopback(urlsplit(address.url).hostname or "") else None
    )
    opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler(proxies))

    def send(message: Message) -> Failure | None:
        # The receiver compares the time with its wall clock, so the store's clock is not used.
        body, now = encode(message.event), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": f"rightofway/{__version__}",
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(each.sign(message.id, now, body) for each in signers),
        }
        try:
            request = urllib.request.Request(address.url, body, headers)
            opener.open(request, timeout=ATTEMPT_SECONDS).close()
        except urllib.error.HTTPError as refused:
            refused.close()
            return _refusal(refused.code)._replace(rest=_retry_after(refused.headers))
        return None

    return send


def _service(address: Address) -> Channel:
    import apprise

    with _quietly():
        service = apprise.Apprise.instantiate(address.url)
    if service is None:
        raise UnusableError("Apprise cannot use the URL. Compare it with that service's form.")
    service.redirects = False

    def send(message: Message) -> Failure | None:
        first, rest = message.lines[0], "\n".join(message.lines[1:])
        # Some services count the title too. The first line may be a link, and is never cut.
        room = max(service.body_maxlen - len(message.title) - len(first) - 16, 0)
        rest = clip(rest, room)
        with _quietly() as statuses:
            result = apprise.Apprise(service).notify(
                f"{first}\n{rest}".strip(),
                message.title,
                body_format=apprise.NotifyFormat.TEXT,
                interpret_escapes=False,
                timeout=ATTEMPT_SECONDS,
            )
        if result:
            return None
        if statuses:
            return _refusal(statuses[-1])
        return Failure("The service could not be reached, or did not take it.")

    return send


@contextmanager
def _quietly() -> Iterator[list[int]]:
    """Drops what the libraries log meanwhile. The program's own use of them is still logged."""
    for name, logger in list(logging.Logger.manager.loggerDict.items()):
        if name.startswith(_TALKATIVE) and isinstance(logger, logging.Logger):
            logger.addFilter(_unless_sending)
    statuses: list[int] = []
    token = _statuses.set(statuses)
    try:
        yield statuses
    finally:
        _statuses.reset(token)


def _unless_sending(record: logging.LogRecord) -> bool:
    statuses = _statuses.get()
    if statuses is not None and record.levelno >= logging.WARNING:
        statuses += map(int, re.findall(r"error=([3-5]\d\d)\b", record.getMessage()))
    return statuses is None
