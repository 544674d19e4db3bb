"""What a set of cases shows about the policies that they test."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import msgspec

from rightofway.audit import case_files, cases
from rightofway.audit.case_files import Case
from rightofway.audit.cases import Fault, Run
from rightofway.audit.coverage import Decider, Deciders
from rightofway.policy.model import Policy
from rightofway.values.errors import Problem
from rightofway.values.spelling import closest, quote


class CaseResult(msgspec.Struct):
    name: str
    file: str
    line: int | None
    orders: int
    passed: bool
    fault: Fault | None


class Counterexample(msgspec.Struct):
    of: str
    case: str
    holds: bool
    # Where the policy names it, and what is wrong.
    problem: str | None


class Coverage(msgspec.Struct):
    policy: str
    # Rung or rule -> the number of cases in which it decides something.
    reached: dict[str, int]
    unreached: list[str]
    counterexamples: list[Counterexample]


class Results(msgspec.Struct):
    ok: bool
    passed: int
    failed: int
    cases: list[CaseResult]
    coverage: list[Coverage]


def run_suite(every: Sequence[Case], advance: Callable[[int], None]) -> Results:
    runs = [cases.run(case, advance=advance) for case in every]
    by_policy: dict[Path, list[Run]] = {}
    for run in runs:
        by_policy.setdefault(Path(run.case.policy.document.file).resolve(), []).append(run)
    coverage = [_coverage(own[0].case.policy, own) for own in by_policy.values()]
    results = [
        CaseResult(case.name, case.file, case.line, case.order_count, fault is None, fault)
        for case, fault, _ in runs
    ]
    failed = sum(not result.passed for result in results)
    all_hold = all(example.holds for each in coverage for example in each.counterexamples)
    return Results(all_hold and not failed, len(runs) - failed, failed, results, coverage)


def _coverage(policy: Policy, runs: list[Run]) -> Coverage:
    deciders = Deciders(policy).every
    counts = {each.name: sum(each.name in run.reached for run in runs) for each in deciders}

    @cache
    def usual_cases() -> list[Case]:
        """So that one file can be run alone, while the counterexamples are in another."""
        paths = case_files.beside(Path(policy.document.file))
        return [case for path in paths for case in case_files.load_cases(path, policy)]

    counterexamples = []
    for decider in deciders:
        if (name := decider.spec.counterexample) is not None:
            named = [run for run in runs if run.case.name == name]
            named = named or [cases.run(case) for case in usual_cases() if case.name == name]
            problem = _refutation(policy, decider, named, [run.case.name for run in runs])
            text = None if problem is None else str(problem)
            counterexamples.append(Counterexample(decider.name, name, problem is None, text))
    return Coverage(
        policy.document.file,
        {name: count for name, count in counts.items() if count},
        [name for name, count in counts.items() if not count],
        counterexamples,
    )


def _refutation(
    policy: Policy, decider: Decider, named: list[Run], known: list[str]
) -> Problem | None:
    name = str(decider.spec.counterexample)
    if not named:
        meant = closest(name, known)
        cure = f"Did you mean {quote(meant)}?" if meant else "Write it, or run its file too."
        fault = f"No case is named {quote(name)}. {cure}"
    elif any(decider.name in run.reached for run in named):
        fault = f"The {decider.name} does decide {quote(name)}. Name a case that it leaves alone."
    elif any(run.fault for run in named):
        fault = f"The case {quote(name)} fails, so it shows nothing. Mend it first."
    else:
        return None
    return policy.document.problem((*decider.place, "counterexample"), fault)
