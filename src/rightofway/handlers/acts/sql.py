"""Locks and loads the open requests on one resource, and the account that an act pays from."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from rightofway.handlers.acts import counts, funds, twins
from rightofway.handlers.acts.state import ActState
from rightofway.policy.counts import counted
from rightofway.policy.model import Policy, ResourceKind
from rightofway.protocol.accounts import DepositRequest
from rightofway.protocol.acts import ActRequest, ContendingRequest, FinishRequest, ProposeRequest
from rightofway.protocol.base import Request
from rightofway.protocol.ledger import RecordRequest
from rightofway.state import holdings, ledger, lowered, periods, resources, tallies, tickets
from rightofway.state.context import Answered, Context, Submitted
from rightofway.state.effects import Write
from rightofway.state.handler import resource_locks
from rightofway.state.resources import DONE
from rightofway.state.tickets import Ticket
from rightofway.store.base import ACCOUNT, RESOURCE, Lock, Reader, placeholders
from rightofway.values import likeness, limits


def locks(request: Request, policy: Policy) -> list[Lock]:
    wanted = resource_locks(request, policy)
    if isinstance(request, ActRequest) and request.account is not None:
        wanted.append((ACCOUNT, request.account))
        wanted += [_twin_lock(resource) for resource in request.targets]
    elif isinstance(request, ProposeRequest):
        # A proposal's precedent can come from any topic above it.
        wanted.append((RESOURCE, f"topic:{request.topic.partition('/')[0]}"))
    if (action := counted(policy, request)) is not None:
        wanted.append(tallies.lock_of(action))
    return wanted


def _twin_lock(resource: str) -> Lock:
    """A lock that near twins share, since their resources and accounts may differ."""
    return RESOURCE, f"twins {likeness.skeleton(resource)}"


def refresh(reader: Reader, policy: Policy, ticket: Ticket, now: int) -> Sequence[Write]:
    """Tells the replay of a done act whether a later one has taken effect on its resource."""
    if ticket.status == "done" and ticket.request.targets:
        latest = resources.load(reader, ticket.request.targets[0]).detail(resources.LATEST)
        ticket.decision.superseded_by = None if latest in (ticket.id, ticket.repeat_of) else latest
    return ()


def read_ahead(reader: Reader, request: Request, policy: Policy) -> None:
    if isinstance(request, ContendingRequest):
        _open_beside(reader, policy, request, is_tied=False)
    if isinstance(request, ActRequest) and request.account is not None:
        ledger.totals(reader, request.account)
        if (key := twins.key_of(policy, request)) is not None:
            _lookalikes(reader, policy, request, key)


def read_ahead_of_deadline(reader: Reader, ticket: Ticket, policy: Policy) -> None:
    """Asks for the limits' periods, which end at the deadline and so differ for each ticket."""
    assert ticket.due is not None
    name = ticket.request.account if isinstance(ticket.request, ActRequest) else None
    if (account := policy.accounts.get(name or "")) is not None:
        ledger.position(reader, account, ticket.author, ticket.due)
    if (action := counted(policy, ticket.request)) is not None:
        tickets.find(reader, ticket.id)
        for limit in action.limits:
            tallies.usage(reader, action, limit, ticket, ticket.due)


