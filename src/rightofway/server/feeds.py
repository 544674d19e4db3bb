"""The route that offers a resource's bookings to calendar programs."""

from __future__ import annotations

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from rightofway.access import feeds
from rightofway.access.calls import Submission
from rightofway.server.app_state import state_of
from rightofway.server.replies import HEADERS, code_of, reply


async def feed(request: Request) -> Response:
    state, secret = state_of(request), request.path_params["secret"]
    if found := await state.read_unauthenticated(lambda engine: feeds.find(engine, secret)):
        resource, person = found
        state.rate.spend(f"feed {resource}")
        with state.calls.take(f"feed {resource}"):
            job = Submission({"op": "export", "resource": resource, "person": person})
            (decision,) = await state.submit([job])
        if decision.status == "ok":
            return Response(decision.to_dict()["ics"], media_type="text/calendar", headers=HEADERS)
        if decision.status == "error":
            return reply(decision, code_of(decision))
    return PlainTextResponse("This link is revoked, or was never made.", 404, HEADERS)


ROUTE = Route(feeds.PATH, feed)
