"""What the policy alone says of a request: its facts, and whether it is forbidden."""

from __future__ import annotations

from typing import NamedTuple

import msgspec

from rightofway.policy import modes
from rightofway.policy.accounts import for_rules
from rightofway.policy.conditions import Facts, RuleError
from rightofway.policy.gates import Gate, answering_queue, hard_gates, last_gate
from rightofway.policy.ladder import Rank
from rightofway.policy.model import Caller, Policy, Rule
from rightofway.policy.spec import ActionSpec, RuleSpec
from rightofway.protocol.acts import ActRequest, ContendingRequest, ProposeRequest
from rightofway.protocol.base import Request
from rightofway.protocol.memory import RememberRequest
from rightofway.values import names
from rightofway.values.text import quote, suggest


class Denial(NamedTuple):
    rule: str
    message: str
    next: str


class Admitted(msgspec.Struct):
    caller: Caller
    action: ActionSpec
    facts: Facts
    rank: Rank
    # The gates of the request's channel, and of the review rules that hold for it.
    hard_gates: list[Gate]
    # Whether confirm mode applies: the agent's own, or the most specific other.
    confirms: bool


def gather_facts(
    policy: Policy,
    request: Request,
    *,
    resource: str | None = None,
    owner: str | None = None,
    precedent: str | None = None,
    arrived: int = 0,
) -> Facts:
    """Collects the facts that the rules see of a request.

    `owner` is the resource's assigned owner, and `precedent` the choice of the topic's closest
    precedent. `arrived` is when the store got the request, by the store's clock.
    """
    if isinstance(request, RememberRequest):
        from rightofway.policy import beliefs

        return beliefs.facts_of(policy, beliefs.belief_of(request, arrived))
    caller = policy.identify(request.agent, request.person)
    role = caller.role if caller else None
    source = "agent" if request.person is None else "human"
    facts = Facts(
        request.caller, role, source, request.name, request.channel, False, request.params
    )
    if request.observation is not None:
        facts.observed = request.observation.source
        facts.sequence_number = request.observation.sequence_number
    if resource is None and (targets := request.targets):
        resource = targets[0]
    if resource is not None:
        facts.resource = resource
        facts.kind, _, facts.name = resource.partition(":")
        facts.owner = owner or policy.owner_of(resource)
    if isinstance(request, ContendingRequest):
        facts.urgent, facts.urgency = request.urgency == "high", request.urgency
    if isinstance(request, ActRequest):
        facts.payee = request.payee
        if request.account is not None and request.amount is not None:
            account = policy.accounts.get(request.account)
            facts.account = request.account
            facts.currency = account.currency if account else request.currency
            facts.amount = for_rules(request.amount, facts.currency, policy.spec.money.rates)
    elif isinstance(request, ProposeRequest):
        facts.topic, facts.choice = request.topic, request.choice
        areas = policy.areas.get(role or "", [])
        covering = [area for area in areas if f"{request.topic}/".startswith(f"{area}/")]
        facts.scope = max((area.count("/") + 1 for area in covering), default=0)
        facts.precedent = request.choice == precedent
    return facts


def unknown_caller(policy: Policy, request: Request) -> Denial:
    scope = policy.spec.scope
    what, section = ("an agent", "agents") if request.person is None else ("a person", "people")
    known = getattr(scope, section)
    hint = f" {suggest(request.caller, known)}" if known else ""
    return Denial(
        "unknown_caller",
        f"The policy does not know {quote(request.caller)} as {what}.",
        f"Call under a name in scope.{section}, or have the policy's owner add this one.{hint}",
    )


def not_allowed(caller: Caller, request: Request) -> Denial | None:
    """The denial for a caller whose role may not send this op, if there is one."""
    if request.min_role == "admin" and not caller.is_admin:
        who = "an admin"
    elif request.min_role == "person" and not caller.is_person:
        who = "a person"
    elif request.min_role != "reader" and caller.is_viewer:
        who = "an approver or an admin"
    else:
        return None
    return Denial("not_allowed", f"{caller.name} may not send `{request.op}`.", f"Ask {who}.")


def out_of_scope(policy: Policy, request: Request) -> Denial | None:
    for resource in request.targets:
        kind = policy.kind_of(resource)
        if kind is None:
            name = resource.partition(":")[0]
            return _unlisted("kind of resource", name, list(policy.spec.scope.resources))
        if names.is_glob(resource) and _would_cover_nothing(policy, request.op, resource):
            return Denial("out_of_scope", no_pattern(resource), "Name each resource.")
        actions = kind.spec.actions
        if (
            isinstance(request, ActRequest)
            and actions is not None
            and request.action not in actions
        ):
            return _unlisted(f"{kind.name} action", request.action, list(actions))
    if (
        isinstance(request, ActRequest)
        and request.account
        and request.account not in policy.accounts
        and not (policy.spec.money.any_account and policy.observes(request))
    ):
        return _unlisted("account", request.account, list(policy.accounts))
    return None


