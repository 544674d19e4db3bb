"""Pairs of rival requests, one for each way that the policies treat a pair, and how each ends."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import combinations, combinations_with_replacement, islice, product
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from rightofway.engine.simulation import Simulation
from rightofway.policy.ladder import Rank
from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import FullDecision
from rightofway.values import names
from rightofway.values.json_values import canonical, same, to_json
from rightofway.workbench.examples.callers import (
    Arena,
    Sent,
    caller_of,
    distinct,
    instance,
    strategy_of,
)
from rightofway.workbench.examples.requests import Sampler, decoded, facts_of

# The first side goes, or the second; a review decides; they do not exclude each other; none goes.
Answer = Literal["a", "b", "review", "both", "neither"]

# The search is bounded, so that a large policy takes seconds.
_MOST_ARENAS = 40
_REQUESTS_IN_ALL = 5000
_REQUESTS_AT_LEAST = 300
_MOST_SORTS = 80
_KEPT_OF_A_SORT = 8


class ConflictOutcome(msgspec.Struct, frozen=True):
    answer: Answer
    rule: str
    # What the winner must pass before it goes, or the queue that takes a tie.
    waits_for: str | None = None


class Conflict(NamedTuple):
    a: Sent
    b: Sent
    # For each policy, what its ladder and gates suggest. Only playing it tells for sure.
    forecasts: tuple[ConflictOutcome, ...]

    @property
    def op(self) -> str:
        op: str = self.a["op"] if self.a["op"] != "defer" else self.b["op"]
        return op

    @property
    def size(self) -> int:
        """How hard a conflict is to read. A caller who is its own rival adds to that."""
        fields = sum(len(side) + len(side.get("params", ())) for side in (self.a, self.b))
        return fields + 3 * (caller_of(self.a) == caller_of(self.b))

    def swapped(self) -> Conflict:
        other: dict[Answer, Answer] = {"a": "b", "b": "a"}
        turned = (
            replace(each, answer=other.get(each.answer, each.answer)) for each in self.forecasts
        )
        return Conflict(self.b, self.a, tuple(turned))


class _SoloOutcome(NamedTuple):
    """What one policy makes of a request that meets no rival."""

    refused_by: str | None = None
    gate: str | None = None
    rank: Rank | None = None
    # Its rivals merge with it or pass it by, under this rule, whatever the ladder says.
    coexists_by: str | None = None


class _ConflictSide(NamedTuple):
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
    """Finds up to `alike` conflicts of each sort. `advance` is told of each request tried."""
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
    """Whether both would hold money that only one can have, so that the first comer wins."""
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
) -> dict[tuple[_SoloOutcome, ...], list[_ConflictSide]]:
    """The arena's requests, grouped by what the policies make of them."""
    sorts: dict[tuple[_SoloOutcome, ...], list[_ConflictSide]] = {}
    for sent in islice(sampler.requests(arena), most):
        advance(1)
        if (request := decoded(sent)) is None:
            continue
        fates = tuple(_fate(simulation, sent, request) for simulation in simulations)
        if all(fate.refused_by in ("invalid_request", "rule_error") for fate in fates):
            continue
        if fates in sorts or len(sorts) < _MOST_SORTS:
            wish = [sent.get(key) for key in ("op", "action", "choice", "value", "retract", "set")]
            side = _ConflictSide(sent, request, request.caller, canonical(wish))
            kept = sorts.setdefault(fates, [])
            if len(kept) < _KEPT_OF_A_SORT and all(side[2:] != other[2:] for other in kept):
                kept.append(side)
    return sorts


