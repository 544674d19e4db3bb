"""Reads a YAML file into typed values, and reports each fault with its line.

msgspec stops at the first fault and does not name the mapping key that it was under.
"""

from __future__ import annotations

from decimal import Decimal
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Union, get_args, get_origin

import msgspec

from rightofway.values import limits
from rightofway.values.amounts import parse_amount
from rightofway.values.errors import FileError, InvalidValueError, Problem
from rightofway.values.json_values import check_number, to_json_value
from rightofway.values.text import listing, printable, quote, suggest
from rightofway.values.times import Duration, parse_duration

if TYPE_CHECKING:
    from ruamel.yaml.events import Event, ScalarEvent

# The keys and list positions that lead to a value.
Place = tuple[str | int, ...]

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {
    "true": True,
    "True": True,
    "TRUE": True,
    "false": False,
    "False": False,
    "FALSE": False,
}
_NUMBER = r"[-+]?(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,9})?"


class Document:
    """A file's values, and the problems that readers of it have found."""

    def __init__(self, file: str, root: Any, lines: dict[Place, int] | None = None) -> None:
        self.file = file
        self.root = root
        self.lines = lines or {}
        self.problems: list[Problem] = []

    def line(self, place: Place) -> int | None:
        """The line of a value, or of the nearest one around it."""
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place)

    def problem(self, place: Place, message: str) -> Problem:
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
        prefix = f"{printable(path.lstrip('.'))}: " if place else ""
        return Problem(self.file, self.line(place), _without_urls(prefix + message))

    def complain(self, place: Place, message: str) -> None:
        """Records a problem. Raises `FileError` at the limit, since suggestions are slow."""
        if len(self.problems) == limits.PROBLEMS_LISTED:
            self.problems.append(self.problem(place, "There are more faults from here on."))
            self.raise_problems()
        self.problems.append(self.problem(place, message))

    def raise_problems(self, error: type[FileError] = FileError) -> None:
        if self.problems:
            raise error(sorted(self.problems, key=lambda problem: problem.line or 0))


def _without_urls(message: str) -> str:
    """Removes URLs from a message. A notice's URL is a secret, even when it is misplaced."""
    import re

    return re.sub(r"://[^\s']*[^\s':]", "://...", message)


def read_text(path: Path) -> str:
    """A YAML file's text. Raises `FileError`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limits.YAML_BYTES + 1)
    except UnicodeDecodeError:
        fault = "It is not UTF-8 text. Save it as UTF-8."
    except OSError as error:
        fault = f"It cannot be read: {error.strerror}. Check the path."
    else:
        if len(text) <= limits.YAML_BYTES:
            return text
        fault = f"It is larger than {limits.YAML_BYTES} characters. Make it smaller."
    raise FileError([Problem(str(path), None, fault)])


def parse_yaml(text: str, file: str) -> Document:
    """Reads YAML 1.2, with numbers as exact decimals and dates as text. Raises `FileError`."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    builder = _Builder(file)
    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            builder.take(event)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        fault = f"It is not valid YAML: {printable(error.problem)}"
        if error.context_mark is not None and error.context_mark.line + 1 != line:
            fault += f" ({error.context} that begins on line {error.context_mark.line + 1})"
        cure = _cure(error.problem, text.split("\n")[:line])
        raise FileError([Problem(file, line, f"{fault}. {cure}")]) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        fault = "It holds a control character. Remove it, and save the file as UTF-8."
        raise FileError([Problem(file, line, fault)]) from None
    except (AssertionError, ValueError, OverflowError):
        fault = "It has a %YAML line or an escape that YAML 1.2 does not allow. Remove it."
        raise FileError([Problem(file, builder.line, fault)]) from None
    return Document(file, builder.root, builder.lines)


def _cure(problem: str, lines: list[str]) -> str:
    """Suggests how to mend a syntax error in the last of `lines`, or a hidden one before it."""
    if "'\\t'" in problem:
        return "Indent with spaces, not tabs."
    if lines[-1].startswith("```"):
        return "Remove the ``` lines that came with it from Markdown."
    for number, line in enumerate(lines, 1):
        if "\xa0" in line.partition("#")[0]:
            return f"Line {number} has a no-break space. Type an ordinary space in its place."
    return "Check the indentation, brackets and quotes, and that the file is whole."


