"""Telling someone to install an extra."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rightofway.values.errors import RightOfWayError


def how_to_install(extra: str) -> str:
    """Never by the package's name: it is on no registry, where that name could be anyone's."""
    return f'In a clone of rightofway, run: pip install ".[{extra}]"'


@contextmanager
def needing(
    extra: str, what: str, error: type[RightOfWayError] = RightOfWayError
) -> Iterator[None]:
    """Goes round the imports that `what` cannot do without."""
    try:
        yield
    except ImportError as missing:
        cause = str(missing).partition("\n")[0]
        raise error(
            f"{what} needs the `{extra}` extra ({cause}). {how_to_install(extra)}"
        ) from None
