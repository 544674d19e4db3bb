"""The ASGI application."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.applications import Starlette
from starlette.middleware import Middleware

from rightofway.api.embedded import RightOfWay
from rightofway.server import limits, replies, routes
from rightofway.server.desk import Desk
from rightofway.server.metrics import Timing


def create_app(row: RightOfWay, *, rate: int = limits.REQUESTS_PER_SECOND) -> Starlette:
    """An application that serves an open store. `rate` is requests a second, for each token.

    A route finds the `Desk` with `desk_of(request)`. Work that runs beside the routes is an async
    context manager in `services`.
    """
    desk = Desk(row.engine, rate)
    services = [desk.running]

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as running:
            for service in services:
                await running.enter_async_context(service())
            yield

    app = Starlette(
        routes=[*routes.ROUTES],
        middleware=[Middleware(Timing, desk.metrics)],
        exception_handlers=replies.EXCEPTION_HANDLERS,
        lifespan=lifespan,
    )
    # A redirect would be built from the Host header, and would have no JSON body.
    app.router.redirect_slashes = False
    app.state.desk = desk
    return app
