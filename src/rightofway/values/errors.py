"""The errors that rightofway raises. A refusal by the policy is a decision, not one of these."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class RightOfWayError(Exception):
    """The base of every error that rightofway raises on purpose."""


class InvalidValueError(RightOfWayError, ValueError):
    """A value is malformed or past a limit. The message says how to write it."""


class StoreError(RightOfWayError):
    """The store cannot be reached, read or written, so nothing was granted."""


class MissingStoreError(StoreError):
    """The place can be reached, and holds no store."""


class TokenError(StoreError):
    """A server refuses the token: it is missing, unknown, expired or revoked."""


class Problem(NamedTuple):
    """One fault in a file, and where it is."""

    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"


class FileError(RightOfWayError):
    """A file cannot be used. `problems` lists each fault."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class PolicyError(FileError):
    """The policy is missing or broken, or cannot replace the one in the store."""


class PolicyWarning(UserWarning):
    """The policy file is older than the one in the store, which decides instead."""


def how_to_install(extra: str) -> str:
    """The command that installs an extra from a clone.

    It never installs by name: the package is on no registry, where that name could be anyone's.
    """
    from importlib.metadata import requires

    marked = (each.partition(";") for each in requires("rightofway") or ())
    needed = (f'"{name.strip()}"' for name, _, marker in marked if f"'{extra}'" in marker)
    return (
        f'In a clone of rightofway, run `pip install ".[{extra}]"`. '
        f"With no clone, run `pip install {' '.join(needed)}`."
    )


@contextmanager
def needing(extra: str, what: str, error: type[Exception] = RightOfWayError) -> Iterator[None]:
    """Wraps the imports that `what` needs, so that a missing extra gets a clear error."""
    try:
        yield
    except ImportError as missing:
        cause = str(missing).partition("\n")[0]
        raise error(
            f"{what} needs the `{extra}` extra ({cause}). {how_to_install(extra)}"
        ) from None
