"""Turns templates into responses, each with the headers that every page needs."""

from __future__ import annotations

import asyncio
import functools
import re
from collections.abc import Awaitable, Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from rightofway.audit import search
from rightofway.audit.report.page import STYLE as REPORT_STYLE
from rightofway.engine import monitor
from rightofway.engine.core import Engine
from rightofway.protocol.decisions import answer, invalid
from rightofway.server.app_state import state_of
from rightofway.server.replies import EXCEPTION_HANDLERS, HttpError, code_of, public_error
from rightofway.server.web.cards import money, when
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import to_json
from rightofway.values.text import printable
from rightofway.values.times import SECOND

Endpoint = Callable[[Request], Awaitable[Response]]

_HERE = Path(__file__).parent
_LIKE_JSON = re.compile(r'|true|false|null|-?[0-9.]+([eE][-+]?[0-9]+)?|["\[{].*', re.DOTALL)
_BEFORE_CURRENCY = re.compile(r"(?<=[0-9]) (?=[A-Z]{3}\b)")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # A link's URL is a credential, and would otherwise be sent along even for the stylesheet.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_ASSETS = {
    name: ((_HERE / "static" / name).read_bytes() + more.encode(), media_type)
    for name, more, media_type in (
        ("inbox.css", REPORT_STYLE, "text/css"),
        ("inbox.js", "", "text/javascript"),
        ("icon.svg", "", "image/svg+xml"),
    )
}
_EDITION = sha256(b"".join(body for body, _ in _ASSETS.values())).hexdigest()[:12]

# A page shows the time that is left, so it goes stale even on a quiet store.
_STALE_AFTER = 20 * SECOND


def _as_text(value: object) -> object:
    """Spells out control characters. HTML escaping keeps direction marks, which reverse digits."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.replace("\r\n", "\n").split("\n")))
    return "" if value is None else value


def _show_value(value: object) -> str:
    """Shows a value as JSON, or as bare text if it cannot be mistaken for another type."""
    if isinstance(value, str) and value == value.strip() and not _LIKE_JSON.fullmatch(value):
        return value
    return to_json(value)


def _prose(sentence: str) -> Markup:
    """Keeps each amount in one of our own sentences on a line with its currency."""
    return Markup(_BEFORE_CURRENCY.sub("&nbsp;", escape(_as_text(sentence))))


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    finalize=_as_text,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(show_value=_show_value, prose=_prose, when=when, money=money)


def root_of(request: Request) -> str:
    """Returns the site's root as a relative URL, so that a proxy may serve it under any path."""
    mounted = request.scope.get("root_path", "").encode()
    return "../" * (request.scope["raw_path"].removeprefix(mounted).count(b"/") - 1) or "./"


def render(request: Request, name: str, code: int = 200, /, **values: Any) -> Response:
    visitor = getattr(request.state, "visitor", None)
    template = _templates.get_template(f"{name}.html")
    text = template.render(values, root=root_of(request), edition=_EDITION, visitor=visitor)
    return HTMLResponse(text, code, HEADERS)


def number_in(request: Request, name: str, default: int) -> int:
    """Reads a whole number from the query string."""
    text = request.query_params.get(name) or str(default)
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise InvalidValueError(f"The address's `{name}` must be a whole number.")
    return int(text)


def redirect(to: str) -> Response:
    return RedirectResponse(to, 303, HEADERS)


def page(endpoint: Endpoint) -> Endpoint:
    """Makes an endpoint report its errors as a page, and not as JSON."""

    @functools.wraps(endpoint)
    async def explained(request: Request) -> Response:
        try:
            return await endpoint(request)
        except HttpError as refusal:
            code, decision = refusal.code, refusal.decision
        except (InvalidValueError, ClientDisconnect) as error:
            code, decision = 400, invalid(str(error) or "The form was cut short.")
        except Exception as error:
            decision = public_error(error)
            code, decision.next = code_of(decision), "Try again in a moment."
        return render(request, "trouble", code, decision=decision)

    return explained


async def unknown_address(request: Request, error: Exception) -> Response:
    """Gives a browser a page for an address that is not served. A program still gets JSON."""
    assert isinstance(error, HTTPException)
    if "text/html" not in request.headers.get("accept", ""):
        return await EXCEPTION_HANDLERS[HTTPException](request, error)
    is_outside = request.app.state.local is not None and not request.scope.get("root_path")
    cure = "Use the address that `rightofway ui` printed." if is_outside else "Check its spelling."
    decision = answer("error", "not_found", "There is no page at this address.", cure)
    response = render(
        request, "trouble", error.status_code, decision=decision, is_outside=is_outside
    )
    response.headers.update(error.headers or {})
    return response


async def asset(request: Request) -> Response:
    if request.path_params["name"] not in _ASSETS:
        raise HTTPException(404)
    body, media_type = _ASSETS[request.path_params["name"]]
    # Another server behind the same address may be of another release.
    is_this = request.query_params.get("v") == _EDITION
    kept = {"Cache-Control": "max-age=31536000, immutable"} if is_this else {}
    return Response(body, 200, HEADERS | kept, media_type)


async def render_live(
    request: Request, make: Callable[[Engine, int, str], Response], *, settle: bool = True
) -> Response:
    """Renders a page that keeps itself up to date, by calling `make` in a thread.

    `make` gets the time and a new stamp. The page's script fetches the page again with its stamp,
    and gets 204 if nothing has happened since.
    """

    def work(engine: Engine) -> Response:
        if settle:
            engine.settle()
        now = monitor.now(engine)
        stamp = f"{search.length(engine.store)}-{now // _STALE_AFTER}"
        if request.query_params.get("stamp") == stamp:
            return Response(None, 204, HEADERS)
        return make(engine, now, stamp)

    return await asyncio.to_thread(work, state_of(request).engine)
