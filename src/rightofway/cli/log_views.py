"""Prints what the log holds: entries in each format, write-ups, and progress through it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any

from rightofway.cli import options, output, terminal

if TYPE_CHECKING:
    from rightofway.audit.concerns import Concern
    from rightofway.audit.search import Track
    from rightofway.store.log import Entry

# Entries come a page at a time. Under --follow the pages never end, so print each as it comes.
Pages = Iterable[list[dict[str, Any]]]

_TEXT = {
    "#": "seq",
    "When": "effective",
    "Event": "type",
    "Request": "id",
    "Resource": "resource",
    "Outcome": "outcome",
    "Rule": "rule",
    "Amount": "amount",
    "By": "by",
}
_CSV = (
    *("seq", "time", "effective", "type", "policy_version", "cause", "id", "agent", "person"),
    *("by", "action", "resource", "outcome", "rule", "account", "amount", "currency"),
    *("approvers", "reason", "message", "hash", "rivals", "payee", "reservation"),
)

_ENTRIES_A_TICK = 100


def as_text(pages: Pages) -> None:
    rows = ([[_field(entry, name) for name in _TEXT.values()] for entry in page] for page in pages)
    output.long_table(list(_TEXT), rows)


def as_json_lines(pages: Pages) -> None:
    for entry in chain.from_iterable(pages):
        output.json_line(entry)


def as_csv(pages: Pages) -> None:
    output.verbatim(",".join(_CSV))
    for entry in chain.from_iterable(pages):
        output.verbatim(",".join(output.csv_cell(_field(entry, name)) for name in _CSV))


def _field(entry: dict[str, Any], name: str) -> object:
    from rightofway.audit.search import resources_of

    if name == "resource":
        return " ".join(resources_of(entry))
    if name == "rivals":
        met = (rival.get("id") for rival in entry.get("decision", {}).get("rivals", ()))
        return " ".join(filter(None, dict.fromkeys([*met, *entry.get("against", ())])))
    if name == "approvers":
        return " ".join(entry.get(name, ()))
    if name == "outcome" and "erased" in entry:
        return "(erased)"
    if name == "outcome" and entry["type"] == "clock":
        return " ".join(filter(None, (entry["event"], entry.get("step"))))
    if name in ("reason", "message") and name not in entry:
        return entry.get("request" if name == "reason" else "decision", {}).get(name)
    return entry.get(name)


FORMATS: dict[str, Callable[[Pages], None]] = {
    "text": as_text,
    "jsonl": as_json_lines,
    "csv": as_csv,
}


def show_concern(concern: Concern) -> None:
    output.say(f"{concern.id or concern.loser}  {concern.status}  {concern.at}", bold=True)
    for line in str(concern.writeup).splitlines():
        output.say(f"  {line}")


@contextmanager
def showing_losers(request_id: str, *, as_json: bool) -> Iterator[None]:
    """Prints, after the block, the write-up of each request that this one beat within it."""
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
            show_concern(concern)


@contextmanager
def tracking(label: str) -> Iterator[Track]:
    """Shows a bar for each pass over the log, and clears it even if the pass stops early."""
    with ExitStack() as bars:

        def track(entries: Iterable[Entry], total: int) -> Iterator[Entry]:
            bars.close()
            advance = bars.enter_context(terminal.progress_bar(label, total))
            for entry in entries:
                if entry.seq % _ENTRIES_A_TICK == 0:
                    advance(_ENTRIES_A_TICK)
                yield entry

        yield track


def version_words(version: int | None, approval: dict[str, object]) -> str:
    if not approval.get("approved_by"):
        return f"version {version}"
    return "version {}, approved by {approved_by} on {date}: {reason}".format(version, **approval)