def _would_cover_nothing(policy: Policy, op: str, resource: str) -> bool:
    if policy.is_mistaken_for_pattern(resource):
        return op in ("defer", "claims", "bookings")
    return op == "defer" and policy.has_paths(resource)


def no_pattern(resource: str) -> str:
    return (
        f"{quote(resource)} is no pattern, and stands only for itself: wildcards work only in a "
        "claim on a kind with `paths`."
    )


def _unlisted(what: str, name: str, known: list[str]) -> Denial:
    return Denial(
        "out_of_scope",
        f"The policy has no {what} {quote(name)}.",
        f"{suggest(name, known)} If it is right, have the policy's owner add it.",
    )


def admit(
    policy: Policy, request: Request, facts: list[Facts], *, waives: bool = False
) -> Admitted | Denial:
    """Checks the caller, the scope, the channel and the hard rules, in that order.

    `facts` has one item for each resource that the request names, and at least one. With `waives`,
    the checks that the policy only observes are left out.
    """
    caller = policy.identify(request.agent, request.person)
    if caller is None:
        return unknown_caller(policy, request)
    if denial := not_allowed(caller, request):
        return denial
    terms = policy.terms(request)
    rules = terms.rules
    if waives and policy.observes_anything:
        is_observed = policy.observes(request)
        rules = [each for each in rules if modes.binds(each.spec, is_request_observed=is_observed)]
        if is_observed:
            return _admit_observed(caller, request, facts, rules)
    if denial := out_of_scope(policy, request):
        return denial
    channels = terms.action.channels
    if channels is not None and channels.get(request.channel or "", "deny") == "deny":
        usable = ", ".join(name for name, verdict in channels.items() if verdict != "deny")
        over = f"over {request.channel}" if request.channel else "without a channel"
        return Denial(
            "channel",
            f"`{request.name}` may not be asked for {over}.",
            f"It must come over one of: {usable}." if usable else "No channel allows it.",
        )
    reviews = _apply_rules(rules, facts)
    if isinstance(reviews, Denial):
        return reviews
    try:
        rank = terms.ladder.rank(facts[0])
    except RuleError as error:
        return _unreadable(error)
    is_asked = caller.confirms or policy.confirms(request)
    confirms = is_asked and request.confirmable and not caller.is_person
    gates = hard_gates(request, terms.action, reviews)
    if caller.is_person:
        # This is checked before any rival, so that a refused request displaces nobody.
        for gate in gates + last_gate(policy, request, facts[0], confirms=False):
            if answering_queue(policy, request, gate) is None:
                return self_approval(gate)
    return Admitted(caller, terms.action, facts[0], rank, gates, confirms)


def _admit_observed(
    caller: Caller, request: Request, facts: list[Facts], rules: list[Rule]
) -> Admitted | Denial:
    """Only the hard rules that stay enforced can stop an observed request. It needs no rank."""
    reviews = _apply_rules(rules, facts)
    if isinstance(reviews, Denial):
        return reviews
    action = ActionSpec()
    return Admitted(caller, action, facts[0], (), hard_gates(request, action, reviews), False)


def _apply_rules(rules: list[Rule], facts: list[Facts]) -> list[RuleSpec] | Denial:
    """The review rules that hold, or the denial of the first rule that forbids the request."""
    reviews = []
    try:
        for rule in rules:
            if any(map(rule.holds, facts)):
                if rule.spec.then == "deny":
                    return _forbidden(rule.spec)
                reviews.append(rule.spec)
    except RuleError as error:
        return _unreadable(error)
    return reviews


def _unreadable(error: RuleError) -> Denial:
    return Denial(
        "rule_error",
        f"The condition {error}.",
        "Send the fields that the condition names, with the types that it expects.",
    )


def self_approval(gate: Gate) -> Denial:
    return Denial(
        "self_approval",
        f"It needs a review, since {gate.reason.rstrip('.')}. Nobody approves their own request, "
        f"and too few others may answer the queue {gate.queue}.",
        "Have the policy's owner name another approver, or set `self_approval: true` under "
        f"escalation.queues.{gate.queue}.",
    )


def _forbidden(rule: RuleSpec) -> Denial:
    reason = f": {rule.reason}" if rule.reason else "."
    return Denial(
        rule.id,
        f"The rule {rule.id} forbids this{reason}",
        "Do not retry. If the rule is wrong, tell the policy's owner.",
    )
