"""Failure tests built from a policy, and run by real processes on scratch stores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

from rightofway.policy.model import Policy
from rightofway.workbench.drills import scenarios
from rightofway.workbench.drills.processes import BrokenPromiseError, DrillProcesses
from rightofway.workbench.drills.scenarios import Fixtures

DRILLS = {
    "collision": (scenarios.collision, "rivals ask at the same moment"),
    "duplicate": (scenarios.duplicate, "one request is delivered several times"),
    "crash": (scenarios.crash, "a process is killed between reserve and commit"),
    "skew": (scenarios.skew, "one process has the wrong time"),
    "silence": (scenarios.silence, "an approver never answers"),
}


class DrillResult(msgspec.Struct):
    drill: str
    about: str
    status: Literal["passed", "failed", "not applicable"]
    checked: list[str] = []
    # What the policy gave the drill no way to check.
    skipped: list[str] = []
    failure: str | None = None


def run(policy: Policy, names: Sequence[str], advance: Callable[[int], None]) -> list[DrillResult]:
    results = []
    with DrillProcesses(policy) as processes:
        fixtures = Fixtures(processes.policy)
        for name in names:
            drill, about = DRILLS[name]
            result = DrillResult(name, about, "not applicable")
            try:
                for line in drill(processes, fixtures):
                    is_skipped = isinstance(line, scenarios.Skipped)
                    (result.skipped if is_skipped else result.checked).append(str(line))
                result.status = "passed" if result.checked else "not applicable"
            except BrokenPromiseError as error:
                result.status, result.failure = "failed", str(error)
            results.append(result)
            advance(1)
    return results
