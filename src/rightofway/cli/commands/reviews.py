"""Commands with which a person answers reviews and directs agents."""

from __future__ import annotations

import os
import shlex
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal

import click

from rightofway.api import review_answers
from rightofway.cli import log_views, options, output
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.values.amounts import parse_amount
from rightofway.values.errors import needing
from rightofway.values.json_values import parse_json, to_json
from rightofway.values.text import listing

if TYPE_CHECKING:
    from rightofway.api.handles import Agent
    from rightofway.protocol.decisions import Decision, FullDecision, Handoff, Party

HELP = HelpSection.ANSWER, 10


@click.command("inbox")
@run_by(Who.ANYONE)
@click.option("--queue", metavar="NAME", help="Only the reviews in this queue.")
@click.option("--type", type=click.Choice(["tie", "gate", "unknown"]), help="Only such reviews.")
@click.option("--resource", metavar="NAME", help="Only what is about this resource or topic.")
@click.option("--limit", type=int, help="How many to show. Default: 200.")
@click.option("--cursor", help="Where the last page ended.")
@options.caller
@options.as_json
def inbox_command(as_json: bool, **asked: Any) -> None:
    """List the reviews that wait for you."""
    handle = options.open_handle(reads_only=True)
    inbox = output.require(handle.inbox(**asked), as_json=as_json)
    output.say(inbox.message)
    ((kind, name),) = handle.caller.items()
    for review in inbox.reviews or ():
        output.say()
        _show_review(review, f" --{kind} {shlex.quote(name)}")
    if inbox.ready:
        output.say()
        rows = [(act.id, act.action, act.resource, act.amount, act.expires) for act in inbox.ready]
        output.table(("Ready to begin", "Action", "Resource", "Amount", "Until"), rows)
    if inbox.instructions:
        output.say()
        told = [(each.id, each.text, each.since, each.expires) for each in inbox.instructions]
        output.table(("Instruction", "Text", "Since", "Until"), told)
    if inbox.more:
        output.say()
        output.say(f"There are more. Add --cursor {inbox.cursor}.")


@click.command("ui")
@run_by(Who.PERSON)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="Default: a free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address, as --json does.")
@options.caller
@options.as_json
def ui(port: int, no_browser: bool, as_json: bool) -> None:
    """Open the web inbox in your browser, signed in. Only this machine can reach it."""
    import webbrowser

    with needing("server", "The web inbox"):
        from rightofway.server.app import create_app
        from rightofway.server.running import Server
        from rightofway.server.web.local import Local
    if options.given("agent") is not None:
        raise click.UsageError("The web inbox is for people. Use --person, or `rightofway inbox`.")

    handle = options.open_handle()
    if (inbox := handle.inbox()).refused:
        output.conclude(inbox, as_json=as_json)
    local = Local(handle.caller["person"])
    server = Server(create_app(options.open_store(), local=local), port=port)
    url = server.url + local.entrance
    if as_json:
        output.json_line({"url": url, "person": local.person})
    else:
        output.say(f"The inbox of {local.person} is at this address, which signs in one browser:")
        output.say(f"  {url}")
        output.say("Ctrl-C stops it.")
    if not (no_browser or as_json):
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run_until_stopped()


def _details(party: Party) -> str:
    request = party.request
    parts = [f"{party.amount} {party.currency} from {request['account']}"] if party.amount else []
    parts += [f"to {request['payee']}"] if "payee" in request else []
    for name in ("choice", "params", "set", "value", "start", "end", "resources"):
        parts += [output.cell(request[name])] if name in request else []
    parts += [f"(approved by {', '.join(party.signed)})"] if party.signed else []
    parts += [f"(at most {party.lowered_to})"] if party.lowered_to else []
    return " ".join(parts)


def _show_review(review: Handoff, speaker: str = "") -> None:
    """Prints a review. `speaker` is the option that names the reader, in commands."""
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
    if review.standing is not None:
        held = f"{to_json(review.standing.value)}, from {review.standing.by}"
        output.say(f"  What stands now: {held if review.standing.by else 'nothing'}.")
    proposal = review.proposed.text if review.proposed else "nothing, since the sides are equal."
    output.say(f"  Proposed: {proposal}")
    for party in review.requests:
        _show_consequences(party)
        target = shlex.quote(party.id or "")
        if review.type == "unknown":
            pinned = f"done --attempt {party.attempt}{speaker}"
            output.verbatim(f"    rightofway resolve {target} {pinned}  # or: failed")
        else:
            other = "  # or: reject" if len(review.requests) == 1 else ""
            output.verbatim(f"    rightofway approve {target} --review {review.id}{speaker}{other}")
    if review.if_all_rejected:
        target = shlex.quote(review.requests[0].id or "")
        output.say(f"  If you reject all: {review.if_all_rejected}")
        output.verbatim(f"    rightofway reject {target} --all --review {review.id}{speaker}")


