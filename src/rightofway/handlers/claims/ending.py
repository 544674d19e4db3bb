"""How claims end: released, run out, rejected or cancelled."""

from __future__ import annotations

from rightofway.handlers.claims.board import ClaimEnding, ClaimState
from rightofway.handlers.claims.granting import REFUSAL
from rightofway.protocol.claims import ReleaseRequest
from rightofway.protocol.decisions import Decision, ok
from rightofway.state import reviews
from rightofway.state.context import Answered
from rightofway.state.effects import Effects
from rightofway.state.holdings import holder_of
from rightofway.state.tickets import Ticket
from rightofway.values import limits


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
        ticket.status == "pending"
        and ticket.expires is not None
        and ticket.expires <= effects.context.now
    ):
        message = "It was not sent again in time, and lost its place in the queue."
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
