"""What the losers said would be lost, for a retrospective."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import msgspec

from rightofway.audit.search import Shown
from rightofway.protocol.decisions import Part, Writeup


class Concern(Part, kw_only=True):
    seq: int
    at: str
    id: str | None
    loser: str | None
    # A resource, or `topic:` and a topic.
    resource: str | None
    status: str
    writeup: Writeup


def concerns(entries: Iterable[Shown]) -> Iterator[Concern]:
    """Each write-up that has a concern, once, however often its request was sent again."""
    seen: set[int] = set()
    for shown in entries:
        written = shown.get("decision", {}).get("writeup")
        if not written or not written.get("concern") or "erased" in shown:
            continue
        writeup = msgspec.convert(written, Writeup)
        if (mark := hash((shown.get("id"), str(writeup)))) not in seen:
            seen.add(mark)
            yield Concern(
                seq=shown["seq"],
                at=shown["effective"],
                id=shown.get("id"),
                loser=shown.get("agent") or shown.get("person"),
                resource=shown.get("resource"),
                status=shown["outcome"],
                writeup=writeup,
            )
