"""Decides claims. `advance` is the one path from asked to held:

admission -> instructions -> holders -> gates -> the queue -> preemption -> the grant

A renewal asks for nothing new, so only admission can stop it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rightofway.handlers.claims import queue
from rightofway.handlers.claims.queue import OWNERS, PLACE, Overlaps, terms
from rightofway.handlers.claims.sql import RaiseFence, SaveQuietly
from rightofway.handlers.claims.state import RENEWED, ClaimEnding, ClaimPage, ClaimState
from rightofway.policy.admission import Denial, no_pattern
from rightofway.policy.modes import OBSERVED
from rightofway.protocol.claims import PLACE_KEPT, TURN_KEPT, ClaimRequest, ReleaseRequest
from rightofway.protocol.decisions import Decision, Writeup, ok, paged
from rightofway.state import gates, holdings, reviews
from rightofway.state.context import Answered, Context, Rechecked, Submitted
from rightofway.state.effects import Effects
from rightofway.state.handler import resource_locks
from rightofway.state.holdings import HELD, Holding, holder_of
from rightofway.state.tickets import Ticket
from rightofway.values import limits
from rightofway.values.text import listing
from rightofway.values.times import format_duration, format_time

# What a person's no to a claim covers on each of its resources.
REFUSAL = ":claim"


def advance(effects: Effects, state: ClaimState, ticket: Ticket) -> None:
    context = effects.context
    claim = terms(ticket)
    if not queue.is_waiting(ticket):
        ticket.notes[PLACE] = max((each.notes[PLACE] for each in state.waiters), default=0) + 1
    ticket.notes[OWNERS] = {m.resource: m.owner for m in context.every_marks() if m.owner}
    ticket.decision.resources = claim.resources

    admitted = context.admit(ticket)
    if isinstance(admitted, Denial):
        effects.deny(ticket, admitted)
        return
    met = queue.meet(context.policy, ticket, state.near)
    if not met.new:
        _grant(effects, state, ticket, met, ticket.grant_rule)
        return
    if context.observes(claim):
        if gates.clear(effects, ticket, admitted):
            _let_through(effects, state, ticket, met)
        return
    if claim.renew:
        _miss_renewal(effects, ticket, met)
        return
    if denial := _instructed(context, ticket):
        effects.deny(ticket, denial)
        return
    beaten = queue.preempting_rules(context.policy, ticket, met, state.tickets)
    # A claimant that holds something never queues behind a waiter, who may be waiting for it.
    waiters = [] if state.holds_something else state.waiters
    ahead = queue.ahead_of(context.policy, ticket, met.new, waiters)
    is_blocked = beaten is None or bool(ahead)
    if is_blocked and not claim.queue and ticket.review is None:
        _lose(effects, ticket, met, ahead)
    elif gates.clear(effects, ticket, admitted, context.refused_before(REFUSAL)):
        if beaten is None or ahead:
            _wait(effects, state, ticket, met, ahead, is_held=beaten is None)
        else:
            _take_over(effects, state, ticket, met, beaten)


def _let_through(effects: Effects, state: ClaimState, ticket: Ticket, met: Overlaps) -> None:
    """Grants an observed claim. Where others are in its way, it takes no holding from them."""
    if not met.blocking:
        _take_over(effects, state, ticket, met, {})
        return
    claim, first = terms(ticket), next(iter(met.blocking))
    message = f"{first.holder} holds {first.resource}, but claims on it are only observed."
    next_step = "Go ahead. Nobody is kept out for you."
    effects.move(ticket, "granted", OBSERVED, message, next_step)
    # The holder's own token, so that storage which checks tokens fences neither of them out.
    ticket.decision.token = max(each.token for each in met.blocking)
    ticket.expires = effects.context.now + _allowed_ttl(effects.context, claim)


def _instructed(context: Context, ticket: Ticket) -> Denial | None:
    for each in gates.instructions_holding(context.instructions, ticket.request, None):
        return Denial(
            "instruction",
            f"{each.author} said to take no new claims{gates.instruction_words(each)}.",
            f"Ask again once {each.author} has lifted {each.id}. What you hold stays yours.",
        )
    return None


def _miss_renewal(effects: Effects, ticket: Ticket, met: Overlaps) -> None:
    if met.blocking:
        holdings.lose(effects, ticket, list(met.blocking))
        return
    message = f"{holder_of(ticket.request)} no longer holds {met.new[0].resource}."
    next = "Stop working on it: someone else may have changed it. Claim it again, then read it."
    effects.move(ticket, "lost", "lease_lost", message, next)


def _lose(effects: Effects, ticket: Ticket, met: Overlaps, ahead: Sequence[Ticket]) -> None:
    if met.blocking:
        holdings.lose(effects, ticket, list(met.blocking))
        return
    first = ahead[0].request
    message = f"{holder_of(first)} is waiting for {_names(first.targets)}, and comes first."
    effects.move(
        ticket,
        "lost",
        HELD,
        message,
        "Work on something else and ask again later, or queue for it.",
        rivals=[each.as_rival() for each in ahead[: limits.RIVALS_LISTED]],
        writeup=Writeup(
            decision=message,
            rule=queue.rule_between(effects.context.policy, ahead[0], ticket),
            concern=ticket.request.concern_text,
            owner=first.caller,
        ),
    )


def _wait(
    effects: Effects,
    state: ClaimState,
    ticket: Ticket,
    met: Overlaps,
    ahead: Sequence[Ticket],
    *,
    is_held: bool,
) -> None:
    context = effects.context
    was_waiting = queue.is_waiting(ticket)
    if ring := queue.circle(ticket, state.waiters, state.blockers):
        members = {each.id for each in ring}
        served = queue.in_order(context.policy, [*state.waiters, ticket])
        first, *_, last = (each for each in served if each.id in members)
        if last is ticket:
            _back_off(effects, ticket, ring, first)
            return
        effects.recheck([last.id])
    before, ticket.waits_for = ticket.waits_for, None if is_held else queue.behind(ahead[0])
    # Only a waiter's own request shows that it is alive, so nothing else prolongs its place.
    if was_waiting and not isinstance(context.event, Submitted):
        if ticket.waits_for != before:
            effects.save(SaveQuietly(ticket))
        return
    _lose(effects, ticket, met, ahead)
    if terms(ticket).queue and (was_waiting or len(state.waiters) < limits.OPEN_RIVALS):
        lost = ticket.decision
        next = f"Send it again within {format_duration(PLACE_KEPT)} to keep its place in the queue."
        expires = context.now + PLACE_KEPT
        effects.move(
            ticket, "pending", HELD, lost.message, next, expires=expires, rivals=lost.rivals
        )


def _back_off(effects: Effects, ticket: Ticket, ring: Sequence[Ticket], first: Ticket) -> None:
    rule = queue.rule_between(effects.context.policy, first, ticket)
    everyone = listing(str(holder_of(each.request)) for each in ring[: limits.RIVALS_LISTED])
    own = holder_of(ticket.request)
    effects.move(
        ticket,
        "lost",
        "deadlock",
        f"{everyone} each wait for what another holds, and {own} gives way, by {rule}.",
        "Release what you hold, then claim all that you need in one request.",
        rivals=[each.as_rival() for each in ring[1 : limits.RIVALS_LISTED + 1]],
        writeup=Writeup(
            decision=f"{holder_of(first.request)} goes on waiting, and {own} backs off.",
            rule=rule,
            concern=ticket.request.concern_text,
            owner=first.author,
        ),
    )


def _take_over(
    effects: Effects,
    state: ClaimState,
    ticket: Ticket,
    met: Overlaps,
    beaten: Mapping[Holding, str],
) -> None:
    taker = holder_of(ticket.request)
    for holding, rule in beaten.items():
        message = f"{taker} took over {holding.resource}, by {rule}."
        state.drop(effects, [holding], ClaimEnding("lost", rule, message))
        loser = state.tickets[holding.ticket]
        concern = loser.request.concern_text or holding.reason
        effects.move(
            loser,
            "lost",
            rule,
            message,
            "Stop working on it now. Claim it again once it is released.",
            writeup=Writeup(decision=message, rule=rule, concern=concern, owner=taker.caller),
        )
    message = f"{taker}, its subagent, took over {_names([h.resource for h in met.inherited])}."
    state.drop(effects, met.inherited, ClaimEnding("cancelled", "handed_over", message))
    _grant(effects, state, ticket, met, next(iter(beaten.values()), ticket.grant_rule))
    for holding in beaten:
        state.tickets[holding.ticket].decision.rivals = [ticket.as_rival()]
    if beaten:
        ticket.decision.rivals = [each.as_rival() for each in beaten][: limits.RIVALS_LISTED]


def _grant(effects: Effects, state: ClaimState, ticket: Ticket, met: Overlaps, rule: str) -> None:
    context = effects.context
    claim = terms(ticket)
    ticket.waits_for = None
    token = state.highest_token + 1 if met.new else max(each.token for each in met.own)
    # A waiter may have died since it last asked, so it must show up to keep what it is handed.
    is_handed = isinstance(context.event, Rechecked) and queue.is_waiting(ticket)
    ttl = _allowed_ttl(context, claim)
    expires = context.now + (min(ttl, TURN_KEPT) if is_handed else ttl)
    before = {each.key: each for each in met.own}
    message = f"Its holder has claimed it again, as {ticket.id}."
    state.detach(effects, met.own, ClaimEnding("cancelled", RENEWED, message))
    for wish in queue.wishes(context.policy, ticket):
        old = before.get(wish.key, wish)
        # A renewal never shortens a lease.
        until = max(expires, old.expires)
        shared = (
            min(wish.shared, old.shared) if claim.renew or claim.keep_exclusive else wish.shared
        )
        reason = wish.reason or old.reason
        state.put(effects, wish._replace(shared=shared, token=token, expires=until, reason=reason))
        state.open_up([old] * (shared > old.shared))
    for _, scope in sorted(set(resource_locks(claim, context.policy))):
        effects.save(RaiseFence(scope, token))

    until = min(each.expires for each in state.held_by[ticket.id])
    message = f"{holder_of(claim)} holds {_names(claim.resources)} until {format_time(until)}."
    message += _caution(context, claim.resources)
    next = "Claim it again to keep it longer, and release it when you are done."
    ticket.decision.ttl = None if ttl == claim.ttl else format_duration(ttl)
    if ticket.decision.ttl is not None:
        message += f" An agent's claim lasts {ticket.decision.ttl} at most (`max_claim`)."
    if is_handed:
        next = "Your turn has come. Claim it again now, to keep it for its whole ttl."
    effects.move(ticket, "granted", rule, message, next)
    ticket.decision.token = None if context.dry_run and met.new else token
    elsewhere = list(dict.fromkeys(met.elsewhere))[: limits.RIVALS_LISTED]
    ticket.decision.warnings = [each.as_rival() for each in elsewhere] or None


def _caution(context: Context, resources: Iterable[str]) -> str:
    mistaken = next(filter(context.policy.is_mistaken_for_pattern, resources), None)
    return "" if mistaken is None else f" {no_pattern(mistaken)}"


def _allowed_ttl(context: Context, claim: ClaimRequest) -> int:
    if claim.person is not None:
        return claim.ttl
    kinds = filter(None, map(context.policy.kind_of, claim.resources))
    return min([claim.ttl, *(kind.spec.max_claim for kind in kinds)])


def _names(resources: Sequence[str]) -> str:
    return listing(
        resources if len(resources) <= 3 else [*resources[:2], f"{len(resources) - 2} more"]
    )


def release(effects: Effects, state: ClaimState, request: ReleaseRequest) -> Decision:
    freed = state.named
    resources = sorted({each.resource for each in freed})
    because = f": {request.reason}" if request.reason else "."
    state.drop(
        effects,
        freed,
        ClaimEnding("cancelled", "released", f"{holder_of(request)} released it{because}"),
    )
    if freed:
        effects.log("release", resources)
    message = f"{len(freed)} {'claim was' if len(freed) == 1 else 'claims were'} released."
    message += _caution(effects.context, request.targets)
    near = {each for found in state.near.values() for each in found}
    left = sorted(near.difference(freed))[: limits.RIVALS_LISTED]
    if not left or (freed and not request.is_forced):
        return ok(message, resources=resources)
    return ok(
        f"{message} {left[0].holder} still holds {left[0].resource}.",
        "Its holder or a person can release it, by that name.",
        resources=resources,
        rivals=[each.as_rival() for each in left],
    )


def lapse(effects: Effects, state: ClaimState, ticket: Ticket) -> None:
    if (
        (ticket.status == "pending" or not state.held_by[ticket.id])
        and ticket.status in ("pending", "granted")
        and ticket.expires is not None
        and ticket.expires <= effects.context.now
    ):
        place = ", and lost its place in the queue" * (ticket.status == "pending")
        message = f"It was not sent again in time{place}."
        effects.move(ticket, "expired", "timeout", message, "Send it again if it is still needed.")
    over = [each for each in state.held_by[ticket.id] if each.expires <= effects.context.now]
    state.drop(effects, over, ClaimEnding("expired", "timeout", "It was not renewed in time."))
    effects.touch(ticket)


def survives(effects: Effects, state: ClaimState, answer: Answered) -> bool:
    """Applies a review's end or a cancellation. True if the claim goes on."""
    if reviews.conclude(effects, answer, [REFUSAL]):
        return True
    if answer.verdict == "cancelled":
        ticket = answer.ticket
        ending = ClaimEnding("cancelled", "cancelled", ticket.decision.message)
        state.drop(effects, state.held_by[ticket.id], ending)
    return False


def show(page: ClaimPage) -> Decision:
    count = len(page.holdings)
    return paged(
        f"{count} {'claim is' if count == 1 else 'claims are'} live.",
        page.cursor,
        claims=[_held(each) for each in page.holdings],
        waiting=[_waiting(each) for each in page.waiters] or None,
    )


def _held(holding: Holding) -> dict[str, Any]:
    shown = {**holding.as_rival().to_dict(), "shared": bool(holding.shared), "token": holding.token}
    return {**shown, "parent": holding.parent} if holding.parent else shown


def _waiting(ticket: Ticket) -> dict[str, Any]:
    claim = terms(ticket)
    return {**ticket.as_rival().to_dict(), "resources": claim.resources, "shared": claim.shared}
