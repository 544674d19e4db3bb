"""Requests that could meet each other under some policies, the simplest first."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain, combinations, islice, product
from typing import Any

from rightofway.engine.simulation import START
from rightofway.policy.admission import gather_facts
from rightofway.policy.conditions import PARAMS, Facts, RuleError
from rightofway.policy.model import Policy, Rule
from rightofway.policy.spec import RuleSpec, RungSpec
from rightofway.protocol.base import Request
from rightofway.protocol.decoder import decode_request
from rightofway.state import resources
from rightofway.values.errors import InvalidValueError
from rightofway.workbench.coverage import ladders_in_use
from rightofway.workbench.examples.callers import (
    Arena,
    BoundaryValues,
    Callers,
    Sent,
    caps_of,
    distinct,
    instance,
)

_CONTESTS = ("act", "defer", "propose")
# Fact -> the field that sets it, and the ops that have the field. None stands for all.
_FIELDS = {
    "action.channel": ("channel", None),
    "action.urgent": ("urgent", _CONTESTS),
    "action.urgency": ("urgent", _CONTESTS),
    "action.amount": ("amount", ("act",)),
    "action.payee": ("payee", ("act",)),
    "observation.sequence_number": ("observation.sequence_number", None),
    "observation.source": ("observation.source", None),
    "belief.confidence": ("confidence", ("remember",)),
}
_REPAIRS_TRIED = 200


def decoded(sent: Sent) -> Request | None:
    with suppress(InvalidValueError):
        return decode_request({"key": "-", **sent})
    return None


def facts_of(policy: Policy, request: Request) -> Facts:
    """The facts that the rules would see of a request on an empty store."""
    request.canonicalize(policy.canonical_name)
    topic = getattr(request, "topic", None)
    precedent = topic and resources.closest_precedent(policy, topic, {})
    return gather_facts(policy, request, precedent=precedent, arrived=START)


def _with(sent: Sent, settings: Iterable[tuple[str, Any]]) -> Sent:
    sent = copy.deepcopy(sent)
    for path, value in settings:
        *outer, last = path.split(".")
        inner = sent
        for key in outer:
            if not isinstance(inner.get(key), dict):
                inner[key] = {}
            inner = inner[key]
        inner[last] = value
    if "observation" in sent:
        sent["observation"] = {"source": "ledger", **sent["observation"]}
    return sent


def _varied(base: Sent, variations: dict[str, list[Any]], count: int) -> Iterator[Sent]:
    """The request with `count` of its fields changed, in every way."""
    for fields in combinations(variations, count):
        for values in product(*(variations[field] for field in fields)):
            yield _with(base, zip(fields, values, strict=True))


class Sampler:
    """Makes example requests. With `only`, it varies what those rungs read, and skips rules."""

    def __init__(self, policies: Sequence[Policy], only: Sequence[RungSpec] | None = None) -> None:
        self.policies = policies
        self.is_narrow = only is not None
        self.rules = [] if self.is_narrow else [rule for each in policies for rule in each.rules]
        ladders = (named.ladder for policy in policies for named in ladders_in_use(policy))
        rungs = only or [rung.spec for ladder in ladders for rung in ladder.rungs]
        deciders: list[RungSpec | RuleSpec] = [*rungs, *(rule.spec for rule in self.rules)]
        self.boundaries = BoundaryValues(deciders)
        suggested = Callers(policies, self.boundaries, self.rules)
        self.callers, self.arenas = suggested.callers(), suggested.arenas()

    def requests(self, arena: Arena) -> Iterator[Sent]:
        """Every caller's every request, then each with one field changed, then with two..."""
        bases = [(base, self._variations(base)) for base in map(self._harmless, arena)]
        for count in range(max(len(variations) for _, variations in bases) + 1):
            for base, variations in bases:
                for varied in _varied(base, variations, count):
                    yield from (caller | varied for caller in self.callers)

    def _variations(
        self, base: Sent, boundaries: BoundaryValues | None = None
    ) -> dict[str, list[Any]]:
        """Field -> the values to try in it, besides the base's own."""
        boundaries, op, found = boundaries or self.boundaries, base["op"], {}
        for fact in boundaries.literals:
            field, ops = _FIELDS.get(fact, (None, None))
            if fact.startswith(PARAMS):
                field = fact.removeprefix("action.")
            if field is not None and op in (ops or (op,)):
                found[field] = boundaries.values(fact)
        if "observation.sequence_number" in found:
            found.setdefault("observation.source", []).append("bank")
        if op == "remember":
            found["as_of"] = ["2029-06-01T00:00:00Z"]
            found["relayed"] = [True]
            found["confidence"] = [Decimal("0.5"), *found.get("confidence", ())]
        for policy in () if self.is_narrow else self.policies:
            if (account := policy.accounts.get(base.get("account", ""))) is not None:
                found.setdefault("amount", []).extend(cap + 1 for cap in caps_of(account))
                payees = [instance(glob) for glob in account.spec.payees or ()]
                found.setdefault("payee", []).extend([*payees[:5], "other"] if payees else ())
            kind = policy.kind_of(base.get("resource"))
            if kind and (action := (kind.spec.actions or {}).get(base.get("action", ""))):
                found.setdefault("channel", []).extend(action.channels or ())
        if "account" not in base:
            found.pop("amount", None)
            if not self.is_narrow and not any(self._covers(rule, base) for rule in self.rules):
                found.pop("payee", None)
        elif "payee" in found:
            found["payee"].append(None)
        return {field: distinct(values) for field, values in found.items() if values}

    def _covers(self, rule: Rule, base: Sent) -> bool:
        return rule.covers(base["op"], base.get("action") or base["op"])

    def _harmless(self, base: Sent) -> Sent:
        """The request with the fields that conditions need, set so that no hard rule holds."""
        policy = self.policies[-1]
        if self.is_narrow or not self.callers or not (first := decoded(self.callers[0] | base)):
            return base
        rungs = [rung for each in self.policies for rung in each.ladder_of(first).rungs]
        tests: list[tuple[RungSpec | RuleSpec, Any]] = [(rung.spec, rung.score) for rung in rungs]
        tests += [rule for rule in self.rules if self._covers(rule, base)]
        facts = facts_of(policy, first)
        for spec, test in tests:
            if _is_harmless(spec, test, facts):
                continue
            variations = self._variations(base, BoundaryValues([spec]))
            tries = [_varied(base, variations, count + 1) for count in range(len(variations))]
            for sent in islice(chain(*tries), _REPAIRS_TRIED):
                request = decoded(self.callers[0] | sent)
                if request and _is_harmless(spec, test, facts_of(policy, request)):
                    base, facts = sent, facts_of(policy, request)
                    break
        return base


def _is_harmless(spec: RungSpec | RuleSpec, test: Callable[[Facts], Any], facts: Facts) -> bool:
    try:
        return not test(facts) or isinstance(spec, RungSpec)
    except RuleError:
        return False
