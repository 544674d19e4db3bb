"""Runs test cases: requests with expected decisions, each case on a fresh simulated store."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rightofway.engine.simulation import Simulation
from rightofway.policy import loading
from rightofway.policy.document import parse_yaml, read_text
from rightofway.policy.model import Policy
from rightofway.values.plain import same

Step = dict[str, Any]


class Case(NamedTuple):
    name: str
    policy: Policy
    steps: list[Step]


class Fault(NamedTuple):
    sent: Step
    wanted: Any
    got: dict[str, Any]


def load_cases(path: Path) -> list[Case]:
    suite = parse_yaml(read_text(path), str(path)).root
    policy = loading.load(path.parent / suite["policy"])
    return [Case(case["name"], policy, case["steps"]) for case in suite["cases"]]


def orders(steps: list[Step]) -> Iterator[list[Step]]:
    """Every sequence of requests that the steps allow."""
    choices = [itertools.permutations(step.get("any_order", [step])) for step in steps]
    return ([*itertools.chain(*picked)] for picked in itertools.product(*choices))


def matches(wanted: Any, got: Any) -> bool:
    """Mappings match on the keys that `wanted` names, and lists item by item."""
    if isinstance(wanted, dict):
        return isinstance(got, dict) and all(matches(v, got.get(k)) for k, v in wanted.items())
    if isinstance(wanted, list):
        return isinstance(got, list) and len(wanted) == len(got) and all(map(matches, wanted, got))
    return same(wanted, got)


def first_fault(case: Case, simulate: Callable[[Policy], Simulation] = Simulation) -> Fault | None:
    for steps in orders(case.steps):
        with simulate(case.policy) as simulation:
            for step in steps:
                sent = {name: value for name, value in step.items() if name != "expect"}
                got, wanted = simulation.submit(sent).to_dict(), step.get("expect")
                # A step with no `expect` sets the scene, so it must at least be accepted.
                if not (
                    matches(wanted, got) if wanted else got["status"] not in ("error", "denied")
                ):
                    return Fault(sent, wanted, got)
    return None
