"""Marks: what a resource remembers for good, once the requests that caused it are closed."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from rightofway.store.base import Reader, Transaction
from rightofway.values.plain import encode

# The last act to take effect, once there has been more than one.
LATEST = "latest"
OWNER = "owner"
PRECEDENT = "precedent"
REFUSED = "refused:"
_NONE = (0, "")

_SAVE = (
    "INSERT INTO marks (resource, body) VALUES (?, ?) "
    "ON CONFLICT (resource) DO UPDATE SET body = excluded.body"
)
_decode = msgspec.json.Decoder(dict[str, tuple[int, str]]).decode


class Marks(msgspec.Struct):
    """One resource's marks. The engine saves them if a step has changed one."""

    resource: str | None = None
    # Name -> how many times or how much, and a detail: usually the last request that added to it.
    # A mark whose total is 0 has been lifted.
    _marks: dict[str, tuple[int, str]] = {}
    changed: bool = False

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

    def has_any(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._marks)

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
            self._marks[name] = (total, detail)
            self.changed = True

    def save(self, tx: Transaction) -> None:
        tx.run(_SAVE, (self.resource, encode(self._marks).decode()))


def load(reader: Reader, resource: str) -> Marks:
    row = reader.row("SELECT body FROM marks WHERE resource = ?", (resource,))
    return Marks(resource) if row is None else Marks(resource, _decode(row[0]))


def load_known(reader: Reader, resources: Sequence[str]) -> dict[str, Marks]:
    """Those of the resources that have any."""
    among = ", ".join("?" * len(resources))
    rows = reader.rows(f"SELECT resource, body FROM marks WHERE resource IN ({among})", resources)
    return {resource: Marks(resource, _decode(body)) for resource, body in rows}
