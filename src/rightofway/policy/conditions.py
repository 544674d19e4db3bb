"""Conditions, and the facts that they read. They are compiled to closures, and never `eval`ed."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from rightofway.policy import spelling
from rightofway.policy.spelling import EXACT, Spellings
from rightofway.values import limits, names, secrets
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import check_number, is_number, same, to_json_value
from rightofway.values.text import quote, suggest

PARAMS = "action.params."

# Attribute -> the name that a policy uses.
NAMES = {
    "caller": "agent.id",
    "role": "agent.role",
    "source": "action.source",
    "action": "action.name",
    "channel": "action.channel",
    "urgent": "action.urgent",
    "urgency": "action.urgency",
    "params": "action.params",
    "amount": "action.amount",
    "account": "action.account",
    "currency": "action.currency",
    "payee": "action.payee",
    "resource": "resource.id",
    "kind": "resource.kind",
    "name": "resource.name",
    "owner": "resource.owner_agent_id",
    "spent": "resource.spent",
    "observed": "observation.source",
    "sequence_number": "observation.sequence_number",
    "trust": "belief.trust",
    "authority": "belief.authority",
    "as_of": "belief.as_of",
    "confidence": "belief.confidence",
    "digest": "belief.digest",
    "slot": "belief.slot",
    "topic": "position.topic",
    "choice": "position.choice",
    "scope": "position.scope",
    "precedent": "position.precedent",
}
ATTRIBUTES = {name: attribute for attribute, name in NAMES.items() if attribute != "params"}


class Facts(msgspec.Struct, omit_defaults=True, rename=NAMES):
    """One request, as the rules see it. An absent fact is None. No fact is an agent's clock."""

    caller: str
    role: str | None
    source: str
    action: str
    channel: str | None = None
    urgent: bool = False
    params: dict[str, Any] = {}
    urgency: str = "low"
    amount: Decimal | int = 0
    account: str | None = None
    currency: str | None = None
    payee: str | None = None
    resource: str | None = None
    kind: str | None = None
    name: str | None = None
    owner: str | None = None
    spent: Decimal | int = 0
    observed: str | None = None
    sequence_number: int | None = None
    trust: Decimal | None = None
    authority: Decimal | None = None
    as_of: str | None = None
    # What `compare: belief.as_of` orders by: the exact time, then arrival if the store dated it.
    said: str | None = None
    confidence: Decimal | None = None
    digest: str | None = None
    slot: str | None = None
    topic: str | None = None
    choice: str | None = None
    scope: int | None = None
    precedent: bool | None = None


Getter = Callable[[Facts], Any]
Condition = Callable[[Facts], bool]
_Read = TypeVar("_Read")

LITERALS = {"true": True, "false": False, "null": None}
_ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_ALLOWED = "Use facts, literals, lists, comparisons, in, and, or, not and matches(text, glob)."
# A string needs no closing quote here, so that nothing is scanned twice.
STRING = re.compile(r"""("{3}|'{3}|["'])(?:\\.|(?!\1).)*+\1?""", re.S)
_STRING_OR_COMMENT = re.compile(STRING.pattern + r"|(?P<comment>#[^\n]*)", re.S)


class RuleError(Exception):
    """A condition cannot be evaluated on these facts."""


def compile_fact(name: str) -> Getter:
    """Reads one fact. Raises `InvalidValueError` if there is no such fact."""
    if name in ATTRIBUTES:
        return operator.attrgetter(ATTRIBUTES[name])
    if not name.startswith(PARAMS):
        hint = suggest(name, [*ATTRIBUTES, PARAMS + "NAME"])
        if "." not in name:
            hint = "If it is text, put it in quotes; facts look like agent.role."
        raise InvalidValueError(f"{quote(name)} is not a fact. {hint}")
    path = name.removeprefix(PARAMS).split(".")

    def param(facts: Facts) -> Any:
        value: Any = facts.params
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
            if secrets.is_hidden(value) or (value is not None and secrets.is_secret_name(key)):
                raise RuleError(f"{name} is a secret, which rules cannot read")
        if isinstance(value, list) and any(map(secrets.is_hidden, value)):
            raise RuleError(f"{name} holds a secret, which rules cannot read")
        return value

    return param


def compile_condition(
    text: str,
    *,
    strict: bool = False,
    constants: Mapping[str, Any] | None = None,
    spellings: Spellings = EXACT,
) -> Condition:
    """Compiles a condition. With `strict`, an absent fact may only be compared with `null`."""
    known = {**LITERALS, **(constants or {})}
    condition = _read(
        text, lambda source: _Compiler(source, strict, known, spellings).test(parse(source))
    )

    def holds(facts: Facts) -> bool:
        try:
            return condition(facts)
        except RuleError as error:
            raise RuleError(f"`{text.strip()}` cannot be evaluated, since {error}") from None

    return holds


def condition_meaning(text: str) -> str:
    """The condition with its spacing and quoting made uniform."""
    source, tree = _read(text, lambda source: (source, parse(source)))
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, float):
            # A float would lose digits that tell two thresholds apart.
            exact = _source_of(source, node)
            if Decimal(exact) != Decimal(repr(node.value)):
                node.value = exact.encode()
    return ast.unparse(tree)


