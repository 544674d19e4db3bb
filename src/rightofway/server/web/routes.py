"""The web inbox's addresses."""

from __future__ import annotations

from starlette.routing import BaseRoute, Mount, Route

from rightofway.access import links
from rightofway.server.web import inbox, local, pages, responses, visitors

_WITH_FORM = ["GET", "POST"]
_PAGES = [
    Route("/", inbox.inbox),
    Route("/review", inbox.review, methods=_WITH_FORM),
    Route("/holds", pages.holds),
    Route("/log", pages.log),
    Route("/request", pages.one_request),
    Route("/report", pages.report),
    Route("/policy", pages.policy),
    Route("/static/{name}", responses.asset),
]
SERVED: list[BaseRoute] = [
    *_PAGES,
    Route("/sign-in", visitors.sign_in, methods=_WITH_FORM),
    Route("/sign-out", visitors.sign_out, methods=["POST"]),
    Route(links.PATH + "{signed}", inbox.link, methods=_WITH_FORM),
]


def for_one_person(own: local.Local) -> list[BaseRoute]:
    return [Mount(own.path, routes=[*_PAGES, Route("/enter", local.enter)])]
