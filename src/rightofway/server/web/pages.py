"""The pages that only read: claims and holds, the log, one request, the report and the policy."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from itertools import groupby
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from rightofway.audit import explain, open_work, search
from rightofway.audit.report import build
from rightofway.audit.report.page import fragment
from rightofway.engine.core import Engine
from rightofway.policy.differences import differences
from rightofway.policy.spec import PolicySpec
from rightofway.server.app_state import state_of
from rightofway.server.replies import HttpError
from rightofway.server.web.responses import number_in, render, render_live
from rightofway.server.web.visitors import Visitor, signed_in
from rightofway.values import names
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import to_json_value

ROWS_ON_A_PAGE = 200
ENTRIES_ON_A_PAGE = 50
ENTRIES_READ_FOR_A_PAGE = 20_000
VERSIONS_SHOWN = 50
_FILTERS = ("text", "resource", "id", "agent", "person", "outcome", "rule", "since", "until")


async def _long_read(request: Request, make: Callable[[Engine], Response]) -> Response:
    """Renders a page that may read much of the log. Few run at once, so decisions go on."""
    engine = state_of(request).engine
    async with request.app.state.long_reads:
        await asyncio.to_thread(engine.settle)
        return await asyncio.to_thread(make, engine)


@signed_in
async def holds(request: Request, visitor: Visitor) -> Response:
    cursor = number_in(request, "cursor", 0)

    def make(engine: Engine, now: int, stamp: str) -> Response:
        def read(**sent: Any) -> Any:
            decision = engine.submit({**sent, "person": visitor.caller.name})
            if decision.refused:
                raise HttpError(400, decision)
            return decision

        claims = read(op="claims", cursor=cursor, limit=ROWS_ON_A_PAGE)
        balances = [read(op="balance", account=name) for name in engine.policy.accounts]
        with engine.store.reading() as reader:
            held = open_work.holds(reader, ROWS_ON_A_PAGE + 1)
        return render(
            request,
            "holds",
            stamp=stamp,
            claims=claims,
            balances=balances,
            held=held[:ROWS_ON_A_PAGE],
            has_more=len(held) > ROWS_ON_A_PAGE,
        )

    return await render_live(request, make)


@signed_in
async def log(request: Request, visitor: Visitor) -> Response:
    given = {name: request.query_params.get(name, "").strip() for name in _FILTERS}
    given = {name: text for name, text in given.items() if text}
    terms: dict[str, Any] = dict(given)
    try:
        for name, text in given.items():
            names.check_text(name, to_json_value(text))
            if name in ("since", "until"):
                terms[name] = search.parse_moment(text)
    except InvalidValueError as error:
        return render(request, "log", 400, given=given, fault=str(error))

    def make(engine: Engine) -> Response:
        before = number_in(request, "before", search.length(engine.store) + 1)
        entries, older = search.latest(
            engine, search.Query(**terms), before, ENTRIES_ON_A_PAGE, ENTRIES_READ_FOR_A_PAGE
        )
        return render(
            request,
            "log",
            given=given,
            entries=[(each, search.resources_of(each)) for each in entries],
            older=older and urlencode({**given, "before": older}),
        )

    return await _long_read(request, make)


@signed_in
async def one_request(request: Request, visitor: Visitor) -> Response:
    def make(engine: Engine) -> Response:
        try:
            told = explain.explain(engine, request.query_params.get("id", ""))
        except InvalidValueError as error:
            raise HttpError.because(404, "not_found", str(error), "") from None
        return render(request, "request", told=told)

    return await _long_read(request, make)


@signed_in
async def report(request: Request, visitor: Visitor) -> Response:
    period = request.query_params.get("since", "")
    since = search.parse_moment(period) if period else None

    def make(engine: Engine) -> Response:
        sections = Markup(fragment(build(engine, since=since)))
        return render(request, "report", sections=sections, period=period)

    return await _long_read(request, make)


@signed_in
async def policy(request: Request, visitor: Visitor) -> Response:
    def make(engine: Engine) -> Response:
        adopted, older = search.latest(
            engine,
            search.Query(resource="policy", type="policy"),
            number_in(request, "before", search.length(engine.store) + 1),
            VERSIONS_SHOWN,
            ENTRIES_READ_FOR_A_PAGE,
        )
        at = number_in(request, "at", 0)
        shown = search.Versions(engine.store).at(at) if at else engine.policy
        # The file's text is not shown: `notify` can hold secrets, which `differences` hides.
        spec = shown.spec
        settings = differences(PolicySpec(policy_version=spec.policy_version, ladder=[]), spec)
        sections = {
            section: [(each.setting.partition(".")[2], each.new) for each in own]
            for section, own in groupby(
                (each for each in settings if each.new is not None),
                lambda each: each.setting.partition(".")[0],
            )
            if section not in ("ladder", "draft")
        }
        rungs = [(rung.id, explain.test_of(rung)) for rung in shown.ladder.rungs]
        return render(
            request,
            "policy",
            spec=spec,
            active=engine.policy.spec,
            rungs=rungs,
            sections=sections,
            adopted=adopted,
            older=older,
        )

    return await _long_read(request, make)
