"""Failure tests built from a policy, and run by real processes on scratch stores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

from rightofway.audit.drills import scenes
from rightofway.audit.drills.props import Props
from rightofway.audit.drills.stage import BrokenPromiseError, Stage
from rightofway.policy.model import Policy

DRILLS = {
    "collision": (scenes.collision, "rivals ask at the same moment"),
    "duplicate": (scenes.duplicate, "one request is delivered several times"),
    "crash": (scenes.crash, "a process is killed between reserve and commit"),
    "skew": (scenes.skew, "one process has the wrong time"),
    "silence": (scenes.silence, "an approver never answers"),
}


class Result(msgspec.Struct):
    drill: str
    about: str
    status: Literal["passed", "failed", "not applicable"]
    checked: list[str] = []
    # What the policy gave it no way to check.
    skipped: list[str] = []
    failure: str | None = None


def run(policy: Policy, names: Sequence[str], advance: Callable[[int], None]) -> list[Result]:
    results = []
    with Stage(policy) as stage:
        props = Props(stage.policy)
        for name in names:
            drill, about = DRILLS[name]
            result = Result(name, about, "not applicable")
            try:
                for line in drill(stage, props):
                    is_skipped = isinstance(line, scenes.Skipped)
                    (result.skipped if is_skipped else result.checked).append(str(line))
                result.status = "passed" if result.checked else "not applicable"
            except BrokenPromiseError as error:
                result.status, result.failure = "failed", str(error)
            results.append(result)
            advance(1)
    return results