def load(reader: Reader, context: Context) -> ActState:
    ticket = context.event.ticket
    if ticket is None:
        return ActState(context, [])
    if isinstance(ticket.request, DepositRequest):
        account = context.policy.accounts.get(ticket.request.account)
        position = ledger.position(reader, account, "", context.now) if account else None
        return ActState(context, [ticket], position)
    sent = context.event.request if isinstance(context.event, Submitted) else None
    # An act that has begun has no rivals, and needs no totals to finish within its hold.
    if isinstance(sent, FinishRequest) and ticket.has_begun and sent.amount is None:
        if ticket.money is None or ticket.money.held:
            return ActState(context, [ticket])
    is_tied = ticket.review is not None and ticket.review.type == "tie"
    state = ActState(context, [ticket])
    # Any number of observed acts can be open. They meet rivals only in a rehearsal, and a few do.
    most = None
    if sent is not None and not is_tied and context.policy.observes(ticket.request):
        most = limits.OPEN_RIVALS if context.is_rehearsal else 0 if ticket.is_observed else None
    if most != 0 and (
        beside := _open_beside(reader, context.policy, ticket.request, is_tied=is_tied, most=most)
    ):
        others = [each for each in beside if each.id != ticket.id]
        state.tickets = [*others, ticket]
        # The ticket's own account is among the request's locks.
        reader.lock((ACCOUNT, each.money.account) for each in others if each.money)

    for each in state.tickets:
        if most != 0 or each.waits_for is not None:
            _load_obstacles(reader, state, each)

    if isinstance(sent, RecordRequest):
        state.paid_before = _paid_before(reader, state, ticket, sent)
    name = ticket.request.account if isinstance(ticket.request, ActRequest) else None
    account = context.policy.accounts.get(name or "")
    if account is not None:
        state.position = ledger.position(reader, account, ticket.author, context.now)
        if not ticket.contending and funds.is_tight(state, ticket):
            state.holders = tickets.where(
                reader,
                "open_on IS NOT NULL AND holds_on = ? LIMIT ?",
                (account.name, limits.RIVALS_LISTED),
            )
    counts.load(reader, state, ticket)
    if not ticket.contending:
        wanted = [(use, 1) for use in state.counts]
        if state.position is not None:
            wanted += [(use, funds.asked_units(state, ticket)) for use in state.position.uses]
        if wanted:
            state.room_at = periods.room_at(reader, wanted, context.now)
    return state


def _paid_before(
    reader: Reader, state: ActState, ticket: Ticket, request: RecordRequest
) -> list[Ticket]:
    """The payments of the same amount and payee, and the resource's latest, whatever its payee."""
    assert request.resource and request.amount and request.account
    currency = state.context.policy.accounts[request.account].currency
    key = likeness.twin_key(request.resource, request.amount, currency, request.payee)
    latest = state.context.marks.detail(DONE + (state.once_as(ticket) or request.name))
    found = latest and tickets.find(reader, latest)
    return tickets.with_twin_key(reader, key) + ([found] if found else [])


def _load_obstacles(reader: Reader, state: ActState, ticket: Ticket) -> None:
    """Loads a ticket's claims and twins, since any open ticket may advance in this step."""
    if ticket.waits_for is not None:
        state.claims[ticket.id] = holdings.in_the_way(reader, state.context, ticket.request)
    event, policy = state.context.event, state.context.policy
    _load_twins(reader, state, ticket.request, twins.key_to_check(policy, ticket))
    if isinstance(event, Answered) and event.ticket is ticket and event.lowered_to:
        as_lowered = lowered.with_amount(ticket.request, event.lowered_to)
        _load_twins(reader, state, as_lowered, twins.key_of(policy, as_lowered))


def _lookalikes(reader: Reader, policy: Policy, request: Request, key: str) -> list[Ticket]:
    """The payments with the twin key, and like ones whose payee was erased or never recorded."""
    bare = twins.key_without_payee(policy, request)
    unnamed = tickets.with_twin_key(reader, bare) if bare else []
    recorded = [each for each in unnamed if twins.may_have_any_payee(each)]
    return tickets.with_twin_key(reader, key) + recorded


def _load_twins(reader: Reader, state: ActState, request: Request, key: str | None) -> None:
    if key is not None and key not in state.lookalikes:
        reader.lock(map(_twin_lock, request.targets))
        if found := _lookalikes(reader, state.context.policy, request, key):
            at_hand = {each.id: each for each in state.tickets}
            state.lookalikes[key] = [at_hand.get(each.id, each) for each in found]


@lru_cache(maxsize=256)
def _bystanders(kind: ResourceKind | None) -> tuple[tuple[str, ...], str]:
    """The shared actions that are nobody's rival, and an SQL condition that leaves them out.

    A resource can have any number of them open.
    """
    actions = (kind and kind.spec.actions) or {}
    names = tuple(name for name, action in actions.items() if action.is_bystander)
    others = f" AND (action NOT IN ({placeholders(names)}) OR review IS NOT NULL)"
    return names, "open_on = ?" + others * bool(names)


def _open_beside(
    reader: Reader, policy: Policy, request: Request, *, is_tied: bool, most: int | None = None
) -> list[Ticket]:
    about = request.filed_under
    if about is None:
        return []
    bystanders, condition = _bystanders(policy.kind_of(about))
    if bystanders and request.op == "act" and request.name in bystanders and not is_tied:
        return []
    limit = "" if most is None else f" LIMIT {most}"
    found = tickets.where(reader, condition + limit, (about, *bystanders))
    return found and [each for each in found if isinstance(each.request, ContendingRequest)]
