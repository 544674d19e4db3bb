"""Who could ask for what, where: the callers and the plain requests that policies suggest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from rightofway.audit.coverage import has_disputes
from rightofway.audit.examples.clues import Clues, distinct, instance
from rightofway.books import precedents
from rightofway.kinds.records.strategies import table_of
from rightofway.policy import trust
from rightofway.policy.accounts import Account
from rightofway.policy.model import Policy, Rule
from rightofway.policy.spec import ActionSpec, OrderSpec
from rightofway.policy.validation import GOVERNED_OPS

Sent = dict[str, Any]
# The different things that may be asked of one resource, topic, slot or field. None has a caller.
Arena = list[Sent]

_RECORD_VALUES: dict[Any, tuple[Any, Any]] = {
    **dict.fromkeys(("max", "min", "sum"), (3, 5)),
    **dict.fromkeys(("union", "append"), (["red"], ["blue"])),
}
_ALIKE_KEPT = 2


def strategy_of(policy: Policy, sent: Sent) -> str | OrderSpec | None:
    """How the one field of an example update is merged."""
    fields = table_of(policy, sent["resource"])
    return fields.get(next(iter(sent["set"])), fields.get("*"))


def caps_of(account: Account) -> list[Decimal]:
    spec = account.spec
    caps = [spec.approval_above, spec.max_per_action, spec.max_per_resource, spec.opening_balance]
    caps += [limit.amount for limit in spec.limits]
    return [cap for cap in caps if isinstance(cap, Decimal) and cap > 0]


def _few_alike(items: Iterable[tuple[Any, Sent]]) -> list[Sent]:
    """Of those that the policies cannot tell apart, enough to make a pair."""
    seen: Counter[str] = Counter()
    kept = []
    for likeness, item in items:
        seen[repr(likeness)] += 1
        kept += [item] * (seen[repr(likeness)] <= _ALIKE_KEPT)
    return kept


class Cast:
    def __init__(self, policies: Sequence[Policy], clues: Clues, rules: Sequence[Rule]) -> None:
        self.policies = policies
        self.clues = clues
        self.rules = rules

    def callers(self) -> list[Sent]:
        named, agents = self.clues.texts("agent.id"), []
        people: list[str] = []
        for policy in self.policies:
            spec = policy.spec
            for kind in () if spec.scope.resources == "*" else spec.scope.resources.values():
                owner = kind.owner
                named += [owner] if isinstance(owner, str) else (owner or {}).values()
            named += [instance(each.writer, "agent-1") for each in spec.money.accounts.values()]
            named += [instance(writer, "agent-1") for writer in spec.merge.memory.writers]
            for glob in ["*"] if spec.scope.agents is None else spec.scope.agents:
                fillers = ["agent-1", "agent-2"] if glob == "*" else ["1", "2"]
                agents += [instance(glob, each) for each in fillers + self.clues.texts("agent.id")]
            people += ["person-1", "person-2"] if spec.scope.people is None else spec.scope.people
        every = [{"agent": name} for name in distinct([*agents, *named])]
        every += [{"person": name} for name in distinct([*people, *self.clues.texts("agent.id")])]
        found = []
        for caller in every:
            name = next(iter(caller.values()))
            known = [
                each.identify(caller.get("agent"), caller.get("person")) for each in self.policies
            ]
            if any(known):
                is_special = any(each in name for each in named)
                found.append(((is_special and name, [who and who[1:] for who in known]), caller))
        return _few_alike(found)

    def arenas(self) -> list[Arena]:
        found: list[Arena] = []
        resources = distinct(each for policy in self.policies for each in self._resources(policy))
        found += [self._acts(resource) for resource in resources]
        if any(map(has_disputes, self.policies)):
            found += self._topics()
        found += self._slots()
        found += [arena for resource in resources for arena in self._fields(resource)]
        return found

    def _resources(self, policy: Policy) -> Iterator[str]:
        listed, ids = policy.spec.scope.resources, self.clues.texts("resource.id")
        kinds = [*(["*"] if listed == "*" else listed), *policy.spec.merge.records]
        for name in [instance(kind, "item") for kind in kinds] + self.clues.texts("resource.kind"):
            if (kind := policy.kind(name)) is not None:
                owned = kind.spec.owner if isinstance(kind.spec.owner, dict) else {}
                for each in ["1", *map(instance, owned), *self.clues.texts("resource.name")]:
                    yield f"{name}:{each}"
        yield from (each for each in ids if policy.kind_of(each))

    def _acts(self, resource: str) -> Arena:
        found = []
        kinds = [policy.kind_of(resource) for policy in self.policies]
        special = self.clues.texts("action.name")
        special += [name for rule in self.rules for name in rule.spec.actions or ()]
        for policy, kind in zip(self.policies, kinds, strict=True):
            if kind is None:
                continue
            actions = kind.spec.actions
            if actions is None:
                free = [name for name in special if name not in GOVERNED_OPS]
                actions = dict.fromkeys(["edit", "archive", *free], ActionSpec())
                actions["pay"] = ActionSpec(money=bool(policy.accounts))
            for name, action in actions.items():
                base = {"op": "act", "action": name, "resource": resource}
                usable = sorted((how, each) for each, how in (action.channels or {}).items())
                usable = [each for each in usable if each[0] != "deny"]
                base |= {"channel": usable[0][1]} if usable else {}
                if action.money:
                    found += [base | self._payment(account) for account in self._accounts(policy)]
                elif name != "pay" or kind.spec.actions is not None:
                    found.append(base)

        def likeness(base: Sent) -> object:
            specs = [kind and (kind.spec.actions or {}).get(base["action"]) for kind in kinds]
            return specs, base.get("account"), base["action"] in special and base["action"]

        acts = _few_alike((likeness(base), base) for base in distinct(found))
        return [*acts, {"op": "defer", "resource": resource}]

    def _accounts(self, policy: Policy) -> list[Account]:
        """A budget makes an odd example of a payment, unless it is what is in question."""
        named = [*self.clues.texts("action.account"), *self.clues.texts("action.currency")]
        usual = [
            account
            for name, account in policy.accounts.items()
            if not account.spec.metered
            or named
            or any(each.spec.money.accounts.get(name) != account.spec for each in self.policies)
        ]
        return usual or list(policy.accounts.values())

    def _payment(self, account: Account) -> Sent:
        """Small enough for two to fit under every cap, where that can be."""
        most = min([Decimal(400), *caps_of(account)])
        units = max(1, int(most.scaleb(account.decimals)) // 4)
        payee = instance(next(iter(account.spec.payees or ()), "vendor-*"))
        return {"account": account.name, "amount": Decimal(account.format(units)), "payee": payee}

    def _topics(self) -> Iterator[Arena]:
        areas = [area for each in self.policies for own in each.areas.values() for area in own]
        settled = [topic for each in self.policies for topic in each.precedents]
        for topic in distinct([*areas, *settled, "other", *self.clues.texts("position.topic")]):
            usual = [precedents.closest(policy, topic, {}) for policy in self.policies]
            choices = ["plan-a", "plan-b", *usual, *self.clues.texts("position.choice")]
            base = {"op": "propose", "topic": topic, "concern": "It matters."}
            yield [{**base, "choice": choice} for choice in distinct(filter(None, choices))]

    def _slots(self) -> Iterator[Arena]:
        memories = [policy.spec.merge.memory for policy in self.policies]
        slots = [instance(slot, "note") for each in memories for slot in trust.standings(each)]
        for slot in distinct(slots + self.clues.texts("belief.slot")):
            if arities := {trust.arity(memory, slot) for memory in memories} - {None}:
                base = {"op": "remember", "subject": "user-1", "slot": slot, "value": "red"}
                base["as_of"] = "2029-01-01T00:00:00Z"
                yield [
                    base,
                    base | ({"retract": True} if arities == {"many"} else {"value": "blue"}),
                ]

    def _fields(self, resource: str) -> Iterator[Arena]:
        tables = (table_of(policy, resource) for policy in self.policies)
        found = [instance(field, "other") for table in tables for field in table]
        seen = set()
        for field in found:
            base: Sent = {"op": "update", "resource": resource, "base": 0, "set": {field: None}}
            strategies = [strategy_of(policy, base) for policy in self.policies]
            if "intervals" in strategies or repr(strategies) in seen:
                continue
            seen.add(repr(strategies))
            suited = (
                each.order[:2] if isinstance(each, OrderSpec) else _RECORD_VALUES.get(each)
                for each in strategies
            )
            values = next(filter(None, suited), ("red", "blue"))
            yield [{**base, "set": {field: value}} for value in values]
