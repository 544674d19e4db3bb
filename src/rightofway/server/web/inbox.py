"""The inbox, one review's page, and answering: signed in, or by an expiring link."""

from __future__ import annotations

import asyncio
import re
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from rightofway.access import links
from rightofway.audit import open_work
from rightofway.engine import clock
from rightofway.engine.core import Engine
from rightofway.server.desk import desk_of
from rightofway.server.replies import TurnedAway, code_of
from rightofway.server.web import cards, live
from rightofway.server.web.cards import Card, Ended
from rightofway.server.web.rendering import page, redirect, render
from rightofway.server.web.visitors import Visitor, identify, read_form, signed_in
from rightofway.state import reviews
from rightofway.values.amounts import parse_amount
from rightofway.values.errors import InvalidValueError

CARDS_ON_A_PAGE = 25
_MOST_FOLLOWED = 100
_REVIEW_ID = re.compile(r"r-[0-9a-f]{12}")
_BUTTON = re.compile(r"(approve|reject|done|failed):([0-9]{1,4})")
_NOT_ALLOWED = (("denied", "not_allowed"), ("denied", "unknown_caller"))
_NEEDS_REASON = {
    "reject": "Give a reason for rejecting it. The agent is told, and it is logged.",
    "failed": "Say how you know that it did not happen: it may now be tried again.",
}


def number_in(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name) or str(default)
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise InvalidValueError(f"The address's `{name}` must be a whole number.")
    return int(text)


@signed_in
async def inbox(request: Request, visitor: Visitor) -> Response:
    caller, skip = visitor.caller, number_in(request, "skip", 0)
    of_others = caller.is_viewer or "others" in request.query_params
    # The script names the cards that it shows, to learn what has become of them.
    followed = _REVIEW_ID.findall(request.query_params.get("shown", ""))[:_MOST_FOLLOWED]

    def make(engine: Engine, now: int, stamp: str) -> Response:
        policy = engine.policy
        with engine.store.reading() as reader:
            every = open_work.open_reviews(reader)
        mine = {id for id, each in every.items() if reviews.may_answer(policy, caller, each[0])}
        listed = [id for id in every if (id in mine) != of_others]
        drawn = [
            cards.draw(engine, caller, every[id], now)
            if id in every
            else cards.find(engine, caller, id, now)
            for id in dict.fromkeys([*listed[skip : skip + CARDS_ON_A_PAGE], *followed])
        ]
        return render(
            request,
            "inbox",
            cards=drawn,
            stamp=stamp,
            of_others=of_others,
            mine=len(mine),
            others=len(every) - len(mine),
            skip=skip,
            next_skip=skip + CARDS_ON_A_PAGE if listed[skip + CARDS_ON_A_PAGE :] else None,
        )

    return await live.draw(request, make)


@signed_in
async def review(request: Request, visitor: Visitor) -> Response:
    review_id = request.query_params.get("id", "")
    if not _REVIEW_ID.fullmatch(review_id):
        raise TurnedAway.because(404, "not_found", "There is no such review.", "Open the inbox.")
    return await _One(request, visitor, review_id, f"./review?id={review_id}").serve()


@page
async def link(request: Request) -> Response:
    """It takes no notice of a cookie and sets none, so it gives no other access."""
    signed, desk = request.path_params["signed"], desk_of(request)
    cure = "Sign in to the inbox, or use the link in a newer notification."

    def read(engine: Engine) -> tuple[Visitor, str]:
        try:
            found = links.read_link(engine, signed)
        except links.Expired:
            raise TurnedAway.because(410, "expired", "This link has expired.", cure) from None
        if found is None:
            raise TurnedAway.because(404, "not_found", "This link is not valid here.", cure)
        return Visitor(identify(engine, found.person)), found.review

    visitor, review_id = await desk.look(read)
    key = f"link:{visitor.caller.name}"
    desk.rate.spend(key)
    with desk.calls.take(key):
        return await _One(request, visitor, review_id, f"./{signed}", by_link=True).serve()


