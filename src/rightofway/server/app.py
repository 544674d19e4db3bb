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
from rightofway.server import background, feeds, limits, mcp, replies, routes
from rightofway.server.app_state import AppState
from rightofway.server.metrics import TimingMiddleware
from rightofway.server.web import routes as web
from rightofway.server.web.local import HOSTS, Local


def create_app(
    row: RightOfWay,
    *,
    rate: int = limits.REQUESTS_PER_SECOND,
    local: Local | None = None,
    public_url: str | None = None,
) -> Starlette:
    """Returns an ASGI application that serves an open store.

    Args:
        row: The store, from `rightofway.open`. The caller closes it after the server stops.
        rate: How many requests a second each token may send.
        local: Serve only the web inbox, to this one person, as `rightofway ui` does.
        public_url: The address at which people reach the server, for the links in notices.
    """
    state = AppState(row.engine, rate)
    services: list[Callable[[], AbstractAsyncContextManager[None]]] = [
        state.running,
        partial(background.sending_notices, Sender(row.engine, public_url)),
    ]

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as running:
            for service in services:
                await running.enter_async_context(service())
            yield

    middleware = [Middleware(TimingMiddleware, state.metrics)]
    if local is not None:
        # Another site can point its own name at this machine, but not send our name with it.
        middleware.append(Middleware(TrustedHostMiddleware, HOSTS))
    app = Starlette(
        routes=[*routes.ROUTES, mcp.ROUTE, feeds.ROUTE, *web.SERVED]
        if local is None
        else web.for_one_person(local),
        middleware=middleware,
        exception_handlers={**replies.EXCEPTION_HANDLERS, **web.EXCEPTION_HANDLERS},
        lifespan=lifespan,
    )
    # A redirect would be built from the Host header, and would have no JSON body.
    app.router.redirect_slashes = False
    app.state.shared, app.state.local = state, local
    app.state.long_reads = asyncio.Semaphore(limits.LONG_READS_AT_ONCE)
    return app
