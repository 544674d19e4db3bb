"""An act or a deferral meets its rivals: who loses, and whether the winner fits every limit."""

from __future__ import annotations

from collections.abc import Sequence

from rightofway.handlers.acts import counts, funds
from rightofway.handlers.acts.state import (
    ActState,
    Matchup,
    describe,
    is_deferral,
    lifetime,
    write_up,
)
from rightofway.policy import money as money_rules
from rightofway.policy.admission import Denial
from rightofway.protocol.writeups import place_of
from rightofway.state import lowered
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.values import limits
from rightofway.values.json_values import same
from rightofway.values.times import format_time


def lose(
    effects: Effects, state: ActState, ticket: Ticket, winners: Sequence[Ticket], rule: str
) -> None:
    winner = winners[0]
    about = place_of(ticket.request)
    next = "Do not carry it out. Try again once that is over, if it is still needed."
    if rule == "in_progress":
        message = f"{describe(winner)} on {about} has begun, and its outcome is not in yet."
    elif rule == "duplicate":
        message = f"{winner.author} has already asked for the same thing on {about}."
        next = f"Leave it to {winner.executor}."
        if lowered.is_under_another_key(ticket, winner):
            next = lowered.how_to_start(winner)
    else:
        message = f"{describe(winner)} has the right of way on {about}, by {rule}."
    if is_deferral(winner):
        next = f"Do not carry it out. Try again after {winner.decision.expires}."
    effects.move(
        ticket,
        "lost",
        rule,
        message,
        next,
        rivals=[each.as_rival() for each in winners[: limits.RIVALS_LISTED]],
        writeup=write_up(winner, ticket, rule),
    )
    state.log_facts(effects, ticket, winners[: limits.RIVALS_LISTED])
    funds.release(effects, ticket)


def is_crowded(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    """Denies the ticket, and returns True, if its resource has too many open requests.

    Requests that wait for a writer are counted apart. A person's request is never denied.
    """
    if ticket.contending or len(state.tickets) <= limits.OPEN_RIVALS or ticket.request.person:
        return False
    if effects.context.observes(ticket.request):
        return False
    contends = funds.is_writer(state, ticket)
    others = (each for each in state.tickets if each is not ticket and not each.is_observed)
    alike = sum(each.contending == contends for each in others)
    if alike < limits.OPEN_RIVALS:
        return False
    message = f"{ticket.request.filed_under} already has {limits.OPEN_RIVALS} open requests."
    next = "Finish, answer or cancel some of them first."
    effects.deny(ticket, Denial("too_many_rivals", message, next))
    return True


def contend(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    if len(state.tickets) == 1:
        return ticket.contending or _enter(effects, state, ticket, ())
    if begun := [rival for rival in state.rivals(ticket) if rival.has_begun]:
        lose(effects, state, ticket, begun, "in_progress")
        return False
    meetings = state.meetings(ticket)
    # Duplicates are checked first, since a duplicate of a picked request is still a duplicate.
    if not ticket.contending and (copies := _copies(state, ticket, meetings)):
        lose(effects, state, ticket, copies, "duplicate")
        return False
    if stronger := [meeting for meeting in meetings if meeting.sign < 0]:
        lose(effects, state, ticket, [meeting.rival for meeting in stronger], stronger[0].rule)
        return False
    weaker = [meeting for meeting in meetings if meeting.sign > 0]
    beaten = [meeting for meeting in weaker if not is_deferral(meeting.rival)]
    if ticket.contending:
        for meeting in beaten:
            lose(effects, state, meeting.rival, [ticket], meeting.rule)
    elif is_crowded(effects, state, ticket) or not _enter(effects, state, ticket, beaten):
        return False
    elif meetings:
        ticket.grant_rule = weaker[0].rule if weaker else ticket.grant_rule
        state.log_facts(effects, ticket, [each.rival for each in meetings[: limits.RIVALS_LISTED]])
    # `ties.regroup` opens the review, once every move of this step has been made.
    return len(weaker) == len(meetings)


def _enter(effects: Effects, state: ActState, ticket: Ticket, beaten: Sequence[Matchup]) -> bool:
    """Displaces the rivals that the ticket beats and holds its money, if it fits every limit."""
    rivals = [meeting.rival for meeting in beaten]
    if not (_fits(effects, state, ticket, beaten) and counts.fit(effects, state, ticket, rivals)):
        return False
    for meeting in beaten:
        lose(effects, state, meeting.rival, [ticket], meeting.rule)
    ticket.contending = True
    if ticket.money is not None:
        funds.hold(effects, ticket)
    return True


def _copies(state: ActState, ticket: Ticket, meetings: Sequence[Matchup]) -> list[Ticket]:
    equals = [each.rival for each in meetings if state.rank(each.rival) == state.rank(ticket)]
    payload = ticket.request.payload() if equals else None
    return [
        rival
        for rival in equals
        if same(rival.request.payload(), payload) or lowered.is_under_another_key(ticket, rival)
    ]


def _fits(effects: Effects, state: ActState, ticket: Ticket, beaten: Sequence[Matchup]) -> bool:
    money = ticket.money
    if money is None:
        return True
    caps = funds.caps(state, ticket, [meeting.rival for meeting in beaten] if beaten else ())
    short = [cap for cap in caps if cap.room - cap.held < money.asked]
    if not short:
        return True
    account = effects.context.policy.accounts[money.account]
    asked = account.money(money.asked)
    if denial := money_rules.check_caps(account, money.asked, short):
        only_needs_time = all(cap.rule == "limit" for cap in short if cap.room < money.asked)
        counts.deny_until(effects, ticket, denial, state.room_at if only_needs_time else None)
        return False
    holders = state.holders
    if short[0].rule in ("max_per_resource", "capped_by"):
        holders = [each for each in state.tickets if each.money and each.money.held]
    held = account.money(short[0].held)
    message = f"{asked} would fit in {account.name}, but other requests hold {held}."
    counts.lose_to_holders(effects, ticket, message, holders)
    return False


def stand(effects: Effects, state: ActState, ticket: Ticket) -> None:
    """Grants a deferral, and has it meet the acts that came before it."""
    if is_crowded(effects, state, ticket):
        return
    meetings = state.meetings(ticket)
    beaten = [meeting for meeting in meetings if meeting.sign > 0]
    unstopped = [(rival, "in_progress") for rival in state.rivals(ticket) if rival.has_begun]
    unstopped += [(meeting.rival, meeting.rule) for meeting in meetings if meeting.sign < 0]
    expires = effects.context.now + lifetime(ticket)
    message = f"{ticket.request.filed_under} is deferred until {format_time(expires)}"
    effects.move(
        ticket,
        "granted",
        beaten[0].rule if beaten else ticket.grant_rule,
        message + (f", but {describe(unstopped[0][0])} goes ahead." if unstopped else "."),
        "Cancel it to lift it sooner, or renew it to keep it longer.",
        expires=expires,
        rivals=[rival.as_rival(rule) for rival, rule in unstopped[: limits.RIVALS_LISTED]],
        writeup=write_up(unstopped[0][0], ticket, unstopped[0][1]) if unstopped else None,
    )
    ticket.contending = True
    if meetings:
        state.log_facts(effects, ticket, [each.rival for each in meetings[: limits.RIVALS_LISTED]])
    for meeting in beaten:
        lose(effects, state, meeting.rival, [ticket], meeting.rule)
