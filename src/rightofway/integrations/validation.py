"""A tool's arguments as Pydantic will hand them to it, and the same on each re-run."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import BaseModel, ValidationError

from rightofway.api.refusals import InvalidRequest
from rightofway.integrations.actions import ToolCall
from rightofway.integrations.schemas import shape_of
from rightofway.protocol.decisions import invalid

_LISTED_FAULTS = 5
# Not every type: some objects are unequal even to their own copies.
_COMPARABLE = (str, int, float, UUID, datetime)
_SEQUENCES = (list, tuple, deque)


def validated(
    name: str, validate: Callable[[Any], Any], sent: Any, schema: Mapping[str, Any]
) -> ToolCall:
    """Validates arguments, so that "042" and 42 are one `int`. Raises `InvalidRequest`."""
    try:
        return as_call(name, validate(sent), validate(sent), sent, schema)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}."
            for fault in error.errors()[:_LISTED_FAULTS]
        ]
        raise InvalidRequest(invalid(" ".join(faults))) from error


def as_call(name: str, valid: Any, again: Any, sent: Any, schema: Mapping[str, Any]) -> ToolCall:
    """From two validations, a call with None for each default that a factory made.

    A fresh UUID or the present time would make every re-run a job of its own. Templates still read
    such a default, unless the two differ on it.
    """
    listed = schema.get("properties", {})
    # A function's parameters come as a dict. Their schema shows every default but a factory's.
    made = [n for n, part in listed.items() if isinstance(part, dict) and "default" not in part]
    parameters = dict(valid)
    unnamed = {each for each in sent if each not in parameters}
    if unnamed and unnamed.intersection(shape_of(schema).names):
        # The model saw aliases, or the fields of the only parameter in its place.
        named = {each: listed.get(each, {}) for each in parameters}
        if len(parameters) == 1:
            named, sent = dict.fromkeys(parameters, schema), dict.fromkeys(parameters, sent)
        schema = {"$defs": schema.get("$defs", {}), "properties": named}
    steady = _without_generated(valid, again, sent, made)
    if steady is valid:
        return ToolCall(name, parameters, schema=schema)
    filled = _without_generated(valid, again, sent, None)
    return ToolCall(name, dict(steady), schema=schema, for_templates=dict(filled))


def _without_generated(first: Any, second: Any, sent: Any, made: Collection[str] | None) -> Any:
    """The first of two validations, with None for each unset field on which they differ.

    Unless `made` is None, so is each unset field with a factory. In a dict, `made` names those.
    """
    if type(first) in _COMPARABLE or type(first) is not type(second):
        return first
    within = None if made is None else ()
    if isinstance(first, _SEQUENCES) and len(first) == len(second):
        given = sent if isinstance(sent, list) and len(sent) == len(first) else [None] * len(first)
        items = [
            _without_generated(*each, within) for each in zip(first, second, given, strict=True)
        ]
        if all(new is old for new, old in zip(items, first, strict=True)):
            return first
        return getattr(first, "_make", type(first))(items)
    if not (fields := _fields(first)):
        return first
    others, written = _fields(second), sent if isinstance(sent, dict) else {}
    # Only a model records what was set. Elsewhere, a name that is no field's may be an alias.
    is_sure = isinstance(first, BaseModel) or (sent is written and written.keys() <= fields.keys())
    changed: dict[str, Any] = {}
    for name, value in fields.items():
        other = others.get(name, value)
        is_unset = name not in getattr(first, "model_fields_set", written)
        is_default = is_unset and is_sure
        differs = is_unset and isinstance(value, _COMPARABLE) and value != other
        if differs or (is_default and made is not None and _may_vary(first, name, value, made)):
            changed[name] = None
        else:
            part = {} if is_default else written.get(name)
            if (new := _without_generated(value, other, part, within)) is not value:
                changed[name] = new
    return _with(first, changed) if changed else first


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, dict | BaseModel):
        return value if isinstance(value, dict) else vars(value)
    names = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return {each.name: getattr(value, each.name, None) for each in names}


def _may_vary(owner: Any, name: str, value: Any, made: Collection[str]) -> bool:
    """Whether a factory makes this default, and might make another for the next call."""
    if value is None or (isinstance(value, (*_SEQUENCES, dict, set, frozenset)) and not value):
        return False
    if isinstance(owner, dict):
        return name in made
    declared = getattr(owner, "__pydantic_fields__", None) or owner.__dataclass_fields__
    factory = getattr(declared.get(name), "default_factory", None)
    if factory in (None, dataclasses.MISSING) or (factory is type(value) and _fields(value)):
        return False
    # A function that looks nothing up, such as `lambda: ["email"]`, returns a constant.
    code = getattr(factory, "__code__", None)
    return code is None or bool(code.co_names or code.co_freevars)


def _with(value: Any, changed: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return value | changed
    value = copy.copy(value)
    for name, item in changed.items():
        # It may be frozen.
        object.__setattr__(value, name, item)
    if isinstance(value, BaseModel):
        try:
            value.model_dump(warnings=False)
        # A serializer or a computed field of the application's cannot take None.
        except Exception:
            declared = type(value).model_fields
            return {n: each for n, each in value if not getattr(declared.get(n), "exclude", None)}
    return value


def with_defaults(schema: object, sent: Any) -> Any:
    """Fills in a JSON schema's defaults, so that sending a default changes nothing."""
    if not (isinstance(schema, dict) and isinstance(sent, dict)):
        return sent
    known = {n: each for n, each in schema.get("properties", {}).items() if isinstance(each, dict)}
    defaults = {name: each["default"] for name, each in known.items() if "default" in each}
    return defaults | {name: with_defaults(known.get(name), item) for name, item in sent.items()}
