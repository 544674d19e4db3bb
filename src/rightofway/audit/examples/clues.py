"""The values of each fact that some rung or rule could tell apart."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise
from typing import Any

from rightofway.policy.conditions import condition_meaning
from rightofway.policy.facts import ATTRIBUTES, PARAMS
from rightofway.policy.spec import RuleSpec, RungSpec
from rightofway.values import names
from rightofway.values.plain import canonical, is_number

_WORDS = {"true": True, "false": False, "null": None}
# Examples vary who asks and who owns, so comparing these two hides nothing from them.
_OWNERSHIP = {"agent.id", "resource.owner_agent_id"}


def instance(glob: str, filler: str = "1") -> str:
    """A name that the glob matches."""
    return glob.replace("**", "*").replace("*", filler).replace("?", filler[-1:])


def distinct(values: Iterable[Any]) -> list[Any]:
    return list({canonical(value): value for value in values}.values())


class Clues:
    def __init__(self, deciders: Iterable[RungSpec | RuleSpec]) -> None:
        self.literals: dict[str, list[Any]] = {}
        # False if a condition might hold only for values that `values` does not offer.
        self.complete = True
        # The facts that are compared with a literal, and not just with a rival's.
        self._bounded: set[str] = set()
        self._globs: dict[str, set[str]] = {}
        for decider in deciders:
            if decider.when is not None:
                self._read(ast.parse(condition_meaning(decider.when), mode="eval").body)
            elif isinstance(decider, RungSpec) and decider.compare is not None:
                self._note(decider.compare.strip(), 1, 2)

    def texts(self, fact: str) -> list[str]:
        return distinct(each for each in self.literals.get(fact, ()) if isinstance(each, str))

    def values(self, fact: str) -> list[Any]:
        """Each literal that the fact is compared with, and a value on every side of it."""
        literals = self.literals.get(fact, [])
        numbers = sorted({each for each in literals if is_number(each)})
        around = [Decimal(low + high) / 2 for low, high in pairwise(numbers) if high - low < 1]
        if numbers and fact in self._bounded:
            around += [near for each in numbers for near in (each + 1, each - 1)]
            around += [numbers[-1] + 2, numbers[0] - 2, Decimal(numbers[0]) / 2]
        others: list[Any] = [not each for each in literals if isinstance(each, bool)]
        others += ["other"] * (not numbers and not others)
        return distinct([*(each for each in literals if each is not None), *around, *others])

    def _note(self, fact: str, *values: Any) -> None:
        self.literals.setdefault(fact, []).extend(values)

    def _read(self, node: ast.expr) -> None:
        match node:
            case ast.BoolOp(values=parts):
                for part in parts:
                    self._read(part)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                self._read(operand)
            case ast.Compare(left=left, ops=ops, comparators=rights):
                for link in zip([left, *rights], ops, rights, strict=False):
                    self._compare(*link)
            case ast.Call(args=[text, ast.Constant(value=str(glob))]) if fact := _fact(text):
                self._note(fact, instance(glob))
                globs = self._globs.setdefault(fact, set())
                globs.update([glob] * names.is_glob(glob))
                self.complete &= len(globs) < 2
            case ast.Call():
                self.complete = False
            case _ if fact := _fact(node):
                self._note(fact, True)

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> None:
        facts = [fact for node in (*ast.walk(left), *ast.walk(right)) if (fact := _fact(node))]
        fact, other = (_fact(left), right) if _fact(left) else (_fact(right), left)
        literals = _literals(other) if fact else None
        if fact is None or literals is None:
            for each in facts:
                self._note(each, 1, 2)
            self.complete &= set(facts) <= _OWNERSHIP or ast.unparse(other) == "first_party"
            return
        self._note(fact, *literals)
        self._bounded.add(fact)
        is_lookup = isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.List)
        if not (is_lookup or isinstance(op, ast.Eq | ast.NotEq)):
            self.complete &= not isinstance(op, ast.In | ast.NotIn) and all(
                map(is_number, literals)
            )
        elif isinstance(other, ast.List) and not is_lookup:
            self._note(fact, literals)


def _fact(node: ast.AST) -> str | None:
    name = ast.unparse(node) if isinstance(node, ast.Attribute) else ""
    return name if name in ATTRIBUTES or name.startswith(PARAMS) else None


def _literals(node: ast.expr) -> list[Any] | None:
    """None if it is anything but a literal, or a list of them."""
    match node:
        case ast.List(elts=items):
            found = [_literals(item) for item in items]
            return None if None in found else [each for some in found for each in some or ()]
        case ast.Name(id=word) if word in _WORDS:
            return [_WORDS[word]]
        case ast.Constant(value=float(number)):
            return [Decimal(repr(number))]
        case ast.Constant(value=bytes(digits)):
            return [Decimal(digits.decode())]
        case ast.Constant(value=value):
            return [value]
        case ast.UnaryOp(op=ast.USub(), operand=operand) if negated := _literals(operand):
            return [-negated[0]]
    return None
