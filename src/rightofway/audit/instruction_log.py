"""Instruction conflicts as Markdown: one entry for each time that an instruction held some work.

The log is read twice: for corrections, which can come at any later time, and then for the
conflicts. Only the corrections and the conflicts that are still open are kept in memory.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

from rightofway.audit import search
from rightofway.audit.calibration import about
from rightofway.audit.search import Shown
from rightofway.engine.core import Engine
from rightofway.state.context import INSTRUCTION_CANCELLED, INSTRUCTION_EXPIRED
from rightofway.store.base import Store
from rightofway.values.levels import level_of
from rightofway.values.text import printable
from rightofway.values.times import SECOND, parse_time

# A review's event, as the log has it.
Event = dict[str, Any]


_BASES = {
    "urgency": "the queue's timeout for urgent work",
    "correction": "the last correction",
    "p95": "the 95th percentile of response times",
    "work_spells": "twice the median spell of work",
    "default": "the default, for lack of history",
    "ttl": "the instruction's own ttl",
    "policy": "set in the policy",
}
# Markup, and what makes a link of a bare address. Callers' text never starts a line.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#!$@{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I)


@dataclass
class InstructionCorrection:
    entry: Shown
    move: Shown | None = None


@dataclass
class InstructionConflict:
    opening: Shown
    hold: dict[str, Any]
    # The opening, the last event of each other sort, and so the ending, with their entries.
    events: dict[str, tuple[Event, Shown]] = field(default_factory=dict)
    ending: str | None = None
    # Who sent the request that ended it.
    ended_by: Shown = field(default_factory=dict)
    moves: list[Shown] = field(default_factory=list)
    corrections: list[InstructionCorrection] = field(default_factory=list)
    wanted: bool = False

    @property
    def subject(self) -> str:
        return f"instructor:{self.hold['instruction'].partition(':')[0]}"


def markdown(engine: Engine, query: search.Query) -> Iterator[str]:
    """Yields lines of Markdown. A conflict is shown whole if any of its entries matches."""
    wanted = None
    if query != search.Query():
        wanted = {each["seq"] for each in search.search(engine, query) if _is_relevant(each)}
    yield "# Instruction conflicts"
    is_empty = True
    for conflict in conflicts(engine.store, wanted):
        is_empty = False
        yield from ("", *_entry(conflict))
    if is_empty:
        yield from ("", "None." if wanted is None else "None meets these filters.")


def _is_relevant(shown: Shown) -> bool:
    return "reviews" in shown or shown["type"] == "correct"


def conflicts(store: Store, wanted: Container[int] | None = None) -> Iterator[InstructionConflict]:
    """Yields conflicts in the order in which they ended, then those that are still open."""
    end = search.length(store)
    corrections = _corrections(store, end)
    for conflict in _conflicts(store, end, wanted):
        named = (conflict.opening.get("id"), conflict.hold["instruction"])
        conflict.corrections = sorted(
            (
                correction
                for request in named
                for correction in corrections.get(request or "", ())
                if correction.entry["seq"] > conflict.opening["seq"]
                and correction.entry.get("subject") in (None, conflict.subject)
            ),
            key=lambda correction: correction.entry["seq"],
        )
        seqs = (correction.entry["seq"] for correction in conflict.corrections)
        if wanted is None or conflict.wanted or any(seq in wanted for seq in seqs):
            yield conflict


def _corrections(store: Store, end: int) -> dict[str, list[InstructionCorrection]]:
    found: dict[str, list[InstructionCorrection]] = {}
    last = None
    for entry in search.whole_log(store, end=end):
        if entry.type == "correct" and (shown := search.view(entry)).get("outcome") == "ok":
            last = InstructionCorrection(shown)
            found.setdefault(shown["id"], []).append(last)
        elif entry.type == "threshold" and last and entry.cause == last.entry["seq"]:
            last.move = search.view(entry)
    return found


def _conflicts(
    store: Store, end: int, wanted: Container[int] | None
) -> Iterator[InstructionConflict]:
    waiting: dict[str, InstructionConflict] = {}
    # The present transaction's conflicts. Its later entries may say that a threshold moved.
    recent: list[InstructionConflict] = []
    cause = None
    for entry in search.whole_log(store, end=end):
        if entry.cause is None:
            yield from (conflict for conflict in recent if conflict.ending)
            recent, cause = [], entry
        if entry.type == "threshold" and cause is not None and cause.type != "correct":
            move = search.view(entry)
            for conflict in recent:
                if conflict.subject == move.get("subject"):
                    conflict.moves.append(move)
        elif '"instructor"' in entry.body:
            shown = search.view(entry)
            for conflict in _follow(waiting, shown):
                conflict.wanted |= wanted is not None and entry.seq in wanted
                if conflict.ending:
                    conflict.ended_by = search.view(cause or entry)
                recent.append(conflict)
    yield from (conflict for conflict in recent if conflict.ending)
    yield from waiting.values()


def _follow(waiting: dict[str, InstructionConflict], shown: Shown) -> list[InstructionConflict]:
    """Applies an entry's events, and returns the conflicts that they are about."""
    for hold in shown.get("held_by", ()):
        if isinstance(hold, dict) and "instruction" in hold:
            waiting[hold["review"]] = InstructionConflict(shown, hold)
    touched = {}
    for event in shown.get("reviews", ()):
        if (conflict := waiting.get(event["id"])) is not None:
            touched[event["id"]] = conflict
            conflict.events[event["event"]] = event, shown
            if event["event"] not in search.STILL_OPEN:
                conflict.ending = event["event"]
                del waiting[event["id"]]
    return list(touched.values())


