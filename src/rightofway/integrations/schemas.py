"""What a tool's JSON Schema says: the names in it, and how a server is likely to read a call.

Nothing is refused here: only the tool knows what it accepts. It gets the arguments as they came.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote
from uuid import UUID

import msgspec

from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import canonical, check_number, is_number, same, to_json_value

_NONE = object()
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
_TYPE_NAMES = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}


class Shape:
    """All that a schema says of one value, with `$ref`, `allOf`, `anyOf` and `oneOf` opened."""

    def __init__(self, root: Mapping[str, Any], schemas: list[Any], value: Any = _NONE) -> None:
        self._root, self._schemas = root, schemas
        self._parts = list(self._open(schemas, value))

    def _open(self, schemas: list[Any], value: Any) -> Iterator[Mapping[str, Any]]:
        waiting, seen = schemas[::-1], set()
        while waiting:
            part = waiting.pop()
            if not isinstance(part, Mapping) or id(part) in seen or _excludes(part, value):
                continue
            seen.add(id(part))
            yield part
            for word in ("oneOf", "anyOf", "allOf"):
                waiting += _listed(part.get(word))[::-1]
            waiting.append(self._referred(part.get("$ref")))

    def _referred(self, reference: object) -> object:
        """Follows a `$ref` within the schema itself. Nothing is fetched."""
        if not isinstance(reference, str) or reference.partition("/")[0] != "#":
            return None
        found: Any = self._root
        for step in unquote(reference).split("/")[1:]:
            if isinstance(found, list):
                found = {str(index): each for index, each in enumerate(found)}
            name = step.replace("~1", "/").replace("~0", "~")
            found = found.get(name) if isinstance(found, Mapping) else None
        return found

    def said(self, word: str) -> list[Any]:
        return [part[word] for part in self._parts if word in part]

    @property
    def names(self) -> list[str]:
        return list({name: 0 for each in self.said("properties") for name in _mapped(each)})

    @property
    def takes_other_names(self) -> bool:
        words = ("additionalProperties", "unevaluatedProperties", "patternProperties")
        return any(each is not False for word in words for each in self.said(word))

    @property
    def is_open(self) -> bool:
        """Whether the value may hold names that the schema does not list."""
        may_be_object = "object" in self.types or not self.types
        return self.takes_other_names or (may_be_object and not self.said("properties"))

    @property
    def identity(self) -> tuple[int, ...]:
        """Equal for two shapes of the same parts, and empty where the schema says nothing."""
        return tuple(map(id, self._parts))

    @property
    def types(self) -> set[str]:
        return {str(name) for each in self.said("type") for name in _listed(each)}

    @property
    def default(self) -> Any:
        """The default value, or `_NONE` if there is none or alternatives disagree on it."""
        with suppress(InvalidValueError):
            found = to_json_value(self.said("default"))
            is_own = bool(found) and "default" in self._parts[0] and len(self._schemas) == 1
            if is_own or (found and all(same(each, found[0]) for each in found)):
                return found[0]
        return _NONE

    def is_of(self, other: Shape) -> bool:
        return self._parts[0] is other._parts[0]

    def narrowed(self, value: Any) -> Shape:
        return Shape(self._root, self._schemas, value)

    def field(self, name: str) -> Shape:
        named = [each[name] for each in self.said("properties") if name in _mapped(each)]
        return Shape(self._root, named or self.said("additionalProperties"))

    def items(self) -> list[Shape]:
        """A list's shapes: one for each position that has its own schema, then one for the rest."""
        tuples = [each for each in self.said("prefixItems") + self.said("items") if _is_list(each)]
        first = [Shape(self._root, [each]) for each in (tuples[0] if tuples else ())]
        return [*first, Shape(self._root, self.said("items"))]


def shape_of(schema: Mapping[str, Any]) -> Shape:
    return Shape(schema, [schema])


class Names(NamedTuple):
    """The names of a tool's arguments and of their fields, at any depth."""

    listed: tuple[str, ...]
    # Those of values with `format: password`, which is how a `SecretStr` is described.
    passwords: frozenset[str]
    may_be_more: bool


def names_in(schema: Mapping[str, Any]) -> Names:
    return _names_in(msgspec.json.encode(schema, enc_hook=str))


