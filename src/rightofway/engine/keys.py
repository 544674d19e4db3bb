"""Keys: whether a request is a retry, a misuse of its key, or to be decided afresh."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rightofway.books.tickets import Ticket, fingerprint, shape_for
from rightofway.protocol.base import Filed
from rightofway.protocol.decisions import Decision, Rebuff
from rightofway.values import limits
from rightofway.values.plain import same
from rightofway.values.spelling import listing


def is_retry(request: Filed, earlier: Ticket) -> bool:
    """True if the earlier state is the answer, and False if it is to be decided afresh."""
    if (request.person is None) != (earlier.request.person is None):
        raise _reused(earlier, ["the caller"])
    if earlier.lapses is not None and request.op != earlier.request.op:
        raise _reused(earlier, ["op"])
    differing = _differing(request, earlier)
    if earlier.is_open or earlier.took_effect or earlier.status == "granted":
        if differing:
            raise _reused(earlier, differing)
        return not request.repeats
    if earlier.status in ("rejected", "cancelled"):
        return not (differing or request.repeats)
    # Whoever was told `granted` may still send `begin`, and must not start something else.
    if differing and earlier.offered:
        raise _reused(earlier, differing)
    return False


def _differing(request: Filed, earlier: Ticket) -> list[str]:
    if earlier.fingerprint is not None:
        return [] if earlier.fingerprint == fingerprint(request) else ["the erased payload"]
    new, old = request.payload(), earlier.request.payload()
    found = _differing_keys(new, old)
    if "params" in found:
        found.remove("params")
        inner = _differing_keys(request.params, earlier.request.params)[: limits.RIVALS_LISTED]
        found += [f"params.{name[: limits.NAME_CHARS]}" for name in inner] or ["params"]
    return found


def _differing_keys(new: Mapping[str, Any], old: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in {**new, **old} if not same(new.get(name), old.get(name)))


def _reused(earlier: Ticket, differing: list[str]) -> Rebuff:
    return Rebuff(
        "error",
        "key_reused",
        f"{earlier.id} is a request that is {earlier.status}, and this one differs from it in "
        f"{listing(differing)}.",
        "To retry, send the first request unchanged. For a different job, use a new key.",
        id=earlier.id,
    )


def file(ticket_id: str, request: Filed, earlier: Ticket | None, now: int) -> Ticket:
    """A new ticket, which its step gives a state. One that repeats keeps its place while open."""
    if earlier is not None and earlier.is_open:
        earlier.request = request
        return earlier
    decision = Decision(
        id=ticket_id,
        status="pending",
        rule="",
        message="",
        next="",
        replayed=False,
        policy_version=None,
        resource=request.about,
        action=request.name,
        origin=getattr(request, "origin", None),
    )
    ticket = shape_for(request.op)(id=ticket_id, request=request, decision=decision, arrived=now)
    if earlier is not None:
        ticket.attempt, ticket.reported = earlier.attempt, earlier.reported
        ticket.reviews_opened, ticket.holds_made = earlier.reviews_opened, earlier.holds_made
        ticket.lapses = earlier.lapses
        ticket.offered = earlier.offered and earlier.status not in ("rejected", "cancelled")
    return ticket
