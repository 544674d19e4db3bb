"""Plays a conflict out on a store, with every approval given, and says how it ended."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rightofway.audit.examples.cast import Sent, caller_of
from rightofway.audit.examples.clues import distinct, instance
from rightofway.audit.examples.conflicts import Answer, Conflict, Outcome
from rightofway.engine.simulation import Simulation
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import Decision
from rightofway.values import names
from rightofway.values.plain import same

Send = Callable[[Sent], Decision]


def keyed(conflict: Conflict) -> tuple[Sent, Sent]:
    return conflict.a | {"key": "a"}, conflict.b | {"key": "b"}


def status(send: Send, sent: Sent) -> Decision:
    return send({"op": "status", **caller_of(sent), "key": sent["key"]})


def is_tied(policy: Policy, decision: Decision) -> bool:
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


def pass_gates(send: Send, policy: Policy, decision: Decision) -> tuple[Decision, list[str]]:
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


def play(policy: Policy, conflict: Conflict) -> Outcome:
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
    return Outcome(outcome.answer, outcome.rule, " and ".join(dict.fromkeys(met)) or None)


def outcome_of(send: Send, policy: Policy, sides: tuple[Sent, Sent]) -> Outcome:
    """How two requests that were sent stand now."""
    states = [status(send, sent) for sent in sides]
    for state in states:
        if is_tied(policy, state) and state.review is not None:
            return Outcome("review", state.rule, state.review.queue)
    for index, state in enumerate(states):
        if state.rule == "not_found":
            # It was refused before it was filed, so sending it again changes nothing.
            states[index] = send(sides[index])
    a, b = states
    if a.refused and b.refused:
        return Outcome("neither", a.rule)
    if a.refused or b.refused:
        return Outcome("b", a.rule) if a.refused else Outcome("a", b.rule)
    if sides[0]["op"] == "update":
        return _merged(send, sides, states)
    answers: tuple[Answer, Answer] = ("b", "a")
    for sent, state, other in zip(sides, states, answers, strict=True):
        if sent["op"] == "defer" and state.rivals:
            return Outcome(other, str(state.rivals[0].rule))
    return Outcome("both", b.rule)


def _merged(send: Send, sides: tuple[Sent, Sent], states: list[Decision]) -> Outcome:
    record = send({"op": "get", **caller_of(sides[0]), "resource": sides[0]["resource"]})
    (field,) = sides[0]["set"]
    value: Any = (record.values or {}).get(field)
    losses = (record.shadow or {}).get(field)
    last = (states[1].fields or {}).get(field, states[1])
    rule = losses[0]["rule"] if losses else last.rule
    if same(value, sides[0]["set"][field]):
        return Outcome("a", rule)
    return Outcome("b" if same(value, sides[1]["set"][field]) else "both", rule)
