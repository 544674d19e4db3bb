"""The forms in which `log` prints. To add one, write a function and name it in `FORMATS`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

from rightofway.cli import output

# Matching entries, a page at a time. Under --follow the pages never end, so print as they come.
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
    *("approvers", "reason", "message", "hash"),
)
# A spreadsheet runs a cell that starts with one of these, in its narrow or its wide form. In
# much of the world it also starts a cell after each semicolon.
_FORMULA = re.compile(r'(^|;)(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


def as_text(pages: Pages) -> None:
    rows = ([[_field(entry, name) for name in _TEXT.values()] for entry in page] for page in pages)
    output.long_table(list(_TEXT), rows)


def as_json_lines(pages: Pages) -> None:
    for entry in chain.from_iterable(pages):
        output.json_line(entry)


def as_csv(pages: Pages) -> None:
    output.verbatim(",".join(_CSV))
    for entry in chain.from_iterable(pages):
        output.verbatim(",".join(_csv_cell(_field(entry, name)) for name in _CSV))


def _field(entry: dict[str, Any], name: str) -> object:
    from rightofway.audit.search import resources_of

    if name == "resource":
        return " ".join(resources_of(entry))
    if name == "approvers":
        return " ".join(entry.get(name, ()))
    if name == "outcome" and "erased" in entry:
        return "(erased)"
    if name == "outcome" and entry["type"] == "clock":
        return " ".join(filter(None, (entry["event"], entry.get("step"))))
    if name in ("reason", "message") and name not in entry:
        return entry.get("request" if name == "reason" else "decision", {}).get(name)
    return entry.get(name)


def _csv_cell(value: object) -> str:
    text = _FORMULA.sub(r"\1'", output.cell(value))
    return '"' + text.replace('"', '""') + '"' if text else ""


FORMATS: dict[str, Callable[[Pages], None]] = {
    "text": as_text,
    "jsonl": as_json_lines,
    "csv": as_csv,
}
