"""What the hooks for coding agents saved: the tool calls that they refused, and the restores."""

from __future__ import annotations

from collections import Counter

import msgspec

from rightofway.audit.search import Shown

_FILES_SHOWN = 10
# Counts are kept for this many names, so that memory does not grow with the log.
_MOST_NAMES = 10_000


class SavedFile(msgspec.Struct):
    file: str
    refusals: int
    restores: int


class SavedWork(msgspec.Struct):
    refusals: int
    # The calls that went ahead because files are only observed.
    would_refuse: int
    restores: int
    refusals_by_rule: dict[str, int]
    # The files that were protected or restored most often.
    files: list[SavedFile]


class SavedWorkTally:
    def __init__(self) -> None:
        self._events = Counter[str]()
        self._rules = Counter[str]()
        self._files: dict[str, Counter[str]] = {}

    def add(self, entries: list[Shown]) -> None:
        for entry in entries:
            if entry["type"] != "work" or entry.get("outcome") != "ok":
                continue
            request = entry["request"]
            event, rule = request["event"], request.get("rule")
            self._events[event] += 1
            if event == "observed":
                continue
            if rule is not None and (rule in self._rules or len(self._rules) < _MOST_NAMES):
                self._rules[rule] += 1
            for file in request.get("files", ()):
                if file in self._files or len(self._files) < _MOST_NAMES:
                    self._files.setdefault(file, Counter())[event] += 1

    def total(self) -> SavedWork | None:
        if not self._events:
            return None
        busiest = sorted(self._files.items(), key=lambda item: (-item[1].total(), item[0]))
        return SavedWork(
            refusals=self._events["refused"],
            would_refuse=self._events["observed"],
            restores=self._events["restored"],
            refusals_by_rule=dict(self._rules.most_common()),
            files=[
                SavedFile(file, counts["refused"], counts["restored"])
                for file, counts in busiest[:_FILES_SHOWN]
            ],
        )
