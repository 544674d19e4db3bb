"""The hand-off package: all that someone needs to answer a review without looking further."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from rightofway.policy.gates import POSSIBLE_DUPLICATE
from rightofway.policy.model import Policy
from rightofway.protocol import writeups
from rightofway.protocol.decisions import Handoff, Option, Party, Proposed
from rightofway.state import reviews
from rightofway.state.tickets import Review, Ticket
from rightofway.values.json_values import canonical, decode, encode
from rightofway.values.times import format_time

_NEVER_IN_DISPUTE = frozenset(
    {"op", "agent", "person", "instance", "key", "reason", "concern", "ttl", "begin", "origin"}
)


def package(policy: Policy, members: Sequence[Ticket]) -> Handoff:
    """The hand-off for one review. `members` are all the tickets in it."""
    members = sorted(members, key=lambda ticket: ticket.id)
    review = members[0].review
    assert review is not None
    sides = [party(policy, ticket) for ticket in members]
    proposed = _proposed(review, members)
    then = "wait" if review.deadline is None else reviews.on_timeout(policy, review, members)
    if review.basis == "ttl":
        then = "proceed"
    reference, options = reviews.reference(review), _options(review, members)
    default = _consequence(review, then, proposed)
    return Handoff(
        **msgspec.structs.asdict(reference),
        type=review.type,
        rule=review.rule,
        rung=review.rung,
        resource=members[0].request.filed_under,
        question=review.question,
        opened=format_time(review.opened),
        requests=sides,
        twins=(members[0].decision.rivals or []) if review.gate == POSSIBLE_DUPLICATE else [],
        fields=review.fields or _disputed(sides),
        proposed=proposed,
        signatures=reviews.signatures(policy, review),
        on_timeout=then,
        then=default,
        options=options,
        note=writeups.note(review.question, options, default, reference.deadline),
    )


def _options(review: Review, members: Sequence[Ticket]) -> list[Option]:
    if review.type == "tie" and len(members) > 1:
        return writeups.tie_options([member.request for member in members])
    if review.type == "tie":
        return writeups.replacement_options(members[0].request)
    if review.type == "unknown":
        return []
    return writeups.gate_options(members[0].request, review.rule)


def default_pick(members: Sequence[Ticket]) -> Ticket:
    """The ticket that goes if nobody answers. It is the same in any arrival order."""
    return min(members, key=lambda ticket: ticket.id)


def party(policy: Policy, ticket: Ticket) -> Party:
    request = ticket.request
    caller = policy.identify(request.agent, request.person)
    fields = msgspec.structs.asdict(ticket.as_rival(ticket.decision.rule))
    fields.update(resource=request.filed_under, reason=request.reason)
    return Party(
        **fields,
        role=caller and caller.role,
        concern=request.concern_text,
        attempt=ticket.decision.attempt,
        currency=ticket.decision.currency,
        signed=ticket.review.signed if ticket.review else [],
        request=decode(encode(request)),
    )


def _disputed(sides: Sequence[Party]) -> dict[str, dict[str, Any]]:
    flat: dict[str, dict[str, Any]] = {}
    for side in sides:
        fields = {"action": side.action, **side.request}
        fields.update({f"params.{key}": item for key, item in fields.pop("params", {}).items()})
        flat[side.id or ""] = fields
    every = {name: None for fields in flat.values() for name in fields}
    return {
        name: {side: fields.get(name) for side, fields in flat.items()}
        for name in every
        if name not in _NEVER_IN_DISPUTE
        and len({canonical(fields.get(name)) for fields in flat.values()}) > 1
    }


def _proposed(review: Review, members: Sequence[Ticket]) -> Proposed:
    ticket = default_pick(members)
    if review.type == "unknown":
        text = "Ask the provider whether it happened, then record it as done or failed."
        return Proposed(op="finish", id=ticket.id, text=text)
    if len(members) > 1:
        text = f"Approve {ticket.id}. The rules prefer no side: it only has the smallest id."
        return Proposed(op="approve", id=ticket.id, text=text)
    return Proposed(op="approve", id=ticket.id, text=f"Approve {ticket.id} if it is right.")


def _consequence(review: Review, then: str, proposed: Proposed) -> str:
    if review.type == "unknown":
        return "It never expires, and anything that it holds stays held."
    if review.basis == "ttl":
        return "The instruction ends, and the request goes on."
    return on_silence(None if review.deadline is None else then, proposed.id)


def on_silence(then: str | None, pick: str) -> str:
    """What an `on_timeout` does, in words. None stands for a review with no deadline."""
    return {
        None: "It stays open until it is answered.",
        "expire": "It expires, and nothing in it is carried out.",
        "wait": "It stays open, with a reminder.",
        "proceed": f"{pick} goes ahead.",
    }.get(then, f"It moves to the queue {then}.")
