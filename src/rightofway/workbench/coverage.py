"""A policy's rungs and rules, and which of them stand behind a decision."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rightofway.policy.ladder import Ladder
from rightofway.policy.model import Policy
from rightofway.policy.spec import RuleSpec, RungSpec
from rightofway.policy.yaml_document import Place
from rightofway.state import abridgement
from rightofway.store import log
from rightofway.store.base import Store
from rightofway.values.json_values import decode


class NamedLadder(NamedTuple):
    # Empty for the main ladder.
    name: str
    place: Place
    ladder: Ladder
    is_written: bool = True


class Decider(NamedTuple):
    """A rung or a rule."""

    # A name such as "rung freshness". Two ladders may use one id, so it has the ladder too.
    name: str
    place: Place
    spec: RungSpec | RuleSpec


def has_disputes(policy: Policy) -> bool:
    scope, escalation = policy.spec.scope, policy.spec.escalation
    return bool(scope.areas or scope.precedents or escalation.manager or escalation.dispute_ladder)


def ladders_in_use(policy: Policy) -> list[NamedLadder]:
    """The ladders written in the file, and the built-in ones whose sections it fills in."""
    spec, found = policy.spec, [NamedLadder("", ("ladder",), policy.ladder)]
    for name in spec.scope.kinds:
        if (kind := policy.kind(name)) is not None and kind.spec.ladder is not None:
            place = ("scope", "resources", name, "ladder")
            found.append(NamedLadder(f"ladder for {name}", place, kind.ladder))
    if has_disputes(policy):
        at, is_own = ("escalation", "dispute_ladder"), spec.escalation.dispute_ladder is not None
        found.append(NamedLadder("dispute ladder", at, policy.dispute_ladder, is_own))
    if spec.merge.memory.slots:
        where, is_own = ("merge", "memory", "ladder"), spec.merge.memory.ladder is not None
        found.append(NamedLadder("memory ladder", where, policy.memory_ladder, is_own))
    return found


class Deciders:
    """A policy's rules and rungs. `every` lists the rules, then each ladder's rungs."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.every = [
            Decider(f"rule {rule.id}", ("scope", "rules", index), rule)
            for index, rule in enumerate(policy.spec.scope.rules)
        ]
        self._rules = {each.spec.id: each.name for each in self.every}
        self._rungs: dict[Place, dict[str, str]] = {}
        for named in ladders_in_use(policy):
            of = f" of the {named.name}" if named.name else ""
            rungs = [
                Decider(f"rung {rung.id}{of}", (*named.place, index), rung.spec)
                for index, rung in enumerate(named.ladder.rungs)
            ]
            self._rungs[named.place] = {each.spec.id: each.name for each in rungs}
            self.every += rungs

    def behind(self, decision: Mapping[str, Any]) -> set[str]:
        """The names of the rungs and rules that brought about any part of a decision."""
        action, kind = decision.get("action"), str(decision.get("resource")).partition(":")[0]
        parts = [decision, decision.get("writeup") or {}, *(decision.get("rivals") or ())]
        ids = {part.get("rule") for part in parts}
        if fields := decision.get("fields"):
            # Other strategies have rules of their own, which may share a rung's name.
            ids = {decision.get("rule")} & self._rules.keys()
            ids |= {
                outcome["rule"]
                for field, outcome in fields.items()
                if self.policy.strategy(kind, field) in ("ladder", "owner")
            }
        names = {**self._rungs.get(self._ladder_of(action, kind), {}), **self._rules}
        return {name for id, name in names.items() if id in ids}

    def _ladder_of(self, action: str | None, kind: str) -> Place:
        if action == "propose":
            return "escalation", "dispute_ladder"
        if action == "remember":
            return "merge", "memory", "ladder"
        listed = kind if kind in self.policy.spec.scope.resources else "*"
        own = ("scope", "resources", listed, "ladder")
        return own if own in self._rungs else ("ladder",)

    def in_log(self, store: Store) -> set[str]:
        """The rungs and rules that decided something in a log, even where no step asked later."""
        bodies = (abridgement.restore(decode(entry.body)) for entry in log.stream(store))
        return {name for body in bodies for name in self.behind(body.get("decision", {}))}
