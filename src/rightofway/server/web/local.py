"""Signing in under `rightofway ui`, with secrets that end with the process."""

from __future__ import annotations

import secrets
import time

from starlette.requests import Request
from starlette.responses import Response

from rightofway.server.replies import HttpError
from rightofway.server.web.responses import page, redirect

CODE_SECONDS = 10 * 60
HOSTS = ("127.0.0.1", "localhost")
_COOKIE = "rightofway-ui"


class Local:
    """One person's inbox on their own machine. Nothing about it is stored."""

    def __init__(self, person: str) -> None:
        self.person = person
        self.secret = secrets.token_hex(32)
        # Cookies ignore ports. A path that no other local server knows hides the cookie from them.
        self.path = f"/{secrets.token_hex(8)}"
        self._code: str | None = secrets.token_hex(16)
        self._code_ends = time.monotonic() + CODE_SECONDS
        self.entrance = f"{self.path}/enter?code={self._code}"

    def knows(self, request: Request) -> bool:
        return _same(request.cookies.get(_COOKIE, ""), self.secret)

    def admits(self, code: str) -> bool:
        """Accepts the code once, so that the URL in a browser's history signs nobody in."""
        is_good = self._code is not None and _same(code, self._code)
        if is_good:
            self._code = None
        return is_good and time.monotonic() < self._code_ends


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


@page
async def enter(request: Request) -> Response:
    local: Local = request.app.state.local
    response = redirect("./")
    if request.method == "HEAD" or local.knows(request):
        return response
    if not local.admits(request.query_params.get("code", "")):
        message = f"This address works once, within {CODE_SECONDS // 60} minutes."
        raise HttpError.because(403, "not_allowed", message, "Run `rightofway ui` again.")
    response.set_cookie(_COOKIE, local.secret, path=f"{local.path}/", httponly=True, samesite="lax")
    return response
