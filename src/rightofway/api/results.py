"""A guarded function's result: kept as JSON for its author, and rebuilt for a replay.

JSON has no tuples, floats, dates or classes, so a result that holds any is also written out with
its types, as `[type, state]` pairs. Rebuilding imports nothing and makes only data classes.
"""

from __future__ import annotations

import dataclasses
import json
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, get_type_hints
from uuid import UUID
from weakref import WeakValueDictionary
from zoneinfo import ZoneInfo

import msgspec

from rightofway.api.refusals import ResultNotKept
from rightofway.protocol.acts import NOT_KEPT as NOT_KEPT
from rightofway.protocol.acts import RETURNED_NOTHING
from rightofway.protocol.decisions import Decision
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import is_secret, to_json, to_json_value
from rightofway.values.times import parse_duration

# `python_result` is this word, `NOT_KEPT`, or the pairs as JSON text.
_AS_JSON = "json"

_SEQUENCES: dict[str, Any] = {each.__name__: each for each in (list, tuple, set, frozenset, deque)}
_MAPPINGS: dict[str, Any] = {"dict": dict, "OrderedDict": OrderedDict}
# Type -> how to write its state, and how to read that.
_SCALARS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: (repr, float),
    complex: (repr, complex),
    Decimal: (str, Decimal),
    bytes: (bytes.hex, bytes.fromhex),
    bytearray: (bytearray.hex, bytearray.fromhex),
    UUID: (str, UUID),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda it: [it.days, it.seconds, it.microseconds], lambda it: timedelta(*it)),
    datetime: (
        lambda it: [it.isoformat(), getattr(it.tzinfo, "key", None)],
        lambda it: _in_zone(datetime.fromisoformat(it[0]), it[1]),
    ),
}
_READERS = {kind.__name__: read for kind, (_, read) in _SCALARS.items()}
# Their classes are made again from their own text.
_TEXT_MODULES = ("ipaddress", "fractions", "zoneinfo", "pydantic.networks")
# A class defined in a function cannot be found through its module.
_seen: WeakValueDictionary[str, type] = WeakValueDictionary()


def ways_to_keep(value: object) -> Iterator[dict[str, Any]]:
    """The fields of `finish`, best first, for a result that may be too large. The last fits."""
    if _is_json(value):
        yield {"result": value, "python_result": _AS_JSON}
    as_json, typed = None, NOT_KEPT
    with suppress(InvalidValueError):
        as_json = to_json_value(value)
    # This runs the value's own code, which may raise anything, and the effect has happened.
    with suppress(Exception):
        typed = json.dumps(_write(value), separators=(",", ":"))
    yield {"result": as_json, "python_result": typed}
    yield {"python_result": typed}
    yield {"python_result": NOT_KEPT}


def restore(decision: Decision, function: Callable[..., Any] | None = None) -> Any:
    """Rebuilds what the first call returned. Raises `ResultNotKept`."""
    typed, stored, annotation = decision.python_result, decision.result, _annotation(function)
    if typed == _AS_JSON:
        return stored
    if typed == NOT_KEPT:
        raise ResultNotKept(decision)
    if typed not in (None, RETURNED_NOTHING):
        with suppress(Exception):
            return _read(json.loads(typed or ""), annotation)
    if stored is None and annotation is not type(None) and typed != RETURNED_NOTHING:
        raise ResultNotKept(decision)
    if annotation is Any and typed in (None, RETURNED_NOTHING):
        return stored
    # Someone else reported it, or its class has moved: only the annotation says what it was.
    if annotation is not Any:
        with suppress(Exception):
            return _convert(stored, annotation)
    if typed is None and getattr(annotation, "__module__", None) == "builtins":
        return stored
    raise ResultNotKept(decision)


def _is_json(value: Any, depth: int = 8) -> bool:
    kind = type(value)
    if kind is dict and depth:
        return all(type(key) is str and _is_json(item, depth - 1) for key, item in value.items())
    if kind is list and depth:
        return all(_is_json(item, depth - 1) for item in value)
    return value is None or kind in (str, int, bool)


def _annotation(function: Callable[..., Any] | None) -> Any:
    try:
        return get_type_hints(function).get("return", Any)
    except (NameError, AttributeError, TypeError):
        return Any


