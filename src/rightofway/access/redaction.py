"""What an agent that is known only by its token may see of a request that is not its own."""

from __future__ import annotations

from rightofway.engine import answers
from rightofway.engine.session import Session
from rightofway.protocol.base import FollowUpRequest, Request
from rightofway.protocol.decisions import Decision, answer
from rightofway.state import tickets


def screen(session: Session, request: Request, decision: Decision) -> Decision:
    """Cuts a decision down to its status, for an agent that has no part in the request."""
    only_looked = request.min_role == "reader" or decision.replayed
    if not (only_looked and isinstance(request, FollowUpRequest) and request.agent is not None):
        return decision
    caller = session.policy.identify(request.agent, None)
    ticket = tickets.find(session.tx, request.subject)
    if caller is None or ticket is None or decision.status == "error":
        return decision
    if answers.has_part(session.policy, caller, ticket):
        return decision
    outline = answer(
        decision.status,
        decision.rule,
        f"{ticket.id} is {ticket.status}.",
        f"It is {ticket.author}'s request, so its details are not shown.",
        id=ticket.id,
        resource=decision.resource,
        action=decision.action,
        expires=decision.expires,
    )
    outline.replayed, outline.policy_version = decision.replayed, decision.policy_version
    outline.dry_run = decision.dry_run
    return outline
