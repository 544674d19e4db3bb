"""The books' pages: an account's statement, and an admin's forms to record and correct payments."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from rightofway.api import ledger, review_answers
from rightofway.engine import monitor
from rightofway.protocol.decisions import FullDecision
from rightofway.server.app_state import state_of
from rightofway.server.replies import HttpError
from rightofway.server.web.forms import refusal
from rightofway.server.web.responses import number_in, render
from rightofway.server.web.visitors import Visitor, read_form, signed_in
from rightofway.values.amounts import parse_amount
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest
from rightofway.values.times import format_time

LINES_ON_A_PAGE = 200
# A form's request, and the sentence that reads it back.
_Entry = tuple[dict[str, Any], str]


async def _submit(request: Request, visitor: Visitor, **sent: Any) -> FullDecision:
    given = {name: value for name, value in sent.items() if value is not None}
    (decision,) = await state_of(request).submit([visitor.job(**given)])
    return FullDecision.of(decision)


async def _read(request: Request, visitor: Visitor, **sent: Any) -> FullDecision:
    decision = await _submit(request, visitor, **sent)
    if review_answers.was_refused(decision):
        raise HttpError(404 if decision.rule == "not_found" else 400, decision)
    return decision


@signed_in
async def statement(request: Request, visitor: Visitor) -> Response:
    engine = state_of(request).engine
    now = await asyncio.to_thread(monitor.now, engine)
    accounts = list(engine.policy.accounts)
    if not accounts:
        return render(request, "books")
    shown = {
        "account": request.query_params.get("account") or accounts[0],
        "month": request.query_params.get("month", format_time(now)[:7]).strip(),
    }
    cursor = number_in(request, "cursor", 0)
    terms = {**shown, "month": shown["month"] or None, "cursor": cursor, "limit": LINES_ON_A_PAGE}
    found = await _read(request, visitor, op="statement", **terms)
    later = found.cursor and urlencode({**shown, "cursor": found.cursor})
    return render(
        request, "books", accounts=accounts, found=found, later=later, cursor=cursor, **shown
    )


@signed_in
async def record(request: Request, visitor: Visitor) -> Response:
    account = request.query_params.get("account", "")
    balance = await _read(request, visitor, op="balance", account=account)

    def entry(typed: dict[str, str]) -> _Entry:
        names = ("resource", "action", "payee", "date", "reference", "reason")
        sent: dict[str, Any] = {name: typed.get(name) for name in names}
        sent |= {name: review_answers.ungrouped(typed.get(name)) for name in ("amount", "total")}
        if not (sent["resource"] and sent["amount"]):
            raise refusal(400, "Give the resource that was paid, and the amount.")
        amount = _spell(sent["amount"], balance.spent, balance.currency)
        sent |= {"op": "record", "account": account, "again": "again" in typed or None}
        return ledger.with_key(sent), f"This records {amount} as paid on {sent['resource']}."

    return await _serve_form(request, visitor, "record", entry, account=account)


@signed_in
async def correct(request: Request, visitor: Visitor) -> Response:
    payment = await _read(request, visitor, op="status", id=request.query_params.get("id", ""))
    seen = f"{payment.status} {payment.attempt}"

    def entry(typed: dict[str, str]) -> _Entry:
        choice, part = typed.get("answer"), review_answers.ungrouped(typed.get("amount"))
        if typed.get("seen") != seen:
            raise refusal(409, f"This press changed nothing. The payment is now {payment.status}.")
        if choice not in ("done", "failed", "reverse") or (part and choice != "reverse"):
            raise refusal(400, "An amount is only for money that came back. Clear it.")
        sent = {"id": payment.id, "reason": typed["reason"], "reference": typed.get("reference")}
        if choice == "reverse":
            amount = part and _spell(part, payment.amount, payment.currency)
            words = f"This returns {amount or 'all that is left of it'} to {payment.account}."
            return {"op": "reverse", "amount": part, **sent}, words
        then = "is not paid again" if choice == "done" else "may be paid again"
        words = f"This amends it to {choice}, so {payment.resource or 'it'} {then}."
        return {"op": "amend", "outcome": choice, **sent}, words

    return await _serve_form(request, visitor, "correct", entry, payment=payment, seen=seen)


def _spell(typed: str, like: str | None, currency: str | None) -> str:
    return review_answers.spell(parse_amount(typed), like or "", currency)


async def _serve_form(
    request: Request,
    visitor: Visitor,
    template: str,
    entry: Callable[[dict[str, str]], _Entry],
    **shown: Any,
) -> Response:
    """Serves a form that changes the books. The first press reads it back, and the second sends."""
    if request.method != "POST":
        return render(request, template, typed={}, **shown)
    posted = await read_form(request, visitor.csrf)
    shown["typed"] = typed = {name: text.strip() for name, text in posted.items() if text.strip()}
    try:
        if "reason" not in typed:
            raise refusal(400, "Give a reason, which the books keep.")
        sent, words = entry(typed)
    except (HttpError, InvalidValueError) as error:
        code = error.code if isinstance(error, HttpError) else 400
        return render(request, template, code, fault=str(error), **shown)
    if typed.get("warned") != (mark := digest(sent)):
        return render(request, template, read_back=words, warned=mark, **shown)
    decision = await _submit(request, visitor, **sent)
    if sent["op"] == "record":
        decision = FullDecision.of(ledger.with_cure(decision))
    if decision.status in ("error", "denied", "lost"):
        code = 403 if decision.rule == "not_allowed" else 409
        return render(request, template, code, fault=f"{decision.message} {decision.next}", **shown)
    return render(request, "entered", decision=decision)