@lru_cache(maxsize=512)
def _names_in(schema: bytes) -> Names:
    waiting, passwords, may_be_more = [("", shape_of(json.loads(schema)))], set(), False
    seen: dict[tuple[str, tuple[int, ...]], None] = {}
    while waiting:
        name, shape = waiting.pop(0)
        if (name, shape.identity) in seen:
            continue
        seen[name, shape.identity] = None
        if "password" in shape.said("format"):
            passwords.add(name)
        may_be_more |= bool(shape.identity) and shape.is_open
        waiting += [(each, shape.field(each)) for each in shape.names]
        # The items of a list, and the values of a mapping, go by its name.
        waiting += [(name, each) for each in (*shape.items(), shape.field(""))]
    listed = tuple({name: None for name, _ in seen if name})
    return Names(listed, frozenset(passwords), may_be_more)


def _is_list(value: object) -> bool:
    return isinstance(value, list)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _mapped(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _excludes(part: Mapping[str, Any], value: Any) -> bool:
    """Whether this is another alternative of a tagged union than the value is."""
    if not isinstance(value, dict):
        return False
    for name, field in _mapped(part.get("properties")).items():
        tag = _mapped(field).get("const")
        if isinstance(tag, str) and isinstance(value.get(name), str) and value[name] != tag:
            return True
    return False


def understood(arguments: dict[str, Any], shape: Shape) -> dict[str, Any]:
    """Plain `arguments` with each default spelt out, and each value in its declared type."""
    found: dict[str, Any] = _understood(arguments, shape, limits.NESTING - 2, ())
    return {
        name: each
        for name, each in found.items()
        if each is not None or shape.field(name).default not in (None, _NONE)
    }


def essence_of(value: Any, shape: Shape) -> Any:
    """What was `understood`, less its defaults and whatever the schema does not list.

    So neither a stray argument, nor an optional one that the tool gains, makes a retry a new job.
    """
    if isinstance(value, list):
        items = shape.items()
        last = len(items) - 1
        return [essence_of(each, items[min(index, last)]) for index, each in enumerate(value)]
    if not isinstance(value, dict):
        return value
    shape, found = shape.narrowed(value), {}
    listed = set() if shape.takes_other_names else set(shape.names)
    for name, each in value.items():
        field = shape.field(name)
        is_default = field.default is not _NONE and same(
            each, _understood(field.default, field, limits.NESTING, (field,))
        )
        if not is_default and (name in listed or not listed):
            found[name] = essence_of(each, field)
    return found


def _understood(value: Any, shape: Shape, depth: int, filling: tuple[Shape, ...]) -> Any:
    """Applies a schema to a value. `filling` has the defaults being filled, which may recurse."""
    if depth <= 0:
        return value
    value = _converted(value, shape)
    if isinstance(value, list):
        items = shape.items()
        return [
            _understood(each, items[min(index, len(items) - 1)], depth - 1, filling)
            for index, each in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    shape, found = shape.narrowed(value), {}
    names = dict.fromkeys(shape.names)
    for name in value | names:
        field, given = shape.field(name), value.get(name, _NONE)
        # Some clients send null for each argument that the model left out.
        if given is None and name in names and not _takes_null(field):
            given = _NONE
        if given is not _NONE:
            found[name] = _understood(given, field, depth - 1, filling)
        elif field.default is not _NONE and not any(map(field.is_of, filling)):
            found[name] = _understood(field.default, field, depth - 1, (*filling, field))
    return found


def _takes_null(shape: Shape) -> bool:
    return "null" in shape.types or True in shape.said("nullable") or shape.default is None


def _converted(value: Any, shape: Shape) -> Any:
    """What a lax server makes of a value of another type, such as "42" for an integer."""
    types = shape.types
    if isinstance(value, str) and "uuid" in shape.said("format"):
        with suppress(ValueError):
            return str(UUID(value))
    if not types or _TYPE_NAMES.get(type(value)) in types:
        return value
    takes_numbers = bool(types & {"integer", "number"})
    if is_number(value) and not takes_numbers:
        text = canonical(value)
        return text if "string" in types else _TRUTHS.get(text, value)
    if isinstance(value, bool) and takes_numbers:
        return int(value)
    if isinstance(value, str):
        if takes_numbers:
            with suppress(ArithmeticError, InvalidValueError):
                return check_number(Decimal(value))
        if "boolean" in types and value.casefold() in _TRUTHS:
            return _TRUTHS[value.casefold()]
        with suppress(ValueError, RecursionError):
            parsed = to_json_value(json.loads(value))
            if _TYPE_NAMES.get(type(parsed)) in types:
                return parsed
    return value
