"""The names that the parts of a value had, of which its JSON form keeps one or none."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Mapping
from typing import Any

import msgspec

from rightofway.values.json_values import to_json_value

# Its key or index in the JSON form, its names, and what it was made from, if that is known.
Part = tuple[Any, tuple[str, ...], Any]


def named_parts(copy: dict[str, Any] | list[Any], source: Any) -> list[Part]:
    """The parts of `copy`, which `plain` made from `source`."""
    if isinstance(copy, dict):
        fields = _fields(source)
        return [(key, *fields.get(key, ((key,), None))) for key in copy]
    is_in_step = isinstance(source, list | tuple | deque) and len(source) == len(copy)
    items = list(source if is_in_step else copy)
    if is_in_step and hasattr(source, "_fields"):
        return [(index, (source._fields[index],), item) for index, item in enumerate(items)]
    if isinstance(source, _Pair):
        return [(0, (), None), (1, (source.name,), source.value)]
    if all(map(_is_pair, items)):
        items = [_Pair(_as_text(name), value) for name, value in items]
    return [(index, (), item) for index, item in enumerate(items)]


class _Pair(msgspec.Struct):
    """One of a list that stands for a mapping, as headers often do."""

    name: str
    value: Any


def _is_pair(item: Any) -> bool:
    return type(item) in (list, tuple) and len(item) == 2 and isinstance(item[0], str | bytes)


def _as_text(name: str | bytes) -> str:
    return name.decode("latin-1") if isinstance(name, bytes) else name


def _fields(source: Any) -> dict[str, tuple[tuple[str, ...], Any]]:
    """By each key that a field may have in JSON."""
    if isinstance(source, Mapping):
        return {
            key if type(key) is str else to_json_value(key): ((_as_text(key),), item)
            for key, item in source.items()
            if isinstance(key, str | bytes)
        }
    kind: Any = type(source)
    spellings: list[tuple[Any, ...]]
    if hasattr(kind, "model_construct"):
        spellings = [
            (
                name,
                field.serialization_alias,
                field.validation_alias,
                *getattr(field.validation_alias, "choices", ()),
            )
            for name, field in kind.model_fields.items()
        ]
    elif isinstance(source, msgspec.Struct):
        spellings = list(zip(kind.__struct_fields__, kind.__struct_encode_fields__, strict=True))
    elif dataclasses.is_dataclass(kind):
        spellings = [(field.name,) for field in dataclasses.fields(kind)]
    else:
        spellings = [(each.name,) for each in getattr(kind, "__attrs_attrs__", ())]
    fields: dict[str, tuple[tuple[str, ...], Any]] = {}
    for each in spellings:
        names = tuple(name for name in each if isinstance(name, str))
        fields |= dict.fromkeys(names, (names, getattr(source, names[0], None)))
    return fields
