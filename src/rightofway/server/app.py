"""The ASGI application."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from rightofway.api.embedded import RightOfWay
from rightofway.notices.sender import Sender
from rightofway.server import limits, mcp, notifying, replies, routes
from rightofway.server.desk import AppState
from rightofway.server.metrics import Timing
from rightofway.server.web import routes as web
from rightofway.server.web.local import HOSTS, Local


def create_app(
    row: RightOfWay,
    *,
    rate: int = limits.REQUESTS_PER_SECOND,
    local: Local | None = None,
    public_url: str | None = None,
) -> Starlette:
    """An application that serves an open store. `rate` is requests a second, for each token.

    A route finds the `AppState` with `desk_of(request)`. Work that runs beside the routes is an async
    context manager in `services`. With `local` it serves only the web inbox, to that one person.
    `public_url` is where people reach it, for the links in notices.
    """
    desk = AppState(row.engine, rate)
    services: list[Callable[[], AbstractAsyncContextManager[None]]] = [
        desk.running,
        partial(notifying.sending, Sender(row.engine, public_url)),
    ]

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as running:
            for service in services:
                await running.enter_async_context(service())
            yield

    middleware = [Middleware(Timing, desk.metrics)]
    if local is not None:
        # Another site can point its own name at this machine, but not send our name with it.
        middleware.append(Middleware(TrustedHostMiddleware, HOSTS))
    app = Starlette(
        routes=[*routes.ROUTES, mcp.ROUTE, *web.SERVED]
        if local is None
        else web.for_one_person(local),
        middleware=middleware,
        exception_handlers=replies.EXCEPTION_HANDLERS,
        lifespan=lifespan,
    )
    # A redirect would be built from the Host header, and would have no JSON body.
    app.router.redirect_slashes = False
    app.state.desk, app.state.local = desk, local
    app.state.long_reads = asyncio.Semaphore(limits.LONG_READS_AT_ONCE)
    return app
