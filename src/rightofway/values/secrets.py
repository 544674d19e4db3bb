"""Finds the secrets among a call's arguments, and puts markers in their place.

`conceal` runs wherever the arguments first are, and leaves a plain digest. That would give a PIN
away, so the engine has `seal` key it before anything is stored.
"""

from __future__ import annotations

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from rightofway.values.json_values import canonical, digest, to_json_value

# Its key or index in the JSON form, its names, and what it was made from, if that is known.
Part = tuple[Any, tuple[str, ...], Any]


def named_parts(copy: dict[str, Any] | list[Any], source: Any) -> list[Part]:
    """The parts of `copy`, which `to_json_value` made from `source`, each with its names.

    An object's field can have several names, of which JSON keeps one or none.
    """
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
    """A name and a value in a list that stands for a mapping, as headers often do."""

    name: str
    value: Any


def _is_pair(item: Any) -> bool:
    return type(item) in (list, tuple) and len(item) == 2 and isinstance(item[0], str | bytes)


def _as_text(name: str | bytes) -> str:
    return name.decode("latin-1") if isinstance(name, bytes) else name


def _fields(source: Any) -> dict[str, tuple[tuple[str, ...], Any]]:
    """An object's fields, under each key that a field may have in JSON."""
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
    elif hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        spellings = [(field.name,) for field in dataclasses.fields(kind)]
    else:
        spellings = [(each.name,) for each in getattr(kind, "__attrs_attrs__", ())]
    fields: dict[str, tuple[tuple[str, ...], Any]] = {}
    for each in spellings:
        names = tuple(name for name in each if isinstance(name, str))
        fields |= dict.fromkeys(names, (names, getattr(source, names[0], None)))
    return fields


# Alone, it says nothing of the value.
HIDDEN = "(hidden)"

_MARKER = re.compile(r"\(hidden( sha256:[0-9a-f]{64}| [0-9a-f]{32})?\)")
_UNKEYED = "(hidden sha256:"
# Tells a value of a secret type, on its way to JSON, from a marker that a caller sent.
_TYPED = re.compile(r"\(secret ([0-9a-f]{64})\)")

