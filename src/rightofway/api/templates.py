"""A guard's templates, such as `invoice:{invoice}`, which must spell one job in one way."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from string import Formatter
from typing import Any

from rightofway.values.errors import InvalidValueError
from rightofway.values.plain import canonical, plain
from rightofway.values.spelling import quote, suggest

_FORMATTER = Formatter()
# Nothing is told apart by these, so any value will do in them.
_PROSE = ("reason", "concern")
_SPELLERS = ("__format__", "__str__", "__repr__")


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
            value = arguments[path] if path in arguments else _look_up(path, arguments)
            if value is None and self._text == f"{{{path}}}":
                return None
            if not isinstance(value, str | int):
                value = self._check(path, value, is_formatted=bool(spec or conversion))
            if conversion:
                value = _FORMATTER.convert_field(value, conversion)
            filled += format(value, spec.format_map(arguments) if spec else "")
        return filled

    def _check(self, path: str, value: object, *, is_formatted: bool) -> object:
        if value is None or (isinstance(value, float | Decimal) and not Decimal(value).is_finite()):
            raise InvalidValueError(
                f"The argument `{path}` is {value}, and `{self._field}` needs it. Give it a value."
            )
        if isinstance(value, float | Decimal) and not is_formatted and self._field != "amount":
            # 4471.0, from a data frame, is the same invoice as 4471.
            return canonical(plain(value))
        if all(getattr(type(value), name) is getattr(object, name) for name in _SPELLERS):
            raise InvalidValueError(
                f"As text, the argument `{path}` is its address in memory, so a retry would have "
                f"another `{self._field}`. Name its id in the template, as in {{{path}.id}}."
            )
        return value


def _look_up(path: str, arguments: Mapping[str, Any]) -> Any:
    return _FORMATTER.get_field(path, (), arguments)[0]
