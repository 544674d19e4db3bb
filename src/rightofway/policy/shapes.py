"""Fits a document's values to the types in `spec`, and reports every misfit with its line.

msgspec stops at the first fault and does not name the mapping key that it was under.
"""

from __future__ import annotations

from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from rightofway.policy.yaml_document import Document, Place
from rightofway.values.amounts import parse_amount
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import listing, quote, suggest
from rightofway.values.times import Duration, parse_duration

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WANTED = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    Decimal: "a number",
    Duration: "a duration such as 15m",
    list: "a list such as [a, b]",
}


def fit(document: Document, shape: Any, value: Any, place: Place = ()) -> Any:
    """`value` as `shape`. After a misfit the result is unusable, and the document has a problem."""
    is_union = get_origin(shape) in (Union, UnionType)
    choices = [one for one in get_args(shape) if one is not NoneType] if is_union else [shape]
    words = [word for one in choices if get_origin(one) is Literal for word in get_args(one)]
    if isinstance(value, str) and value in words:
        return value
    try:
        if value is None:
            raise InvalidValueError(f"It has no value. {_how_to_fill(choices)}")
        exact = [one for one in choices if _container(one) is type(value)]
        if isinstance(value, dict | list):
            if exact:
                return _fit_container(document, exact[0], value, place)
        elif exact:
            return _fit_scalar(exact[0], value)
        else:
            for choice in choices:
                if (fitted := _fit_scalar(choice, value)) is not None:
                    return fitted
        raise InvalidValueError(_misfit(value, choices, words))
    except InvalidValueError as error:
        also = f" Or write {listing(words, 'or')}." if words and len(choices) > 1 else ""
        document.complain(place, f"{error}{also if 'is not a' in str(error) else ''}")
        return None


def _container(shape: Any) -> Any:
    is_struct = isinstance(shape, type) and issubclass(shape, msgspec.Struct)
    return dict if is_struct else get_origin(shape) or shape


def _how_to_fill(choices: list[Any]) -> str:
    if any(_container(choice) is dict for choice in choices):
        return "Fill it in, or write {} if it is meant to be empty. Is the file cut short?"
    return "Fill it in, or remove the key. Is the file cut short?"


def _misfit(value: Any, choices: list[Any], words: list[str]) -> str:
    if words and isinstance(value, str):
        return f"{quote(value)} is not allowed here. {suggest(value, words)}"
    others = (_container(one) for one in choices if get_origin(one) is not Literal)
    wanted = [*words, *(_WANTED.get(other, "a mapping of keys to values") for other in others)]
    found = {"dict": "a mapping", "list": "a list"}.get(type(value).__name__, quote(value))
    cure = " Put it in quotes." if str in choices and not isinstance(value, dict | list) else ""
    return f"It must be {listing(wanted, 'or')}, not {found}.{cure}"


def _fit_scalar(shape: Any, value: Any) -> Any:
    if shape is Decimal:
        return parse_amount(value)
    if shape is Duration:
        return parse_duration(value)
    if type(value) is shape:
        return value
    if shape is bool:
        return _SWITCHES.get(str(value).lower())
    if shape is int and str(value).isdecimal() and len(str(value)) < 20:
        return int(value)
    return None


def _fit_container(document: Document, shape: Any, value: Any, place: Place) -> Any:
    if get_origin(shape) is list:
        (item,) = get_args(shape)
        return [fit(document, item, each, (*place, index)) for index, each in enumerate(value)]
    if get_origin(shape) is dict:
        _, item = get_args(shape)
        return {key: fit(document, item, each, (*place, key)) for key, each in value.items()}

    fields = shape.__annotations__
    unknown = [key for key in value if key not in fields]
    for key in unknown:
        hint = suggest(key, fields)
        if value[key] is None and key[:1].isdigit():
            hint = "Write numbers without commas, as 1250.50."
        document.complain((*place, key), f"Unknown key. {hint}")
    fitted = {
        key: fit(document, fields[key], each, (*place, key))
        for key, each in value.items()
        if key in fields
    }
    # A class attribute is there for every field, so only construction tells what is required.
    try:
        return shape(**fitted)
    except TypeError:
        required = (field.name for field in msgspec.structs.fields(shape) if field.required)
        missing = [f"`{name}`" for name in required if name not in value]
        if not unknown:
            document.complain(place, f"It needs {listing(missing)}.")
        return None
