"""Gives and lifts standing instructions. `state/gates.py` holds the work that they cover."""

from __future__ import annotations

from rightofway.policy.admission import Denial
from rightofway.policy.model import Caller, Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import NOTHING_TO_DO, Decision
from rightofway.protocol.decoder import OPS
from rightofway.protocol.reviews import InstructRequest
from rightofway.state import gates, reviews, tickets
from rightofway.state.context import Answered, Context, Due, Submitted
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.store.base import WHOLE_WORLD, Lock, Reader
from rightofway.values import names
from rightofway.values.text import listing, quote, suggest


def locks(request: Request, policy: Policy) -> list[Lock]:
    return [WHOLE_WORLD]


def load(reader: Reader, context: Context) -> list[Ticket]:
    """The work that an instruction could hold or let go."""
    waiting = tickets.where(
        reader, "open_on IS NOT NULL AND (ready_for IS NOT NULL OR review IS NOT NULL)"
    )
    waking = tickets.where(
        reader, "open_on IS NOT NULL AND due IS NOT NULL AND review IS NULL AND ready_for IS NULL"
    )
    unbegun = [each for each in waiting if not each.has_begun]
    return unbegun + [each for each in waking if each.status == "pending"]


def step(effects: Effects, work: list[Ticket]) -> Decision | None:
    event, ticket = effects.context.event, effects.context.event.ticket
    assert ticket is not None
    if isinstance(event, Submitted):
        _give(effects, ticket, event.caller)
    elif isinstance(event, Answered):
        reviews.conclude(effects, event, ())
        ticket.decision.next = "It no longer holds any work. To give it again, use a new key."
    elif isinstance(event, Due):
        effects.move(ticket, "expired", "timeout", "The instruction's ttl is over.", NOTHING_TO_DO)
    if ticket.status != "denied":
        covered = (w for w in work if gates.instructions_holding([ticket], w.request, w.executor))
        effects.recheck(each.id for each in covered)
    return None


def _give(effects: Effects, ticket: Ticket, caller: Caller) -> None:
    context = effects.context
    request = ticket.request
    assert isinstance(request, InstructRequest)
    if not caller.is_person and caller.role not in context.policy.spec.escalation.instructors:
        message = f"{caller.name} may not instruct: its role is not in escalation.instructors."
        effects.deny(
            ticket, Denial("not_allowed", message, "Ask a person to give the instruction.")
        )
        return
    who = "Every agent" if "*" in request.to else listing(request.to)
    work = listing(request.actions or ["all work"])
    but = f" except {listing(request.exceptions)}" if request.exceptions else ""
    effects.move(
        ticket,
        "granted",
        "unopposed",
        f"{who} must hold {work}{but}.",
        _doubt(context.policy, request) + "Cancel it when they may go on.",
        expires=None if request.ttl is None else context.now + request.ttl,
    )


def _doubt(policy: Policy, request: InstructRequest) -> str:
    """Warns of a name that the policy lacks. The name is allowed, as a later policy may add it."""
    agents = policy.spec.scope.agents or ()
    for name in request.to:
        # One glob may overlap another, so a glob is judged only against plain names.
        may_match = (names.is_glob(each) or names.matches(each, name) for each in agents)
        if policy.identify(name, None) is None and not (names.is_glob(name) and any(may_match)):
            hint = suggest(name, agents)
            return f"The policy has no agent {quote(name)}, so that name holds nobody. {hint} "
    kinds = policy.spec.scope.resources
    if kinds == "*" or any(kind.actions is None for kind in kinds.values()):
        return ""
    known = [*(action for kind in kinds.values() for action in kind.actions or ()), *OPS]
    for name in request.actions or ():
        if not any(names.matches(action, name) for action in known):
            return f"The policy lists no action {quote(name)}. {suggest(name, known)} "
    return ""
