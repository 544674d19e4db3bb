"""Pairs of rival requests, one for each way in which the policies can treat a pair."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import combinations, combinations_with_replacement, islice, product
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from rightofway.audit.examples.cast import Arena, Sent, caller_of, strategy_of
from rightofway.audit.examples.requests import Sampler, decoded, facts_of
from rightofway.engine.simulation import Simulation
from rightofway.policy.ladder import Rank
from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Decision
from rightofway.values.plain import canonical

# The first side goes, or the second; a review decides; they do not exclude each other; none goes.
Answer = Literal["a", "b", "review", "both", "neither"]

# The search is bounded, so that a large policy takes seconds.
_MOST_ARENAS = 40
_REQUESTS_IN_ALL = 5000
_REQUESTS_AT_LEAST = 300
_MOST_SORTS = 80
_KEPT_OF_A_SORT = 8


class Outcome(msgspec.Struct, frozen=True):
    answer: Answer
    rule: str
    # What the winner must pass before it goes, or the queue that takes a tie.
    waits_for: str | None = None


class Conflict(NamedTuple):
    a: Sent
    b: Sent
    # For each policy, what its ladder and gates suggest. Only playing it tells for sure.
    forecasts: tuple[Outcome, ...]

    @property
    def op(self) -> str:
        op: str = self.a["op"] if self.a["op"] != "defer" else self.b["op"]
        return op

    @property
    def size(self) -> int:
        """How hard it is to read. A caller who is its own rival takes some thought."""
        fields = sum(len(side) + len(side.get("params", ())) for side in (self.a, self.b))
        return fields + 3 * (caller_of(self.a) == caller_of(self.b))

    def swapped(self) -> Conflict:
        other: dict[Answer, Answer] = {"a": "b", "b": "a"}
        turned = (
            replace(each, answer=other.get(each.answer, each.answer)) for each in self.forecasts
        )
        return Conflict(self.b, self.a, tuple(turned))


class _Fate(NamedTuple):
    """What one policy makes of a request that meets no rival."""

    refused_by: str | None = None
    gate: str | None = None
    rank: Rank | None = None
    # Its rivals merge with it or pass it by, under this rule, whatever the ladder says.
    coexists_by: str | None = None


class _Side(NamedTuple):
    sent: Sent
    request: Request
    caller: str
    # What it asks for, whoever asks and however.
    wish: str


def conflicts(
    policies: Sequence[Policy],
    advance: Callable[[int], None] = lambda requests: None,
    alike: int = 1,
) -> Iterator[Conflict]:
    """Up to `alike` for each way. `advance` is told of each request that is tried."""
    sampler = Sampler(policies)
    arenas = sampler.arenas[:_MOST_ARENAS]
    share = max(
        _REQUESTS_AT_LEAST, 3 * len(sampler.callers), _REQUESTS_IN_ALL // max(len(arenas), 1)
    )
    with ExitStack() as stack:
        simulations = [stack.enter_context(DryRuns(policy)) for policy in policies]
        for arena in arenas:
            sorts = _sorts(sampler, arena, simulations, share, advance)
            for first, second in combinations_with_replacement(sorts, 2):
                request = sorts[first][0].request
                each = zip(policies, first, second, strict=True)
                forecasts = [_forecast(policy, request, a, b) for policy, a, b in each]
                if len(known := tuple(filter(None, forecasts))) == len(policies):
                    pairs = _pairs(sorts[first], sorts[second], known)
                    found = (Conflict(a, b, known) for a, b in pairs)
                    fair = (one for one in found if not _hangs_on_arrival(policies, one))
                    yield from islice(fair, alike)


def _hangs_on_arrival(policies: Sequence[Policy], conflict: Conflict) -> bool:
    """Whether both would hold money that only one can have. That goes to the first comer."""
    a, b = conflict.a, conflict.b
    if "account" not in a or a["account"] != b.get("account"):
        return False
    for policy, forecast in zip(policies, conflict.forecasts, strict=True):
        if forecast.answer in ("review", "both") and (account := policy.accounts.get(a["account"])):
            spec = account.spec
            caps = [spec.opening_balance, spec.max_per_resource, *(x.amount for x in spec.limits)]
            if any(cap is not None and a["amount"] + b["amount"] > cap for cap in caps):
                return True
    return False


def _sorts(
    sampler: Sampler,
    arena: Arena,
    simulations: list[DryRuns],
    most: int,
    advance: Callable[[int], None],
) -> dict[tuple[_Fate, ...], list[_Side]]:
    """The arena's requests, grouped by what the policies make of them."""
    sorts: dict[tuple[_Fate, ...], list[_Side]] = {}
    for sent in islice(sampler.requests(arena), most):
        advance(1)
        if (request := decoded(sent)) is None:
            continue
        fates = tuple(_fate(simulation, sent, request) for simulation in simulations)
        if all(fate.refused_by in ("invalid_request", "rule_error") for fate in fates):
            continue
        if fates in sorts or len(sorts) < _MOST_SORTS:
            wish = [sent.get(key) for key in ("op", "action", "choice", "value", "retract", "set")]
            side = _Side(sent, request, request.caller, canonical(wish))
            kept = sorts.setdefault(fates, [])
            if len(kept) < _KEPT_OF_A_SORT and all(side[2:] != other[2:] for other in kept):
                kept.append(side)
    return sorts


