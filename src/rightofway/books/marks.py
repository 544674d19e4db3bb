"""Marks: what a resource remembers for good, once the requests that caused it are closed."""

from __future__ import annotations

import msgspec

from rightofway.store.base import Reader, Transaction

OWNER = "owner"
PRECEDENT = "precedent"
REFUSED = "refused:"

_SAVE = (
    "INSERT INTO marks (resource, name, total, detail) VALUES {} "
    "ON CONFLICT (resource, name) DO UPDATE SET total = excluded.total, detail = excluded.detail"
)
_SAVED_AT_ONCE = 8


class Mark(msgspec.Struct):
    # How many times, or how much. A mark whose total is 0 has been lifted.
    total: int
    # Usually the id of the last request that added to it.
    detail: str


class Marks:
    """One resource's marks. The engine saves those that a step has changed."""

    def __init__(self, resource: str | None, marks: dict[str, Mark]) -> None:
        self.resource = resource
        self._marks = marks
        self.changed: set[str] = set()

    @property
    def owner(self) -> str | None:
        return self.detail(OWNER)

    def total(self, name: str) -> int:
        return self._marks[name].total if name in self._marks else 0

    def detail(self, name: str) -> str | None:
        mark = self._marks.get(name)
        return mark.detail if mark is not None and mark.total else None

    def refused(self, what: str) -> str | None:
        """The id of a request for this that a person has refused here."""
        return self.detail(REFUSED + what)

    def refusals(self) -> dict[str, str]:
        """What people have refused here, each with the id of the refused request."""
        return {
            name.removeprefix(REFUSED): mark.detail
            for name, mark in self._marks.items()
            if name.startswith(REFUSED)
        }

    def add(self, name: str, amount: int, detail: str | None = None) -> None:
        self.put(name, self.total(name) + amount, detail or self.detail(name) or "")

    def put(self, name: str, total: int, detail: str) -> None:
        if self.resource is not None:
            self._marks[name] = Mark(total, detail)
            self.changed.add(name)

    def save(self, tx: Transaction) -> None:
        names = sorted(self.changed)
        for start in range(0, len(names), _SAVED_AT_ONCE):
            values: list[object] = []
            for name in names[start : start + _SAVED_AT_ONCE]:
                values += (self.resource, name, self._marks[name].total, self._marks[name].detail)
            tx.run(_SAVE.format(", ".join(["(?, ?, ?, ?)"] * (len(values) // 4))), values)


def load(reader: Reader, resource: str) -> Marks:
    rows = reader.rows("SELECT name, total, detail FROM marks WHERE resource = ?", (resource,))
    return Marks(resource, {name: Mark(total, detail) for name, total, detail in rows})
