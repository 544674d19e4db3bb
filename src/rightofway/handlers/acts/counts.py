"""Whether an act fits under its action's `limits`, and has a place under its `at_once`."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from rightofway.handlers.acts import funds
from rightofway.handlers.acts.state import ActState
from rightofway.policy.admission import Denial
from rightofway.policy.counts import counted
from rightofway.protocol.acts import AT_ONCE
from rightofway.protocol.decisions import Decision
from rightofway.state import tallies
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader
from rightofway.values import limits, text
from rightofway.values.times import format_time


def load(reader: Reader, state: ActState, ticket: Ticket) -> None:
    """Loads the tallies of the event's own ticket."""
    context = state.context
    action = counted(context.policy, ticket.request)
    if action is None:
        return
    if action.spec.at_once is not None:
        state.running = tallies.running(reader, action)
        if state.running >= action.spec.at_once and not ticket.contending:
            state.runners = tallies.sharers(reader, action, "", only_running=True)
    if not ticket.contending:
        state.counts = [
            tallies.usage(reader, action, limit, ticket, context.now) for limit in action.limits
        ]
        full = (use for use in state.counts if use.held and use.spent + use.held >= use.limit.units)
        for whose in {action.whose(use.limit, ticket.request) for use in full}:
            state.sharers[whose] = tallies.sharers(reader, action, whose)


def fit(effects: Effects, state: ActState, ticket: Ticket, beaten: Sequence[Ticket]) -> bool:
    """Refuses the ticket if a limit has no room. The holds of the rivals that it beats are free."""
    policy, request = effects.context.policy, ticket.request
    if not state.counts or (action := counted(policy, request)) is None:
        return True
    for use in state.counts:
        if use.spent >= use.limit.units:
            message = f"{action.describe(use.limit, request)}, and that is used up."
            deny_until(effects, ticket, Denial("limit", message, "Ask a person."), state.room_at)
            return False
    freed = [each.request for each in beaten if counted(policy, each.request) == action]
    for use in state.counts:
        whose = action.whose(use.limit, request)
        held = use.held - sum(action.whose(use.limit, each) == whose for each in freed)
        if use.spent + held >= use.limit.units:
            message = f"{action.describe(use.limit, request)}, and open requests hold what is left."
            lose_to_holders(effects, ticket, message, state.sharers[whose])
            return False
    return True


def lose_to_holders(
    effects: Effects, ticket: Ticket, message: str, holders: Sequence[Ticket]
) -> None:
    """Ends a ticket that would fit, in money or in number, but for what open requests hold."""
    next = "Send it again when they have finished or expired."
    _lose_to(effects, ticket, "reserve_held", message, next, holders)


def _lose_to(
    effects: Effects, ticket: Ticket, rule: str, message: str, next: str, others: Sequence[Ticket]
) -> None:
    rivals = [each.as_rival() for each in others[: limits.RIVALS_LISTED]]
    effects.lose(ticket, rule, message, next, rivals, others[0].executor if others else None)


def deny_until(effects: Effects, ticket: Ticket, denial: Denial, room_at: int | None) -> None:
    """Denies a ticket that is over a limit, and says when there will be room, if there will."""
    if room_at is None:
        effects.deny(ticket, denial)
        return
    when = format_time(room_at)
    message = f"{denial.message} There will be room at {when}."
    next = "Send it again then, or ask a person. Do not split it or try another way."
    effects.deny(ticket, Denial(denial.rule, message, next))
    ticket.decision.room_at = when


def has_place(state: ActState, ticket: Ticket) -> bool:
    most = state.action(ticket).at_once
    if most is None or ticket.request.op != "act":
        return True
    return state.running < most or state.context.observes(ticket.request)


def turn_away(effects: Effects, state: ActState, ticket: Ticket) -> None:
    """Ends a new ticket that has no place, so that it holds nothing while its caller waits."""
    next = "Send it again when one of them has finished, or send it with `wait`."
    _lose_to(effects, ticket, AT_ONCE, _no_place(state, ticket), next, state.runners)
    funds.release(effects, ticket)


def not_yet(state: ActState, ticket: Ticket) -> Decision:
    """The answer to a `begin` that finds no place. The ticket stays as it is."""
    next = "Do not carry it out yet. Send `begin` again when one of them has finished."
    message = _no_place(state, ticket)
    return msgspec.structs.replace(ticket.decision, rule=AT_ONCE, message=message, next=next)


def _no_place(state: ActState, ticket: Ticket) -> str:
    most = text.counted(state.action(ticket).at_once or 0, "place")
    return f"`{ticket.request.name}` has {most} to run in, and none is free."
