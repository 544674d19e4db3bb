"""Plain JSON values with exact numbers: checking, reading, writing and comparing them."""

from __future__ import annotations

import re
import sys
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import partial
from os import PathLike
from typing import Any, NoReturn

import msgspec

from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote
from rightofway.values.times import Duration, parse_duration

TOO_LARGE = f"It is larger than {limits.REQUEST_BYTES} bytes. Send less."
_LARGEST_INTEGER = 10**limits.NUMBER_DIGITS
_SURROGATE = re.compile("[\ud800-\udfff]")
_URL_WITH_PASSWORD = re.compile(r"://[^/@]*:[^/@]+@")

# Given what a value of a secret type holds, returns what stands for it.
OnSecret = Callable[[Any], str] | None


def is_secret(value: object) -> bool:
    """Whether a value has a secret type, such as `SecretStr` or a URL with a password."""
    if hasattr(type(value), "get_secret_value"):
        return True
    return hasattr(type(value), "unicode_string") and bool(_URL_WITH_PASSWORD.search(str(value)))


def _encode_other(value: object) -> object:
    if isinstance(value, Duration | PathLike):
        return str(value)
    if callable(dump := getattr(value, "model_dump", None)):
        return dump()
    raise TypeError(type(value).__name__)


def decode_other(kind: type, value: object) -> object:
    """The `dec_hook` for structs that have a `Duration`."""
    return parse_duration(value)


encode = msgspec.json.Encoder(decimal_format="number", enc_hook=_encode_other).encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode


def to_json(value: object) -> str:
    return encode(value).decode()


def decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    """Reads back what `encode` wrote, as `shape`."""
    return msgspec.json.Decoder(shape, float_hook=Decimal, dec_hook=decode_other)


