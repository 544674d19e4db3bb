"""Reads a file of test cases, and reports every fault in it with its line."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from rightofway.api import held
from rightofway.policy.document import Document, Place, parse_yaml, read_text
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import Decision
from rightofway.values.spelling import quote, suggest

# Seven requests in any order. Each order takes a fresh store.
MOST_ORDERS = 5040
_USUAL_NAMES = ("cases.yaml", "*.cases.yaml")


class Step(NamedTuple):
    request: dict[str, Any]
    expect: dict[str, Any] | None
    line: int | None


class Case(NamedTuple):
    name: str
    policy: Policy
    # Each item holds the steps that may come in any order, and most hold one.
    steps: list[list[Step]]
    file: str
    line: int | None

    @property
    def order_count(self) -> int:
        return math.prod(math.factorial(len(group)) for group in self.steps)


def beside(policy: Path) -> list[Path]:
    """The case files that belong to a policy without being named."""
    return sorted(path for name in _USUAL_NAMES for path in policy.parent.glob(name))


def load_cases(path: Path, policy: Policy | None = None) -> list[Case]:
    """`policy` stands in for the one that the file names. Raises `FileError`."""
    document = parse_yaml(read_text(path), str(path))
    reader, root = _Reader(document), document.root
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
        policy = held.load(path.parent / named)
    cases = [reader.case(place, case, policy) for place, case in reader.items(("cases",), root)]
    document.raise_problems()
    return [case for case in cases if case is not None]


class _Reader:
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

    def group(self, place: Place, value: Any) -> list[Step]:
        if not (isinstance(value, dict) and "any_order" in value):
            return self.step(place, value)
        for key in value.keys() - {"any_order"}:
            fault = "`any_order` stands alone. Move this into one of its requests, or a later step."
            self.complain((*place, key), fault)
        members = self.items((*place, "any_order"), value)
        return [step for member in members for step in self.step(*member)]

    def step(self, place: Place, value: Any) -> list[Step]:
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
            self.keys((*place, "expect"), value["expect"], Decision.__struct_fields__)
        request = {key: item for key, item in value.items() if key != "expect"}
        return [Step(request, value.get("expect") or None, self.document.line(place))]
