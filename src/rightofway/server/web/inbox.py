"""The inbox, one review's page, and answering: signed in, or by an expiring link."""

from __future__ import annotations

import asyncio
import re
from functools import partial
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from rightofway.access import links
from rightofway.api import review_answers
from rightofway.engine import monitor
from rightofway.engine.core import Engine
from rightofway.policy import modes
from rightofway.policy.model import Caller
from rightofway.server.app_state import state_of
from rightofway.server.replies import HttpError, code_of
from rightofway.server.web import cards
from rightofway.server.web.cards import Card, Ended
from rightofway.server.web.forms import Form, refusal
from rightofway.server.web.responses import number_in, page, redirect, render, render_live
from rightofway.server.web.visitors import Visitor, identify, read_form, signed_in
from rightofway.state import inboxes
from rightofway.state.tickets import Ticket

CARDS_ON_A_PAGE = 25
_MOST_FOLLOWED = 100
_REVIEW_ID = re.compile(r"r-[0-9a-f]{12}")


class _Listing(NamedTuple):
    """One page of one tab of the inbox, and how many reviews each tab has."""

    reviews: dict[str, list[Ticket]]
    mine: int
    others: int
    next_skip: int | None


def _listing(
    engine: Engine,
    caller: Caller,
    skip: int,
    *,
    of_others: bool,
    only: inboxes.Filter | None = None,
) -> _Listing:
    if only is not None and only.resource is not None:
        only = only._replace(resource=engine.canonical_name(only.resource))
    with engine.store.reading() as reader:
        mine, others = inboxes.divide(reader, engine.policy, caller, only)
        end = skip + CARDS_ON_A_PAGE
        listed = inboxes.first(reader, others if of_others else mine, end + 1, by="precedence")
        return _Listing(
            inboxes.members(reader, listed[skip:end]),
            inboxes.count(reader, mine),
            inboxes.count(reader, others),
            end if listed[end:] else None,
        )


@signed_in
async def inbox(request: Request, visitor: Visitor) -> Response:
    caller, skip = visitor.caller, number_in(request, "skip", 0)
    of_others = caller.is_viewer or "others" in request.query_params
    typed = {name: request.query_params.get(name, "").strip() for name in inboxes.Filter._fields}
    asked = {name: text for name, text in typed.items() if text}
    # The script names the cards that it shows, to learn what has become of them.
    named = _REVIEW_ID.findall(request.query_params.get("shown", ""))
    followed = dict.fromkeys(named[:_MOST_FOLLOWED])

    def make(engine: Engine, now: int, stamp: str) -> Response:
        listing = _listing(engine, caller, skip, of_others=of_others, only=inboxes.Filter(**asked))
        drawn = [
            *(cards.draw(engine, caller, members, now) for members in listing.reviews.values()),
            *(cards.find(engine, caller, id, now) for id in followed if id not in listing.reviews),
        ]
        return render(
            request,
            "inbox",
            cards=drawn,
            stamp=stamp,
            mode=modes.notice(engine.policy.spec),
            of_others=of_others,
            mine=listing.mine,
            others=listing.others,
            asked=asked,
            skip=skip,
            next_skip=listing.next_skip,
        )

    return await render_live(request, make)


@signed_in
async def review(request: Request, visitor: Visitor) -> Response:
    review_id = request.query_params.get("id", "")
    if not _REVIEW_ID.fullmatch(review_id):
        raise HttpError.because(404, "not_found", "There is no such review.", "Open the inbox.")
    return await _ReviewPage(request, visitor, review_id, f"./review?id={review_id}").serve()


@page
async def link(request: Request) -> Response:
    """Serves one review to a link's holder. It uses no cookie, so it gives no other access."""
    signed, state = request.path_params["signed"], state_of(request)
    cure = "Sign in to the inbox, or use the link in a newer notification."

    def read(engine: Engine) -> tuple[Visitor, str]:
        try:
            found = links.read_link(engine, signed)
        except links.Expired:
            raise HttpError.because(410, "expired", "This link has expired.", cure) from None
        if found is None:
            raise HttpError.because(404, "not_found", "This link is not valid here.", cure)
        return Visitor(identify(engine, found.person)), found.review

    visitor, review_id = await state.read_unauthenticated(read)
    key = f"link:{visitor.caller.name}"
    state.rate.spend(key)
    with state.calls.take(key):
        return await _ReviewPage(request, visitor, review_id, f"./{signed}", by_link=True).serve()


class _ReviewPage:
    """One review's page, which is at `address` and takes its own form."""

    def __init__(
        self, request: Request, visitor: Visitor, id: str, address: str, *, by_link: bool = False
    ) -> None:
        self._request, self._visitor, self._id = request, visitor, id
        self._address, self._by_link = address, by_link

    async def serve(self) -> Response:
        if self._request.method != "POST":
            # Chat apps open links unasked, so a link does not even apply a deadline.
            return await render_live(self._request, self._show, settle=not self._by_link)
        form = Form(await read_form(self._request, None if self._by_link else self._visitor.csrf))
        try:
            await self._answer(form)
        except HttpError as error:
            engine, person = state_of(self._request).engine, self._visitor.caller.name
            told: dict[str, Any]
            if await asyncio.to_thread(form.was_recorded, engine, self._id, person):
                told = {"notice": "Your answer was recorded the first time."}
            else:
                told = {"code": error.code, "fault": error.decision.message, "typed": form.fields}
            return await render_live(self._request, partial(self._show, **told))
        return redirect(self._address)

    def _find(self, engine: Engine, now: int) -> Card | Ended:
        card = cards.find(engine, self._visitor.caller, self._id, now)
        if self._by_link and isinstance(card, Card) and not card.may_answer:
            message = f"This review is not {self._visitor.caller.name}'s to answer now."
            raise HttpError.because(403, "not_allowed", message, "Sign in to read it.")
        return card

    def _show(self, engine: Engine, now: int, stamp: str, code: int = 200, **more: Any) -> Response:
        card = self._find(engine, now)
        if isinstance(card, Ended) and card.ending is None and code == 200:
            code = 404
        reader = self._visitor.caller.name
        link = self._address if self._by_link else None
        return render(
            self._request, "review", code, card=card, stamp=stamp, link=link, reader=reader, **more
        )

    async def _answer(self, form: Form) -> None:
        """Submits the form's answer. Raises `HttpError` unless it was recorded."""
        state = state_of(self._request)

        def look(engine: Engine) -> Card | Ended:
            engine.settle()
            return self._find(engine, monitor.now(engine))

        card = await asyncio.to_thread(look, state.engine)
        too_late = refusal(409, "Your answer was not recorded: the review was already over.")
        if isinstance(card, Ended):
            raise too_late
        (decision,) = await state.submit([self._visitor.job(**form.request_for(card))])
        if review_answers.came_too_late(decision, card.id):
            raise too_late
        if review_answers.was_refused(decision):
            code = 403 if decision.status == "denied" else code_of(decision)
            raise HttpError(409 if code == 200 else code, decision)