class DryRuns(Simulation):
    """An empty store that stays empty."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self._answers: dict[str, FullDecision] = {}
        # Most examples differ only in what they observed, which few hard rules look at.
        is_read = any("observation" in (rule.spec.when or "") for rule in policy.rules)
        self._unread = {} if is_read else {"observation": None}

    def alone(self, sent: Sent) -> FullDecision:
        key = repr(sent | self._unread)
        if key not in self._answers or self._answers[key].rule == "rule_error":
            self._answers[key] = self.submit({**sent, "key": "-", "dry_run": True})
        return self._answers[key]


def _fate(simulation: DryRuns, sent: Sent, request: Request) -> _SoloOutcome:
    policy, alone = simulation.policy, simulation.alone(sent)
    if alone.status in ("denied", "error"):
        return _SoloOutcome(alone.rule)
    if (rank := policy.ladder_of(request).rank_or_none(facts_of(policy, request))) is None:
        return _SoloOutcome("rule_error")
    coexists_by = "shared" if policy.action_of(request).shared else None
    if request.op == "update" and (strategy := strategy_of(policy, sent)) not in (
        "ladder",
        "ranked",
    ):
        coexists_by = f"{strategy}, {alone.status}"
    is_gated = alone.status == "pending" and alone.rule != "window"
    return _SoloOutcome(None, alone.rule if is_gated else None, rank, coexists_by)


def _forecast(
    policy: Policy, request: Request, a: _SoloOutcome, b: _SoloOutcome
) -> ConflictOutcome | None:
    """Predicts how a pair ends. None if only a hash tells them apart, which makes no example."""
    if a.refused_by and b.refused_by:
        return ConflictOutcome("neither", a.refused_by)
    if a.refused_by or b.refused_by:
        return ConflictOutcome(
            "b" if a.refused_by else "a", str(a.refused_by or b.refused_by), a.gate or b.gate
        )
    if coexists_by := a.coexists_by or b.coexists_by:
        return ConflictOutcome("both", coexists_by, a.gate or b.gate)
    verdict = policy.ladder_of(request).compare(a.rank, b.rank)
    sign, rung = verdict.sign, verdict.rung
    if rung.spec.compare == "belief.digest":
        return None
    if sign == 0:
        return ConflictOutcome("review", rung.id, rung.queue)
    return (
        ConflictOutcome("a", rung.id, a.gate) if sign > 0 else ConflictOutcome("b", rung.id, b.gate)
    )


def _pairs(
    firsts: list[_ConflictSide], seconds: list[_ConflictSide], forecasts: Sequence[ConflictOutcome]
) -> Iterator[tuple[Sent, Sent]]:
    """Pairs of requests, starting with two callers who want different things."""
    # Equals who ask for the same thing are duplicates, and two who agree have no conflict.
    may_agree = all(each.answer != "review" for each in forecasts)
    lesser = []
    for a, b in combinations(firsts, 2) if firsts is seconds else product(firsts, seconds):
        if a.wish != b.wish and a.caller != b.caller:
            yield a.sent, b.sent
        elif a.wish != b.wish or (may_agree and a.request.op == "act" and a.caller != b.caller):
            lesser.append((a.sent, b.sent))
    yield from lesser


Send = Callable[[Sent], FullDecision]


def keyed(conflict: Conflict) -> tuple[Sent, Sent]:
    return conflict.a | {"key": "a"}, conflict.b | {"key": "b"}


def status(send: Send, sent: Sent) -> FullDecision:
    return send({"op": "status", **caller_of(sent), "key": sent["key"]})


def is_tied(policy: Policy, decision: FullDecision) -> bool:
    ladder = policy.ladder_on(decision.resource)
    rungs = (policy.dispute_ladder if decision.action == "propose" else ladder).rungs
    return decision.status == "pending" and any(
        rung.queue is not None and rung.id == decision.rule for rung in rungs
    )


def _answerers(policy: Policy) -> list[Sent]:
    """Everyone who might be allowed to answer some review."""
    people, accounts = policy.spec.scope.people, policy.spec.money.accounts.values()
    named = [name for queue in policy.queues.values() for name in queue.answered_by or ()]
    named += [name for each in accounts for name in (each.writer, *(each.approvers or ()))]
    agents = [instance(glob) for glob in policy.spec.scope.agents or ()]
    globs = [name for name in named if names.is_glob(name)]
    named = distinct([*map(instance, named), *(a for a in agents if names.first_match(a, globs))])
    most = min(max(queue.signatures for queue in policy.queues.values()), 100)
    anyone = [*named, *(f"person-{count}" for count in range(1, most + 1))]
    persons = [{"person": name} for name in (anyone if people is None else people)]
    return persons + [{"agent": name} for name in named]


def pass_gates(
    send: Send, policy: Policy, decision: FullDecision
) -> tuple[FullDecision, list[str]]:
    """Approves each gate that holds a request. Returns its state, and the gates that it met."""
    met: list[str] = []
    while decision.status == "pending" and decision.review and not is_tied(policy, decision):
        review = decision.review.id
        met.append(decision.rule)
        for who in _answerers(policy):
            answer = send({"op": "approve", **who, "id": decision.id, "review": review})
            is_past = answer.review is None or answer.review.id != review
            if is_past and answer.rule not in ("not_allowed", "unknown_caller"):
                decision = answer
                break
        else:
            break
    return decision, met


def play(policy: Policy, conflict: Conflict) -> ConflictOutcome:
    sides = keyed(conflict)
    with Simulation(policy) as simulation:
        send, gates = simulation.submit, {}
        # A deferral that comes second says which rung let the act past it.
        for sent in sorted(sides, key=lambda side: side["op"] == "defer"):
            gates[sent["key"]] = pass_gates(send, policy, send(sent))[1]
        outcome = outcome_of(send, policy, sides)
    if outcome.answer in ("review", "neither"):
        return outcome
    met = gates.get(outcome.answer, gates["a"] + gates["b"])
    return ConflictOutcome(outcome.answer, outcome.rule, " and ".join(dict.fromkeys(met)) or None)


def outcome_of(send: Send, policy: Policy, sides: tuple[Sent, Sent]) -> ConflictOutcome:
    """How two requests that were sent stand now."""
    states = [status(send, sent) for sent in sides]
    for state in states:
        if is_tied(policy, state) and state.review is not None:
            return ConflictOutcome("review", state.rule, state.review.queue)
    for index, state in enumerate(states):
        if state.rule == "not_found":
            # It was refused before it was filed, so sending it again changes nothing.
            states[index] = send(sides[index])
    a, b = states
    if a.refused and b.refused:
        return ConflictOutcome("neither", a.rule)
    if a.refused or b.refused:
        return ConflictOutcome("b", a.rule) if a.refused else ConflictOutcome("a", b.rule)
    if sides[0]["op"] == "update":
        return _merged(send, sides, states)
    answers: tuple[Answer, Answer] = ("b", "a")
    for sent, state, other in zip(sides, states, answers, strict=True):
        if sent["op"] == "defer" and state.rivals:
            return ConflictOutcome(other, str(state.rivals[0].rule))
    return ConflictOutcome("both", b.rule)


def _merged(send: Send, sides: tuple[Sent, Sent], states: list[FullDecision]) -> ConflictOutcome:
    record = send({"op": "get", **caller_of(sides[0]), "resource": sides[0]["resource"]})
    (field,) = sides[0]["set"]
    value: Any = (record.values or {}).get(field)
    losses = (record.shadow or {}).get(field)
    last = (states[1].fields or {}).get(field, states[1])
    rule = losses[0]["rule"] if losses else last.rule
    if same(value, sides[0]["set"][field]):
        return ConflictOutcome("a", rule)
    return ConflictOutcome("b" if same(value, sides[1]["set"][field]) else "both", rule)


ANSWERS: dict[Answer, str] = {
    "a": "A goes",
    "b": "B goes",
    "review": "a review decides",
    "both": "both go",
    "neither": "neither goes",
}


def request(sent: Sent) -> str:
    who = sent.get("agent") or f"{sent['person']}, a person,"
    details = [f"over {sent['channel']}"] if "channel" in sent else []
    details += ["urgently"] * (sent.get("urgent") in (True, "high"))
    details += [f"with {name} = {to_json(value)}" for name, value in sent.get("params", {}).items()]
    details += [f"with confidence {sent['confidence']}"] if "confidence" in sent else []
    details += ["passing on what it heard"] * bool(sent.get("relayed"))
    if seen := sent.get("observation"):
        number = seen.get("sequence_number")
        details.append(
            f"having seen {seen['source']}" + f" at number {number}" * (number is not None)
        )
    return ", ".join([f"{who} {_wish(sent)}", *details])


def _wish(sent: Sent) -> str:
    match sent["op"]:
        case "defer":
            return f"defers {sent['resource']}"
        case "propose":
            return f"proposes {to_json(sent['choice'])} for {sent['topic']}"
        case "update":
            ((field, value),) = sent["set"].items()
            return f"sets {field} of {sent['resource']} to {to_json(value)}"
        case "remember":
            verb = "takes back" if sent.get("retract") else "says"
            value, day = to_json(sent["value"]), sent["as_of"][:10]
            return f"{verb} {value} for {sent['subject']}'s {sent['slot']}, as of {day}"
    money = f", {sent['amount']} from {sent['account']}" if "account" in sent else ""
    payee = f", payee {sent['payee']}" if sent.get("payee") else ""
    return f"asks to {sent['action']} {sent['resource']}{money}{payee}"


def outcome(ended: ConflictOutcome) -> str:
    if ended.answer == "review":
        return f"a review in {ended.waits_for} decides, by {ended.rule}"
    rule = f", by {ended.rule}" * (ended.answer != "both")
    return ANSWERS[ended.answer] + rule + f", after {ended.waits_for}" * bool(ended.waits_for)
