"""A belief, and what the rules see of it. It holds no trust: the active policy scores it."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import msgspec

from rightofway.policy import trust
from rightofway.policy.conditions import Facts
from rightofway.policy.model import Policy
from rightofway.protocol.memory import SUBJECT, RememberRequest, canonical_name
from rightofway.values.json_values import decode, digest, to_json
from rightofway.values.times import SECOND, format_time, parse_time, to_datetime

# The `ttl` of a belief that has none. Added to any time, it still fits a column.
FOR_EVER = 2**61


class Belief(msgspec.Struct, gc=False):
    """One stored belief. The table `beliefs` describes its fields."""

    id: str
    resource: str
    slot: str
    writer: str
    is_person: int
    value: str
    value_key: str
    retract: int
    relayed: int
    confidence: str
    said: int
    arrival: int
    digest: str
    context: str | None
    unreviewed: int
    ttl: int = FOR_EVER


def in_one_form(value: Any) -> Any:
    """Normalises a value for comparison, so that composed and decomposed accents are equal."""
    if isinstance(value, dict):
        return {canonical_name(key): in_one_form(item) for key, item in value.items()}
    if isinstance(value, list):
        return [in_one_form(item) for item in value]
    return canonical_name(value) if isinstance(value, str) else value


def key_of(value: Any) -> str:
    return digest(in_one_form(value))


def belief_of(
    request: RememberRequest, arrived: int, arrival: int = 0, ticket_id: str = ""
) -> Belief:
    """The belief in a request. `arrival` orders beliefs that are dated to the same instant."""
    said = None if request.as_of is None else parse_time(request.as_of)
    if said is not None and said <= arrived:
        arrival = 0
    else:
        said = arrived
    context = [request.channel, request.params, request.observation]
    return Belief(
        id=ticket_id,
        resource=request.filed_under,
        slot=request.slot,
        writer=request.caller,
        is_person=int(request.person is not None),
        value=to_json(request.value),
        value_key=key_of(request.value),
        retract=int(request.retract),
        relayed=int(request.relayed),
        confidence="1" if request.confidence is None else str(request.confidence),
        said=said,
        arrival=arrival,
        digest=digest([request.caller, in_one_form(request.value), request.retract]),
        context=to_json(context) if any(context) else None,
        unreviewed=int(request.retract and request.person is None),
        ttl=int(request.ttl or FOR_EVER),
    )


def _exact_time(belief: Belief) -> str:
    """An instant as fixed-width text, which sorts correctly and reads well in the log."""
    time = f"{to_datetime(belief.said):%Y-%m-%dT%H:%M:%S.%fZ}"
    return f"{time} #{belief.arrival:010}" if belief.arrival else time


def facts_of(policy: Policy, belief: Belief) -> Facts:
    name, is_person = belief.writer, bool(belief.is_person)
    caller = policy.identify(None, name) if is_person else policy.identify(name, None)
    score = trust.score(
        policy.spec.merge.memory,
        name,
        belief.slot,
        is_person=is_person,
        relayed=bool(belief.relayed),
    )
    facts = Facts(
        name,
        caller.role if caller else None,
        "human" if is_person else "agent",
        RememberRequest.op,
        resource=belief.resource,
        kind=SUBJECT.rstrip(":"),
        name=belief.resource.removeprefix(SUBJECT),
        trust=score.trust,
        authority=score.authority,
        # Whole seconds, since only then does the text sort as the time does.
        as_of=format_time(belief.said - belief.said % SECOND),
        said=_exact_time(belief),
        confidence=Decimal(belief.confidence),
        digest=belief.digest,
        slot=belief.slot,
    )
    if belief.context is not None:
        facts.channel, facts.params, observation = decode(belief.context)
        facts.observed = (observation or {}).get("source")
        facts.sequence_number = (observation or {}).get("sequence_number")
    return facts
