"""Telling someone to install an extra."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rightofway.values.errors import RightOfWayError


def how_to_install(extra: str) -> str:
    """Never by the package's name: it is on no registry, where that name could be anyone's."""
    from importlib.metadata import requires

    marked = (each.partition(";") for each in requires("rightofway") or ())
    needed = (f'"{name.strip()}"' for name, _, marker in marked if f"'{extra}'" in marker)
    return (
        f'In a clone of rightofway, run `pip install ".[{extra}]"`. '
        f"With no clone, run `pip install {' '.join(needed)}`."
    )


@contextmanager
def needing(extra: str, what: str, error: type[Exception] = RightOfWayError) -> Iterator[None]:
    """Goes round the imports that `what` cannot do without."""
    try:
        yield
    except ImportError as missing:
        cause = str(missing).partition("\n")[0]
        raise error(
            f"{what} needs the `{extra}` extra ({cause}). {how_to_install(extra)}"
        ) from None