class DryRuns(Simulation):
    """An empty store that stays empty."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self._answers: dict[str, Decision] = {}
        # Most examples differ only in what they observed, which few hard rules look at.
        is_read = any("observation" in (rule.spec.when or "") for rule in policy.rules)
        self._unread = {} if is_read else {"observation": None}

    def alone(self, sent: Sent) -> Decision:
        key = repr(sent | self._unread)
        if key not in self._answers or self._answers[key].rule == "rule_error":
            self._answers[key] = self.submit({**sent, "key": "-", "dry_run": True})
        return self._answers[key]


def _fate(simulation: DryRuns, sent: Sent, request: Request) -> _Fate:
    policy, alone = simulation.policy, simulation.alone(sent)
    if alone.status in ("denied", "error"):
        return _Fate(alone.rule)
    if (rank := policy.ladder_of(request).rank_or_none(facts_of(policy, request))) is None:
        return _Fate("rule_error")
    coexists_by = "shared" if policy.action_of(request).shared else None
    if request.op == "update" and (strategy := strategy_of(policy, sent)) != "ladder":
        coexists_by = f"{strategy}, {alone.status}"
    is_gated = alone.status == "pending" and alone.rule != "window"
    return _Fate(None, alone.rule if is_gated else None, rank, coexists_by)


def _forecast(policy: Policy, request: Request, a: _Fate, b: _Fate) -> Outcome | None:
    """None if only a hash tells them apart, which makes no example."""
    if a.refused_by and b.refused_by:
        return Outcome("neither", a.refused_by)
    if a.refused_by or b.refused_by:
        return Outcome(
            "b" if a.refused_by else "a", str(a.refused_by or b.refused_by), a.gate or b.gate
        )
    if coexists_by := a.coexists_by or b.coexists_by:
        return Outcome("both", coexists_by, a.gate or b.gate)
    verdict = policy.ladder_of(request).compare(a.rank, b.rank)
    sign, rung = verdict.sign, verdict.rung
    if rung.spec.compare == "belief.digest":
        return None
    if sign == 0:
        return Outcome("review", rung.id, rung.queue)
    return Outcome("a", rung.id, a.gate) if sign > 0 else Outcome("b", rung.id, b.gate)


def _pairs(
    firsts: list[_Side], seconds: list[_Side], forecasts: Sequence[Outcome]
) -> Iterator[tuple[Sent, Sent]]:
    """Two callers who want different things come first."""
    # Equals who ask for the same thing are duplicates, and two who agree have no conflict.
    may_agree = all(each.answer != "review" for each in forecasts)
    lesser = []
    for a, b in combinations(firsts, 2) if firsts is seconds else product(firsts, seconds):
        if a.wish != b.wish and a.caller != b.caller:
            yield a.sent, b.sent
        elif a.wish != b.wish or (may_agree and a.request.op == "act" and a.caller != b.caller):
            lesser.append((a.sent, b.sent))
    yield from lesser
