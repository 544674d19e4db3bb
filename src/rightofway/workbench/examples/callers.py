"""The callers, places and boundary values that policies suggest."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import pairwise, zip_longest
from typing import Any

from msgspec.structs import replace

from rightofway.policy import trust
from rightofway.policy.accounts import Account
from rightofway.policy.conditions import ATTRIBUTES, LITERALS, PARAMS, condition_meaning
from rightofway.policy.model import Policy, Rule
from rightofway.policy.spec import GOVERNED_OPS, ActionSpec, KindSpec, OrderSpec, RuleSpec, RungSpec
from rightofway.state import resources
from rightofway.values import names
from rightofway.values.json_values import canonical, is_number
from rightofway.workbench.coverage import has_disputes

# Examples vary who asks and who owns, so comparing these two hides nothing from them.
_OWNERSHIP = {"agent.id", "resource.owner_agent_id"}


def instance(glob: str, filler: str = "1") -> str:
    """A name that the glob matches."""
    return glob.replace("**", "*").replace("*", filler).replace("?", filler[-1:])


def distinct(values: Iterable[Any]) -> list[Any]:
    return list({canonical(value): value for value in values}.values())


class BoundaryValues:
    def __init__(self, deciders: Iterable[RungSpec | RuleSpec]) -> None:
        self.literals: dict[str, list[Any]] = {}
        # False if a condition might hold only for values that `values` does not offer.
        self.complete = True
        # The facts that are compared with a literal, and not just with a rival's.
        self._bounded: set[str] = set()
        self._globs: dict[str, set[str]] = {}
        for decider in deciders:
            if decider.when is not None:
                self._read(ast.parse(condition_meaning(decider.when), mode="eval").body)
            elif isinstance(decider, RungSpec) and decider.compare is not None:
                self._note(decider.compare.strip(), 1, 2)

    def texts(self, fact: str) -> list[str]:
        return distinct(each for each in self.literals.get(fact, ()) if isinstance(each, str))

    def values(self, fact: str) -> list[Any]:
        """Each literal that the fact is compared with, and a value on every side of it."""
        literals = self.literals.get(fact, [])
        numbers = sorted({each for each in literals if is_number(each)})
        around = [Decimal(low + high) / 2 for low, high in pairwise(numbers) if high - low < 1]
        if numbers and fact in self._bounded:
            around += [near for each in numbers for near in (each + 1, each - 1)]
            around += [numbers[-1] + 2, numbers[0] - 2, Decimal(numbers[0]) / 2]
        others: list[Any] = [not each for each in literals if isinstance(each, bool)]
        others += ["other"] * (not numbers and not others)
        return distinct([*(each for each in literals if each is not None), *around, *others])

    def _note(self, fact: str, *values: Any) -> None:
        self.literals.setdefault(fact, []).extend(values)

    def _read(self, node: ast.expr) -> None:
        match node:
            case ast.BoolOp(values=parts):
                for part in parts:
                    self._read(part)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                self._read(operand)
            case ast.Compare(left=left, ops=ops, comparators=rights):
                for link in zip([left, *rights], ops, rights, strict=False):
                    self._compare(*link)
            case ast.Call(args=[text, ast.Constant(value=str(glob))]) if fact := _fact(text):
                self._note(fact, instance(glob))
                globs = self._globs.setdefault(fact, set())
                globs.update([glob] * names.is_glob(glob))
                self.complete &= len(globs) < 2
            case ast.Call():
                self.complete = False
            case _ if fact := _fact(node):
                self._note(fact, True)

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> None:
        facts = [fact for node in (*ast.walk(left), *ast.walk(right)) if (fact := _fact(node))]
        fact, other = (_fact(left), right) if _fact(left) else (_fact(right), left)
        literals = _literals(other) if fact else None
        if fact is None or literals is None:
            for each in facts:
                self._note(each, 1, 2)
            self.complete &= set(facts) <= _OWNERSHIP or ast.unparse(other) == "first_party"
            return
        self._note(fact, *literals)
        self._bounded.add(fact)
        is_lookup = isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.List)
        if not (is_lookup or isinstance(op, ast.Eq | ast.NotEq)):
            self.complete &= not isinstance(op, ast.In | ast.NotIn) and all(
                map(is_number, literals)
            )
        elif isinstance(other, ast.List) and not is_lookup:
            self._note(fact, literals)


def _fact(node: ast.AST) -> str | None:
    name = ast.unparse(node) if isinstance(node, ast.Attribute) else ""
    return name if name in ATTRIBUTES or name.startswith(PARAMS) else None


def _literals(node: ast.expr) -> list[Any] | None:
    """The values of a literal or a list of literals. None for any other expression."""
    match node:
        case ast.List(elts=items):
            found = [_literals(item) for item in items]
            return None if None in found else [each for some in found for each in some or ()]
        case ast.Name(id=word) if word in LITERALS:
            return [LITERALS[word]]
        case ast.Constant(value=float(number)):
            return [Decimal(repr(number))]
        case ast.Constant(value=bytes(digits)):
            return [Decimal(digits.decode())]
        case ast.Constant(value=value):
            return [value]
        case ast.UnaryOp(op=ast.USub(), operand=operand) if negated := _literals(operand):
            return [-negated[0]]
    return None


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


class Callers:
    def __init__(
        self, policies: Sequence[Policy], boundaries: BoundaryValues, rules: Sequence[Rule]
    ) -> None:
        self.policies = policies
        self.boundaries = boundaries
        self.rules = rules

    def _names(self, policy: Policy) -> tuple[list[str], list[str]]:
        """Names that stand for a role, and names that the policy singles out."""
        spec, literals = policy.spec, self.boundaries.texts("agent.id")
        typical, named = [], list(literals)
        for glob in ["*"] if spec.scope.agents is None else spec.scope.agents:
            fillers = ["agent-1", "agent-2"] if glob == "*" else ["1", "2"]
            typical += [instance(glob, filler) for filler in fillers]
            # One that fits both this glob and a glob in a condition.
            named += [instance(glob, each) for each in literals if names.is_glob(glob)]
        if "resource.owner_agent_id" in self.boundaries.literals:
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
            every += [{"person": name} for name in persons + self.boundaries.texts("agent.id")]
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
        # They alternate, so that a search that stops early has seen some of each.
        return [arena for turn in zip_longest(*sorts) for arena in turn if arena]

    def _kinds(self, resource: str) -> list[KindSpec | None]:
        kinds = (policy.kind_of(resource) for policy in self.policies)
        return [None if kind is None else kind.spec for kind in kinds]

    def _resources(self, policy: Policy) -> Iterator[str]:
        listed, ids = policy.spec.scope.resources, self.boundaries.texts("resource.id")
        kinds = [*(["*"] if listed == "*" else listed), *policy.spec.merge.records]
        for name in [instance(kind, "item") for kind in kinds] + self.boundaries.texts(
            "resource.kind"
        ):
            if (kind := policy.kind(name)) is not None:
                owned = kind.spec.owner if isinstance(kind.spec.owner, dict) else {}
                for each in ["1", *map(instance, owned), *self.boundaries.texts("resource.name")]:
                    yield f"{name}:{each}"
        yield from (each for each in ids if policy.kind_of(each))

    def _acts(self, resource: str) -> Arena:
        found = []
        kinds = self._kinds(resource)
        special = self.boundaries.texts("action.name")
        special += [
            name.replace("*", "x").replace("?", "x")
            for rule in self.rules
            for name in rule.spec.actions or ()
        ]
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
        """The accounts to pay from. A metered one is used only if it is what is in question."""
        named = [
            *self.boundaries.texts("action.account"),
            *self.boundaries.texts("action.currency"),
        ]
        usual = [
            account
            for name, account in policy.accounts.items()
            if not account.spec.metered
            or named
            or any(each.spec.money.accounts.get(name) != account.spec for each in self.policies)
        ]
        return usual or list(policy.accounts.values())

    def _payment(self, account: Account) -> Sent:
        """A payment that is small enough for two to fit under every cap, where possible."""
        most = min([Decimal(400), *caps_of(account)])
        units = max(1, int(most.scaleb(account.decimals)) // 4)
        payee = instance(next(iter(account.spec.payees or ()), "vendor-*"))
        return {"account": account.name, "amount": Decimal(account.format(units)), "payee": payee}

    def _topics(self) -> Iterator[Arena]:
        areas = [area for each in self.policies for own in each.areas.values() for area in own]
        settled = [topic for each in self.policies for topic in each.precedents]
        for topic in distinct(
            [*areas, *settled, "other", *self.boundaries.texts("position.topic")]
        ):
            usual = [resources.closest_precedent(policy, topic, {}) for policy in self.policies]
            choices = ["plan-a", "plan-b", *usual, *self.boundaries.texts("position.choice")]
            base = {"op": "propose", "topic": topic, "concern": "It matters."}
            yield [{**base, "choice": choice} for choice in distinct(filter(None, choices))]

    def _slots(self) -> Iterator[Arena]:
        memories = [policy.spec.merge.memory for policy in self.policies]
        slots = [instance(slot, "note") for each in memories for slot in trust.standings(each)]
        for slot in distinct(slots + self.boundaries.texts("belief.slot")):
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
