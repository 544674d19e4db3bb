"""A tool's arguments as Pydantic will hand them to it, and the same on each re-run."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import BaseModel, ValidationError

from rightofway.api.refusals import InvalidRequest
from rightofway.integrations.actions import Arguments
from rightofway.protocol.decisions import invalid

_LISTED_FAULTS = 5
# Not every type: some objects are unequal even to their own copies.
_GENERATED = (str, int, float, UUID, datetime)


def validated(validate: Callable[[Any], Any], sent: Any) -> Arguments:
    """Validates arguments, so that "042" and 42 are one `int`. Raises `InvalidRequest`."""
    try:
        first, second = dict(validate(sent)), dict(validate(sent))
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}."
            for fault in error.errors()[:_LISTED_FAULTS]
        ]
        raise InvalidRequest(invalid(" ".join(faults))) from error
    arguments: Arguments = without_generated(first, second, sent)
    return arguments


def with_defaults(schema: object, sent: Any) -> Any:
    """Fills in a JSON schema's defaults, so that sending a default changes nothing."""
    if not (isinstance(schema, dict) and isinstance(sent, dict)):
        return sent
    known = {n: each for n, each in schema.get("properties", {}).items() if isinstance(each, dict)}
    defaults = {name: each["default"] for name, each in known.items() if "default" in each}
    return defaults | {name: with_defaults(known.get(name), item) for name, item in sent.items()}


def without_generated(first: Any, second: Any, sent: Any) -> Any:
    """Given two validations, the first with None for each default that is new every time.

    A fresh UUID or the present time would make every re-run a job of its own.
    """
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return [
            without_generated(one, other, None) for one, other in zip(first, second, strict=True)
        ]
    if not isinstance(first, dict | BaseModel) or type(first) is not type(second):
        return first
    given = first.model_fields_set if isinstance(first, BaseModel) else sent
    sent, others = sent if isinstance(sent, dict) else {}, dict(second)
    changed = {}
    for name, value in dict(first).items():
        other = others.get(name, value)
        if not isinstance(value, _GENERATED):
            changed[name] = without_generated(value, other, sent.get(name))
        elif value != other and isinstance(given, set | dict) and name not in given:
            changed[name] = None
    if isinstance(first, dict):
        return first | changed
    changed = {name: value for name, value in changed.items() if value is not getattr(first, name)}
    return first.model_copy(update=changed) if changed else first
