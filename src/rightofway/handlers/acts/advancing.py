"""`advance`: the one path from asked to granted, walked again after every answer and wait.

    admission -> money terms -> the writer -> once -> only_after -> rivals -> funds -> ties
              -> twins -> gates -> window -> claims

Each stage returns False once it has left the ticket refused or waiting.
"""

from __future__ import annotations

from collections.abc import Sequence

from rightofway.handlers.acts import funds, twins
from rightofway.handlers.acts.contest import (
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
from rightofway.state import gates
from rightofway.state.holdings import HELD
from rightofway.state.tickets import Ticket
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import same
from rightofway.values.times import DAY, format_time


def advance(contest: ActState, ticket: Ticket) -> None:
    """Takes a ticket that has not begun as far as it can go now."""
    is_standing = is_deferral(ticket) and ticket.status == "granted"
    if not is_standing and qualify(contest, ticket):
        grant(contest, ticket)


def qualify(contest: ActState, ticket: Ticket) -> bool:
    """True if it may now be granted or begun. If not, it is left refused, waiting or standing."""
    admitted = readmit(contest, ticket)
    if isinstance(admitted, Denial):
        contest.turn.deny(ticket, admitted)
    elif is_deferral(ticket):
        if _clear_gates(contest, ticket, admitted):
            _stand(contest, ticket)
    elif (
        _has_executor(contest, ticket)
        and _is_first(contest, ticket)
        and _has_prerequisites(contest, ticket)
        and _contend(contest, ticket)
        and twins.clear(contest, ticket)
        and _clear_gates(contest, ticket, admitted)
        and _sit_out_window(contest, ticket)
        and _outwait_claims(contest, ticket)
    ):
        return True
    if not ticket.is_open:
        funds.release(contest.turn, ticket)
    return False


def readmit(contest: ActState, ticket: Ticket) -> Admitted | Denial:
    """Admission and the money terms, under the policy that is active now."""
    turn, request = contest.turn, ticket.request
    admitted = turn.admit(ticket)
    if isinstance(admitted, Denial) or not isinstance(request, ActRequest):
        return admitted
    try:
        money_rules.check_shape(turn.policy, request, admitted.action)
    except InvalidValueError as error:
        if ticket.decision.policy_version is None:
            raise
        return Denial("out_of_scope", f"The policy has changed. {error}", "Send it anew.")
    if request.account is None:
        return admitted
    return funds.check_terms(turn, ticket, admitted.action) or admitted


def is_writer(contest: ActState, ticket: Ticket) -> bool:
    """Whether its executor may write to its account."""
    if ticket.money is None:
        return True
    assert isinstance(ticket.request, ActRequest)
    account = contest.turn.policy.accounts[ticket.money.account]
    return money_rules.is_writer(account, ticket.request, ticket.executor)


def _has_executor(contest: ActState, ticket: Ticket) -> bool:
    if ticket.money is None or is_writer(contest, ticket):
        return True
    # Under a new policy version, whoever accepted it may be the writer no more.
    ticket.passed = [gate for gate in ticket.passed if gate != SINGLE_WRITER]
    ticket.decision.executor = None
    if is_writer(contest, ticket):
        contest.turn.touch(ticket)
        return True
    ticket.contending = False
    funds.release(contest.turn, ticket)
    if ticket.review is None and _is_crowded(contest, ticket):
        return False
    return gates.hold(contest.turn, ticket, writer_gate(ticket.money.account))


def done_before(contest: ActState, ticket: Ticket) -> tuple[str, str] | None:
    """The action whose success rules this ticket out, and the request that did it."""
    if not contest.turn.marks:
        return None
    once = contest.once_as(ticket)
    barring = [*([ticket.request.name, once] if once else []), *contest.action(ticket).not_after]
    for action in barring:
        if (earlier := contest.turn.marks.detail(f"done:{action}")) is not None:
            return "payment" if action == PAYMENT else action, earlier
    return None


def _is_first(contest: ActState, ticket: Ticket) -> bool:
    done = done_before(contest, ticket)
    if done is None:
        return True
    action, earlier = done
    author = earlier.partition(":")[0]
    message = f"{ticket.request.filed_under} has already had its {action} ({earlier})."
    contest.turn.move(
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


def _has_prerequisites(contest: ActState, ticket: Ticket) -> bool:
    turn = contest.turn

    def age_of(action: str) -> int | None:
        is_done = turn.marks.total(f"done:{action}") > 0
        return turn.now - turn.marks.total(f"at:{action}") if is_done else None

    if denial := rivalry.check_prerequisites(turn.policy, ticket.request, age_of):
        turn.deny(ticket, denial)
    return denial is None


def lose(contest: ActState, ticket: Ticket, winners: Sequence[Ticket], rule: str) -> None:
    winner = winners[0]
    about = place_of(ticket.request)
    next = "Do not carry it out. Try again once that is over, if it is still needed."
    if rule == "in_progress":
        message = f"{describe(winner)} on {about} has begun, and its outcome is not in yet."
    elif rule == "duplicate":
        message = f"{winner.author} has already asked for the same thing on {about}."
        next = f"Leave it to {winner.executor}."
    else:
        message = f"{describe(winner)} has the right of way on {about}, by {rule}."
    if is_deferral(winner):
        next = f"Do not carry it out. Try again after {winner.decision.expires}."
    contest.turn.move(
        ticket,
        "lost",
        rule,
        message,
        next,
        rivals=[each.as_rival() for each in winners[: limits.RIVALS_LISTED]],
        writeup=write_up(winner, ticket, rule),
    )
    contest.log_facts(ticket, winners[: limits.RIVALS_LISTED])
    funds.release(contest.turn, ticket)


def _is_crowded(contest: ActState, ticket: Ticket) -> bool:
    """Those who wait for a writer are counted apart, and no crowd of agents shuts a person out."""
    if ticket.contending or len(contest.tickets) <= limits.OPEN_RIVALS or ticket.request.person:
        return False
    contends = is_writer(contest, ticket)
    alike = sum(each.contending == contends for each in contest.tickets if each is not ticket)
    if alike < limits.OPEN_RIVALS:
        return False
    message = f"{ticket.request.filed_under} already has {limits.OPEN_RIVALS} open requests."
    next = "Finish, answer or cancel some of them first."
    contest.turn.deny(ticket, Denial("too_many_rivals", message, next))
    return True


def _contend(contest: ActState, ticket: Ticket) -> bool:
    if len(contest.tickets) == 1:
        return ticket.contending or _enter(contest, ticket, ())
    if begun := [rival for rival in contest.rivals(ticket) if rival.has_begun]:
        lose(contest, ticket, begun, "in_progress")
        return False
    meetings = contest.meetings(ticket)
    # Before the stronger, since a copy that a reviewer has picked is still a copy.
    if not ticket.contending and (copies := _copies(contest, ticket, meetings)):
        lose(contest, ticket, copies, "duplicate")
        return False
    if stronger := [meeting for meeting in meetings if meeting.sign < 0]:
        lose(contest, ticket, [meeting.rival for meeting in stronger], stronger[0].rule)
        return False
    weaker = [meeting for meeting in meetings if meeting.sign > 0]
    beaten = [meeting for meeting in weaker if not is_deferral(meeting.rival)]
    if ticket.contending:
        for meeting in beaten:
            lose(contest, meeting.rival, [ticket], meeting.rule)
    elif _is_crowded(contest, ticket) or not _enter(contest, ticket, beaten):
        return False
    elif meetings:
        ticket.grant_rule = weaker[0].rule if weaker else ticket.grant_rule
        contest.log_facts(ticket, [each.rival for each in meetings[: limits.RIVALS_LISTED]])
    # `ties.regroup` opens the review, once every move of this step has been made.
    return len(weaker) == len(meetings)


def _enter(contest: ActState, ticket: Ticket, beaten: Sequence[Matchup]) -> bool:
    """If its money fits, it displaces those whom it beats, and holds that money."""
    if not _fits(contest, ticket, beaten):
        return False
    for meeting in beaten:
        lose(contest, meeting.rival, [ticket], meeting.rule)
    ticket.contending = True
    if ticket.money is not None:
        funds.hold(contest.turn, ticket)
    return True


def _copies(contest: ActState, ticket: Ticket, meetings: Sequence[Matchup]) -> list[Ticket]:
    equals = [each.rival for each in meetings if contest.rank(each.rival) == contest.rank(ticket)]
    payload = ticket.request.payload() if equals else None
    return [rival for rival in equals if same(rival.request.payload(), payload)]


def _fits(contest: ActState, ticket: Ticket, beaten: Sequence[Matchup]) -> bool:
    money, turn = ticket.money, contest.turn
    if money is None:
        return True
    caps = funds.caps(contest, ticket, [meeting.rival for meeting in beaten] if beaten else ())
    short = [cap for cap in caps if cap.room - cap.held < money.asked]
    if not short:
        return True
    account = turn.policy.accounts[money.account]
    asked = account.money(money.asked)
    if denial := money_rules.check_caps(account, money.asked, short):
        turn.deny(ticket, denial)
        return False
    holders = contest.holders
    if short[0].rule in ("max_per_resource", "capped_by"):
        holders = [each for each in contest.tickets if each.money and each.money.held]
    held = account.money(short[0].held)
    message = f"{asked} would fit in {account.name}, but other requests hold {held}."
    turn.move(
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


def refused_before(contest: ActState, ticket: Ticket) -> str | None:
    marks = contest.turn.marks
    return marks.refused(refusal_name(ticket)) if marks else None


def _clear_gates(contest: ActState, ticket: Ticket, admitted: Admitted) -> bool:
    refused, unapproved = refused_before(contest, ticket), funds.unapproved(contest, ticket)
    return gates.clear(contest.turn, ticket, admitted, refused, unapproved)


def _sit_out_window(contest: ActState, ticket: Ticket) -> bool:
    turn = contest.turn
    opens = ticket.arrived + contest.action(ticket).window
    if turn.now >= opens or ticket.status == "granted":
        return True
    if ticket.wake != opens:
        when = format_time(opens)
        message = f"Rivals have until {when} to turn up."
        turn.move(ticket, "pending", "window", message, f"Begin it at {when}.")
        ticket.wake = opens
    return False


def _outwait_claims(contest: ActState, ticket: Ticket) -> bool:
    """An act that outranks a claim's holder keeps its place, but never runs inside the lease."""
    holdings = contest.claims.get(ticket.id)
    if not holdings:
        ticket.waits_for = None
        return True
    first = holdings[0]
    if (ticket.decision.rule, ticket.waits_for) != (HELD, first.ticket):
        ticket.waits_for = first.ticket
        contest.turn.move(
            ticket,
            "pending",
            HELD,
            f"{first.holder} holds {first.resource}. This goes once that claim ends, and "
            "weaker acts lose to it meanwhile.",
            "Ask for `status` until it is granted. A person can `release` the claim.",
            rivals=[each.as_rival() for each in holdings[: limits.RIVALS_LISTED]],
        )
    return False


def grant(contest: ActState, ticket: Ticket) -> None:
    if ticket.status == "granted":
        return
    turn = contest.turn
    # An approval can come at any hour, and its executor may not look for a while.
    ttl = max(lifetime(ticket), DAY) if ticket.decision.approvers else lifetime(ticket)
    if isinstance(ticket.request, ProposeRequest):
        next = "Carry it out, then `finish` it to make it the precedent."
    elif ticket.executor == ticket.author:
        next = "Send `begin`, and act only if the answer is `started`."
    else:
        next = f"{ticket.executor} begins and finishes it. Ask for `status` to follow it."
    message = f"{describe(ticket)} has the right of way."
    turn.move(ticket, "granted", ticket.grant_rule, message, next, expires=turn.now + ttl)
    ticket.offered = True


def _stand(contest: ActState, ticket: Ticket) -> None:
    """Grants a deferral, and has it meet the acts that came before it."""
    turn = contest.turn
    if _is_crowded(contest, ticket):
        return
    meetings = contest.meetings(ticket)
    beaten = [meeting for meeting in meetings if meeting.sign > 0]
    unstopped = [(rival, "in_progress") for rival in contest.rivals(ticket) if rival.has_begun]
    unstopped += [(meeting.rival, meeting.rule) for meeting in meetings if meeting.sign < 0]
    expires = turn.now + lifetime(ticket)
    message = f"{ticket.request.filed_under} is deferred until {format_time(expires)}"
    turn.move(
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
        contest.log_facts(ticket, [each.rival for each in meetings[: limits.RIVALS_LISTED]])
    for meeting in beaten:
        lose(contest, meeting.rival, [ticket], meeting.rule)
