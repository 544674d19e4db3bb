"""Who could ask for what, where: the callers and the plain requests that policies suggest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from rightofway.audit.coverage import has_disputes
from rightofway.audit.examples.clues import Clues, distinct, instance
from rightofway.books import precedents
from rightofway.policy import trust
from rightofway.policy.accounts import Account
from rightofway.policy.model import Policy, Rule
from rightofway.policy.spec import ActionSpec, KindSpec, OrderSpec
from rightofway.policy.validation import GOVERNED_OPS
from rightofway.values import names

Sent = dict[str, Any]
# The different things that may be asked of one resource, topic, slot or field. None has a caller.
Arena = list[Sent]

_RECORD_VALUES: dict[Any, tuple[Any, Any]] = {
    **dict.fromkeys(("max", "min", "sum"), (3, 5)),
    **dict.fromkeys(("union", "append"), (["red"], ["blue"])),
}
_ALIKE_KEPT = 2


def caller_of(sent: Sent) -> Sent:
    return {key: sent[key] for key in ("agent", "person") if key in sent}


def strategy_of(policy: Policy, sent: Sent) -> str | OrderSpec | None:
    """How the one field of an example update is merged."""
    return policy.strategy(sent["resource"], next(iter(sent["set"])))


def caps_of(account: Account) -> list[Decimal]:
    spec = account.spec
    caps = [spec.approval_above, spec.max_per_action, spec.max_per_resource, spec.opening_balance]
    caps += [limit.amount for limit in spec.limits]
    return [cap for cap in caps if isinstance(cap, Decimal) and cap > 0]


def _all_same(settings: list[Any]) -> bool:
    return all(each == settings[0] for each in settings)


def _few_alike(items: Iterable[tuple[list[Any], object, Sent]]) -> list[Sent]:
    """Each item comes with what every policy says of it, and what else marks it out.

    Of those that are alike, enough are kept to make a pair. Those that changed come first.
    """
    seen: Counter[str] = Counter()
    kept = []
    for settings, mark, item in sorted(items, key=lambda item: _all_same(item[0])):
        likeness = repr((settings, mark))
        seen[likeness] += 1
        kept += [item] * (seen[likeness] <= _ALIKE_KEPT)
    return kept


class Cast:
    def __init__(self, policies: Sequence[Policy], clues: Clues, rules: Sequence[Rule]) -> None:
        self.policies = policies
        self.clues = clues
        self.rules = rules

    def _names(self, policy: Policy) -> tuple[list[str], list[str]]:
        """Names that stand for a role, and names that the policy singles out."""
        spec, literals = policy.spec, self.clues.texts("agent.id")
        typical, named = [], list(literals)
        for glob in ["*"] if spec.scope.agents is None else spec.scope.agents:
            fillers = ["agent-1", "agent-2"] if glob == "*" else ["1", "2"]
            typical += [instance(glob, filler) for filler in fillers]
            # One that fits both this glob and a glob in a condition.
            named += [instance(glob, each) for each in literals if names.is_glob(glob)]
        if "resource.owner_agent_id" in self.clues.literals:
            for owner in (kind.owner for kind in spec.scope.kinds.values()):
                named += [owner] if isinstance(owner, str) else (owner or {}).values()
        writers = [each.writer for each in spec.money.accounts.values()]
        named += [instance(each, "agent-1") for each in (*writers, *spec.merge.memory.writers)]
        return typical, named

    def callers(self) -> list[Sent]:
        every: list[Sent] = []
        special: set[str] = set()
        for policy in self.policies:
            typical, named = self._names(policy)
            people = policy.spec.scope.people
            persons = ["person-1", "person-2"] if people is None else list(people)
            every += [{"agent": name} for name in typical + named]
            every += [{"person": name} for name in persons + self.clues.texts("agent.id")]
            special.update(named)
        found = []
        for caller in distinct(every):
            (name,) = caller.values()
            known = [
                each.identify(caller.get("agent"), caller.get("person")) for each in self.policies
            ]
            if any(known):
                found.append(([who and who[1:] for who in known], name in special and name, caller))
        return _few_alike(found)

    def arenas(self) -> list[Arena]:
        resources = distinct(each for policy in self.policies for each in self._resources(policy))
        resources.sort(key=lambda resource: _all_same(self._kinds(resource)))
        sorts = (
            map(self._acts, resources),
            self._topics() if any(map(has_disputes, self.policies)) else (),
            self._slots(),
            (arena for resource in resources for arena in self._fields(resource)),
        )
        # In turn, so that a search that stops early has seen some of each.
        return [arena for turn in zip_longest(*sorts) for arena in turn if arena]

    def _kinds(self, resource: str) -> list[KindSpec | None]:
        kinds = (policy.kind_of(resource) for policy in self.policies)
        return [None if kind is None else kind.spec for kind in kinds]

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
        kinds = self._kinds(resource)
        special = self.clues.texts("action.name")
        special += [name for rule in self.rules for name in rule.spec.actions or ()]
        for policy, kind in zip(self.policies, kinds, strict=True):
            if kind is None:
                continue
            actions = kind.actions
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
                elif name != "pay" or kind.actions is not None:
                    found.append(base)

        def traits(base: Sent) -> tuple[list[Any], object, Sent]:
            actions = [kind and kind.actions and kind.actions.get(base["action"]) for kind in kinds]
            # How long it waits changes nobody's place.
            specs = [action and replace(action, window=bool(action.window)) for action in actions]
            return specs, (base.get("account"), base["action"] in special and base["action"]), base

        acts = _few_alike(map(traits, distinct(found)))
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
        tables = (policy.strategies(resource) for policy in self.policies)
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