def _source_of(source: str, node: ast.expr) -> str:
    """A node's text. `ast.get_source_segment` would split the source anew for every number."""
    return source.encode()[node.col_offset : node.end_col_offset].decode()


def comments_in(text: str) -> list[str]:
    return [found[0] for found in _STRING_OR_COMMENT.finditer(text) if found["comment"]]


def without_comments(text: str) -> str:
    if "#" in text:
        text = _STRING_OR_COMMENT.sub(lambda found: "" if found["comment"] else found[0], text)
    return _one_line(text)


def _one_line(text: str) -> str:
    return " ".join(text.strip().splitlines())


def _read(text: str, reader: Callable[[str], _Read]) -> _Read:
    try:
        return reader(without_comments(text))
    except InvalidValueError:
        # Release 0.1 read nothing after the first comment, so a store may hold a version with
        # nonsense there. It must still open. In a new version this is a hazard.
        with suppress(InvalidValueError):
            return reader(_one_line(text))
        raise


def parse(source: str) -> ast.expr:
    if len(source) > limits.CONDITION_CHARS:
        raise InvalidValueError(f"It is longer than {limits.CONDITION_CHARS} characters. Split it.")
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        cure = 'Compare with ==, and put text in straight quotes, as in agent.role == "finance".'
        if "\xa0" in source:
            cure = "It has a no-break space. Type an ordinary space in its place."
        raise InvalidValueError(f"{quote(source)} is not a condition. {cure}") from None
    level: list[ast.AST] = [tree]
    for _ in range(limits.NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise InvalidValueError(f"It is nested more than {limits.NESTING} deep. Flatten it.")
    return tree


def dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (base := dotted(node.value)):
        return f"{base}.{node.attr}"
    return None


def _is_null(node: ast.expr) -> bool:
    if isinstance(node, ast.List):
        return any(map(_is_null, node.elts))
    return dotted(node) == "null" or (isinstance(node, ast.Constant) and node.value is None)


def _describe(value: Any) -> str:
    return "null" if value is None else "a number" if is_number(value) else quote(value)


def _ordered(compare: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    if (is_number(left) and is_number(right)) or type(left) is type(right) is str:
        return compare(left, right)
    raise RuleError(f"{_describe(left)} cannot be ordered against {_describe(right)}")


def _names_in(node: ast.expr) -> set[str | None]:
    if isinstance(node, ast.List):
        return {name for item in node.elts for name in _names_in(item)}
    return {dotted(node)}


def _folded(value: Any, fold: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_folded(item, fold) for item in value]
    if isinstance(value, dict):
        return {fold(name): item for name, item in value.items()}
    return fold(value) if isinstance(value, str) else value


def _folding(get: Getter, fold: Callable[[str], str]) -> Getter:
    return lambda facts: _folded(get(facts), fold)


def _by_kind(test: Callable[[str], bool] | None, then: Getter, otherwise: Getter) -> Getter:
    if test is None:
        return otherwise
    return lambda facts: (then if facts.kind and test(facts.kind) else otherwise)(facts)


def _items(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.List) else [node]


def _is_constant(node: ast.expr) -> bool:
    return all(isinstance(item, ast.Constant) for item in _items(node))


def _equal(left: Any, right: Any) -> bool:
    if isinstance(left, dict | list) and type(left) is type(right):
        if secrets.holds_hidden([left, right]):
            raise RuleError("it compares values that hold a secret, which rules cannot read")
    return same(left, right)


def _contains(item: Any, group: Any) -> bool:
    if isinstance(group, list):
        return any(_equal(item, member) for member in group)
    if item is None or group is None:
        return False
    if isinstance(item, str) and isinstance(group, str | dict):
        return item in group
    raise RuleError(f"{_describe(item)} cannot be looked for in {_describe(group)}")


def _matches(text: Any, glob: Any, has_kind: bool) -> bool:
    if text is None or glob is None:
        return False
    if isinstance(text, str) and isinstance(glob, str) and len(glob) <= limits.RESOURCE_CHARS:
        return spelling.matches(text, glob, has_kind=has_kind)
    raise RuleError(f"matches() takes text and a glob, not {_describe(text)} and {_describe(glob)}")


class _Compiler:
    def __init__(
        self,
        source: str,
        strict: bool,
        constants: Mapping[str, Any],
        spellings: Spellings,
    ) -> None:
        self.source = source
        self.strict = strict
        self.constants = constants
        self.spellings = spellings

    def test(self, node: ast.expr) -> Condition:
        match node:
            case ast.BoolOp(op=op, values=values):
                parts = [self.test(value) for value in values]
                combine = all if isinstance(op, ast.And) else any
                return lambda facts: combine(part(facts) for part in parts)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                inner = self.test(operand)
                return lambda facts: not inner(facts)
            case ast.Compare(left=left, ops=ops, comparators=rights):
                links = list(map(self._comparison, [left, *rights], ops, rights))
                if len(links) == 1:
                    return links[0]
                return lambda facts: all(link(facts) for link in links)
            case ast.Call(func=ast.Name(id="matches"), args=[text, glob], keywords=[]):
                get_text, get_glob = self._operands(text, glob, as_path=spelling.path_glob)
                has_kind = dotted(text) == "resource.id"
                return lambda facts: _matches(get_text(facts), get_glob(facts), has_kind)
            case ast.Name() | ast.Attribute() | ast.Constant(value=bool()):
                return self._flag(node)
        raise self._not_allowed(node)

    def _flag(self, node: ast.expr) -> Condition:
        get, name = self._value(node), ast.unparse(node)

        def flag(facts: Facts) -> bool:
            value = get(facts)
            if value is not None and not isinstance(value, bool):
                raise RuleError(f"{name} is {_describe(value)}, not true or false")
            return bool(value)

        return flag

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Condition:
        self._check_source(left, right)
        may_be_absent = _is_null(left) or _is_null(right)
        # A piece of a name, as in `"/tmp" in resource.name`, is no path.
        is_whole = isinstance(op, ast.Eq | ast.NotEq) or isinstance(right, ast.List)
        as_path = spelling.path if is_whole else None
        get_left, get_right = self._operands(left, right, may_be_absent, as_path)
        match op:
            case ast.Eq():
                return lambda facts: _equal(get_left(facts), get_right(facts))
            case ast.NotEq():
                return lambda facts: not _equal(get_left(facts), get_right(facts))
            case ast.In():
                return lambda facts: _contains(get_left(facts), get_right(facts))
            case ast.NotIn():
                return lambda facts: not _contains(get_left(facts), get_right(facts))
            case ast.Is() | ast.IsNot():
                raise InvalidValueError("`is` is not allowed. Write == null or != null.")
        compare = _ORDERINGS[type(op)]
        return lambda facts: _ordered(compare, get_left(facts), get_right(facts))

    def _operands(
        self,
        left: ast.expr,
        right: ast.expr,
        may_be_absent: bool = False,
        as_path: Callable[[str], str] | None = None,
    ) -> tuple[Getter, Getter]:
        """Compiles both sides. If either is a name, the other is spelt as that name is stored."""
        named = _names_in(left) | _names_in(right)
        ignores_case, has_paths = self.spellings

        def operand(node: ast.expr) -> Getter:
            get = self._value(node, may_be_absent)
            if "action.payee" in named:
                return self._folding(node, get, names.fold_payee)
            if named.isdisjoint(("resource.id", "resource.name")):
                return get
            if as_path and has_paths and _is_constant(node):
                respell = spelling.after_kind(as_path) if "resource.id" in named else as_path
                written = self._constant(node)
                if (path := _folded(written, respell)) != written:
                    get = _by_kind(has_paths, lambda facts: path, get)
                    return _by_kind(ignores_case, _folding(get, spelling.fold_case), get)
            return _by_kind(ignores_case, self._folding(node, get, spelling.fold_case), get)

        return operand(left), operand(right)

    def _folding(self, node: ast.expr, get: Getter, fold: Callable[[str], str]) -> Getter:
        if not _is_constant(node):
            return _folding(get, fold)
        constant = _folded(self._constant(node), fold)
        return lambda facts: constant

    def _constant(self, node: ast.expr) -> Any:
        is_list = isinstance(node, ast.List)
        return list(map(self._literal, _items(node))) if is_list else self._literal(node)

    def _check_source(self, left: ast.expr, right: ast.expr) -> None:
        sources = ("human", "agent")
        if dotted(left) == "action.source" and isinstance(right, ast.Constant):
            if right.value not in sources:
                hint = suggest(str(right.value), sources)
                raise InvalidValueError(f"action.source is never {quote(right.value)}. {hint}")

    def _value(self, node: ast.expr, may_be_absent: bool = False) -> Getter:
        name = dotted(node)
        if name is not None and name not in self.constants:
            return self._fact(name, required=self.strict and not may_be_absent)
        if isinstance(node, ast.List):
            items = [self._value(item) for item in node.elts]
            return lambda facts: [item(facts) for item in items]
        if isinstance(node, ast.BoolOp | ast.Compare | ast.Call):
            return self.test(node)
        constant = self._literal(node) if name is None else self.constants[name]
        return lambda facts: constant

    def _fact(self, name: str, *, required: bool) -> Getter:
        get = compile_fact(name)
        if not required:
            return get

        def present(facts: Facts) -> Any:
            if (value := get(facts)) is None:
                raise RuleError(f"the request has no {name}")
            return value

        return present

    def _literal(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=float()):
                digits = _source_of(self.source, node)
                try:
                    return check_number(Decimal(digits))
                except ArithmeticError:
                    raise self._not_allowed(node) from None
            case ast.Constant(value=str() | int() | None as value):
                return to_json_value(value)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                if is_number(number := self._literal(operand)):
                    return Decimal(number).copy_negate()
        raise self._not_allowed(node)

    def _not_allowed(self, node: ast.expr) -> InvalidValueError:
        part = _source_of(self.source, node)
        return InvalidValueError(f"{quote(part)} is not allowed here. {_ALLOWED}")
