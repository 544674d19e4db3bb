"""Names of callers, keys and resources, and the globs that match them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache

from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote


def check_label(field: str, text: str, most: int = limits.KEY_CHARS) -> None:
    """Refuses text that would look the same as other text, yet count as something else."""
    if not text:
        raise InvalidValueError(f"`{field}` is empty. Give it a value.")
    if len(text) > most:
        raise InvalidValueError(f"`{field}` is longer than {most} characters. Shorten it.")
    if text != text.strip() or not (text.isprintable() or _only_joiners_and_spaces(text)):
        raise InvalidValueError(
            f"`{field}` ({quote(text)}) has a control character, or a space at one end. Remove it."
        )


def _only_joiners_and_spaces(text: str) -> bool:
    # Persian words and emoji hold joiners, and macOS puts a narrow space in file names.
    return all(
        char.isprintable() or char in "\u200c\u200d" or unicodedata.category(char) in ("Zs", "Cn")
        for char in text
    )


def check_name(field: str, text: str) -> None:
    """Checks the name of an agent, person, action, account or the like."""
    check_label(field, text, limits.NAME_CHARS)
    if ":" in text:
        raise InvalidValueError(f"`{field}` ({quote(text)}) holds a colon, which names may not.")


def check_text(field: str, text: str | None) -> None:
    if text is not None and len(text) > limits.TEXT_CHARS:
        raise InvalidValueError(
            f"`{field}` is longer than {limits.TEXT_CHARS} characters. Shorten it."
        )


def check_resource(field: str, resource: str) -> None:
    kind, _, name = resource.partition(":")
    if not kind or not name:
        is_path = ":" not in resource and ("/" in resource or "." in resource)
        example = quote(f"file:{resource}") if is_path else "invoice:4471"
        raise InvalidValueError(
            f"`{field}` ({quote(resource)}) is not a resource. Write kind:name, as in {example}."
        )
    check_label(field, kind, limits.NAME_CHARS)
    check_label(field, name, limits.RESOURCE_CHARS)


def fold_payee(text: str) -> str:
    """The form in which payees compare: without case, and in one Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold()


def is_loopback(host: str) -> bool:
    """Whether what is sent to this host stays on the machine."""
    return re.fullmatch(r"localhost|::1|127(\.[0-9]{1,3}){3}", host) is not None


def normalise_path(path: str) -> str:
    """One spelling for a path: no `.`, `..` or repeated slashes. A closing slash is kept."""
    slashed = path.replace("\\", "/")
    parts: list[str] = []
    for part in slashed.split("/"):
        if part == "..":
            if not parts or parts[-1] == "**":
                raise InvalidValueError(
                    f"The `..` in {quote(path)} leaves its root. Name the path from the root."
                )
            parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    if not parts:
        return "**"
    return "/".join(parts) + ("/" if slashed.endswith("/") else "")


def is_glob(name: str) -> bool:
    return "*" in name or "?" in name


@lru_cache(maxsize=4096)
def _pattern(glob: str) -> re.Pattern[str]:
    return re.compile(translate(glob.replace("[", "[[]")))


def matches(text: str, glob: str) -> bool:
    """Whether `glob` matches all of `text`. `*` and `?` are wildcards; brackets are literal."""
    return _pattern(glob).match(text) is not None if is_glob(glob) else text == glob


def first_match(text: str, globs: Iterable[str]) -> str | None:
    return next((glob for glob in globs if matches(text, glob)), None)
