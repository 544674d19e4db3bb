"""Lets a guarded call run though the store cannot take it, where the policy only observes."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from rightofway.api.attempts import Attempt
from rightofway.api.outages import unrecorded, unrecorded_id
from rightofway.api.plans import Plan
from rightofway.api.waits import try_dry
from rightofway.protocol.acts import provider_key
from rightofway.protocol.decisions import Decision

# The fields by which a policy observes an act or does not.
_TELLING = ("op", "agent", "person", "instance", "channel", "action", "resource", "account")


def let_pass(request: Mapping[str, Any], error: Decision, store_id: str) -> Plan[Attempt | None]:
    """An attempt that is not recorded. None unless a well-formed call would surely go ahead."""
    formed = {name: request[name] for name in (*_TELLING, "currency") if name in request}
    if "account" in formed:
        formed["amount"] = 1
    tried = yield from try_dry({**formed, "key": "malformed"})
    if tried.refused or not (tried.observed and tried.would) or tried.would.enforced_rules:
        return None
    id = unrecorded_id(request.get("agent") or request.get("person"), request.get("key"))
    logging.getLogger("rightofway").warning(
        "%r goes ahead and is not recorded: the policy only observes it, and enforcing would stop "
        "it. %s",
        id,
        error.message,
    )
    started = unrecorded("started", id, error.message)
    started.attempt, started.provider_key = 1, provider_key(store_id, id, 1)
    started.amount = tried.amount
    return Attempt(request, started)