def _show_consequences(party: Party) -> None:
    if (earlier := party.earlier) is not None:
        amount = f" for {earlier.amount} {earlier.currency}" if earlier.amount else ""
        output.say(f"  {party.id} was asked before, as {earlier.id}{amount}: {earlier.message}")
    for gate in party.gates:
        counts = "Your approval counts for that too." if gate.covered else "Others answer that."
        output.say(f"  {party.id} also needs a review, since {gate.reason}. {counts}")
    for verb, consequence in (("approve", party.if_approved), ("reject", party.if_rejected)):
        if consequence is not None:
            output.say(f"  If you {verb} {party.id}: {consequence}")


def _answer_options(command: options.Command) -> options.Command:
    """Adds what every answer to a review takes."""
    request = click.argument("request_id", metavar="ID")
    review = click.option("--review", metavar="ID", help="The review that you read, from `inbox`.")
    yes = click.option("--yes", "-y", is_flag=True, help="Answer whichever review is open now.")
    reason = click.option("--reason", help="Why. It is logged, and the agent is told.")
    return request(review(yes(reason(options.caller(options.as_json(command))))))


@click.command("approve")
@run_by(Who.PERSON)
@click.option("--amount", help="Allow only this much of a payment.")
@_answer_options
def approve(request_id: str, **given: Any) -> None:
    """Say yes to a request's review. In a tie, this rejects its rivals."""
    given["amount"] = review_answers.ungrouped(given["amount"])
    with log_views.showing_losers(request_id, as_json=given["as_json"]):
        _answer("approve", request_id, **given)


@click.command("reject")
@run_by(Who.PERSON)
@click.option("--all", is_flag=True, help="Reject every side of a tie, so that none goes ahead.")
@_answer_options
def reject(request_id: str, **given: Any) -> None:
    """Say no to a request's review. No retry or new key gets past that."""
    with log_views.showing_losers(request_id, as_json=given["as_json"]):
        _answer("reject", request_id, **given)


@click.command("recommend")
@run_by(Who.PERSON)
@_answer_options
def recommend(request_id: str, **given: Any) -> None:
    """Name one side of a tie as its default, and leave the review open."""
    _answer("recommend", request_id, **given)


def _refuse_a_reviews_id(reviews: Iterable[Handoff], op: str, given: str) -> None:
    """Refuses a review's id in place of a request's, since a review can hold several requests."""
    for review in reviews:
        if review.id == given:
            ids = listing((shlex.quote(party.id or "") for party in review.requests), "or")
            raise click.UsageError(f"{given} is a review. Name the request to {op}: {ids}.")


def _every_review(handle: Agent, state: FullDecision) -> Iterator[Handoff]:
    """Yields the reviews that may be the request's own, from every page of the inbox."""
    assert state.review is not None
    cursor = None
    while True:
        page = handle.inbox(cursor=cursor, queue=state.review.queue, resource=state.resource)
        yield from page.reviews
        if (cursor := page.cursor) is None:
            return