def _convert(stored: Any, annotation: Any) -> Any:
    def by_pydantic(kind: Any, value: Any) -> Any:
        adapter = sys.modules["pydantic"].TypeAdapter(kind)
        return adapter.validate_json(to_json(value), by_alias=True, by_name=True)

    if annotation is timedelta:
        return timedelta(microseconds=parse_duration(stored))
    return msgspec.convert(stored, annotation, dec_hook=by_pydantic)


def _in_zone(moment: datetime, zone: str | None) -> datetime:
    return moment if zone is None else moment.astimezone(ZoneInfo(zone))


def _write(value: Any) -> Any:
    """Describes how to rebuild a value. Raises `TypeError` if it cannot be, or is a secret."""
    kind = type(value)
    if value is None or kind in (str, int, bool):
        return value
    if kind in _SCALARS:
        return [kind.__name__, _SCALARS[kind][0](value)]
    if _SEQUENCES.get(kind.__name__) is kind:
        return [kind.__name__, [_write(item) for item in value]]
    if is_secret(value):
        raise TypeError(kind.__name__)
    name = f"{kind.__module__}:{kind.__qualname__}"
    if (fields := _field_names(kind)) is not None:
        state = {field: _write(getattr(value, field)) for field in fields}
        if _is_model(kind):
            parts = (value.model_extra, value.__pydantic_private__, value.model_fields_set)
            state[""] = _write(parts)
        elif others := {k: v for k, v in getattr(value, "__dict__", {}).items() if k not in state}:
            # What `__post_init__` worked out, which is not run again.
            state[""] = _write({k: v for k, v in others.items() if not k.startswith("__")})
    elif isinstance(value, dict):
        # Any other subclass comes back as the plain mapping that it equals.
        pairs = [[_write(key), _write(item)] for key, item in value.items()]
        return ["OrderedDict" if kind is OrderedDict else "dict", pairs]
    elif isinstance(value, Enum):
        state = _write(value.value)
    elif _is_text(kind):
        state = _write(str(value))
    else:
        base = next((each for each in (str, int, list, *_SCALARS) if isinstance(value, each)), None)
        if base is None or base(value) != value:
            raise TypeError(name)
        return _write(base(value))
    _seen[name] = kind
    return [name, state]


def _read(written: Any, annotation: Any) -> Any:
    if not isinstance(written, list):
        return written
    name, state = written
    if name in _READERS:
        return _READERS[name](state)
    if name in _SEQUENCES:
        return _SEQUENCES[name](_read(item, annotation) for item in state)
    if name in _MAPPINGS:
        return _MAPPINGS[name]((_read(key, annotation), _read(it, annotation)) for key, it in state)
    kind = _find_class(name, annotation)
    if (fields := _field_names(kind)) is not None:
        return _build(kind, fields, {field: _read(it, annotation) for field, it in state.items()})
    if issubclass(kind, Enum) or _is_text(kind):
        return kind(_read(state, annotation))
    raise TypeError(name)


def _find_class(name: str, annotation: Any) -> Any:
    module, _, path = name.partition(":")
    if getattr(annotation, "__qualname__", None) == path and annotation.__module__ == module:
        return annotation
    if name in _seen:
        return _seen[name]
    found: Any = sys.modules[module]
    for part in path.split("."):
        found = vars(found)[part]
    return found


def _is_model(kind: Any) -> bool:
    return hasattr(kind, "model_construct")


def _is_text(kind: type) -> bool:
    return issubclass(kind, PurePath) or kind.__module__ in _TEXT_MODULES


def _field_names(kind: Any) -> list[str] | None:
    """The fields of a Pydantic model, a dataclass, a named tuple, a struct or an attrs class."""
    if _is_model(kind):
        return list(kind.model_fields)
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if issubclass(kind, msgspec.Struct):
        return list(kind.__struct_fields__)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return list(kind._fields)
    return [each.name for each in getattr(kind, "__attrs_attrs__", ())] or None


def _build(kind: Any, fields: list[str], state: dict[str, Any]) -> Any:
    """Rebuilds an object without its validators, which could change a value a second time."""
    values = {field: state[field] for field in fields}
    if issubclass(kind, tuple | msgspec.Struct):
        return kind(**values)
    built = object.__new__(kind)
    if _is_model(kind):
        slots = ("__pydantic_extra__", "__pydantic_private__", "__pydantic_fields_set__")
        values = {"__dict__": values, **dict(zip(slots, state[""], strict=True))}
    else:
        values |= state.get("", {})
    for name, value in values.items():
        object.__setattr__(built, name, value)
    return built