def parse_json(source: str | bytes) -> Any:
    """Parses a caller's JSON. It refuses a repeated key, which readers disagree about."""
    import json

    if len(source) > limits.REQUEST_BYTES:
        _too_large()
    try:
        text = source if isinstance(source, str) else source.decode("utf-8-sig")
        return json.loads(text, parse_float=Decimal, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise InvalidValueError(f"It is not JSON: {error.msg} at column {error.colno}.") from None
    except UnicodeDecodeError:
        raise InvalidValueError("It is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        _too_deep()
    except InvalidValueError:
        raise
    except (ValueError, ArithmeticError):
        _out_of_range()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InvalidValueError(f"The field {quote(key)} is given twice. Keep one.")
        found[key] = value
    return found


def _too_large() -> NoReturn:
    raise InvalidValueError(TOO_LARGE)


def _too_deep() -> NoReturn:
    raise InvalidValueError(f"It is nested more than {limits.NESTING} deep. Flatten it.") from None


def _out_of_range() -> NoReturn:
    raise InvalidValueError(
        f"A number must be finite, with at most {limits.NUMBER_DIGITS} digits and an exponent "
        f"within {limits.NUMBER_EXPONENT}. Send it as text."
    ) from None


def check_number(number: Decimal) -> Decimal:
    if (
        not number.is_finite()
        or abs(number.adjusted()) > limits.NUMBER_EXPONENT
        or len(number.as_tuple().digits) > limits.NUMBER_DIGITS
    ):
        _out_of_range()
    return number


def _check_text(text: str, argument: str | None = None) -> None:
    if "\0" in text:
        fault = "holds a NUL character. Remove it."
    elif not text.isascii() and _SURROGATE.search(text):
        fault = "is not valid Unicode. Repair it."
    else:
        return
    subject = quote(text) if argument is None else f"The argument {quote(argument)}"
    raise InvalidValueError(f"{subject} {fault}")


def to_json_value(value: object, *, on_secret: OnSecret = None) -> Any:
    """A copy of a Python value as JSON types within the limits, with floats made exact.

    `on_secret` is for a call's arguments, which may hold what is refused anywhere else: a value of
    a secret type, or a float that is not finite, which becomes text.
    """
    return _json_value(value, limits.NESTING, [limits.REQUEST_BYTES], on_secret)


def _json_value(value: Any, depth: int, budget: list[int], on_secret: OnSecret) -> Any:
    kind = type(value)
    # Counted as it goes, so that a list that holds itself many times over is refused early.
    budget[0] -= len(value) + 1 if kind is str else 1
    if budget[0] < 0:
        _too_large()
    if kind is str:
        if "\0" in value or not value.isascii():
            _check_text(value)
        return value
    if value is None or kind is bool:
        return value
    # A number's digits count too, which its list or mapping finds out with its next item.
    if kind is int:
        budget[0] -= value.bit_length() * 3 // 10
        return value if abs(value) < _LARGEST_INTEGER else _out_of_range()
    if kind is Decimal:
        budget[0] -= len(value.as_tuple().digits)
        return check_number(value)
    if depth < 0:
        _too_deep()
    if kind is dict:
        copy = {}
        for key, item in value.items():
            name = _json_value(key if type(key) is str else _key(key), 0, budget, None)
            if on_secret is not None and type(item) is str:
                # An argument may be a secret, so the message gives only its name.
                _check_text(item, argument=name)
            copy[name] = _json_value(item, depth - 1, budget, on_secret)
            if budget[0] < 0:
                _too_large()
        if len(copy) < len(value):
            raise InvalidValueError("Two keys of one mapping are the same as text. Rename one.")
        return copy
    if kind is list or kind is tuple:
        return [_json_value(item, depth - 1, budget, on_secret) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(
            (_json_value(item, depth - 1, budget, on_secret) for item in value), key=canonical
        )
    return _json_value(_simpler(value, on_secret), depth - 1, budget, on_secret)


def _key(key: object) -> str:
    simple = _simpler(key, None)
    return simple if isinstance(simple, str) else to_json(simple)


def _simpler(value: object, on_secret: OnSecret) -> object:
    if isinstance(value, float):
        number = Decimal(repr(float(value)))
        return number if on_secret is None or number.is_finite() else str(number)
    if isinstance(value, timedelta):
        # One that is no duration, such as a negative one, is spelt in ISO 8601 below.
        with suppress(InvalidValueError):
            return str(parse_duration(value))
    hook = partial(_simpler_other, on_secret)
    try:
        if isinstance(value, Mapping):
            return dict(value)
        convert = partial(msgspec.to_builtins, builtin_types=[Decimal], enc_hook=hook)
        # A set inside it must come out alike in every process, if it can be sorted at all.
        with suppress(TypeError):
            return convert(value, order="deterministic")
        return convert(value)
    except RecursionError:
        _too_deep()
    except InvalidValueError:
        raise
    # This runs the value's own code, which may raise anything.
    except Exception:
        raise InvalidValueError(
            f"A value of type {type(value).__name__} cannot be stored as JSON. "
            "Use text, numbers, lists, mappings or dataclasses."
        ) from None


def _simpler_other(on_secret: OnSecret, value: Any) -> object:
    if is_secret(value):
        if on_secret is None:
            raise InvalidValueError(
                f"A {type(value).__name__} is a secret, so only `params` may hold it. Remove it."
            )
        return on_secret(getattr(value, "get_secret_value", value.__str__)())
    if isinstance(value, deque):
        return list(value)
    with suppress(TypeError):
        return _encode_other(value)
    # Whatever Pydantic validated, it can write. Unless it is loaded, it has validated nothing.
    return sys.modules["pydantic"].TypeAdapter(type(value)).dump_python(value, mode="json")


def canonical(value: Any) -> str:
    """The same text for equal values: `400` is `400.00`, and key order does not count."""
    if isinstance(value, dict):
        pairs = (f"{to_json(key)}:{canonical(value[key])}" for key in sorted(value))
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    if is_number(value):
        text = f"{Decimal(value):f}" if value else "0"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return to_json(value)


def is_number(value: object) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool)


def sort_key(value: Any) -> tuple[int, Any]:
    """Orders any plain values: numbers, then text, then the rest."""
    if is_number(value):
        return 0, value
    return (1, value) if isinstance(value, str) else (2, canonical(value))


def same(left: Any, right: Any) -> bool:
    """Whether two plain values are equal as JSON values."""
    if left != right:
        return False
    if isinstance(left, dict | list):
        return canonical(left) == canonical(right)
    return (type(left) is bool) == (type(right) is bool)


def digest(value: Any) -> str:
    """The SHA-256 of a plain value's canonical spelling, in hex."""
    import hashlib

    return hashlib.sha256(canonical(value).encode()).hexdigest()
