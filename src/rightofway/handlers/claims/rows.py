"""The SQL that changes holdings and fences, and that finds waiters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rightofway.state import tickets
from rightofway.state.holdings import COLUMNS, Holding
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader, Transaction

_KEY, _REST = Holding._fields[:6], Holding._fields[6:]
_PUT = (
    f"INSERT INTO holdings ({COLUMNS}) VALUES ({', '.join('?' * len(Holding._fields))}) "
    f"ON CONFLICT ({', '.join(_KEY)}) DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in _REST)
)
_DROP = "DELETE FROM holdings WHERE " + " AND ".join(f"{name} = ?" for name in _KEY)


class Put(NamedTuple):
    holding: Holding

    def save(self, tx: Transaction) -> None:
        tx.run(_PUT, self.holding)


class Drop(NamedTuple):
    holding: Holding

    def save(self, tx: Transaction) -> None:
        tx.run(_DROP, self.holding.key)


class RaiseFence(NamedTuple):
    scope: str
    token: int

    def save(self, tx: Transaction) -> None:
        tx.run(
            "INSERT INTO fences (scope, token) VALUES (?, ?) ON CONFLICT (scope) "
            "DO UPDATE SET token = excluded.token WHERE fences.token < excluded.token",
            self,
        )


def highest_token(reader: Reader, resources: Sequence[str]) -> int:
    """Reads each kind's fence too, so that tokens still grow if a policy changes `paths`."""
    scopes = sorted({*resources, *(resource.partition(":")[0] for resource in resources)})
    sql = f"SELECT max(token) FROM fences WHERE scope IN ({', '.join('?' * len(scopes))})"
    row = reader.row(sql, scopes)
    return (row and row[0]) or 0


def waiters(reader: Reader) -> list[Ticket]:
    found = tickets.where(reader, "action = ':claim' AND open_on IS NOT NULL")
    return [each for each in found if each.review is None]