def _answer(
    op: str, request_id: str, review: str | None, *, yes: bool, as_json: bool, **fields: Any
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
        shown = [each for each in _every_review(handle, state) if each.id == review]
        if shown and not yes and shown[0].type != "unknown":
            if as_json or not sys.stdin.isatty():
                raise click.UsageError(
                    f"Add --review {review} once you have read it in `inbox`, or --yes to answer "
                    "whichever review is open."
                )
            _show_review(shown[0])
            click.confirm(f"{op.title()} {output.cell(request_id)}?", abort=True)
    answer = handle.submit({"op": op, "id": request_id, "review": review, **fields})
    was_rejected = op == "reject" and answer.status not in ("denied", "error")
    if review_answers.came_too_late(answer):
        output.warn(f"{request_id} has no open review, so nothing has changed.")
        was_rejected = op == "reject" and answer.status == "rejected"
    succeeded = was_rejected if op == "reject" else not answer.refused
    output.conclude(answer, as_json=as_json, succeeded=succeeded, is_own=False)


@click.command("resolve")
@run_by(Who.PERSON)
@click.argument("request_id", metavar="ID")
@click.argument("outcome", type=click.Choice(["done", "failed"]))
@click.option("--amount", help="What was really spent, if not the amount held.")
@click.option("--reference", help="What the bank calls the payment.")
@click.option("--result", metavar="JSON", help="What a retry of the request gets back.")
@click.option("--attempt", type=int, help="The attempt that you checked, as `inbox` shows it.")
@click.option("--reason", help="How you know. It is logged.")
@click.option("--yes", "-y", is_flag=True, help="Take --amount without reading it back.")
@options.caller
@options.as_json
def resolve(
    request_id: str,
    outcome: Literal["done", "failed"],
    amount: str | None,
    reference: str | None,
    result: str | None,
    attempt: int | None,
    reason: str | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Record how an act with an unknown outcome ended.

    Ask the provider first: `failed` frees the money and lets the act run again.
    """
    handle = options.open_handle()
    state = handle.status(id=request_id)
    attempt = attempt or _attempt_meant(state, outcome)
    amount = review_answers.ungrouped(amount)
    if amount is not None and outcome == "done" and not yes:
        _read_back(parse_amount(amount), state, as_json=as_json)
    answer = handle.finish(
        id=request_id,
        outcome=outcome,
        attempt=attempt,
        amount=amount,
        reference=reference,
        result=None if result is None else parse_json(result),
        reason=reason,
    )
    output.conclude(answer, as_json=as_json, succeeded=answer.status == outcome, is_own=False)


def _attempt_meant(act: Decision, outcome: str) -> int | None:
    """The latest attempt, unless taking it unasked could let the effect happen twice."""
    cure = f"add --attempt {act.attempt}."
    if act.status == "running":
        raise click.UsageError(
            f"It is still running, and its outcome is unknown only after {act.expires}. "
            f"If you are sure that its worker is gone, {cure}"
        )
    if act.status == "unknown" and outcome == "failed" and (act.attempt or 0) > 1:
        raise click.UsageError(
            f"{act.id} has been tried {act.attempt} times. If you have checked the latest, {cure}"
        )
    return act.attempt


def _read_back(amount: Decimal, act: Decision, *, as_json: bool) -> None:
    """Has a person confirm an amount that was not held. A script confirms only a far one."""
    if act.amount is None or amount == Decimal(act.amount):
        return
    doubt = review_answers.read_back(amount, act.amount, act.currency)
    if sys.stdin.isatty() and not as_json:
        click.confirm(f"{doubt} Record it?", abort=True)
    elif review_answers.is_far_off(amount, act.amount):
        raise click.UsageError(f"{doubt} If it is right, add --yes.")


@click.command("cancel")
@run_by(Who.AGENT)
@click.argument("request_id", metavar="ID")
@click.option("--reason", help="Why. It is logged, and the author is told.")
@options.caller
@options.as_json
def cancel(request_id: str, reason: str | None, as_json: bool) -> None:
    """Lift an instruction, or withdraw a request that has not begun."""
    answer = options.open_handle().cancel(id=request_id, reason=reason)
    output.conclude(answer, as_json=as_json, succeeded=answer.status in ("cancelled", "rejected"))


def _names(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for each in given for name in each.split(",")]


def _listed(flag: str, name: str, text: str, *, required: bool = False) -> click.Option:
    return click.Option(
        [flag, name], metavar="GLOB", multiple=True, required=required, callback=_names, help=text
    )


@click.command(
    "instruct",
    params=[
        _listed("--to", "to", "The agents that must wait: '*' for all. Repeatable.", required=True),
        _listed("--action", "actions", "Hold only this action or op. Default: all. Repeatable."),
        _listed("--except", "exceptions", "Let this action or op go on. Repeatable."),
    ],
)
@run_by(Who.AGENT)
@click.argument("text", required=False)
@click.option("--ttl", metavar="DURATION", help="When it ends by itself. Default: never.")
@click.option("--key", help="Names it, for a retry. Default: a new one.")
@options.caller
@options.as_json
def instruct(
    text: str | None,
    to: list[str],
    actions: list[str],
    exceptions: list[str],
    ttl: str | None,
    key: str | None,
    as_json: bool,
) -> None:
    """Tell agents to hold their work. `cancel` lifts it."""
    # The key is random, so that saying "wait" again does not replay a lifted instruction.
    key = key or f"i-{os.urandom(4).hex()}"
    answer = options.open_handle().instruct(
        to, text, key=key, actions=actions or None, except_=exceptions or None, ttl=ttl
    )
    output.conclude(answer, as_json=as_json)


@click.command("correct")
@run_by(Who.AGENT)
@click.argument("request_id", metavar="ID")
@click.option("--wait", metavar="DURATION", help="How long to wait from now on, such as 12h.")
@click.option("--reason", help="What was wrong. It is logged.")
@options.caller
@options.as_json
def correct(request_id: str, wait: str | None, reason: str | None, as_json: bool) -> None:
    """Record that a decision was wrong, and set how long to wait.

    ID is the request that waited, or the instruction. Nothing that has happened is undone.
    """
    answer = options.open_handle().correct(request_id, wait=wait, reason=reason)
    output.conclude(answer, as_json=as_json)
