"""Printing write-ups: four lines for each request that lost."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rightofway.cli import options, output

if TYPE_CHECKING:
    from rightofway.audit.concerns import Concern


def show(concern: Concern) -> None:
    output.say(f"{concern.id or concern.loser}  {concern.status}  {concern.at}", bold=True)
    for line in str(concern.writeup).splitlines():
        output.say(f"  {line}")


@contextmanager
def showing_losers(request_id: str, *, as_json: bool) -> Iterator[None]:
    """Once the block has printed a request's decision, prints the write-up of each that it beat."""
    from rightofway.audit import concerns, search

    engine = options.open_store().engine
    start = search.length(engine.store)
    try:
        yield
    finally:
        entries = [] if as_json else list(search.search(engine, search.Query(after=start)))
        own = {each["seq"] for each in entries if each.get("id") == request_id}
        caused = (e for e in entries if e.get("cause") in own and e.get("id") != request_id)
        for concern in concerns.concerns(caused):
            output.say()
            show(concern)
