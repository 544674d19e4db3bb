"""Marks: what a resource remembers for good, once the requests that caused it are closed."""

from __future__ import annotations

import msgspec

from rightofway.store.base import Reader, Transaction

OWNER = "owner"
PRECEDENT = "precedent"
REFUSED = "refused:"
_NONE = (0, "")

_SAVE = (
    "INSERT INTO marks (resource, name, total, detail) VALUES (?, ?, ?, ?) "
    "ON CONFLICT (resource, name) DO UPDATE SET total = excluded.total, detail = excluded.detail"
)


class Marks(msgspec.Struct):
    """One resource's marks. The engine saves those that a step has changed."""

    resource: str | None = None
    # Name -> how many times or how much, and a detail: usually the last request that added to it.
    # A mark whose total is 0 has been lifted.
    _marks: dict[str, tuple[int, str]] = {}
    changed: dict[str, tuple[int, str]] = {}

    def __len__(self) -> int:
        return len(self._marks)

    @property
    def owner(self) -> str | None:
        return self.detail(OWNER)

    def total(self, name: str) -> int:
        return self._marks.get(name, _NONE)[0]

    def detail(self, name: str) -> str | None:
        total, detail = self._marks.get(name, _NONE)
        return detail if total else None

    def refused(self, what: str) -> str | None:
        """The id of a request for this that a person has refused here."""
        return self.detail(REFUSED + what)

    def refusals(self) -> dict[str, str]:
        """What people have refused here, each with the id of the refused request."""
        return {
            name.removeprefix(REFUSED): detail
            for name, (_, detail) in self._marks.items()
            if name.startswith(REFUSED)
        }

    def add(self, name: str, amount: int, detail: str | None = None) -> None:
        total, earlier = self._marks.get(name, _NONE)
        self.put(name, total + amount, detail or (earlier if total else ""))

    def put(self, name: str, total: int, detail: str) -> None:
        if self.resource is not None:
            self._marks[name] = self.changed[name] = (total, detail)

    def save(self, tx: Transaction) -> None:
        for name, (total, detail) in self.changed.items():
            tx.run(_SAVE, (self.resource, name, total, detail))


def load(reader: Reader, resource: str) -> Marks:
    rows = reader.rows("SELECT name, total, detail FROM marks WHERE resource = ?", (resource,))
    return Marks(resource, {name: (total, detail) for name, total, detail in rows} if rows else {})
