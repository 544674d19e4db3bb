"""The web inbox's addresses."""

from __future__ import annotations

from starlette.routing import BaseRoute, Mount, Route

from rightofway.access import links
from rightofway.server.web import books, inbox, local, pages, responses, visitors

_WITH_FORM = ["GET", "POST"]
_ASSETS = Route("/static/{name}", responses.asset)
_PAGES = [
    Route("/", inbox.inbox),
    Route("/review", inbox.review, methods=_WITH_FORM),
    Route("/holds", pages.holds),
    Route("/books", books.statement),
    Route("/record", books.record, methods=_WITH_FORM),
    Route("/correct", books.correct, methods=_WITH_FORM),
    Route("/log", pages.log),
    Route("/request", pages.one_request),
    Route("/report", pages.report),
    Route("/policy", pages.policy),
    _ASSETS,
]
SERVED: list[BaseRoute] = [
    *_PAGES,
    Route("/sign-in", visitors.sign_in, methods=_WITH_FORM),
    Route("/sign-out", visitors.sign_out, methods=["POST"]),
    Route(links.PATH + "{signed}", inbox.link, methods=_WITH_FORM),
]
EXCEPTION_HANDLERS = dict.fromkeys((404, 405), responses.unknown_address)


def for_one_person(own: local.Local) -> list[BaseRoute]:
    # The page for an unknown address needs its stylesheet, and must not name the private path.
    return [Mount(own.path, routes=[*_PAGES, Route("/enter", local.enter)]), _ASSETS]
