"""Reads the resource names and globs in a policy as the store spells a request's names."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from rightofway.values import names


class Spellings(NamedTuple):
    """Tests of a kind's name. Each is None if it holds for no kind, so that nobody need ask."""

    ignores_case: Callable[[str], bool] | None = None
    has_paths: Callable[[str], bool] | None = None


EXACT = Spellings()


def fold_case(name: str) -> str:
    """The form in which a kind with `ignore_case` keeps its names."""
    return unicodedata.normalize("NFC", name.casefold())


def path(text: str) -> str:
    """A path as it is stored, so that `./src/a.py` and `/src/a.py` name `src/a.py`."""
    text = text.removeprefix("./") or text
    # `/*` and `*/../*` look for a spelling. Tidied, they would match every path.
    parts = text.replace("\\", "/").split("/")
    is_about_spelling = ".." in parts or all(part == "." or not part.strip("*?") for part in parts)
    return text if is_about_spelling else names.normalise_path(unicodedata.normalize("NFC", text))


def path_glob(text: str) -> str:
    """A glob of paths as they are stored. A folder, such as `docs/`, covers what is below it."""
    glob = path(text)
    return f"{glob}*" if glob.endswith("/") and glob.strip("*?/") else glob


def after_kind(respell: Callable[[str], str]) -> Callable[[str], str]:
    """Applies `respell` to the name in `kind:name`."""

    def respell_name(resource: str) -> str:
        kind, colon, name = resource.partition(":")
        return f"{kind}:{respell(name)}" if colon else respell(resource)

    return respell_name


def matches(text: str, glob: str, *, has_kind: bool = False) -> bool:
    """Whether the glob matches. As in a claim, `**/` may stand for no folder."""
    if names.matches(text, glob):
        return True
    # `**/` becomes a `*` that ends at a mark.
    return "**/" in glob and names.matches(
        _mark_folders(text, has_kind), _mark_folders(glob, has_kind).replace("\0**/", "*")
    )


def _mark_folders(name: str, has_kind: bool) -> str:
    """Puts a NUL wherever the name of a folder or file may begin."""
    marked = "\0" + name.replace("/", "/\0")
    return marked.replace(":", ":\0", 1) if has_kind else marked