# These say who calls and not what is asked for, and a job outlives their rotation.
_CREDENTIALS = frozenset({"apikey", "accesstoken", "clientsecret", "authorization"})
_SECRETS = (
    _CREDENTIALS
    | {"secret", "password", "passwd", "passphrase", "pin", "cvv", "cvc", "cardnumber"}
    | {"secretkey", "privatekey", "accesskey", "apikeys", "secrets", "passwords"}
    | {"apitoken", "authtoken", "bearertoken", "refreshtoken", "sessiontoken"}
)
_URL_WITH_PASSWORD = re.compile(r"[a-z][a-z0-9+.:-]{0,31}://[^\s/?#:]*+:[^\s/?#@]++@\S*+", re.I)
# No other word ends in these, so they need no separator before them: PGPASSWORD.
_UNMISTAKABLE = ("apikey", "accesstoken", "clientsecret", "secret", "password", "cvv", "cardnumber")
_WORDS = re.compile(r"[^\W\d_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_ENDING_CHARS = 64


@lru_cache(maxsize=4096)
def _endings(name: str) -> frozenset[str]:
    """A name's last word, and its last two words as one, in lower case."""
    found = set()
    name = unicodedata.normalize("NFKC", name)
    for spelling in (name, _CAMEL_HUMP.sub(" ", name)):
        words = _WORDS.findall(spelling.casefold())
        found |= {"".join(words[-1:]), "".join(words[-2:])}
        found |= {each for each in _UNMISTAKABLE if words and words[-1].endswith(each)}
    return frozenset(found)


def is_secret_name(name: str) -> bool:
    return not _SECRETS.isdisjoint(_endings(name[-_ENDING_CHARS:]))


def _is_secret_part(outer: str, name: str, value: Any) -> bool:
    """Whether a value is a secret though its own name is not, as the `number` of a `card` is."""
    if type(value) is str and "@" in value and _URL_WITH_PASSWORD.fullmatch(value.strip()):
        return True
    return bool(outer) and name.isalpha() and is_secret_name(f"{outer} {name}")


def is_credential_name(name: str) -> bool:
    """Whether a name says who calls. `new_api_key` does not: it is what the call sets."""
    is_set = _CAMEL_HUMP.sub(" ", name[:8]).casefold().startswith(("new ", "new_", "new-"))
    return not (is_set or _CREDENTIALS.isdisjoint(_endings(name[-_ENDING_CHARS:])))


def is_hidden(value: object) -> bool:
    return type(value) is str and value[:7] == "(hidden" and _MARKER.fullmatch(value) is not None


def holds_hidden(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(holds_hidden, value.values()))
    return any(map(holds_hidden, value)) if isinstance(value, list) else is_hidden(value)


def conceal(arguments: object, *, hide: Collection[str] = (), used: Collection[str] = ()) -> Any:
    """A plain copy with a marker for each secret. Concealing it again changes nothing.

    `hide` has further names to treat as secrets, at any depth. `used` holds the names that
    templates use: a credential among them is part of the job. Raises `InvalidValueError`.
    """

    def walk(value: Any, source: Any, outer: str, hide: Collection[str]) -> Any:
        if type(value) is not dict and type(value) is not list:
            is_typed = type(value) is str and value[:7] == "(secret" and _TYPED.fullmatch(value)
            return _unkeyed(value) if is_typed else value
        for place, names, part in named_parts(value, source):
            value[place] = under(names, value[place], part, outer, hide)
        return value

    def under(
        names: Sequence[str], value: Any, source: Any, outer: str, hide: Collection[str]
    ) -> Any:
        if not any(map(is_secret_name, names)):
            name = names[0] if names else ""
            if _is_secret_part(outer, name, value):
                return _unkeyed(value)
            if hide and any(each in hide for each in names):
                # Its digest must not depend on what else is hidden.
                return _unkeyed(walk(value, source, name, ()))
            return walk(value, source, name or outer, hide)
        is_credential = all(map(is_credential_name, filter(is_secret_name, names)))
        if is_credential and value is not None and not any(name in used for name in names):
            return value if is_hidden(value) else HIDDEN
        return _unkeyed(value)

    copy = to_json_value(
        arguments, on_secret=lambda secret: f"(secret {digest(to_json_value(secret))})"
    )
    return walk(copy, arguments, "", hide)


def _unkeyed(value: Any) -> Any:
    if value is None or is_hidden(value):
        return value
    typed = _TYPED.fullmatch(value) if type(value) is str else None
    return f"{_UNKEYED}{typed[1] if typed else digest(value)})"


def conceal_request(sent: object) -> Any:
    """What a caller sent, as plain values, with its `params` concealed."""
    if isinstance(sent, Mapping) and sent.get("params") is not None:
        sent = {**sent, "params": conceal(sent["params"])}
    return to_json_value(sent)


def seal(concealed: Any, get_key: Callable[[], str], context: str) -> Any:
    """Keys the digest in each marker. Equal secrets get equal markers only in one `context`."""

    def keyed(marker: str) -> str:
        if not marker.startswith(_UNKEYED):
            return marker
        import hmac

        message = canonical([context, marker]).encode()
        return f"(hidden {hmac.digest(get_key().encode(), message, 'sha256').hex()[:32]})"

    return _replace_markers(concealed, keyed)


def blank(concealed: Any) -> Any:
    """Removes the markers' digests, for a value that is shown or made into a key elsewhere."""
    return _replace_markers(concealed, lambda marker: HIDDEN)


def _replace_markers(value: Any, replace: Callable[[str], str]) -> Any:
    if type(value) is dict:
        return {name: _replace_markers(item, replace) for name, item in value.items()}
    if type(value) is list:
        return [_replace_markers(item, replace) for item in value]
    return replace(value) if is_hidden(value) else value


def mask(stored: Any, outer: str = "", name: str = "") -> Any:
    """Hides the secrets in stored values that may still hold them, so that they can be shown."""
    if is_secret_name(name) or _is_secret_part(outer, name, stored):
        return stored if stored is None or is_hidden(stored) else HIDDEN
    if type(stored) is list:
        return [mask(item, name or outer) for item in stored]
    if type(stored) is dict:
        return {key: mask(item, name or outer, key) for key, item in stored.items()}
    return stored
