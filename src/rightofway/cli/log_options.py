"""What the commands that read the log share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from rightofway.cli import progress
from rightofway.values.errors import InvalidValueError

if TYPE_CHECKING:
    from collections.abc import Iterable

    from rightofway.audit.search import Track
    from rightofway.store.log import Entry

WHEN = "a date in UTC, a time, or how long ago (7d)."
_ENTRIES_A_TICK = 100


def moment(ctx: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    """The callback of an option that takes a time."""
    from rightofway.audit.search import parse_moment

    try:
        return None if text is None else parse_moment(text)
    except InvalidValueError as error:
        raise click.BadParameter(str(error)) from None


since = click.option("--since", metavar="WHEN", callback=moment, help=f"From {WHEN}")
until = click.option("--until", metavar="WHEN", callback=moment, help=f"Before {WHEN}")


@contextmanager
def tracking(label: str) -> Iterator[Track]:
    """Shows a bar for each pass over the log, and clears it even if the pass stops early."""
    with ExitStack() as bars:

        def track(entries: Iterable[Entry], total: int) -> Iterator[Entry]:
            bars.close()
            advance = bars.enter_context(progress.bar(label, total))
            for entry in entries:
                if entry.seq % _ENTRIES_A_TICK == 0:
                    advance(_ENTRIES_A_TICK)
                yield entry

        yield track


def version_words(version: int | None, approval: dict[str, object]) -> str:
    if not approval.get("approved_by"):
        return f"version {version}"
    return "version {}, approved by {approved_by} on {date}: {reason}".format(version, **approval)
