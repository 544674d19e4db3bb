"""Keys: whether a request is a retry, a misuse of its key, or to be decided afresh."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from rightofway.protocol.base import NOT_PAYLOAD, KeyedRequest
from rightofway.protocol.decisions import AbortRequest, FullDecision
from rightofway.state import lowered
from rightofway.state.tickets import Ticket, fingerprint, shape_for, subjects
from rightofway.values import limits, secrets
from rightofway.values.json_values import decode, digest, encode, same
from rightofway.values.text import listing

# Begins a fingerprint from a store of format 1, whose payloads were not normalised.
_AS_SENT = "1:"


def is_retry(request: KeyedRequest, earlier: Ticket) -> bool:
    """True if the earlier ticket's state is the answer. False if the key is decided afresh."""
    if (request.person is None) != (earlier.request.person is None):
        raise _reused(earlier, ["the caller"])
    if earlier.lapses is not None and request.op != earlier.request.op:
        raise _reused(earlier, ["op"])
    differing = _differing(lowered.as_stored(request, earlier), earlier)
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


def _differing(request: KeyedRequest, earlier: Ticket) -> list[str]:
    if earlier.fingerprint is not None:
        return [] if _matches_erased(request, earlier) else ["the erased payload"]
    params = _without_uncounted(request.params, earlier.request.params)
    new, old = msgspec.structs.replace(request, params=params).payload(), earlier.request.payload()
    found = _differing_keys(new, old)
    currencies = (None, getattr(earlier.request, "currency", None), earlier.decision.currency)
    if getattr(request, "currency", None) not in currencies:
        found.append("currency")
    if "params" in found:
        found.remove("params")
        inner = _differing_keys(new.get("params", {}), old.get("params", {}))
        found += [f"params.{name[: limits.NAME_CHARS]}" for name in inner[: limits.RIVALS_LISTED]]
    return found


def _without_uncounted(new: Any, old: Any) -> Any:
    """A credential that the first request did not count cannot set its retry apart."""
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(_without_uncounted, new, old))
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return new
    return {
        name: secrets.HIDDEN
        if old.get(name) == secrets.HIDDEN and secrets.is_credential_name(name)
        else _without_uncounted(item, old.get(name))
        for name, item in new.items()
    }


def _matches_erased(request: KeyedRequest, earlier: Ticket) -> bool:
    assert earlier.fingerprint is not None
    if earlier.fingerprint == fingerprint(request):
        return True
    if not earlier.fingerprint.startswith(_AS_SENT):
        return False
    new, kept = (_as_sent(each) for each in (request, earlier.request))
    if secrets.holds_hidden(request.params):
        # That fingerprint was made from the secrets themselves, which are no longer sent.
        return all(same(new.get(name), kept[name]) for name in kept)
    return earlier.fingerprint == _AS_SENT + digest(new)


def _as_sent(request: KeyedRequest) -> dict[str, Any]:
    fields = decode(encode(request))
    return {name: value for name, value in fields.items() if name not in NOT_PAYLOAD}


def _differing_keys(new: Mapping[str, Any], old: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in {**new, **old} if not same(new.get(name), old.get(name)))


def _reused(earlier: Ticket, differing: list[str]) -> AbortRequest:
    return AbortRequest(
        "error",
        "key_reused",
        f"{earlier.id} is a request that is {earlier.status}, and this one differs from it in "
        f"{listing(differing)}.",
        "To retry, send the first request unchanged. For a different job, use a new key.",
        id=earlier.id,
        disputed=differing,
    )


def file(ticket_id: str, request: KeyedRequest, earlier: Ticket | None, now: int) -> Ticket:
    """Makes a request's ticket. A request that repeats keeps its ticket while that is open."""
    if earlier is not None and earlier.is_open:
        earlier.request = request
        return earlier
    decision = FullDecision(
        id=ticket_id,
        status="pending",
        rule="",
        message="",
        next="",
        replayed=False,
        policy_version=None,
        resource=request.filed_under,
        action=request.name,
        origin=getattr(request, "origin", None),
    )
    ticket = shape_for(request.op)(id=ticket_id, request=request, decision=decision, arrived=now)
    if earlier is not None:
        ticket.attempt, ticket.reported = earlier.attempt, earlier.reported
        ticket.reviews_opened, ticket.holds_made = earlier.reviews_opened, earlier.holds_made
        ticket.lapses, ticket.amendments = earlier.lapses, earlier.amendments
        former = dict.fromkeys([*earlier.former_subjects, subjects(earlier)[0]])
        former.pop(subjects(ticket)[0], None)
        ticket.former_subjects = list(former)[: limits.RIVALS_LISTED]
        is_refused = earlier.status in ("rejected", "cancelled")
        ticket.earlier = earlier.as_earlier() if is_refused or earlier.money else None
        ticket.last_repeat, ticket.repeat_of = earlier.last_repeat, earlier.repeat_of
        if earlier.repeat_of is not None:
            decision.provider_key = earlier.decision.provider_key
        ticket.offered = earlier.offered and not is_refused
    return ticket
