"""The hand-off package: all that someone needs to answer a review without looking further."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from rightofway.policy.gates import POSSIBLE_DUPLICATE
from rightofway.policy.model import Caller, Policy
from rightofway.protocol import writeups
from rightofway.protocol.acts import DeferRequest
from rightofway.protocol.decisions import Handoff, LaterGate, Option, Party, Standing
from rightofway.state import proposals, reviews
from rightofway.state.tickets import Review, Ticket
from rightofway.values import limits
from rightofway.values.json_values import canonical, decode, encode
from rightofway.values.text import counted, listing
from rightofway.values.times import format_time

_SIDES_NAMED = 4
_NEVER_IN_DISPUTE = frozenset(
    {"op", "agent", "person", "instance", "key", "reason", "concern", "ttl", "begin", "origin"}
)


def package(
    policy: Policy,
    members: Sequence[Ticket],
    reader: Caller | None = None,
    standing: Standing | None = None,
) -> Handoff:
    """The hand-off for one review, as `reader` sees it. `members` are all the tickets in it."""
    members = sorted(members, key=lambda ticket: ticket.id)
    review = members[0].review
    assert review is not None
    sides = [_side(policy, ticket, members, reader) for ticket in members]
    proposed = proposals.propose(policy, review, members)
    then = "wait" if review.deadline is None else reviews.on_timeout(policy, review, members)
    if review.basis == "ttl":
        then = "proceed"
    reference, options = reviews.reference(review), _options(review, members)
    default = _consequence(review, then, proposed.id if proposed else "")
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
        if_all_rejected=_if_all_rejected(members),
        standing=standing,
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


def _side(
    policy: Policy, ticket: Ticket, members: Sequence[Ticket], reader: Caller | None
) -> Party:
    """A ticket as its reviewer sees it, with what each answer would let go ahead."""
    side, review = party(policy, ticket), ticket.review
    assert review is not None
    if review.type == "unknown":
        return side
    side.earlier, side.lowered_to = ticket.earlier, review.lowered_to
    side.can_lower = ticket.money is not None
    side.gates = [
        LaterGate(
            rule=gate.rule,
            reason=gate.reason,
            queue=gate.queue,
            covered=None
            if reader is None
            else reviews.may_sign_later(policy, reader, ticket, gate),
        )
        for gate in review.listed
    ]
    side.if_approved = _if_approved(policy, ticket, members, reader)
    if not isinstance(ticket.request, DeferRequest):
        side.if_rejected = _if_rejected(ticket, members)
    return side


def _wish(ticket: Ticket) -> str:
    """As in "clerk's pay of 400.00 USD"."""
    decision, lowered_to = ticket.decision, ticket.review and ticket.review.lowered_to
    money = f" of {lowered_to or decision.amount} {decision.currency}" if ticket.money else ""
    return writeups.describe(ticket.request) + money


def _if_approved(
    policy: Policy, ticket: Ticket, members: Sequence[Ticket], reader: Caller | None
) -> str:
    review = ticket.review
    assert review is not None
    others = {*review.signed} - {reader.name if reader else None}
    missing = reviews.signatures(policy, review) - len(others) - 1
    uncovered = [
        gate.rule
        for gate in review.listed
        if reader is None
        or not reviews.may_sign_later(policy, reader, ticket, gate)
        or policy.queue(gate.queue).signatures > len(others) + 1 + max(missing, 0)
    ]
    needs = [counted(missing, "more approval")] * (missing > 0)
    needs += [f"passed {listing(uncovered)}"] if uncovered else []
    when = f" once it has {' and '.join(needs)}" if needs else ""
    rivals = [each for each in _tied_with(ticket, members) if each.request.op != "defer"]
    stopped = f" That stops {_few(rivals)}." if rivals else ""
    return f"{_wish(ticket)} goes ahead{when}.{stopped}"


def _if_rejected(ticket: Ticket, members: Sequence[Ticket]) -> str:
    assert ticket.review is not None
    stopped, others = f"{_wish(ticket)} is stopped", [m for m in members if m is not ticket]
    if not others:
        return f"{stopped}, and nothing goes ahead."
    # The rivals of an update are also tied with the value that stands.
    freed = [] if ticket.review.fields else [m for m in others if _only_rival(m, members) is ticket]
    if not freed:
        return f"{stopped}, and the rest still wait."
    gates = [gate.rule for each in freed if each.review for gate in each.review.listed]
    when = f" once past {listing(list(dict.fromkeys(gates)))}" if gates else ""
    return f"{stopped}, and that lets {_few(freed)} go ahead{when}."


def _tied_with(ticket: Ticket, members: Sequence[Ticket]) -> list[Ticket]:
    """The members that are the ticket's own rivals. A long list of rivals is cut short."""
    ids = {rival.id for rival in ticket.decision.rivals or ()}
    is_whole = ticket.request.op != "defer" and 0 < len(ids) < limits.RIVALS_LISTED
    return [each for each in members if each is not ticket and (each.id in ids or not is_whole)]


def _only_rival(ticket: Ticket, members: Sequence[Ticket]) -> Ticket | None:
    if len(members) > limits.RIVALS_LISTED:
        return None
    rivals = _tied_with(ticket, members)
    return rivals[0] if len(rivals) == 1 else None


def _few(tickets: Sequence[Ticket]) -> str:
    named = [_wish(each) for each in tickets[:_SIDES_NAMED]]
    return listing(named + ["others"] * (len(tickets) > _SIDES_NAMED))


def _if_all_rejected(members: Sequence[Ticket]) -> str | None:
    if len(members) < 2:
        return None
    has_deferral = any(isinstance(each.request, DeferRequest) for each in members)
    return "Nothing goes ahead" + (", and the deferral stands." if has_deferral else ".")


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
        lowered_from=ticket.decision.lowered_from,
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


def _consequence(review: Review, then: str, pick: str) -> str:
    if review.type == "unknown":
        return "It never expires, and anything that it holds stays held."
    if review.basis == "ttl":
        return "The instruction ends, and the request goes on."
    return on_silence(None if review.deadline is None else then, pick)


def on_silence(then: str | None, pick: str) -> str:
    """What an `on_timeout` does, in words. None stands for a review with no deadline."""
    return {
        None: "It stays open until it is answered.",
        "expire": "It expires, and nothing in it is carried out.",
        "wait": "It stays open, with a reminder.",
        "proceed": f"{pick} goes ahead.",
    }.get(then, f"It moves to the queue {then}.")
