"""`advance`: the one path from asked to granted, walked again after every answer and wait.

    admission -> money terms -> the writer -> total -> once -> only_after -> rivals -> funds
              -> counts -> ties -> twins -> gates -> window -> claims

Each stage returns False once it has left the ticket refused or waiting.
"""

from __future__ import annotations

from collections.abc import Sequence

from rightofway.handlers.acts import counts, funds, observed, twins
from rightofway.handlers.acts.state import (
    ActState,
    Matchup,
    describe,
    is_deferral,
    lifetime,
    refusal_name,
    write_up,
)
from rightofway.policy import money as money_rules
from rightofway.policy import rivalry
from rightofway.policy.admission import Admitted, Denial
from rightofway.policy.gates import SINGLE_WRITER, writer_gate
from rightofway.policy.rivalry import PAYMENT
from rightofway.protocol.acts import ActRequest, ProposeRequest
from rightofway.protocol.decisions import Rival, Writeup
from rightofway.protocol.writeups import place_of
from rightofway.state import gates, instalments, lowered
from rightofway.state.effects import Effects
from rightofway.state.holdings import HELD
from rightofway.state.tickets import Ticket
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import same
from rightofway.values.times import DAY, format_time


def advance(effects: Effects, state: ActState, ticket: Ticket) -> None:
    """Takes a ticket that has not begun as far as it can go now."""
    is_standing = is_deferral(ticket) and ticket.status == "granted"
    if not is_standing and qualify(effects, state, ticket):
        grant(effects, state, ticket)


