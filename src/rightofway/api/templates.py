"""Templates, such as `invoice:{invoice}`, which spell one job in one way at every door."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Mapping, Set
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from string import Formatter
from typing import Any

from rightofway.values import secrets
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import canonical, is_secret, to_json, to_json_value
from rightofway.values.text import quote, suggest

_FORMATTER = Formatter()
# Nothing is told apart by these, so any value will do in them.
_PROSE = ("reason", "concern")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")
# How Pydantic prints a secret inside another object.
_MASKED = "'**********'"
_LABEL = re.compile(r"\b(\w+)['\"]?[=:]")
_PATH = re.compile(r"[^.\[\]]+(\.[^.\[\]]+|\[[^\]]+\])*")
_DOUBLED = re.compile(r"(?<!\{)\{\{ *(([^\W\d]\w*)[\w.]*)[^{}]*\}\}")
_STEP = re.compile(r"\[([^\]]+)\]|([^.\[\]]+)")


class MissingArgumentError(InvalidValueError):
    """The template of `field` leads nowhere. The last of `steps` is the one that is missing."""

    field: str
    steps: list[str | int]


class Template:
    """`{argument}`, `{argument.field}` and `{argument[0]}`, with Python's formats.

    Raises `InvalidValueError` if `text` is not a template, and `TypeError` if it names something
    that is not among `arguments`.
    """

    def __init__(self, field: str, text: str, arguments: Collection[str] | None = None) -> None:
        self._field, self._text = field, text
        try:
            self._pieces = list(_FORMATTER.parse(text))
        except ValueError:
            raise _not_a_template(text) from None
        if field not in _PROSE:
            _refuse_doubled_braces(field, text, arguments)
            if "${" in text:
                warn_once(f"In `{field}`, the `$` of {quote(text)} is plain text, and is kept.")
        self._steps: dict[str, list[str | int]] = {}
        for _, path, _, conversion in self._pieces:
            if path is None:
                continue
            root = re.split(r"[.\[]", path)[0]
            if arguments is not None and root not in arguments:
                raise TypeError(
                    f"`{field}` uses {quote(root)}, which is not an argument of the function. "
                    f"{suggest(root, arguments)}"
                )
            if not _PATH.fullmatch(path) or conversion not in (None, "r", "s", "a"):
                raise _not_a_template(text)
            self._steps[path] = [
                int(item) if item.isdecimal() else item or name
                for item, name in _STEP.findall(path)
            ]
        # The arguments that it uses, and every name on the way into them.
        self.roots = [str(steps[0]) for steps in self._steps.values()]
        self.names = frozenset(str(step) for steps in self._steps.values() for step in steps)
        for path, steps in self._steps.items():
            if field not in _PROSE and secrets.is_secret_name(" ".join(map(str, steps))):
                # Hiding it would change the name, and what was paid under it could be paid again.
                warn_once(
                    f"`{field}` is stored and shown, and its template puts the secret `{path}` in "
                    "it. Name an id in the template instead."
                )

    def fill(
        self, arguments: Mapping[str, Any], *, strict: bool = False, hide: Collection[str] = ()
    ) -> str | None:
        """The filled text, or None for a lone argument that is None. Raises `InvalidValueError`.

        `strict` is for arguments that a model chose: each must be one value, and not blank or
        padded. Prose prints no secret, nor a value with a name in `hide`.
        """
        filled = ""
        for text, path, spec, conversion in self._pieces:
            filled += text
            if path is None:
                continue
            value = self._find(path, arguments)
            spec = spec and spec.format_map(arguments)
            if self._field in _PROSE:
                filled += self._describe(path, value, spec, conversion, hide)
            elif value is None and self._text == f"{{{path}}}" and not strict:
                return None
            else:
                if strict:
                    _check_given(path, value)
                filled += self._spell(path, value, spec, conversion)
        return filled

    def _find(self, path: str, arguments: Mapping[str, Any]) -> Any:
        value: Any = arguments
        for depth, step in enumerate(self._steps[path], 1):
            try:
                if isinstance(value, Mapping) and step in value:
                    value = value[step]
                elif type(value) is dict or value is arguments:
                    raise KeyError(step)
                elif isinstance(step, int) or f"[{step}]" in path:
                    value = value[step]
                else:
                    value = getattr(value, step)
            except (LookupError, AttributeError, TypeError):
                if value is None:
                    raise _not_given(path) from None
                missing = MissingArgumentError(str(_not_given(path)))
                missing.field, missing.steps = self._field, self._steps[path][:depth]
                raise missing from None
            if is_secret(value):
                break
        return value

    def _spell(self, path: str, given: object, spec: str | None, conversion: str | None) -> str:
        if type(given) in (str, int) and not (spec or conversion):
            return str(given)
        if given is None or (isinstance(given, float | Decimal) and not Decimal(given).is_finite()):
            raise InvalidValueError(
                f"The argument `{path}` is {given}, and `{self._field}` needs it. Give it a value."
            )
        text = self._format(path, _one_form(given, has_format=bool(spec)), spec, conversion)
        if is_secret(given) or (not isinstance(given, str) and _MASKED in text):
            raise InvalidValueError(
                f"The argument `{path}` is or holds a secret, and `{self._field}` is stored and "
                "shown. Name an id in the template instead."
            )
        if not isinstance(given, str) and _ADDRESS.search(text):
            raise InvalidValueError(
                f"As text, the argument `{path}` holds an address in memory, so a retry would have "
                f"another `{self._field}`. Name an id in the template, as in {{{path}.id}}."
            )
        return text

    def _describe(
        self, path: str, value: Any, spec: str | None, conversion: str | None, hide: Collection[str]
    ) -> str:
        steps = self._steps[path]
        if any(step in hide or secrets.is_secret_name(str(step)) for step in steps):
            return secrets.HIDDEN
        try:
            concealed = _conceal_at(steps, value, hide)
        except InvalidValueError:
            # What cannot be looked into may hold anything, and an object may print its fields.
            if isinstance(value, Mapping | list | tuple | Set):
                return secrets.HIDDEN
            text = self._format(path, value, spec, conversion)
            labels = _LABEL.findall(text)
            names_secret = any(each in hide or secrets.is_secret_name(each) for each in labels)
            return secrets.HIDDEN if names_secret else text
        if not secrets.holds_hidden(concealed):
            return self._format(path, value, spec, conversion)
        blanked = secrets.blank(concealed)
        return blanked if isinstance(blanked, str) else to_json(blanked)

    def _format(self, path: str, value: Any, spec: str | None, conversion: str | None) -> str:
        try:
            return format(_FORMATTER.convert_field(value, conversion), spec or "")
        except (TypeError, ValueError):
            raise InvalidValueError(
                f"The argument `{path}` does not fit its format in `{self._field}`, {quote(spec)}."
            ) from None


@lru_cache(maxsize=1024)
def warn_once(message: str) -> None:
    logging.getLogger("rightofway").warning("%s", message)


def _conceal_at(steps: list[str | int], value: Any, hide: Collection[str]) -> Any:
    """Conceals a value under the names that lead to it, since `card.number` needs both."""
    names = [step for step in steps if isinstance(step, str)]
    for name in reversed(names):
        value = {name: value}
    concealed = secrets.conceal(value, hide=hide)
    for name in names:
        concealed = concealed if secrets.is_hidden(concealed) else concealed[name]
    return concealed


def check_constant(field: str, text: str, arguments: Collection[str]) -> None:
    """Looks for lost braces in text that has no `{`, and so is the same on every call."""
    if field in ("key", "resource", "payee"):
        if "}" in text:
            raise _not_a_template(text)
        if (name := re.split("[:-]", text)[-1]) in arguments:
            warn_once(f"`{field}` is {quote(text)} on every call. Did you mean {{{name}}} in it?")


def _refuse_doubled_braces(field: str, text: str, arguments: Collection[str] | None) -> None:
    """`{{payee}}`, as Jinja has it, would be the same text on every call, and pass every rule."""
    for path, root in _DOUBLED.findall(text):
        if arguments is None or root in arguments:
            raise InvalidValueError(
                f"In `{field}`, doubled braces are plain text, and would not be filled in. Write "
                f"{{{path}}}."
            )


def _not_a_template(text: str) -> InvalidValueError:
    return InvalidValueError(
        f"{quote(text)} is not a template. Write {{argument}} or {{argument.field}}, "
        "and {{ for a brace."
    )


def _not_given(path: str) -> InvalidValueError:
    return InvalidValueError(f"The argument `{path}` must be given, as text or a number.")


def _check_given(path: str, value: object) -> None:
    is_other = value is None or isinstance(value, bool | Mapping | Set | list | tuple)
    if is_other or (isinstance(value, str) and not value.strip()):
        raise _not_given(path)
    if isinstance(value, str) and value != value.strip():
        raise InvalidValueError(f"The argument `{path}` has a space at one end. Remove it.")


def _one_form(value: object, *, has_format: bool) -> object:
    """Gives equal values one form, since a queue or a data frame may change their types."""
    if isinstance(value, Enum):
        return _one_form(value.value, has_format=has_format)
    if isinstance(value, float | Decimal):
        number = to_json_value(value)
        if number == int(number):
            return int(number)
        return value if has_format else canonical(number)
    if isinstance(value, datetime) and value.tzinfo is not None and not has_format:
        return value.astimezone(UTC)
    if isinstance(value, Set | Mapping | list | tuple):
        return canonical(to_json_value(value))
    return value
