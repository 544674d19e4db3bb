"""Pages that keep themselves up to date. The script fetches one again, with the stamp it has."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response

from rightofway.audit import search
from rightofway.engine import clock
from rightofway.engine.core import Engine
from rightofway.server.desk import desk_of
from rightofway.server.web.rendering import HEADERS
from rightofway.values.times import SECOND

# Even on a quiet store, the time that is left must be told again.
_STALE_AFTER = 20 * SECOND


async def draw(
    request: Request, make: Callable[[Engine, int, str], Response], *, settle: bool = True
) -> Response:
    """Calls `make` with the time and a new stamp, in a thread, unless nothing has happened."""

    def work(engine: Engine) -> Response:
        if settle:
            engine.settle()
        now = clock.now(engine)
        stamp = f"{search.length(engine.store)}-{now // _STALE_AFTER}"
        if request.query_params.get("stamp") == stamp:
            return Response(None, 204, HEADERS)
        return make(engine, now, stamp)

    return await asyncio.to_thread(work, desk_of(request).engine)
