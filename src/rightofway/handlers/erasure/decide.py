"""What an erasure leaves of a ticket. The lists name what stays, so a new field is erased."""

from __future__ import annotations

from typing import Any, TypeVar

import msgspec

from rightofway.protocol.decisions import NOTHING_TO_DO, FullDecision, Rival
from rightofway.state import tickets
from rightofway.state.tickets import Ticket

Part = TypeVar("Part", bound=msgspec.Struct)

ERASED = "(erased)"
_OF_A_REQUEST = frozenset(
    {"agent", "person", "instance", "channel", "key", "ttl", "action", "resource", "resources"}
    | {"account", "amount", "currency", "topic", "subject", "slot", "base", "start", "end"}
    | {"replaces", "shared", "worktree", "parent", "to", "actions", "exceptions"}
    | {"total", "date"}
)
_OF_A_DECISION = frozenset(
    {"id", "status", "rule", "replayed", "policy_version", "resource", "resources", "action"}
    | {"approvers", "executor", "attempt", "provider_key", "account", "amount", "currency"}
    | {"observed", "reservation", "overrun", "lowered_from", "token", "start", "end", "revision"}
)


def _keeping(part: Part, kept: frozenset[str]) -> Part:
    fields: dict[str, Any] = {}
    for field in msgspec.structs.fields(part):
        value = getattr(part, field.name)
        if field.name in kept:
            fields[field.name] = value
        elif field.required:
            fields[field.name] = ERASED if isinstance(value, str) else type(value)()
    return type(part)(**fields)


def bare(decision: FullDecision) -> FullDecision:
    left = _keeping(decision, _OF_A_DECISION)
    left.message = f"It is {left.status}, and its details have been erased."
    left.next = NOTHING_TO_DO
    return left


def without_values(ticket: Ticket) -> Ticket:
    return msgspec.structs.replace(
        ticket,
        fingerprint=ticket.fingerprint or tickets.fingerprint(ticket.request),
        request=_keeping(ticket.request, _OF_A_REQUEST),
        decision=bare(ticket.decision),
        notes={},
        vouched=[],
        earlier=None,
    )


def without_earlier_words(ticket: Ticket) -> Ticket:
    """Removes why the key's earlier request ended, which may be a person's words about it."""
    earlier = ticket.earlier and msgspec.structs.replace(ticket.earlier, message=ERASED)
    return msgspec.structs.replace(ticket, earlier=earlier)


def without_quotes(ticket: Ticket) -> Ticket:
    """Removes what a ticket quotes of the erased requests. Its own values stay."""

    def unquoted(rivals: list[Rival] | None) -> list[Rival] | None:
        return rivals and [msgspec.structs.replace(rival, reason=None) for rival in rivals]

    decision, review = ticket.decision, ticket.review
    words = f"It is {decision.status} by {decision.rule}. The details have been erased."
    decision = msgspec.structs.replace(
        decision,
        message=words,
        rivals=unquoted(decision.rivals),
        warnings=unquoted(decision.warnings),
        would=decision.would
        and msgspec.structs.replace(
            decision.would, message=words, rivals=unquoted(decision.would.rivals)
        ),
        writeup=decision.writeup and msgspec.structs.replace(decision.writeup, decision=words),
    )
    review = review and msgspec.structs.replace(review, question=words, listed=[])
    return msgspec.structs.replace(ticket, decision=decision, review=review, earlier=None)
