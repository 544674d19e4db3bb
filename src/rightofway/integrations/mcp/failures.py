"""Reads a wrapped tool's error for the words which mean that it did nothing."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any


def says_it_failed(error: str, fails_on: Collection[str], arguments: dict[str, Any]) -> bool:
    """An error may quote the call, and what the model wrote proves nothing."""
    if "*" in fails_on:
        return True
    error = error.casefold()
    if not (found := [each.casefold() for each in fails_on if each.casefold() in error]):
        return False
    names, values = _texts(arguments)
    # A quoted value may supply some of the words.
    for value in sorted(values, key=len, reverse=True):
        if value and value in error:
            error = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "\0", error)
    # A quotation may also be cut short, escaped or respaced.
    written = [_letters(each) for each in names | values]
    return any(
        words in error and not any(_letters(words) in each for each in written) for words in found
    )


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text) or text


def _texts(arguments: dict[str, Any]) -> tuple[set[str], set[str]]:
    """The names and the values in the arguments, at any depth and in lower case."""
    names, values = set[str](), set[str]()
    waiting: list[Any] = [arguments]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            names.update(name.casefold() for name in value)
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
        elif value is not None:
            values.add(str(value).strip().casefold())
    return names, values
