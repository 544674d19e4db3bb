"""Ops that span every kind: the inbox, a resource's history, and marking the log as reviewed."""

from __future__ import annotations

from typing import NamedTuple

from rightofway.policy import modes
from rightofway.policy.model import Caller, Policy
from rightofway.protocol.admin import ReviewedRequest
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Decision, Standing, ok, paged
from rightofway.protocol.reviews import HistoryRequest, InboxRequest
from rightofway.state import gates, handoff, log_entries, reviews, tickets
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.store import log
from rightofway.store.base import Lock, Reader


class InboxState(NamedTuple):
    in_review: list[Ticket]
    ready: list[Ticket]
    standing: list[Ticket]
    # Ticket id -> what the ticket would replace.
    replaced: dict[str, Standing | None]


def locks(request: Request, policy: Policy) -> list[Lock]:
    return []


def load(reader: Reader, context: Context) -> InboxState | list[log.Entry] | None:
    assert isinstance(context.event, Submitted)
    request = context.event.request
    if isinstance(request, ReviewedRequest):
        return None
    if isinstance(request, HistoryRequest):
        return log.page(reader, request.cursor, request.limit + 1, request.resource)
    if isinstance(request, InboxRequest) and request.own:
        mine = f"{request.caller}:"
        found = tickets.where(
            reader, f"open_on IS NOT NULL AND substr(id, 1, {len(mine)}) = ?", (mine,)
        )
        acts = [each for each in found if each.request.op == "act" and not each.has_begun]
        return InboxState(
            [each for each in acts if each.status == "pending"],
            [each for each in acts if each.status == "granted"],
            [],
            {},
        )
    in_review = tickets.where(reader, "review IS NOT NULL")
    assert context.read_standing is not None
    return InboxState(
        in_review,
        tickets.where(reader, "open_on IS NOT NULL AND ready_for = ?", (request.caller,)),
        gates.load_instructions(reader, context.now),
        {
            each.id: context.read_standing(reader, context.policy, each, context.now)
            for each in in_review
        },
    )


def step(effects: Effects, state: InboxState | list[log.Entry] | None) -> Decision:
    context = effects.context
    assert isinstance(context.event, Submitted)
    request, caller = context.event.request, context.event.caller
    if state is None:
        # `report` reads these entries back.
        effects.log(ReviewedRequest.op, [ReviewedRequest.op])
        return ok("The log is marked as reviewed.")
    if isinstance(state, InboxState):
        assert isinstance(request, InboxRequest)
        return (_own if request.own else _inbox)(context.policy, caller, state, request.limit)
    assert isinstance(request, HistoryRequest)
    shown = [log_entries.view(entry) for entry in state[: request.limit]]
    if not caller.is_person:
        shown = [log_entries.for_agent(each, caller.name) for each in shown]
    cursor = shown[-1]["seq"] if len(state) > request.limit else None
    return paged(
        f"{len(shown)} entries about {request.resource}.",
        cursor,
        resource=request.resource,
        entries=shown,
    )


def _own(policy: Policy, caller: Caller, state: InboxState, limit: int) -> Decision:
    waiting, ready = (
        [each for each in found if reviews.is_caller(caller, each, each.author)]
        for found in (state.in_review, state.ready)
    )
    return ok(
        f"{caller.name} has {len(ready)} granted and {len(waiting)} waiting.",
        ready=[handoff.party(policy, ticket) for ticket in ready[:limit]],
        waiting=[handoff.party(policy, ticket).to_dict() for ticket in waiting[:limit]],
        more=max(len(waiting), len(ready)) > limit or None,
    )


def _inbox(policy: Policy, caller: Caller, state: InboxState, limit: int) -> Decision:
    by_review: dict[str, list[Ticket]] = {}
    for ticket in state.in_review:
        assert ticket.review is not None
        by_review.setdefault(ticket.review.id, []).append(ticket)
    mine = [each for each in by_review.values() if reviews.may_answer(policy, caller, each[0])]
    ready = [each for each in state.ready if reviews.is_caller(caller, each, each.executor)]
    covering = [
        each
        for each in state.standing
        if not caller.is_person and gates.instruction_terms(each).addresses(caller.name)
    ]
    # An agent is not told which rules it could break.
    notice = modes.notice(policy.spec) if caller.is_person else None
    counts = f"{caller.name} has {len(mine)} to answer and {len(ready)} to begin."
    return ok(
        counts if notice is None else f"{counts} {notice}",
        "Answer each review with `approve` or `reject`." if mine else "Nothing to answer.",
        reviews=[
            handoff.package(policy, members, caller, state.replaced[members[0].id])
            for members in mine[:limit]
        ],
        ready=[handoff.party(policy, ticket) for ticket in ready[:limit]],
        instructions=[gates.describe_instruction(each) for each in covering],
        more=max(len(mine), len(ready)) > limit or None,
    )
