"""What has been done on a resource, and the acts that this rules out or has yet to allow."""

from __future__ import annotations

from rightofway.handlers.acts import funds
from rightofway.handlers.acts.state import ActState
from rightofway.policy import rivalry
from rightofway.policy.admission import Denial
from rightofway.policy.rivalry import PAYMENT
from rightofway.protocol.acts import ActRequest
from rightofway.protocol.decisions import Rival
from rightofway.state import instalments
from rightofway.state.effects import Effects
from rightofway.state.resources import DONE, DONE_AT
from rightofway.state.tickets import Ticket


def done_before(state: ActState, ticket: Ticket) -> tuple[str, str] | None:
    """The action whose success rules this ticket out, and the request that did it."""
    if not state.context.marks:
        return None
    once = state.once_as(ticket)
    barring = [ticket.request.name, once] if once else []
    total = instalments.total_of(state.context.policy, state.context.marks, ticket.request)
    if total is not None and ticket.money is not None:
        is_reached = instalments.units_left(total, ticket.money.decimals) <= 0
        barring = [once or ticket.request.name] * is_reached
    elif _is_unlisted_instalment(state, ticket):
        barring = []
    barring += state.action(ticket).not_after
    for action in barring:
        if (earlier := state.context.marks.detail(DONE + action)) is not None:
            return "payment" if action == PAYMENT else action, earlier
    return None


def _is_unlisted_instalment(state: ActState, ticket: Ticket) -> bool:
    """Whether the act is an instalment from an observed account, with no ledger to add it up."""
    request = ticket.request
    if not isinstance(request, ActRequest) or request.total is None or request.amount is None:
        return False
    return request.account not in state.context.policy.accounts and request.amount < request.total


def is_outdated(state: ActState, ticket: Ticket) -> bool:
    """Whether what has been done on the resource now rules the ticket out."""
    return bool(
        done_before(state, ticket)
        or funds.check_standing(state, ticket)
        or (not ticket.has_begun and _missing_prerequisite(state, ticket))
    )


def fits_total(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    if ticket.money is None:
        return True
    if denial := funds.check_standing(state, ticket):
        effects.deny(ticket, denial)
        return False
    instalments.aim(effects.context.policy, effects.context.marks, ticket)
    return True


def is_first(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    done = done_before(state, ticket)
    if done is None:
        return True
    action, earlier = done
    author = earlier.partition(":")[0]
    message = f"{ticket.request.filed_under} has already had its {action} ({earlier})."
    next = "Do not retry, with this key or another. `history` shows who did it and when."
    rival = Rival(id=earlier, agent=author, action=action, status="done")
    effects.lose(ticket, "already_done", message, next, [rival], author)
    return False


def _missing_prerequisite(state: ActState, ticket: Ticket) -> Denial | None:
    context = state.context

    def age_of(action: str) -> int | None:
        is_done = context.marks.total(DONE + action) > 0
        return context.now - context.marks.total(DONE_AT + action) if is_done else None

    return rivalry.check_prerequisites(context.policy, ticket.request, age_of)


def has_prerequisites(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    if denial := _missing_prerequisite(state, ticket):
        effects.deny(ticket, denial)
    return denial is None
