"""The JSON routes."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack
from hashlib import sha256

from msgspec.structs import replace
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rightofway.access.calls import Submission
from rightofway.api import telemetry
from rightofway.api.waits import has_no_place
from rightofway.engine import monitor
from rightofway.protocol.admin import CALL_HEADER, Token
from rightofway.protocol.decisions import Decision, invalid
from rightofway.server import limits, openapi
from rightofway.server.app_state import bearer_of, state_of
from rightofway.server.limits import while_connected
from rightofway.server.replies import HttpError, code_of, reply
from rightofway.values.errors import InvalidValueError, StoreError
from rightofway.values.json_values import TOO_LARGE, parse_json
from rightofway.values.limits import REQUEST_BYTES
from rightofway.values.text import quote
from rightofway.values.times import SECOND, parse_duration

_LOOK_FOR_PLACE_SECONDS = 0.2


async def submit(request: Request) -> Response:
    return await _answer_one(request, None)


async def status(request: Request) -> Response:
    return await _answer_one(request, request.path_params["id"])


async def _answer_one(request: Request, status_of: str | None) -> Response:
    state = state_of(request)
    token = await state.recognise(bearer_of(request))
    state.rate.spend(token.id)
    seconds = _wait_seconds(request)
    with state.waits.take(token.id) if seconds else state.calls.take(token.id):
        if status_of is None:
            body = await read_body(request)
            job = Submission(parse_json(body), token, _call_id(request, token, body))
        else:
            job = Submission({"op": "status", "id": status_of}, token)
        (decision,) = await decide(request, [job])
        if seconds and has_no_place(decision) and not decision.dry_run:
            ends = time.monotonic() + seconds
            decision = await _wait_for_place(request, job, decision, ends)
            seconds = ends - time.monotonic()
        if seconds:
            decision = await while_connected(request, state.follow(token, decision, seconds))
    return reply(decision, code_of(decision))


async def decide(request: Request, jobs: Sequence[Submission]) -> list[Decision]:
    """Submits the jobs as a part of the trace that the call's headers name."""
    state, trace_id = state_of(request), telemetry.trace_id_in(request.headers)
    if not telemetry.is_on():
        return await state.submit([_in_trace(job, trace_id) for job in jobs] if trace_id else jobs)
    with ExitStack() as stack:
        spans = [
            stack.enter_context(telemetry.span(job.sent, "SERVER", request.headers)) for job in jobs
        ]
        traced = [_in_trace(job, span.trace_id) for job, span in zip(jobs, spans, strict=True)]
        decisions = await state.submit(traced)
        for span, decision in zip(spans, decisions, strict=True):
            span.record(decision)
    return decisions


def _in_trace(job: Submission, trace_id: str | None) -> Submission:
    return replace(job, sent=telemetry.with_trace_id(job.sent, trace_id))


async def _wait_for_place(
    request: Request, job: Submission, decision: Decision, ends: float
) -> Decision:
    """Sends the job again once a dry run finds a place, unless its caller has hung up."""
    state = state_of(request)
    assert isinstance(job.sent, dict)
    dry = Submission({**job.sent, "dry_run": True}, job.token)
    while has_no_place(decision) and (left := ends - time.monotonic()) > 0:
        await asyncio.sleep(min(_LOOK_FOR_PLACE_SECONDS, left))
        if state.watcher.is_closed or await request.is_disconnected():
            break
        if not has_no_place((await state.submit([dry]))[0]):
            (decision,) = await decide(request, [job])
    return decision


async def batch(request: Request) -> Response:
    state = state_of(request)
    token = await state.recognise(bearer_of(request))
    state.rate.spend(token.id)
    _refuse_other_options(request)
    with state.calls.take(token.id):
        body = await read_body(request)
        requests, call = _requests_in(parse_json(body)), _call_id(request, token, body)
        state.rate.charge(token.id, len(requests) - 1)
        jobs = [Submission(sent, token, call and f"{call}-{n}") for n, sent in enumerate(requests)]
        decisions = await decide(request, jobs)
    for code in (401, 503):
        if all(code_of(decision) == code for decision in decisions):
            return reply(decisions[0], code)
    return reply({"decisions": decisions})


async def whoami(request: Request) -> Response:
    state, secret = state_of(request), bearer_of(request)
    state.rate.spend((await state.recognise(secret)).id)
    return reply(await state.authenticate(secret))


async def health(request: Request) -> Response:
    vitals = await state_of(request).read_unauthenticated(monitor.vitals)
    return reply({"status": "ok", "policy_version": vitals.policy_version})


async def metrics(request: Request) -> Response:
    state = state_of(request)
    try:
        vitals = await state.read_unauthenticated(monitor.vitals)
    except StoreError:
        vitals = None
    return Response(state.metrics.render(vitals), media_type=CONTENT_TYPE_LATEST)


async def description(request: Request) -> Response:
    return reply(openapi.document())


async def read_body(request: Request) -> bytes:
    """Reads the body, and stops as soon as it is too large or too slow. Raises `HttpError`."""
    body, declared = bytearray(), int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if max(len(body), declared) > REQUEST_BYTES:
                    raise HttpError(413, invalid(TOO_LARGE))
    except TimeoutError:
        message = f"The body did not arrive within {limits.BODY_SECONDS} seconds."
        raise HttpError(408, invalid(message)) from None
    return bytes(body)


def _requests_in(sent: object) -> list[object]:
    requests = sent.get("requests") if isinstance(sent, dict) and len(sent) == 1 else None
    if not isinstance(requests, list) or not requests:
        raise InvalidValueError('A batch is {"requests": [...]}, with at least one request.')
    if len(requests) > limits.BATCH_REQUESTS:
        message = f"A batch holds at most {limits.BATCH_REQUESTS} requests. Split it."
        raise HttpError(413, invalid(message))
    return requests


def _refuse_other_options(request: Request, *known: str) -> None:
    """Refuses unknown query parameters. An ignored `?dry_run=true` would spend real money."""
    for name in request.query_params if request.scope["query_string"] else ():
        if name not in known or len(request.query_params.getlist(name)) > 1:
            raise InvalidValueError(
                f"The URL's {quote(name)} is unknown or repeated. Fields go in the body."
            )


def _wait_seconds(request: Request) -> float:
    _refuse_other_options(request, "wait")
    wait = request.query_params.get("wait")
    return 0 if wait is None else min(parse_duration(wait) / SECOND, limits.WAIT_SECONDS)


def _call_id(request: Request, token: Token, body: bytes) -> str | None:
    """Hashes the call's id with its token and body, so that no call gets another's answer."""
    given = request.headers.get(CALL_HEADER)
    if given is None:
        return None
    if not re.fullmatch(openapi.CALL_PATTERN, given):
        raise InvalidValueError(
            f"{CALL_HEADER} must be 16 to 64 letters, digits or dashes, such as a new UUID."
        )
    return sha256(f"{token.id}|{given}|".encode() + body).hexdigest()[:32]


ROUTES = [
    Route("/v1/requests", submit, methods=["POST"]),
    Route("/v1/requests/{id:path}", status),
    Route("/v1/batch", batch, methods=["POST"]),
    Route("/v1/whoami", whoami),
    Route("/health", health),
    Route("/metrics", metrics),
    Route("/openapi.json", description),
]
