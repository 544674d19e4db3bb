"""The rules for a caller that is known only by its token: who it is, and what it may see."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rightofway.engine import answers
from rightofway.protocol.admin import ANY_CHANNEL, WRONG_IDENTITY, Token
from rightofway.protocol.base import FollowUpRequest, Request
from rightofway.protocol.decisions import AbortRequest, Decision, answer
from rightofway.state import tickets
from rightofway.values.text import listing

if TYPE_CHECKING:
    from rightofway.engine.session import Session


def bind(token: Token, sent: object) -> object:
    """What was sent, as the token's caller and over its channel. Raises `AbortRequest`."""
    if not isinstance(sent, Mapping):
        return sent
    ((what, name),) = token.caller.items()
    if any(sent.get(each) not in (None, token.caller.get(each)) for each in ("agent", "person")):
        raise AbortRequest(
            "denied",
            WRONG_IDENTITY,
            f"This token speaks for the {what} {name}, and the request names another caller.",
            "Leave `agent` and `person` out, or use that caller's own token.",
        )
    channel, allowed = sent.get("channel"), token.channels
    if channel is None:
        channel = next((each for each in allowed if each != ANY_CHANNEL), None)
    elif channel not in allowed and ANY_CHANNEL not in allowed:
        tied = listing(allowed, "or") if allowed else "no channel"
        raise AbortRequest(
            "denied",
            WRONG_IDENTITY,
            f"This token is tied to {tied}, and the request names another channel.",
            "Leave `channel` out, or use a token made with `--channel` for that one.",
        )
    return {**sent, what: name, "channel": channel}


def screen(session: Session, request: Request, decision: Decision) -> Decision:
    """Of a request in which it has no part, an agent learns how it stands and nothing it holds."""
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
