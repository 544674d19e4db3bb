"""Runs test cases: requests with expected decisions, each order on a fresh simulated store."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from rightofway.audit.case_files import Case, Step
from rightofway.audit.coverage import Deciders
from rightofway.engine.simulation import Simulation
from rightofway.policy.model import Policy
from rightofway.values.plain import same


class Mismatch(msgspec.Struct):
    field: str
    wanted: Any
    got: Any


class Fault(msgspec.Struct):
    """The first step whose decision was not the one expected."""

    line: int | None
    sent: dict[str, Any]
    mismatches: list[Mismatch]
    got: dict[str, Any]
    # The lines of the steps up to this one, as they were sent, if they may come in other orders.
    order: list[int | None] | None


class Run(NamedTuple):
    case: Case
    fault: Fault | None
    # The names of the rungs and rules that decided something in it.
    reached: set[str]


def orders(case: Case) -> Iterator[list[Step]]:
    """Every sequence of requests that the steps allow."""
    choices = map(itertools.permutations, case.steps)
    return ([*itertools.chain(*picked)] for picked in itertools.product(*choices))


def mismatches(wanted: Any, got: Any, field: str = "") -> Iterator[Mismatch]:
    """Mappings match on the keys that `wanted` names, and lists item by item."""
    if isinstance(wanted, dict) and isinstance(got, dict):
        for key, item in wanted.items():
            yield from mismatches(item, got.get(key), f"{field}.{key}" if field else key)
    elif isinstance(wanted, list) and isinstance(got, list) and len(wanted) == len(got):
        for index, pair in enumerate(zip(wanted, got, strict=True)):
            yield from mismatches(pair[0], pair[1], f"{field}[{index}]")
    elif not same(wanted, got):
        yield Mismatch(field, wanted, got)


def matches(wanted: Any, got: Any) -> bool:
    return next(mismatches(wanted, got), None) is None


def _judge(step: Step, got: dict[str, Any]) -> list[Mismatch]:
    if step.expect is not None:
        return list(mismatches(step.expect, got))
    # A step with no `expect` sets the scene, so it must at least be accepted.
    is_accepted = got["status"] not in ("error", "denied")
    return [] if is_accepted else [Mismatch("status", "no error or denial", got["status"])]


def run(
    case: Case,
    simulate: Callable[[Policy], Simulation] = Simulation,
    advance: Callable[[int], None] = lambda orders: None,
) -> Run:
    """Stops at the first fault. `advance` is told of the orders as they are done."""
    deciders, reached, left = Deciders(case.policy), set(), case.order_count
    for steps in orders(case):
        with simulate(case.policy) as simulation:
            for count, step in enumerate(steps, 1):
                got = simulation.submit(step.request).to_dict()
                reached |= deciders.behind(got)
                if wrong := _judge(step, got):
                    order = [each.line for each in steps[:count]] if case.order_count > 1 else None
                    advance(left)
                    return Run(case, Fault(step.line, step.request, wrong, got, order), reached)
            reached |= deciders.in_log(simulation.store)
        left -= 1
        advance(1)
    return Run(case, None, reached)
