"""JSON replies. The body of a failure is a decision, which reveals nothing about the server."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from rightofway.protocol.admin import BAD_TOKEN, WRONG_IDENTITY
from rightofway.protocol.decisions import Decision, answer, invalid
from rightofway.values.errors import InvalidValueError, StoreError
from rightofway.values.json_values import encode

_logger = logging.getLogger("rightofway.server")
_CODES = {
    ("error", "invalid_request"): 400,
    ("error", BAD_TOKEN): 401,
    ("denied", WRONG_IDENTITY): 403,
    ("error", "key_reused"): 422,
    ("error", "server_error"): 500,
    ("error", "store_error"): 503,
}
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_HEADERS_BY_CODE = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class HttpError(Exception):
    """Ends a call with an HTTP status code, and a decision as the body."""

    def __init__(self, code: int, decision: Decision) -> None:
        super().__init__(decision.message)
        self.code, self.decision = code, decision

    @classmethod
    def because(cls, code: int, rule: str, message: str, next: str) -> HttpError:
        return cls(code, answer("error", rule, message, next))


def reply(body: object, code: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    every = {**HEADERS, **_HEADERS_BY_CODE.get(code, {}), **(headers or {})}
    return Response(encode(body), code, every, "application/json")


def code_of(decision: Decision) -> int:
    return _CODES.get((decision.status, decision.rule), 200)


def public_error(error: Exception) -> Decision:
    """Logs a failure for the operator, and returns what its caller may be told."""
    cure = "Send it again, with the same key. If it goes on, tell whoever runs the server."
    if isinstance(error, StoreError):
        _logger.error("%s", error)
        return answer("error", "store_error", "The server cannot use its store just now.", cure)
    _logger.error("A request failed.", exc_info=error)
    return answer("error", "server_error", "The server failed to answer.", cure)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HttpError):
        return reply(error.decision, error.code)
    if isinstance(error, HTTPException):
        rule = "not_found" if error.status_code == 404 else "invalid_request"
        decision = answer("error", rule, f"{error.detail}.", "/openapi.json lists what is served.")
        return reply(decision, error.status_code, error.headers)
    if isinstance(error, InvalidValueError | ClientDisconnect):
        return reply(invalid(str(error) or "The body was cut short."), 400)
    failure = public_error(error)
    return reply(failure, code_of(failure))


EXCEPTION_HANDLERS = dict.fromkeys(
    (HttpError, HTTPException, InvalidValueError, ClientDisconnect, StoreError, Exception),
    _explain,
)