def _text(value: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(str(value)))


def _said(words: object) -> str:
    return f': "{_text(words)}"' if words else "."


def _entry(conflict: InstructionConflict) -> list[str]:
    opening, hold = conflict.opening, conflict.hold
    opened, _ = conflict.events["opened"]
    work = " on ".join(_text(opening[name]) for name in ("action", "resource") if name in opening)
    if "amount" in opening:
        work += f", for {_text(opening['amount'])} {_text(opening.get('currency'))}"
    decision, rationale = _decision(conflict)
    fields = {
        "Instruction": f"{_text(hold['instruction'])}, given at {hold['since']}"
        + _said(hold.get("text")),
        "Work held": f"{work}, from {opening['effective']}.",
        "Urgency": f"{level_of(hold['urgent'])}.",
        "Reversibility": f"{level_of(hold['reversible'])}.",
        "Threshold": _threshold(conflict),
        "Decision": decision,
        "Rationale": rationale,
        "Operator's response": " ".join(_responses(conflict)) or "none.",
        "Change to the threshold": ("; ".join(_changes(conflict)) or "none") + ".",
    }
    title = f"## {_text(opening.get('id'))}, held by {_text(opened['instructor'])}"
    return [title, "", *(f"- **{name}:** {value}" for name, value in fields.items())]


def _threshold(conflict: InstructionConflict) -> str:
    def length(event: Event) -> str:
        seconds, basis = event.get("timeout_seconds"), event["basis"]
        return f"{'none' if seconds is None else about(seconds)} (`{basis}`: {_BASES[basis]})"

    text = length(conflict.events["opened"][0])
    for name, (event, _) in conflict.events.items():
        if name == "rescheduled":
            text += f", then {length(event)}"
        elif name == "escalated":
            text += f", then {length(event)} in the queue {_text(event['queue'])}"
    return text + "."


def _decision(conflict: InstructionConflict) -> tuple[str, str]:
    """What became of the work, and why."""
    if conflict.ending is None:
        if "reminder" not in conflict.events:
            return "still waiting.", "Nobody has answered, and the threshold has not passed."
        why = "the policy says to keep waiting"
        if level_of(conflict.hold["reversible"]) != "high":
            why = "money and work that cannot be undone never go on silence"
        return "still waiting.", f"The threshold has passed, but {why}."
    event, shown = conflict.events[conflict.ending]
    by = _text(event.get("by") or conflict.ended_by.get("by"))
    waited = (parse_time(shown["effective"]) - parse_time(conflict.hold["since"])) // SECOND
    when = f"at {shown['effective']}, {about(waited)} after the instruction"
    state = f"It was then {_text(shown.get('outcome'))} ({_text(shown.get('rule'))})."
    verb, rationale = {
        "proceed": ("proceeded", "Nobody answered within the threshold, and it can be undone."),
        "approved": ("proceeded", f"{by} approved it."),
        INSTRUCTION_CANCELLED: ("proceeded", f"{by} lifted the instruction."),
        INSTRUCTION_EXPIRED: ("proceeded", "The instruction reached its ttl."),
        "rejected": ("stopped", f"{by} rejected it."),
        "expired": ("stopped", "Nobody answered within the threshold, so it expired."),
    }.get(conflict.ending, ("withdrawn", _text(shown.get("decision", {}).get("message", ""))))
    return f"{verb} {when}. {state}", rationale


def _responses(conflict: InstructionConflict) -> Iterator[str]:
    cause = conflict.ended_by
    verb = {
        "approved": "approved it",
        "rejected": "rejected it",
        INSTRUCTION_CANCELLED: "lifted the instruction",
    }.get(conflict.ending or "")
    if verb is None and cause.get("type") == "cancel" and cause.get("request", {}).get("person"):
        verb = "cancelled it"
    answers = [(verb, cause)] if verb else []
    answers += [("said that the decision was wrong", each.entry) for each in conflict.corrections]
    for did, shown in sorted(answers, key=lambda answer: answer[1]["seq"]):
        reason = shown.get("request", {}).get("reason")
        yield f"At {shown['effective']}, {_text(shown.get('by'))} {did}{_said(reason)}"


def _changes(conflict: InstructionConflict) -> Iterator[str]:
    moves = [*conflict.moves, *(each.move for each in conflict.corrections if each.move)]
    for move in sorted(moves, key=lambda move: move["seq"]):
        if "seconds" in move:
            yield f"{about(move['was_seconds'])} to {about(move['seconds'])} (`{move['basis']}`)"
