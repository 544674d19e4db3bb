"""The gates that the policy alone puts in front of an admitted request."""

from __future__ import annotations

from typing import NamedTuple

from rightofway.policy.admission import Admitted
from rightofway.policy.model import Policy
from rightofway.policy.queues import APPROVALS
from rightofway.protocol.acts import Propose
from rightofway.protocol.base import Request
from rightofway.values.amounts import to_units


class Gate(NamedTuple):
    rule: str
    # Why it waits: a clause that follows "It waits for dana, since".
    reason: str
    queue: str = APPROVALS
    # What an approval passes, where that is not the rule itself.
    token: str | None = None


def hard_gates(request: Request, admitted: Admitted) -> list[Gate]:
    """Its channel's, then each review rule's."""
    gates = []
    channels = admitted.action.channels
    if channels is not None and channels.get(request.channel or "") == "review":
        gates.append(Gate("channel", f"`{request.name}` over {request.channel} needs a review"))
    for rule in admitted.reviews:
        reason = f"the rule {rule.id} applies" + (f": {rule.reason}" if rule.reason else "")
        gates.append(Gate(rule.id, reason, rule.queue or APPROVALS, f"rule:{rule.id}"))
    return gates


def last_gate(
    policy: Policy, request: Request, admitted: Admitted, precedent: str | None
) -> list[Gate]:
    """At most one: approving an amount stands for confirming it."""
    facts = admitted.facts
    if facts.account is not None:
        account = policy.accounts[facts.account]
        above = account.approval_above
        if above is not None and (units := to_units(facts.amount, account.decimals)) > above:
            asked, most = account.money(units), account.money(above)
            reason = f"{asked} is above {account.name}'s threshold of {most}"
            if above == 0:
                reason = f"every payment from {account.name} needs approval"
            return [Gate("approval_threshold", reason)]
    if isinstance(request, Propose) and precedent is not None and not admitted.caller.is_person:
        if not facts.precedent and facts.scope == 0:
            reason = f'it departs from the precedent "{precedent}", outside its own areas'
            return [Gate("novelty", reason)]
    if admitted.confirms:
        return [Gate("confirm_mode", "the policy has a person confirm each such request")]
    return []
