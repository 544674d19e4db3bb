"""The gates that the policy alone puts in front of a request, and who may open them."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from rightofway.policy.conditions import Facts
from rightofway.policy.model import Policy
from rightofway.policy.queues import APPROVALS, ENDINGS
from rightofway.policy.spec import ActionSpec, RuleSpec
from rightofway.protocol.acts import ActRequest, ProposeRequest
from rightofway.protocol.base import Request
from rightofway.values import names
from rightofway.values.amounts import to_units

APPROVAL_THRESHOLD = "approval_threshold"
POSSIBLE_DUPLICATE = "possible_duplicate"
REFUSED_BEFORE = "refused_before"
SINGLE_WRITER = "single_writer"
# Erasure finds the texts that quote a precedent by these words.
QUOTES_PRECEDENT = "it departs from the precedent"
# No agent may open these.
FOR_PEOPLE = (POSSIBLE_DUPLICATE, REFUSED_BEFORE)


class Gate(NamedTuple):
    rule: str
    # Why the request waits: a clause that follows "It waits for dana, since".
    reason: str
    queue: str = APPROVALS
    # What an approval passes, where that is not the rule itself.
    token: str | None = None
    # The other requests that the gate is about, which a reviewer must have been shown.
    evidence: tuple[str, ...] = ()
    # Whether a timeout that proceeds may pass the gate.
    may_proceed: bool = True


def writer_gate(account: str) -> Gate:
    return Gate(SINGLE_WRITER, f"only the writer of {account} may pay from it")


def hard_gates(request: Request, action: ActionSpec, rules: Sequence[RuleSpec]) -> list[Gate]:
    """The gate of the request's channel, then that of each review rule which holds."""
    gates = []
    if action.channels is not None and action.channels.get(request.channel or "") == "review":
        gates.append(Gate("channel", f"`{request.name}` over {request.channel} needs a review"))
    for rule in rules:
        reason = f"the rule {rule.id} applies" + (f": {rule.reason}" if rule.reason else "")
        gates.append(Gate(rule.id, reason, rule.queue or APPROVALS, f"rule:{rule.id}"))
    return gates


def last_gate(
    policy: Policy,
    request: Request,
    facts: Facts,
    *,
    confirms: bool,
    precedent: str | None = None,
    unapproved: int = 0,
    total: Decimal | None = None,
) -> list[Gate]:
    """The approval or confirmation gate, if any. Approving an amount also confirms it.

    `unapproved` is what the action has lately paid on the resource with no approval. `total` is the
    one that the resource's first payment stated.
    """
    if facts.account is not None and (account := policy.accounts.get(facts.account)):
        assert isinstance(request, ActRequest) and request.amount is not None
        above, units = account.approval_above, to_units(request.amount, account.decimals)
        whole = to_units(total or request.total or 0, account.decimals, round_up=True)
        if above and whole > max(above, units):
            reason = (
                f"{account.money(units)} is part of a total of {account.money(whole)}, which is "
                f"above {account.name}'s threshold of {account.money(above)}"
            )
            return [Gate(APPROVAL_THRESHOLD, reason)]
        if above is not None and units + unapproved > above:
            asked, most = account.money(units), account.money(above)
            if units <= above:
                asked += f", with {account.money(unapproved)} that went here without approval,"
            reason = f"{asked} is above {account.name}'s threshold of {most}"
            if above == 0:
                reason = f"every payment from {account.name} needs approval"
            return [Gate(APPROVAL_THRESHOLD, reason)]
    if isinstance(request, ProposeRequest) and precedent is not None and request.person is None:
        if not facts.precedent and facts.scope == 0:
            reason = f'{QUOTES_PRECEDENT} "{precedent}", outside its own areas'
            return [Gate("novelty", reason)]
    if confirms:
        return [Gate("confirm_mode", "the policy has a person confirm each such request")]
    return []


def named_answerers(policy: Policy, gate: str, queue: str, account: str | None) -> list[str] | None:
    """The names that may answer a review. None stands for any approver or admin."""
    paid_from = policy.accounts.get(account or "")
    if gate == SINGLE_WRITER:
        # With its account dropped it can only be denied, but someone must be able to end it.
        return [paid_from.spec.writer] if paid_from else None
    if gate == APPROVAL_THRESHOLD and paid_from and paid_from.spec.approvers is not None:
        return paid_from.spec.approvers
    return policy.queue(queue).answered_by


def answering_queue(policy: Policy, request: Request, gate: Gate) -> str | None:
    """The first queue on the gate's way in which anyone could open it, if there is one.

    A person's own approval may not count, so their request skips a queue that only they answer.
    """
    if request.person is None or gate.rule == SINGLE_WRITER:
        return gate.queue
    name = gate.queue
    while name not in ENDINGS:
        if policy.queue(name).self_approval or _has_others(policy, request, gate, name):
            return name
        name = policy.queue(name).on_timeout
    return None


def _has_others(policy: Policy, request: Request, gate: Gate, queue: str) -> bool:
    """Whether enough callers besides the author may sign."""
    people = policy.spec.scope.people
    account = getattr(request, "account", None)
    named = named_answerers(policy, gate.token or gate.rule, queue, account)
    if people is None and (named is None or any(map(names.is_glob, named))):
        return True
    others = 0
    for name in {*(people or ()), *(named or ())} - {request.caller}:
        if person := policy.identify(None, name):
            is_named = named is None or names.first_match(name, named) is not None
            others += is_named and not person.is_viewer
        else:
            others += gate.rule not in FOR_PEOPLE
    return others >= policy.queue(queue).signatures
