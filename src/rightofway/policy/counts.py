"""An action's `limits` and `at_once`, which count its acts across all agents and resources."""

from __future__ import annotations

from typing import NamedTuple

from rightofway.policy.accounts import Limit
from rightofway.policy.model import Policy
from rightofway.policy.spec import ActionSpec
from rightofway.protocol.base import Request
from rightofway.values import text

# The kinds that a policy does not list share this entry, and so they share its counts.
ANY_KIND = "*"


class Counted(NamedTuple):
    """An action whose acts are counted."""

    kind: str
    action: str
    spec: ActionSpec

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.action}"

    @property
    def limits(self) -> list[Limit]:
        return [Limit(each.count, each) for each in self.spec.limits]

    @property
    def periods(self) -> set[tuple[object, ...]]:
        """What is counted, whatever the numbers allowed."""
        return {(each.by, each.per, each.zone) for each in self.spec.limits}

    def whose(self, limit: Limit, request: Request) -> str:
        """Names the tally that the request comes under, for one of the limits."""
        if limit.spec.by == "agent":
            return f"agent {request.caller}"
        return f"resource {request.filed_under}" if limit.spec.by == "resource" else ""

    def tallies_of(self, request: Request) -> list[str]:
        """Names each tally that the request comes under. `at_once` reads the whole action's."""
        return sorted({"", *(self.whose(limit, request) for limit in self.limits)})

    def describe(self, limit: Limit, request: Request) -> str:
        by: str | None = limit.spec.by
        whose = {"agent": f" for {request.caller}", "resource": f" on {request.filed_under}"}
        most = f"{text.counted(limit.units, 'time')} per {limit.spec.per}"
        return f"`{self.action}` is limited to {most}{whose.get(by or '', '')}"


def _is_counted(action: ActionSpec) -> bool:
    return bool(action.limits) or action.at_once is not None


def counted(policy: Policy, request: Request) -> Counted | None:
    """The request's action, if it is an act or records one, and the policy counts that action."""
    if request.op not in ("act", "record") or not _is_counted(action := policy.action_of(request)):
        return None
    kind = request.targets[0].partition(":")[0]
    return Counted(kind if kind in policy.spec.scope.kinds else ANY_KIND, request.name, action)


def counted_actions(policy: Policy) -> dict[str, Counted]:
    every = (
        Counted(kind, name, action)
        for kind, spec in policy.spec.scope.kinds.items()
        for name, action in (spec.actions or {}).items()
        if _is_counted(action)
    )
    return {each.name: each for each in every}
