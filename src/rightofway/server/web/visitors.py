"""Who is at the browser: signing in and out, and the check that a form came from our own page."""

from __future__ import annotations

import asyncio
import functools
import hmac
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request
from starlette.responses import Response

from rightofway.access import links
from rightofway.access.calls import Submission
from rightofway.access.tokens import Tokens
from rightofway.engine import monitor
from rightofway.engine.core import Engine
from rightofway.policy.model import Caller
from rightofway.protocol.admin import Token
from rightofway.server.app_state import state_of
from rightofway.server.replies import HttpError
from rightofway.server.routes import read_body
from rightofway.server.web.local import Local
from rightofway.server.web.responses import Endpoint, page, redirect, render
from rightofway.values.errors import InvalidValueError
from rightofway.values.names import is_loopback
from rightofway.values.times import DAY, SECOND

SESSION_LENGTH = 7 * DAY
_PURPOSE = "session"
_FORM_FIELDS = 16
# Signing in leads only to one of our own pages, and never to another site.
_OWN_PAGE = re.compile(r"[a-z]*(\?[!-~]*)?")


class Visitor(NamedTuple):
    caller: Caller
    # A visitor has no token under `rightofway ui`, or when they come by a link.
    token: Token | None = None
    csrf: str = ""

    def job(self, **sent: Any) -> Submission:
        return Submission({**sent, "person": self.caller.name}, self.token)


def identify(engine: Engine, person: str) -> Caller:
    """Looks the person up in the active policy. Raises `HttpError`."""
    monitor.now(engine)
    caller = engine.policy.identify(None, person)
    if caller is None:
        message = f"The policy's scope.people does not have {person}."
        raise HttpError.because(403, "unknown_caller", message, "Ask an admin to add you.")
    return caller


def signed_in(endpoint: Callable[[Request, Visitor], Awaitable[Response]]) -> Endpoint:
    @page
    @functools.wraps(endpoint)
    async def checked(request: Request) -> Response:
        visitor, state = await _visitor(request), state_of(request)
        if visitor is None:
            return _ask_to_sign_in(request)
        request.state.visitor = visitor
        key = visitor.token.id if visitor.token else "local"
        state.rate.spend(key)
        with state.calls.take(key):
            return await endpoint(request, visitor)

    return checked


async def read_form(request: Request, csrf: str | None) -> dict[str, str]:
    """Reads a form, and checks that it came from our own page.

    `csrf` is None only for a link, where the browser adds no credential of its own.
    """
    try:
        body = (await read_body(request)).decode()
        form = dict(parse_qsl(body, max_num_fields=_FORM_FIELDS, errors="strict"))
    except ValueError:
        raise InvalidValueError("That is not one of this site's forms.") from None
    is_foreign = request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none")
    sent = form.get("csrf", "").encode()
    if is_foreign or (csrf is not None and not hmac.compare_digest(sent, csrf.encode())):
        message = "The form is out of date or came from another site, so nothing was done."
        raise HttpError.because(403, "not_allowed", message, "Reload the page, and try again.")
    return form


@page
async def sign_in(request: Request) -> Response:
    # A second cookie ties the form to this browser, so that no other site can sign it in.
    nonce = request.cookies.get(_cookie_name(request, "form"))
    if request.method != "POST":
        return _sign_in_form(request, nonce or secrets.token_hex(16), 200, None)
    if not nonce:
        message = "This browser kept no cookie, so it cannot be signed in."
        cure = "Allow cookies, and use an https:// address unless the server is on this machine."
        raise HttpError.because(403, "not_allowed", message, cure)
    form, state = await read_form(request, _csrf(nonce)), state_of(request)
    try:
        token = await state.authenticate(form.get("token", "").strip())
    except HttpError as refusal:
        return _sign_in_form(request, nonce, 403, refusal.decision.message)
    if token.person is None:
        return _sign_in_form(request, nonce, 403, "That is an agent's token. Only people sign in.")

    def start(engine: Engine) -> str:
        identify(engine, token.person or "")
        # No two sign-ins have the same cookie, so each can be ended alone.
        words = [token.id, secrets.token_hex(8)]
        return links.sign(engine, _PURPOSE, words, monitor.now(engine) + SESSION_LENGTH)

    wanted = request.query_params.get("next", "")
    response = redirect("./" + (wanted if _OWN_PAGE.fullmatch(wanted) else ""))
    session = await asyncio.to_thread(start, state.engine)
    _set_cookie(request, response, "session", session, SESSION_LENGTH // SECOND)
    return response


@signed_in
async def sign_out(request: Request, visitor: Visitor) -> Response:
    await read_form(request, visitor.csrf)
    if visitor.token is not None:
        cookie = request.cookies[_cookie_name(request, "session")]
        await asyncio.to_thread(links.sign_out, state_of(request).engine, cookie, SESSION_LENGTH)
    response = redirect("./sign-in")
    _set_cookie(request, response, "session", "", 0)
    return response


async def _visitor(request: Request) -> Visitor | None:
    local: Local | None = request.app.state.local
    state = state_of(request)
    if local is not None:
        if not local.knows(request):
            return None
        caller = await state.read_unauthenticated(lambda engine: identify(engine, local.person))
        return Visitor(caller, None, _csrf(local.secret))
    cookie = request.cookies.get(_cookie_name(request, "session"))
    return (
        await state.read_unauthenticated(lambda engine: _resume(engine, cookie)) if cookie else None
    )


def _resume(engine: Engine, cookie: str) -> Visitor | None:
    """Finds a cookie's visitor. The cookie holds only a token's id, so JSON routes refuse it."""
    with suppress(links.Expired, HttpError):
        words = links.check(engine, _PURPOSE, cookie)
        token = Tokens(engine).get(words[0]) if words else None
        if token is not None and token.state == "active" and token.person is not None:
            return Visitor(identify(engine, token.person), token, _csrf(cookie))
    return None


def _ask_to_sign_in(request: Request) -> Response:
    if request.app.state.local is not None:
        message = "This browser is not signed in."
        raise HttpError.because(403, "not_allowed", message, "Run `rightofway ui` again.")
    name, query = request.url.path.rpartition("/")[2], request.url.query
    wanted = name + (f"?{query}" if query else "")
    return redirect("./sign-in" + (f"?{urlencode({'next': wanted})}" if wanted else ""))


def _sign_in_form(request: Request, nonce: str, code: int, fault: str | None) -> Response:
    response = render(request, "sign_in", code, csrf=_csrf(nonce), fault=fault)
    _set_cookie(request, response, "form", nonce, None)
    return response


def _csrf(cookie: str) -> str:
    return sha256(f"csrf|{cookie}".encode()).hexdigest()


def _is_secure(request: Request) -> bool:
    """Takes every address but loopback for HTTPS, since a TLS proxy may not announce itself."""
    return request.url.scheme == "https" or not is_loopback(request.url.hostname or "")


def _cookie_name(request: Request, what: str) -> str:
    """Names a cookie after the store, because browsers share cookies between ports."""
    store = sha256(state_of(request).engine.store_id.encode()).hexdigest()[:8]
    return f"{'__Host-' * _is_secure(request)}rightofway-{what}-{store}"


def _set_cookie(
    request: Request, response: Response, what: str, value: str, seconds: int | None
) -> None:
    # The cookie is lax, so that a URL in a chat opens signed in. No GET changes anything.
    name, secure = _cookie_name(request, what), _is_secure(request)
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")
