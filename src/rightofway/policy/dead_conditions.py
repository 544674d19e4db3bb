"""Parts of a condition that are never read, and comparisons that no request can change."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from rightofway.policy import conditions, fact_values
from rightofway.policy.conditions import ATTRIBUTES, LITERALS, PARAMS
from rightofway.policy.fact_values import FIXED, FLAG, NUMBER, TEXT, Listed
from rightofway.policy.queues import written_ladders
from rightofway.policy.slips import Slip, is_near
from rightofway.policy.spec import PolicySpec, RuleSpec, RungSpec
from rightofway.policy.yaml_document import Place
from rightofway.values import names
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import listing, quote

DEAD_CONDITION = "dead_condition"
# Each unknown name is compared with every known one, so only this many are looked into.
_MOST_SEARCHES = 100
# A resource, a payee or a parameter may really hold a `*`. These do not.
_PLAIN_NAMES = {"agent.id", "agent.role", "action.name", "action.account", "resource.kind"}
_CLAUSE = re.compile(
    r"\b(?:and|or) (?:not |\(|matches\(|\S{1,200} (?:not )?in )*+"
    r"(?:agent|action|resource|observation|belief|position)\.\w"
)
_LIST = "a list"


class _Fault(NamedTuple):
    message: str
    is_certain: bool = True


def find(spec: PolicySpec) -> Iterator[Slip]:
    reader = _Reader(spec)
    groups: list[tuple[Place, Sequence[RuleSpec | RungSpec]]]
    groups = [(("scope", "rules"), spec.scope.rules), *written_ladders(spec)]
    for place, deciders in groups:
        constants = {"first_party": 0} if place[0] == "merge" else {}
        for index, decider in enumerate(deciders):
            at = (*place, index, "when")
            if decider.when is not None:
                for fault in dict.fromkeys(reader.faults(decider.when, constants)):
                    yield Slip(DEAD_CONDITION, at, *fault)


def _fact(node: ast.expr) -> str | None:
    name = conditions.dotted(node) or ""
    return name if name in ATTRIBUTES or name.startswith(PARAMS) else None


def _literal_type(node: ast.expr) -> str | None:
    """None for null, which any fact may be compared with, and for what is not a literal."""
    match node:
        case ast.List():
            return _LIST
        case ast.Constant(value=str()):
            return TEXT
        case ast.Constant(value=bool()):
            return FLAG
        case ast.Name(id=word) if LITERALS.get(word) is not None:
            return FLAG
        case ast.Constant(value=int() | float()) | ast.UnaryOp(op=ast.USub()):
            return NUMBER
    return None


def _clauses_in_comments(text: str) -> Iterator[_Fault]:
    """YAML joins the lines of a `>` block or of quoted text, and a comment then has no end."""
    if "\n" not in text.strip():
        for comment in conditions.comments_in(text):
            if clause := _CLAUSE.search(comment):
                yield _Fault(
                    f"{quote(comment[clause.start() :])} is part of a comment, and is not read. "
                    "Write `when: |`, which ends a comment with its line, or remove the comment.",
                    # A clause right after the `#` may have been switched off on purpose.
                    is_certain=bool(comment[: clause.start()].strip("# ")),
                )


def _missing_commas(items: list[ast.expr], source: bytes) -> Iterator[_Fault]:
    for item in items:
        if _literal_type(item) == TEXT:
            written = source[item.col_offset : item.end_col_offset].decode()
            if len(conditions.STRING.findall(written)) > 1:
                yield _Fault(f"{quote(written)} is read as one text. Put a comma between them.")


class _Reader:
    def __init__(self, spec: PolicySpec) -> None:
        self.spec = spec
        self.searches_left = _MOST_SEARCHES
        # The texts in the condition that is being read.
        self.texts: set[object] = set()

    @cached_property
    def listed(self) -> dict[str, Listed]:
        return fact_values.listed_values(self.spec)

    def faults(self, text: str, constants: Mapping[str, Any]) -> Iterator[_Fault]:
        source = conditions.without_comments(text)
        try:
            if "#" in text:
                yield from _clauses_in_comments(text)
                conditions.compile_condition(source, constants=constants)
            nodes = list(ast.walk(conditions.parse(source)))
        except InvalidValueError as error:
            yield _Fault(f"Nothing after its first comment is read, because of this: {error}")
            return
        self.texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
        for node in nodes:
            match node:
                case ast.List(elts=items):
                    yield from _missing_commas(items, source.encode())
                case ast.Compare(left=left, ops=ops, comparators=rights):
                    for link in zip([left, *rights], ops, rights, strict=False):
                        yield from self._comparison(*link)
                case ast.Call(args=[subject, ast.Constant(value=str(glob))]):
                    yield from self._glob(_fact(subject) or "", glob)

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Iterator[_Fault]:
        is_lookup = isinstance(op, ast.In | ast.NotIn)
        if not is_lookup:
            pairs = [(left, right), (right, left)]
        else:
            pairs = [(left, item) for item in right.elts] if isinstance(right, ast.List) else []
        for subject, other in pairs:
            fact, given = _fact(subject), _literal_type(other)
            if fact is None or given is None:
                continue
            if fact in ATTRIBUTES and given != (wanted := fact_values.type_of(fact)):
                cure = (
                    "Put the value in quotes." if wanted == TEXT else f"Write {wanted}, unquoted."
                )
                if given == _LIST:
                    cure = "To look in a list, write `in [...]` or `not in [...]`."
                yield _Fault(f"{fact} is {wanted}, and is compared with {given}. {cure}")
            elif is_lookup or isinstance(op, ast.Eq | ast.NotEq):
                if isinstance(other, ast.Constant) and isinstance(other.value, str):
                    yield from self._equality(fact, other.value)
            elif fact == "action.urgency":
                yield _Fault(
                    'Text is ordered by the alphabet, so "high" is below "low". List the levels, '
                    'as in action.urgency in ["medium", "high"].'
                )

    def _equality(self, fact: str, value: str) -> Iterator[_Fault]:
        if "*" in value and (fact in _PLAIN_NAMES or value != "*"):
            yield _Fault(
                f"{quote(value)} is compared letter by letter, so its `*` is no wildcard. For a "
                f"glob, write matches({fact}, {quote(value)}).",
                is_certain=fact in _PLAIN_NAMES,
            )
        else:
            yield from self._value(fact, value)

    def _glob(self, fact: str, glob: str) -> Iterator[_Fault]:
        fixed_part = glob.partition(":")[0] if fact == "resource.id" else glob
        if not names.is_glob(fixed_part):
            yield from self._value(fact, glob)

    def _value(self, fact: str, value: str) -> Iterator[_Fault]:
        if fact == "resource.id":
            kind, colon, _ = value.partition(":")
            if colon:
                yield from self._value("resource.kind", kind)
            else:
                yield _Fault(
                    f"resource.id is never {quote(value)}. Write kind:name, or use resource.name."
                )
        elif fact in FIXED and value not in FIXED[fact]:
            yield _Fault(f"{fact} is never {quote(value)}. Write {listing(FIXED[fact], 'or')}.")
        elif (listed := self.listed.get(fact)) is not None and not listed.has(value):
            meant = self._meant(fact, value, listed)
            cure = f"Did you mean {quote(meant)}? If not, add" if meant else "Add"
            yield _Fault(
                f"Nothing in {listed.section} makes {fact} {quote(value)}. {cure} it there, or "
                "take it out of the condition.",
                # A condition that has both spellings is meant to have both.
                is_certain=meant is not None and meant not in self.texts and listed.is_complete,
            )

    def _meant(self, fact: str, value: str, listed: Listed) -> str | None:
        self.searches_left -= 1
        known = listed.values if self.searches_left >= 0 else ()
        if fact == "action.currency":
            # One letter parts two currencies.
            return next((each for each in known if each.casefold() == value.casefold()), None)
        return next(
            (each for each in known if not names.is_glob(each) and is_near(value, each)), None
        )
