"""Ops that span every kind: the inbox, a resource's history, and marking the log as reviewed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rightofway.policy import modes
from rightofway.policy.model import Caller, Policy
from rightofway.protocol.admin import ReviewedRequest
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Decision, Standing, ok, paged
from rightofway.protocol.reviews import HistoryRequest, InboxRequest
from rightofway.state import gates, handoff, inboxes, log_entries, reviews, tickets
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.store import log
from rightofway.store.base import Lock, Reader


class InboxState(NamedTuple):
    # A page of reviews, each as its tickets. For `own`, each waiting act is a list of its own.
    waiting: list[list[Ticket]]
    ready: list[Ticket]
    # How many of each there are on all pages.
    waiting_count: int
    ready_count: int
    cursor: str | None
    standing: Sequence[Ticket] = ()
    # Ticket id -> what the ticket would replace.
    replaced: Mapping[str, Standing | None] = {}


def locks(request: Request, policy: Policy) -> list[Lock]:
    return []


def load(reader: Reader, context: Context) -> InboxState | list[log.Entry] | None:
    assert isinstance(context.event, Submitted)
    request = context.event.request
    if isinstance(request, ReviewedRequest):
        return None
    if isinstance(request, HistoryRequest):
        return log.page(reader, request.cursor, request.limit + 1, request.resource)
    assert isinstance(request, InboxRequest)
    caller = context.event.caller
    if request.own:
        return _load_own(reader, caller, request)
    return _load_inbox(reader, context, caller, request)


def _load_own(reader: Reader, caller: Caller, request: InboxRequest) -> InboxState:
    if request.resource is None:
        mine = f"{caller.name}:"
        condition = f"open_on IS NOT NULL AND substr(id, 1, {len(mine)}) = ?"
        # Any other op's `action` begins with a colon. A caller may have thousands of claims open.
        found = tickets.numbered(reader, f"{condition} AND substr(action, 1, 1) <> ':'", (mine,))
    else:
        found = tickets.numbered(
            reader, "open_on = ? OR open_origin = ?", (request.resource, request.origin or "")
        )
    acts = {
        seq: each
        for seq, each in found
        if each.request.op == "act" and reviews.is_caller(caller, each, each.author)
    }
    waiting = [seq for seq, each in acts.items() if each.status == "pending"]
    ready = [seq for seq, each in acts.items() if each.status == "granted"]
    waiting_page, ready_page, cursor = _turn_page(request, waiting, ready)
    return InboxState(
        [[acts[seq]] for seq in waiting_page],
        [acts[seq] for seq in ready_page],
        len(waiting),
        len(ready),
        cursor,
    )


def _load_inbox(
    reader: Reader, context: Context, caller: Caller, request: InboxRequest
) -> InboxState:
    policy, most = context.policy, request.limit + 1
    only = inboxes.Filter(request.queue, request.type, request.resource)
    mine, _ = inboxes.divide(reader, policy, caller, only)
    places = inboxes.first(reader, mine, most, after=request.after[0])
    ready: dict[int, Ticket] = {}
    ready_count = 0
    if request.queue is None and request.type is None:
        ready, ready_count = inboxes.ready(reader, caller, request.resource, request.after[1], most)
    place_of = {each.seq: each for each in places}
    review_page, ready_page, cursor = _turn_page(request, place_of, ready)
    waiting = list(inboxes.members(reader, map(place_of.__getitem__, review_page)).values())
    assert context.read_standing is not None
    return InboxState(
        waiting,
        [ready[seq] for seq in ready_page],
        inboxes.count(reader, mine),
        ready_count,
        cursor,
        gates.load_instructions(reader, context.now),
        {
            first.id: context.read_standing(reader, policy, first, context.now)
            for first, *_ in waiting
        },
    )


def _turn_page(
    request: InboxRequest, waiting: Iterable[int], ready: Iterable[int]
) -> tuple[list[int], list[int], str | None]:
    """The ticket numbers of each list that are on the page, and the next page's cursor."""
    pages, ends, has_more = [], [], False
    for numbers, after in zip((waiting, ready), request.after, strict=True):
        left = [seq for seq in numbers if seq > after]
        pages.append(left[: request.limit])
        ends.append(max(pages[-1], default=after))
        has_more |= len(left) > request.limit
    return pages[0], pages[1], f"{ends[0]}-{ends[1]}" if has_more else None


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
        return (_own if request.own else _inbox)(context.policy, caller, state)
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


def _own(policy: Policy, caller: Caller, state: InboxState) -> Decision:
    return ok(
        f"{caller.name} has {state.ready_count} granted and {state.waiting_count} waiting.",
        ready=[handoff.party(policy, ticket) for ticket in state.ready],
        waiting=[handoff.party(policy, ticket).to_dict() for (ticket,) in state.waiting],
        more=state.cursor is not None or None,
        cursor=state.cursor,
    )


def _inbox(policy: Policy, caller: Caller, state: InboxState) -> Decision:
    covering = [
        each
        for each in state.standing
        if not caller.is_person and gates.instruction_terms(each).addresses(caller.name)
    ]
    # An agent is not told which rules it could break.
    notice = modes.notice(policy.spec) if caller.is_person else None
    counts = f"{caller.name} has {state.waiting_count} to answer and {state.ready_count} to begin."
    return ok(
        counts if notice is None else f"{counts} {notice}",
        "Answer each review with `approve` or `reject`."
        if state.waiting_count
        else "Nothing to answer.",
        reviews=[
            handoff.package(policy, members, caller, state.replaced[members[0].id])
            for members in state.waiting
        ],
        ready=[handoff.party(policy, ticket) for ticket in state.ready],
        instructions=[gates.describe_instruction(each) for each in covering],
        more=state.cursor is not None or None,
        cursor=state.cursor,
    )
