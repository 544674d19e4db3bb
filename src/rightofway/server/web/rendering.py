"""Turning templates into replies, each with the headers that every page needs."""

from __future__ import annotations

import functools
import re
from collections.abc import Awaitable, Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from rightofway.audit.report.page import STYLE as REPORT_STYLE
from rightofway.protocol.decisions import invalid
from rightofway.server.replies import TurnedAway, code_of, disguise
from rightofway.server.web.cards import money, when
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import to_json
from rightofway.values.text import printable

Endpoint = Callable[[Request], Awaitable[Response]]

_HERE = Path(__file__).parent
_LIKE_JSON = re.compile(r'|true|false|null|-?[0-9.]+([eE][-+]?[0-9]+)?|["\[{].*', re.DOTALL)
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


def _as_text(value: object) -> object:
    """Escaping leaves direction marks alone, and one of those can turn 900 into 009."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.replace("\r\n", "\n").split("\n")))
    return "" if value is None else value


def _spell(value: object) -> str:
    """JSON, except for text that cannot be taken for a value of another type."""
    if isinstance(value, str) and value == value.strip() and not _LIKE_JSON.fullmatch(value):
        return value
    return to_json(value)


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    finalize=_as_text,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(spell=_spell, when=when, money=money)


def root_of(request: Request) -> str:
    """Every URL in a page is relative, so that a proxy may serve it under any path."""
    return "../" if "signed" in request.path_params else "./"


def render(request: Request, name: str, code: int = 200, /, **values: Any) -> Response:
    visitor = getattr(request.state, "visitor", None)
    template = _templates.get_template(f"{name}.html")
    text = template.render(values, root=root_of(request), edition=_EDITION, visitor=visitor)
    return HTMLResponse(text, code, HEADERS)


def redirect(to: str) -> Response:
    return RedirectResponse(to, 303, HEADERS)


def page(endpoint: Endpoint) -> Endpoint:
    """Whatever goes wrong is told in a page, and not in JSON."""

    @functools.wraps(endpoint)
    async def explained(request: Request) -> Response:
        try:
            return await endpoint(request)
        except TurnedAway as refusal:
            code, decision = refusal.code, refusal.decision
        except (InvalidValueError, ClientDisconnect) as error:
            code, decision = 400, invalid(str(error) or "The form was cut short.")
        except Exception as error:
            decision = disguise(error)
            code, decision.next = code_of(decision), "Try again in a moment."
        return render(request, "trouble", code, decision=decision)

    return explained


async def asset(request: Request) -> Response:
    if request.path_params["name"] not in _ASSETS:
        return Response(None, 404, HEADERS)
    body, media_type = _ASSETS[request.path_params["name"]]
    # Another server behind the same address may be of another release.
    is_this = request.query_params.get("v") == _EDITION
    kept = {"Cache-Control": "max-age=31536000, immutable"} if is_this else {}
    return Response(body, 200, HEADERS | kept, media_type)
