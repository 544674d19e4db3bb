"""What each strategy accepts, and how those that need no ladder combine two values."""

from __future__ import annotations

import re
from collections import Counter
from datetime import date
from decimal import Context, Decimal, Inexact
from itertools import pairwise
from typing import Any

from rightofway.policy.spec import OrderSpec, Strategy
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import canonical, is_number, same, sort_key, to_json_value
from rightofway.values.text import listing, quote
from rightofway.values.textmerge import merge_text
from rightofway.values.times import format_time, parse_time

# The strategies that compare writers, and not values.
CONTESTED = ("ladder", "owner", "ranked", "freshest", "review")
# The strategies that choose one of the two values.
BY_VALUE = ("max", "min", "order")

_TYPES: dict[str, tuple[type, str]] = {
    "union": (list, "a list"),
    "append": (list, "a list"),
    "intervals": (list, "a list of {start, end}"),
    "text": (str, "text"),
}
# Wide enough for the sum of any numbers that a request may hold.
_SUM_DIGITS = 2 * (limits.NUMBER_EXPONENT + limits.NUMBER_DIGITS)


class MergeOverlap(Exception):  # noqa: N818 - an answer, not a fault
    """Two changes cannot both be kept. Its argument is the rule."""


def name_of(strategy: Strategy) -> str:
    return "order" if isinstance(strategy, OrderSpec) else strategy


def tidy(strategy: Strategy, value: Any) -> Any:
    """The value as it is stored. Raises `InvalidValueError` if the strategy cannot merge it."""
    name = name_of(strategy)
    if value is None:
        return None
    if name in _TYPES and not isinstance(value, _TYPES[name][0]):
        raise InvalidValueError(f"It must be {_TYPES[name][1]}, not {_shown(value)}.")
    if name == "sum" and not is_number(value):
        raise InvalidValueError(f"It must be a number, not {_shown(value)}.")
    if name in BY_VALUE:
        _score(strategy, value)
    if name == "union":
        return sorted(_by_spelling(value).values(), key=sort_key)
    if name == "intervals":
        return _in_order([_interval(item) for item in value])
    return value


def _shown(value: Any) -> str:
    return quote(value if isinstance(value, str) else canonical(value))


def _by_spelling(items: list[Any] | None) -> dict[str, Any]:
    return {canonical(item): item for item in items or ()}


def _point(value: Any) -> tuple[str, Any]:
    """A value's scale and its place on it. Other text is refused: "10" sorts before "9"."""
    if is_number(value):
        return "number", value
    if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d.", value):
        return "time", parse_time(value)
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        try:
            return "date", date.fromisoformat(value)
        except ValueError:
            pass
    raise InvalidValueError(
        f"It needs a number, a date or a time such as 2030-01-01T08:00:00Z, not {_shown(value)}."
    )


def _check_one_scale(values: list[Any]) -> None:
    if len(scales := sorted({_point(value)[0] for value in values})) > 1:
        raise InvalidValueError(f"A {scales[0]} and a {scales[1]} cannot be compared. Use one.")


def _score(strategy: Strategy, value: Any) -> Any:
    if not isinstance(strategy, OrderSpec):
        # The spelling separates two ways to write one instant, in any arrival order.
        return _point(value)[1], canonical(value)
    for place, listed in enumerate(strategy.order):
        if same(listed, value):
            return place
    choices = listing(map(_shown, strategy.order), "or")
    raise InvalidValueError(f"It must be {choices}, not {_shown(value)}.")


def outranks(strategy: Strategy, value: Any, other: Any) -> bool:
    """Whether a value wins under `max`, `min` or `order`. Any value outranks none."""
    if value is None or other is None:
        return value is not None
    if not isinstance(strategy, OrderSpec):
        _check_one_scale([value, other])
    mine, theirs = _score(strategy, value), _score(strategy, other)
    return bool(mine > theirs if strategy == "max" else mine < theirs)


def _interval(item: Any) -> dict[str, Any]:
    if not isinstance(item, dict) or not {"start", "end"} <= item.keys():
        raise InvalidValueError(f"Each item needs `start` and `end`, unlike {_shown(item)}.")
    _check_one_scale([item["start"], item["end"]])
    (scale, start), (_, end) = _point(item["start"]), _point(item["end"])
    if end <= start:
        raise InvalidValueError(f"The `end` {_shown(item['end'])} must come after its `start`.")
    if scale == "time":
        return {**item, "start": format_time(start), "end": format_time(end)}
    return item


def _in_order(intervals: list[Any]) -> list[Any]:
    _check_one_scale([item["start"] for item in intervals])
    return sorted(intervals, key=lambda item: _point(item["start"]))


def check_apart(intervals: list[Any] | None) -> None:
    """Checks that intervals do not overlap. One may start where the last ends."""
    for first, second in pairwise(intervals or ()):
        if _point(second["start"]) < _point(first["end"]):
            raise MergeOverlap("overlap")


def without(items: list[Any] | None, others: list[Any] | None) -> list[Any]:
    """`items` less `others`. An item that is there twice must be taken away twice."""
    left, kept = Counter(map(canonical, others or ())), []
    for item in items or ():
        left[spelling := canonical(item)] -= 1
        if left[spelling] < 0:
            kept.append(item)
    return kept


def combine(strategy: Strategy, base: Any, current: Any, sent: Any) -> Any:
    """`current` with the change from `base` to `sent`. Raises `MergeOverlap`."""
    if current is None and sent is None:
        return None
    if strategy == "sum":
        return _sum(base or 0, current or 0, sent or 0)
    if strategy == "text":
        if same(base, current):
            return sent
        text = None if None in (current, sent) else merge_text(base or "", current, sent)
        if text is None:
            raise MergeOverlap("text_overlap")
        return text
    added = without(sent, base)
    if strategy == "append":
        return [*(current or ()), *added]
    merged = tidy(strategy, without(current, without(base, sent)) + added)
    if strategy == "intervals":
        check_apart(merged)
    return merged


def _sum(base: int | Decimal, current: int | Decimal, sent: int | Decimal) -> Any:
    if isinstance(base, int) and isinstance(current, int) and isinstance(sent, int):
        return to_json_value(current + sent - base)
    # Every setting is given, since those left out would come from `decimal.DefaultContext`.
    exact = Context(prec=_SUM_DIGITS, Emin=-_SUM_DIGITS, Emax=_SUM_DIGITS, clamp=0, traps=[Inexact])
    return to_json_value(exact.add(current, exact.subtract(sent, base)))