class _Open:
    """A list or mapping whose end has not been read yet."""

    def __init__(self, value: Any, place: Place, anchor: str | None, count: int) -> None:
        self.value = value
        self.place = place
        self.anchor = anchor
        self.count_before = count
        self.key: str | None = None


class _Builder:
    """Builds values from parser events, so that depth and aliases are bounded as they arrive."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.root: Any = None
        self.line = 1
        self.lines: dict[Place, int] = {}
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._count = 0

    def _fail(self, message: str) -> NoReturn:
        raise FileError([Problem(self.file, self.line, message)])

    def take(self, event: Event) -> None:
        self.line = event.start_mark.line + 1
        anchor = getattr(event, "anchor", None)
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            self._fail("A value that begins with `!` is a YAML tag. Put the value in quotes.")
        match type(event).__name__:
            case "ScalarEvent":
                self._scalar(event, anchor)  # type: ignore[arg-type]
            case "AliasEvent":
                if anchor not in self._anchors:
                    self._fail(
                        f"Nothing above is named {quote(anchor)}. "
                        "If this is a glob, put it in quotes."
                    )
                value, size = self._anchors[anchor]
                self._start(size)
                self._add(self._within_limits(value))
            case "MappingStartEvent" | "SequenceStartEvent" as name:
                if len(self._open) >= limits.NESTING:
                    self._fail(f"It is nested more than {limits.NESTING} deep. Flatten it.")
                count = self._count
                empty: Any = {} if name == "MappingStartEvent" else []
                self._open.append(_Open(empty, self._start(1), anchor, count))
            case "MappingEndEvent" | "SequenceEndEvent":
                self._close(self._open.pop())

    def _scalar(self, event: ScalarEvent, anchor: str | None) -> None:
        text = self._within_limits(event.value)
        parent = self._open[-1] if self._open else None
        if parent and isinstance(parent.value, dict) and parent.key is None:
            place = (*parent.place, text)
            if text in parent.value:
                first = self.lines[place]
                self._fail(f"{quote(text)} is given twice, first on line {first}. Keep one.")
            parent.key = text
            self.lines[place] = self.line
            return
        value = text if event.style or event.tag else self._resolve(text)
        if parent is None and value is None:
            return
        size = 1 + len(text) // 100
        self._start(size)
        if anchor:
            self._anchors[anchor] = (value, size)
        self._add(value)

    def _resolve(self, text: str) -> Any:
        import re

        if text in _NULLS:
            return None
        if not re.fullmatch(_NUMBER, text[:1000]):
            return _BOOLEANS.get(text, text)
        try:
            number = check_number(Decimal(text))
        except (InvalidValueError, ArithmeticError):
            self._fail(f"{quote(text)} is out of range as a number. If it is text, quote it.")
        return int(number) if text.lstrip("+-").replace("_", "").isdigit() else number

    def _within_limits(self, value: Any) -> Any:
        try:
            return to_json_value(value)
        except InvalidValueError as error:
            self._fail(str(error))

    def _start(self, size: int) -> Place:
        self._count += size
        if self._count > limits.YAML_VALUES:
            self._fail(
                f"It holds more than {limits.YAML_VALUES} values once its aliases are written "
                "out. Use fewer aliases."
            )
        place: Place = ()
        if self._open:
            parent = self._open[-1]
            if isinstance(parent.value, dict) and parent.key is None:
                self._fail("A key must be plain text. Put it in quotes.")
            place = (*parent.place, len(parent.value) if parent.key is None else parent.key)
        elif self.root is not None:
            self._fail("A second YAML document begins here. Remove the `---` above it.")
        self.lines.setdefault(place, self.line)
        return place

    def _close(self, closed: _Open) -> None:
        value = closed.value
        if isinstance(value, dict) and "<<" in value:
            merged = value.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    self._fail("`<<` takes an alias of a mapping, as in `<<: *defaults`.")
                value.update({key: item for key, item in other.items() if key not in value})
        if closed.anchor:
            self._anchors[closed.anchor] = (value, self._count - closed.count_before)
        self._add(value)

    def _add(self, value: Any) -> None:
        if not self._open:
            self.root = value
        elif (parent := self._open[-1]).key is None:
            parent.value.append(value)
        else:
            parent.value[parent.key] = value
            parent.key = None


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
    """Converts `value` to `shape`. A misfit is added to the document's problems.

    The result is unusable after a misfit.
    """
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
        for section, inner in fields.items():
            if key in getattr(inner, "__struct_fields__", ()):
                hint = f"It belongs under `{section}`."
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
