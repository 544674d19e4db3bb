"""Showing a review, and answering the one that was shown."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from rightofway.cli import disputing, options, output
from rightofway.values.json_values import to_json
from rightofway.values.text import listing

if TYPE_CHECKING:
    from rightofway.protocol.decisions import Handoff, Party


def _details(party: Party) -> str:
    request = party.request
    parts = [f"{party.amount} {party.currency} from {request['account']}"] if party.amount else []
    parts += [f"to {request['payee']}"] if "payee" in request else []
    for name in ("choice", "params", "set", "value", "start", "end", "resources"):
        parts += [output.cell(request[name])] if name in request else []
    parts += [f"(approved by {', '.join(party.signed)})"] if party.signed else []
    return " ".join(parts)


def show(review: Handoff, speaker: str = "") -> None:
    """`speaker` is the option that names the reader, for the commands that it suggests."""
    output.say(f"{review.id}  {review.resource or ''}  ({review.rule}, {review.queue})", bold=True)
    output.say(f"  {review.question}")
    rows = [(p.id, p.role, p.action, _details(p), p.concern) for p in review.requests]
    output.table(("Request", "Role", "Wants", "Details", "Concern"), rows, indent=2)
    if review.twins:
        earlier = [(t.id, t.resource, t.action, t.amount, t.status) for t in review.twins]
        output.table(("May duplicate", "Resource", "Action", "Amount", "Status"), earlier, indent=2)
    if review.fields:
        output.say(f"  They differ in: {', '.join(review.fields)}.")
    asking = {party.id for party in review.requests}
    for name, sides in review.fields.items():
        for side in sides.keys() - asking:
            output.say(f"  {name} is now {to_json(sides[side])}.")
    if review.rung not in (None, review.rule):
        output.say(f"  The rung {review.rung} could not compare them.")
    # The note's first line is the question.
    for line in review.note.splitlines()[1:]:
        output.say(f"  {line}")
    output.say(f"  Proposed: {review.proposed.text}")
    for party in review.requests:
        target = shlex.quote(party.id or "")
        if review.type == "unknown":
            output.verbatim(f"    rightofway resolve {target} done{speaker}  # or: failed")
        else:
            other = "  # or: reject" if len(review.requests) == 1 else ""
            output.verbatim(f"    rightofway approve {target} --review {review.id}{speaker}{other}")


def answering(op: str) -> Callable[[Callable[..., None]], click.Command]:
    """Makes `approve` or `reject`, whose function gives only its help."""

    def decorate(documented: Callable[..., None]) -> click.Command:
        @click.command(op, help=documented.__doc__)
        @click.argument("request_id", metavar="ID")
        @click.option("--review", metavar="ID", help="The review that you read, from `inbox`.")
        @click.option("--yes", "-y", is_flag=True, help="Answer whichever review is open now.")
        @click.option("--reason", help="Why. It is logged, and the agent is told.")
        @options.caller
        @options.as_json
        def command(request_id: str, review: str | None, yes: bool, **rest: Any) -> None:
            with disputing.showing_losers(request_id, as_json=rest["as_json"]):
                _answer(op, request_id, review, yes=yes, **rest)

        return command

    return decorate


def _refuse_a_reviews_id(reviews: Iterable[Handoff], op: str, given: str) -> None:
    """It heads each entry of the inbox, but a review can hold several requests."""
    for review in reviews:
        if review.id == given:
            ids = listing((shlex.quote(party.id or "") for party in review.requests), "or")
            raise click.UsageError(f"{given} is a review. Name the request to {op}: {ids}.")


def _answer(
    op: str, request_id: str, review: str | None, *, yes: bool, reason: str | None, as_json: bool
) -> None:
    handle = options.open_handle()
    if ":" not in request_id:
        _refuse_a_reviews_id(handle.inbox().reviews or (), op, request_id)
    if review is None:
        state = handle.status(id=request_id)
        if state.review is None:
            if state.status != "error":
                output.warn(f"{request_id} has no open review, so nothing has changed.")
            output.conclude(state, as_json=as_json, succeeded=False, is_own=False)
        review = state.review.id
        shown = [each for each in handle.inbox().reviews or () if each.id == review]
        if shown and not yes and shown[0].type != "unknown":
            if as_json or not sys.stdin.isatty():
                raise click.UsageError(
                    f"Add --review {review} once you have read it in `inbox`, or --yes to answer "
                    "whichever review is open."
                )
            show(shown[0])
            click.confirm(f"{op.title()} {output.cell(request_id)}?", abort=True)
    answer = handle.submit({"op": op, "id": request_id, "review": review, "reason": reason})
    was_rejected = op == "reject" and answer.status not in ("denied", "error")
    if answer.replayed and answer.review is None:
        output.warn(f"{request_id} has no open review, so nothing has changed.")
        was_rejected = op == "reject" and answer.status == "rejected"
    succeeded = was_rejected if op == "reject" else not answer.refused
    output.conclude(answer, as_json=as_json, succeeded=succeeded, is_own=False)
