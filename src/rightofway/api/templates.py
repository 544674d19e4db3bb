"""A guard's templates, such as `invoice:{invoice}`, which must spell one job in one way."""

from __future__ import annotations

import re
from collections.abc import Mapping, Set
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from string import Formatter
from typing import Any

from rightofway.values.errors import InvalidValueError
from rightofway.values.plain import canonical, plain
from rightofway.values.spelling import quote, suggest

_FORMATTER = Formatter()
# Nothing is told apart by these, so any value will do in them.
_PROSE = ("reason", "concern")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")


class Template:
    """Raises `TypeError` if it names something that is not among `arguments`."""

    def __init__(self, field: str, text: str, arguments: list[str]) -> None:
        self._field, self._text = field, text
        self._pieces = list(_FORMATTER.parse(text))
        for _, path, _, _ in self._pieces:
            root = (path or "").partition(".")[0].partition("[")[0]
            if path is not None and root not in arguments:
                raise TypeError(
                    f"`{field}` uses {quote(root)}, which is not an argument of the function. "
                    f"{suggest(root, arguments)}"
                )

    def fill(self, arguments: Mapping[str, Any]) -> str | None:
        """None if it is one argument and no more, and that is None. Raises `InvalidValueError`."""
        if self._field in _PROSE:
            return self._text.format_map(arguments)
        filled = ""
        for text, path, spec, conversion in self._pieces:
            filled += text
            if path is None:
                continue
            value = _FORMATTER.get_field(path, (), arguments)[0]
            if value is None and self._text == f"{{{path}}}":
                return None
            filled += self._spell(path, value, spec and spec.format_map(arguments), conversion)
        return filled

    def _spell(self, path: str, given: object, spec: str | None, conversion: str | None) -> str:
        if type(given) in (str, int) and not (spec or conversion):
            return str(given)
        if given is None or (isinstance(given, float | Decimal) and not Decimal(given).is_finite()):
            raise InvalidValueError(
                f"The argument `{path}` is {given}, and `{self._field}` needs it. Give it a value."
            )
        value = _one_form(given, has_format=bool(spec))
        text = format(_FORMATTER.convert_field(value, conversion), spec or "")
        if not isinstance(given, str) and _ADDRESS.search(text):
            raise InvalidValueError(
                f"As text, the argument `{path}` holds an address in memory, so a retry would have "
                f"another `{self._field}`. Name an id in the template, as in {{{path}.id}}."
            )
        return text


def _one_form(value: object, *, has_format: bool) -> object:
    """Equal values become one, as they may be after a trip through a queue or a data frame."""
    if isinstance(value, Enum):
        return _one_form(value.value, has_format=has_format)
    if isinstance(value, float | Decimal):
        number = plain(value)
        if number == int(number):
            return int(number)
        return value if has_format else canonical(number)
    if isinstance(value, datetime) and value.tzinfo is not None and not has_format:
        return value.astimezone(UTC)
    if isinstance(value, Set | Mapping | list | tuple):
        return canonical(plain(value))
    return value