def qualify(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    """True if the ticket may be granted or begun. Otherwise it is refused, waits or stands."""
    admitted = readmit(state, ticket)
    if isinstance(admitted, Denial):
        effects.deny(ticket, admitted)
    elif is_deferral(ticket):
        if _clear_gates(effects, state, ticket, admitted):
            _stand(effects, state, ticket)
    elif effects.context.observes(ticket.request):
        if _pass_observed(effects, state, ticket, admitted):
            return True
    elif (
        _has_executor(effects, state, ticket)
        and _fits_total(effects, state, ticket)
        and _is_first(effects, state, ticket)
        and _has_prerequisites(effects, state, ticket)
        and _contend(effects, state, ticket)
        and twins.clear(effects, state, ticket, lambda: gates_ahead(effects, state, ticket))
        and _clear_gates(effects, state, ticket, admitted)
        and _sit_out_window(effects, state, ticket)
        and _outwait_claims(effects, state, ticket)
    ):
        return True
    if not ticket.is_open:
        funds.release(effects, ticket)
    return False


def _pass_observed(effects: Effects, state: ActState, ticket: Ticket, admitted: Admitted) -> bool:
    """An observed act waits only for the hard rules and the claims that stay enforced."""
    ticket.decision.observed = True
    observed.describe_money(state, ticket)
    return (
        gates.clear(effects, ticket, admitted)
        and _outwait_claims(effects, state, ticket)
        and observed.enter(effects, state, ticket)
    )


def readmit(state: ActState, ticket: Ticket) -> Admitted | Denial:
    """Checks admission and the money terms again, under the policy that is active now."""
    context = state.context
    request = ticket.request
    admitted = context.admit(ticket)
    if isinstance(admitted, Denial) or not isinstance(request, ActRequest):
        return admitted
    # Admission lets an unlisted account through only while it is observed, and it has no terms.
    if context.observes(request) or (
        request.account and request.account not in context.policy.accounts
    ):
        return admitted
    try:
        money_rules.check_shape(context.policy, request, admitted.action)
    except InvalidValueError as error:
        if ticket.decision.policy_version is None:
            raise
        return Denial("out_of_scope", f"The policy has changed. {error}", "Send it anew.")
    if request.account is None:
        return admitted
    return funds.check_terms(context, ticket, admitted.action) or admitted


def is_writer(state: ActState, ticket: Ticket) -> bool:
    """Whether the ticket's executor may write to the ticket's account."""
    if ticket.money is None:
        return True
    assert isinstance(ticket.request, ActRequest)
    account = state.context.policy.accounts[ticket.money.account]
    return money_rules.is_writer(account, ticket.request, ticket.executor)


def _has_executor(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    if ticket.money is None or is_writer(state, ticket):
        return True
    # Under a new policy version, the agent that accepted the act may no longer be the writer.
    ticket.passed = [gate for gate in ticket.passed if gate != SINGLE_WRITER]
    ticket.decision.executor = None
    if is_writer(state, ticket):
        effects.touch(ticket)
        return True
    ticket.contending = False
    funds.release(effects, ticket)
    if ticket.review is None and _is_crowded(effects, state, ticket):
        return False
    return gates.hold(effects, ticket, writer_gate(ticket.money.account))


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
        if (earlier := state.context.marks.detail(f"done:{action}")) is not None:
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


def _fits_total(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    if ticket.money is None:
        return True
    if denial := funds.check_standing(state, ticket):
        effects.deny(ticket, denial)
        return False
    instalments.aim(effects.context.policy, effects.context.marks, ticket)
    return True


def _is_first(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    done = done_before(state, ticket)
    if done is None:
        return True
    action, earlier = done
    author = earlier.partition(":")[0]
    message = f"{ticket.request.filed_under} has already had its {action} ({earlier})."
    effects.move(
        ticket,
        "lost",
        "already_done",
        message,
        "Do not retry, with this key or another. `history` shows who did it and when.",
        rivals=[Rival(id=earlier, agent=author, action=action, status="done")],
        writeup=Writeup(
            decision=message, rule="already_done", concern=ticket.request.concern_text, owner=author
        ),
    )
    return False


def _missing_prerequisite(state: ActState, ticket: Ticket) -> Denial | None:
    context = state.context

    def age_of(action: str) -> int | None:
        is_done = context.marks.total(f"done:{action}") > 0
        return context.now - context.marks.total(f"at:{action}") if is_done else None

    return rivalry.check_prerequisites(context.policy, ticket.request, age_of)


def _has_prerequisites(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    if denial := _missing_prerequisite(state, ticket):
        effects.deny(ticket, denial)
    return denial is None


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


def _is_crowded(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    """Denies the ticket, and returns True, if its resource has too many open requests.

    Requests that wait for a writer are counted apart. A person's request is never denied.
    """
    if ticket.contending or len(state.tickets) <= limits.OPEN_RIVALS or ticket.request.person:
        return False
    if effects.context.observes(ticket.request):
        return False
    contends = is_writer(state, ticket)
    others = (each for each in state.tickets if each is not ticket and not each.is_observed)
    alike = sum(each.contending == contends for each in others)
    if alike < limits.OPEN_RIVALS:
        return False
    message = f"{ticket.request.filed_under} already has {limits.OPEN_RIVALS} open requests."
    next = "Finish, answer or cancel some of them first."
    effects.deny(ticket, Denial("too_many_rivals", message, next))
    return True


def _contend(effects: Effects, state: ActState, ticket: Ticket) -> bool:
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
    elif _is_crowded(effects, state, ticket) or not _enter(effects, state, ticket, beaten):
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
    effects.move(
        ticket,
        "lost",
        "reserve_held",
        message,
        "Send it again when they have finished or expired.",
        rivals=[each.as_rival() for each in holders[: limits.RIVALS_LISTED]],
        writeup=Writeup(
            decision=message,
            rule="reserve_held",
            concern=ticket.request.concern_text,
            owner=holders[0].executor if holders else None,
        ),
    )
    return False


def refused_before(state: ActState, ticket: Ticket) -> str | None:
    return state.context.refused_before(refusal_name(ticket))


def gates_ahead(effects: Effects, state: ActState, ticket: Ticket) -> list[gates.Stop]:
    """The gates that `_clear_gates` will put in front of the ticket, for a review to list."""
    admitted = state.context.admit(ticket)
    if isinstance(admitted, Denial):
        return []
    refused, unapproved = refused_before(state, ticket), funds.unapproved(state, ticket)
    return gates.ahead(effects, ticket, admitted, refused, unapproved)


def _clear_gates(effects: Effects, state: ActState, ticket: Ticket, admitted: Admitted) -> bool:
    refused, unapproved = refused_before(state, ticket), funds.unapproved(state, ticket)
    return gates.clear(effects, ticket, admitted, refused, unapproved)


def _sit_out_window(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    opens = ticket.arrived + state.action(ticket).window
    if effects.context.now >= opens or ticket.status == "granted":
        return True
    if ticket.wake != opens:
        when = format_time(opens)
        message = f"Rivals have until {when} to turn up."
        effects.move(ticket, "pending", "window", message, f"Begin it at {when}.")
        ticket.wake = opens
    return False


def _outwait_claims(effects: Effects, state: ActState, ticket: Ticket) -> bool:
    """An act that outranks a claim's holder keeps its place, but never runs inside the lease."""
    holdings = state.claims.get(ticket.id)
    if not holdings:
        ticket.waits_for = None
        return True
    first = holdings[0]
    if (ticket.decision.rule, ticket.waits_for) != (HELD, first.ticket):
        ticket.waits_for = first.ticket
        effects.move(
            ticket,
            "pending",
            HELD,
            f"{first.holder} holds {first.resource}. This goes once that claim ends, and "
            "weaker acts lose to it meanwhile.",
            "Ask for `status` until it is granted. A person can `release` the claim.",
            rivals=[each.as_rival() for each in holdings[: limits.RIVALS_LISTED]],
        )
    return False


def grant(effects: Effects, state: ActState, ticket: Ticket) -> None:
    if ticket.status == "granted":
        return
    # An approval can come at any hour, and its executor may not look for a while.
    ttl = max(lifetime(ticket), DAY) if ticket.decision.approvers else lifetime(ticket)
    if isinstance(ticket.request, ProposeRequest):
        next = "Carry it out, then `finish` it to make it the precedent."
    elif ticket.executor == ticket.author:
        next = "Send `begin`, and act only if the answer is `started`."
    else:
        next = f"{ticket.executor} begins and finishes it. Ask for `status` to follow it."
    message = f"{describe(ticket)} has the right of way."
    if (decision := ticket.decision).lowered_from is not None:
        allowed = f"{decision.amount} {decision.currency}"
        message += f" It was lowered from {decision.lowered_from} to {allowed}."
        next = f"Only a call or `begin` that states the amount {decision.amount} starts it. {next}"
    effects.move(
        ticket, "granted", ticket.grant_rule, message, next, expires=effects.context.now + ttl
    )
    ticket.offered = True


def _stand(effects: Effects, state: ActState, ticket: Ticket) -> None:
    """Grants a deferral, and has it meet the acts that came before it."""
    if _is_crowded(effects, state, ticket):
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