class _One:
    """One review's page, which is at `address` and takes its own form."""

    def __init__(
        self, request: Request, visitor: Visitor, id: str, address: str, *, by_link: bool = False
    ) -> None:
        self._request, self._visitor, self._id = request, visitor, id
        self._address, self._by_link = address, by_link

    async def serve(self) -> Response:
        if self._request.method != "POST":
            # Chat apps open links unasked, so a link does not even apply a deadline.
            return await live.draw(self._request, self._show, settle=not self._by_link)
        form = await read_form(self._request, None if self._by_link else self._visitor.csrf)
        try:
            await self._answer(form)
        except TurnedAway as refusal:
            told: dict[str, Any] = {
                "code": refusal.code,
                "fault": refusal.decision.message,
                "typed": form,
            }
            return await live.draw(self._request, partial(self._show, **told))
        return redirect(self._address)

    def _find(self, engine: Engine, now: int) -> Card | Ended:
        card = cards.find(engine, self._visitor.caller, self._id, now)
        if self._by_link and isinstance(card, Card) and not card.may_answer:
            message = f"This review is not {self._visitor.caller.name}'s to answer now."
            raise TurnedAway.because(403, "not_allowed", message, "Sign in to read it.")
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

    async def _answer(self, form: dict[str, str]) -> None:
        """Raises `TurnedAway` unless this answer was recorded."""
        desk = desk_of(self._request)

        def look(engine: Engine) -> Card | Ended:
            engine.settle()
            return self._find(engine, clock.now(engine))

        card = await asyncio.to_thread(look, desk.engine)
        too_late = _refusal(409, "Your answer was not recorded: the review was already over.")
        if isinstance(card, Ended):
            raise too_late
        (decision,) = await desk.submit([self._visitor.job(**_request_for(card, form))])
        if decision.replayed and (decision.review is None or decision.review.id != card.id):
            raise too_late
        # An approved request may go on to be denied by a rule, and that is no fault of the answer.
        if decision.status == "error" or (decision.status, decision.rule) in _NOT_ALLOWED:
            code = 403 if decision.status == "denied" else code_of(decision)
            raise TurnedAway(409 if code == 200 else code, decision)


def _refusal(code: int, message: str) -> TurnedAway:
    return TurnedAway.because(code, "invalid_request", message, "")


def _request_for(card: Card, form: dict[str, str]) -> dict[str, Any]:
    """A form picks a side by its place on the card, so it can name no other request."""
    if form.get("seen") != card.seen:
        raise _refusal(409, "Your answer was not recorded: the review has changed. Read it again.")
    pressed = _BUTTON.fullmatch(form.get("answer", ""))
    allowed = ("done", "failed") if card.review.type == "unknown" else ("approve", "reject")
    if pressed is None or pressed[1] not in allowed or int(pressed[2]) >= len(card.sides):
        raise _refusal(400, "Press one of the review's buttons.")
    verb, party = pressed[1], card.sides[int(pressed[2])].party
    reason = form.get("reason", "").replace("\r\n", "\n").strip() or None
    if reason is None and verb in _NEEDS_REASON:
        raise _refusal(400, _NEEDS_REASON[verb])
    if card.review.type != "unknown":
        return {"op": verb, "id": party.id, "review": card.id, "reason": reason}
    amount = form.get("amount", "").strip() or None
    if amount is not None and verb == "failed":
        raise _refusal(400, "If it did not happen, nothing was spent. Leave the amount empty.")
    if amount is not None and party.amount is not None:
        _confirm_excess(amount, party.amount, form)
    sent = {"op": "finish", "id": party.id, "attempt": party.attempt, "reason": reason}
    return {**sent, "outcome": verb, "amount": amount}


def _confirm_excess(amount: str, held: str, form: dict[str, str]) -> None:
    """A missed decimal point must not overdraw the account. `form` is shown again if it raises."""
    try:
        is_excess = parse_amount(amount) > parse_amount(held)
    except InvalidValueError as error:
        raise _refusal(400, str(error)) from None
    if is_excess and form.get("warned") != amount:
        form["warned"] = amount
        message = f"{amount} is more than the {held} that was held. If it is right, press again."
        raise _refusal(409, message)
