"""Wording shared by error messages."""

from __future__ import annotations

from collections.abc import Iterable

_LISTED = 12
_QUOTED_CHARS = 60


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    import difflib

    by_fold = {candidate.casefold(): candidate for candidate in known}
    folded = word[:200].casefold()
    swapped = [fold for fold in by_fold if sorted(fold) == sorted(folded)]
    matches = swapped or difflib.get_close_matches(folded, by_fold, n=1, cutoff=cutoff)
    return by_fold[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or else lists them."""
    choices = list(known)
    if match := closest(word, choices):
        return f"Did you mean {quote(match)}?"
    if not choices:
        return "None is defined."
    more = ", ..." if len(choices) > _LISTED else "."
    return f"Use one of: {', '.join(choices[:_LISTED])}{more}"


def quote(value: object) -> str:
    """A caller's value, short and with nothing in it that a terminal would act on."""
    text = repr(value) if isinstance(value, str) else printable(str(value))
    return clip(text, _QUOTED_CHARS)


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "..."


def printable(text: str) -> str:
    """`text` on one line, with control and direction characters spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def listing(words: Iterable[str], joiner: str = "and") -> str:
    """Joins items as `a`, `a and b` or `a, b and c`."""
    *rest, last = list(words) or [""]
    return f"{', '.join(rest)} {joiner} {last}" if rest else last


def counted(count: int, noun: str) -> str:
    """A number with its noun, as in `1 case` and `2 cases`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
