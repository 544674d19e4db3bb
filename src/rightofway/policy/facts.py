"""The facts that conditions and ladders may look at."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import msgspec

PARAMS = "action.params."

# Attribute -> the name that a policy uses.
NAMES = {
    "caller": "agent.id",
    "role": "agent.role",
    "source": "action.source",
    "action": "action.name",
    "channel": "action.channel",
    "urgent": "action.urgent",
    "params": "action.params",
    "amount": "action.amount",
    "account": "action.account",
    "currency": "action.currency",
    "payee": "action.payee",
    "resource": "resource.id",
    "kind": "resource.kind",
    "name": "resource.name",
    "owner": "resource.owner_agent_id",
    "observed": "observation.source",
    "sequence_number": "observation.sequence_number",
    "trust": "belief.trust",
    "authority": "belief.authority",
    "as_of": "belief.as_of",
    "confidence": "belief.confidence",
    "digest": "belief.digest",
    "slot": "belief.slot",
    "topic": "position.topic",
    "choice": "position.choice",
    "scope": "position.scope",
    "precedent": "position.precedent",
}
ATTRIBUTES = {name: attribute for attribute, name in NAMES.items() if attribute != "params"}


class Facts(msgspec.Struct, omit_defaults=True, rename=NAMES):
    """One request, as the rules see it. An absent fact is None. No fact is an agent's clock."""

    caller: str
    role: str | None
    source: str
    action: str
    channel: str | None = None
    urgent: bool = False
    params: dict[str, Any] = {}
    amount: Decimal | int = 0
    account: str | None = None
    currency: str | None = None
    payee: str | None = None
    resource: str | None = None
    kind: str | None = None
    name: str | None = None
    owner: str | None = None
    observed: str | None = None
    sequence_number: int | None = None
    trust: Decimal | None = None
    authority: Decimal | None = None
    as_of: str | None = None
    # What `compare: belief.as_of` orders by: the exact time, then arrival if the store dated it.
    said: str | None = None
    confidence: Decimal | None = None
    digest: str | None = None
    slot: str | None = None
    topic: str | None = None
    choice: str | None = None
    scope: int | None = None
    precedent: bool | None = None
