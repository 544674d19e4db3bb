"""Test cases: reads them, runs each order on a simulated store, and sums up what they show."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rightofway.api import stores
from rightofway.engine.simulation import Simulation
from rightofway.policy.model import Policy
from rightofway.policy.yaml_document import Document, Place, parse_yaml, read_text
from rightofway.protocol.decisions import FullDecision
from rightofway.values.errors import Problem
from rightofway.values.json_values import same
from rightofway.values.text import closest, quote, suggest
from rightofway.workbench.coverage import Decider, Deciders

# Seven requests in any order. Each order takes a fresh store.
MOST_ORDERS = 5040
_USUAL_NAMES = ("cases.yaml", "*.cases.yaml")


class CaseStep(NamedTuple):
    request: dict[str, Any]
    expect: dict[str, Any] | None
    line: int | None


class Case(NamedTuple):
    name: str
    policy: Policy
    # Each item holds the steps that may come in any order, and most hold one.
    steps: list[list[CaseStep]]
    file: str
    line: int | None

    @property
    def order_count(self) -> int:
        return math.prod(math.factorial(len(group)) for group in self.steps)


def beside(policy: Path) -> list[Path]:
    """The case files that belong to a policy without being named."""
    return sorted(path for name in _USUAL_NAMES for path in policy.parent.glob(name))


def load_cases(path: Path, policy: Policy | None = None) -> list[Case]:
    """Reads a file of cases. `policy` replaces the one that it names. Raises `FileError`."""
    document = parse_yaml(read_text(path), str(path))
    reader, root = _CaseReader(document), document.root
    if root is None:
        document.complain((), "It is empty. List each case's `name` and `steps` under `cases`.")
    elif isinstance(root, dict) and "policy_version" in root:
        document.complain((), "This is a policy. Name a file of cases, or run `rightofway check`.")
    document.raise_problems()
    reader.keys((), root, ("policy", "cases"), ("cases",) if policy else ("policy", "cases"))
    document.raise_problems()
    if policy is None:
        named = root["policy"]
        if not (isinstance(named, str) and (path.parent / named).is_file()):
            fault = f"There is no file {quote(named)}. Give the policy's path from this file."
            document.complain(("policy",), fault)
            document.raise_problems()
        policy = stores.load_held_policy(path.parent / named)
    cases = [reader.case(place, case, policy) for place, case in reader.items(("cases",), root)]
    document.raise_problems()
    return [case for case in cases if case is not None]


class _CaseReader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.complain = document.complain
        self.names: dict[str, int | None] = {}

    def keys(
        self, place: Place, value: Any, known: Iterable[str], needed: Iterable[str] = ()
    ) -> bool:
        """Whether `value` is a mapping with the right keys."""
        before = len(self.document.problems)
        if not isinstance(value, dict):
            like = " and ".join(f"`{key}`" for key in needed) or "keys such as `status`"
            self.complain(place, f"It must be a mapping, with {like}.")
        elif unknown := [key for key in value if key not in known]:
            for key in unknown:
                self.complain((*place, key), f"Unknown key. {suggest(key, known)}")
        elif missing := [key for key in needed if key not in value]:
            self.complain(place, f"It needs `{missing[0]}`. Is the file cut short?")
        return len(self.document.problems) == before

    def items(self, place: Place, parent: dict[Any, Any]) -> list[tuple[Place, Any]]:
        value = parent[place[-1]]
        if not isinstance(value, list) or not value:
            self.complain(place, "It must be a list with at least one item.")
            return []
        return [((*place, index), item) for index, item in enumerate(value)]

    def case(self, place: Place, value: Any, policy: Policy) -> Case | None:
        if not self.keys(place, value, ("name", "steps"), ("name", "steps")):
            return None
        name, line = value["name"], self.document.line(place)
        if not isinstance(name, str) or not name.strip():
            self.complain((*place, "name"), "It must be text. Put it in quotes.")
        elif name in self.names:
            self.complain((*place, "name"), f"Line {self.names[name]} has it too. Rename one.")
        else:
            self.names[name] = line
        steps = [self.group(*each) for each in self.items((*place, "steps"), value)]
        case = Case(name, policy, steps, self.document.file, line)
        if case.order_count > MOST_ORDERS:
            self.complain(
                place,
                f"Its `any_order` steps make more than {MOST_ORDERS} orders, which is seven "
                "requests in any order. Split the case, or fix the order of some requests.",
            )
        return case

    def group(self, place: Place, value: Any) -> list[CaseStep]:
        if not (isinstance(value, dict) and "any_order" in value):
            return self.step(place, value)
        for key in value.keys() - {"any_order"}:
            fault = "`any_order` stands alone. Move this into one of its requests, or a later step."
            self.complain((*place, key), fault)
        members = self.items((*place, "any_order"), value)
        return [step for member in members for step in self.step(*member)]

    def step(self, place: Place, value: Any) -> list[CaseStep]:
        if not isinstance(value, dict):
            self.complain(place, "It must be a request, such as {op: inbox, person: dana}.")
            return []
        if "any_order" in value:
            self.complain(place, "`any_order` cannot hold another. Make them one list.")
        elif "op" not in value and "expect" not in value:
            self.complain(place, "It needs `op`, or `any_order` with a list of requests.")
        elif list(value) == ["expect"]:
            self.complain(place, "`expect` goes inside the request that it is about.")
        if "expect" in value:
            self.keys((*place, "expect"), value["expect"], FullDecision.__struct_fields__)
        request = {key: item for key, item in value.items() if key != "expect"}
        return [CaseStep(request, value.get("expect") or None, self.document.line(place))]


class Mismatch(msgspec.Struct):
    field: str
    wanted: Any
    got: Any


class CaseFault(msgspec.Struct):
    """The first step whose decision was not the one expected."""

    line: int | None
    sent: dict[str, Any]
    mismatches: list[Mismatch]
    got: dict[str, Any]
    # The lines of the steps up to this one, as they were sent, if they may come in other orders.
    order: list[int | None] | None


class Run(NamedTuple):
    case: Case
    fault: CaseFault | None
    # The names of the rungs and rules that decided something in it.
    reached: set[str]


def orders(case: Case) -> Iterator[list[CaseStep]]:
    """Every sequence of requests that the steps allow."""
    choices = map(itertools.permutations, case.steps)
    return ([*itertools.chain(*picked)] for picked in itertools.product(*choices))


def mismatches(wanted: Any, got: Any, field: str = "") -> Iterator[Mismatch]:
    """Compares a decision with `wanted`: mappings on the keys named, and lists item by item."""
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


def _judge(step: CaseStep, got: dict[str, Any]) -> list[Mismatch]:
    if step.expect is not None:
        return list(mismatches(step.expect, got))
    # A step with no `expect` prepares for later ones, so it must at least be accepted.
    is_accepted = got["status"] not in ("error", "denied")
    return [] if is_accepted else [Mismatch("status", "no error or denial", got["status"])]


def run_case(
    case: Case,
    simulate: Callable[[Policy], Simulation] = Simulation,
    advance: Callable[[int], None] = lambda orders: None,
) -> Run:
    """Runs a case in each order, up to the first fault. `advance` is told of the progress."""
    deciders, reached, left = Deciders(case.policy), set(), case.order_count
    for steps in orders(case):
        with simulate(case.policy) as simulation:
            for count, step in enumerate(steps, 1):
                got = simulation.submit(step.request).to_dict()
                reached |= deciders.behind(got)
                if wrong := _judge(step, got):
                    order = [each.line for each in steps[:count]] if case.order_count > 1 else None
                    advance(left)
                    return Run(case, CaseFault(step.line, step.request, wrong, got, order), reached)
            reached |= deciders.in_log(simulation.store)
        left -= 1
        advance(1)
    return Run(case, None, reached)


class CaseResult(msgspec.Struct):
    name: str
    file: str
    line: int | None
    orders: int
    passed: bool
    fault: CaseFault | None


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
    runs = [run_case(case, advance=advance) for case in every]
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
        """The cases beside the policy, where a file that is run alone finds counterexamples."""
        paths = beside(Path(policy.document.file))
        return [case for path in paths for case in load_cases(path, policy)]

    counterexamples = []
    for decider in deciders:
        if (name := decider.spec.counterexample) is not None:
            named = [run for run in runs if run.case.name == name]
            named = named or [run_case(case) for case in usual_cases() if case.name == name]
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
