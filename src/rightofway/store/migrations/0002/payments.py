"""Derives what format 2 keeps about done and open acts from the tickets that format 1 kept."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rightofway.store.base import Transaction
from rightofway.values.amounts import finest
from rightofway.values.json_values import decode, to_json
from rightofway.values.likeness import twin_key
from rightofway.values.times import DAY

_PAGE = 500
_ACTS = (
    f"SELECT seq, body FROM tickets WHERE seq > ? AND action NOT LIKE ? ORDER BY seq LIMIT {_PAGE}"
)


def migrate(tx: Transaction) -> None:
    (last_logged,) = tx.rows("SELECT max(at) FROM log")[0]
    for seq, ticket in _acts(tx):
        request, money = ticket["request"], ticket.get("money", {})
        if "resource" not in request:
            continue
        if (money.get("held") or money.get("spent")) and not money.get("metered"):
            currency = ticket["decision"]["currency"]
            key = twin_key(request["resource"], request["amount"], currency, request.get("payee"))
            tx.run("UPDATE tickets SET twin_key = ? WHERE seq = ?", (key, seq))
        if ticket["decision"]["status"] == "done" or money.get("spent"):
            _mark(tx, ticket, last_logged - 30 * DAY)


def _acts(tx: Transaction) -> Iterator[tuple[int, dict[str, Any]]]:
    after = 0
    while rows := tx.rows(_ACTS, (after, ":%")):
        yield from ((seq, decode(body)) for seq, body in rows)
        after = rows[-1][0]


def _mark(tx: Transaction, ticket: dict[str, Any], recent: int) -> None:
    resource, action = ticket["request"]["resource"], ticket["request"]["action"]
    row = tx.row("SELECT body FROM marks WHERE resource = ?", (resource,))
    if row is None:
        return
    marks, money = decode(row[0]), ticket.get("money", {})
    at = money.get("spent_at") or ticket.get("series_began") or ticket["arrived"]
    if ticket["decision"]["status"] == "done":
        if at >= marks.get("latest", [0])[0]:
            marks["latest"] = [at, ticket["id"]]
        marks[f"at:{action}"] = [max(at, marks.get(f"at:{action}", [0])[0]), ""]
    if money.get("spent"):
        name = f"paid:{action}:{ticket['decision']['currency']}"
        amount, (total, detail) = (
            finest(money["spent"], money["decimals"]),
            marks.get(name, (0, "")),
        )
        if at > recent and "approval_threshold" not in ticket.get("passed", ()):
            # One entry at the latest time, which errs towards asking.
            ((latest, unapproved),) = decode(detail or "[[0, 0]]")
            detail = to_json([[max(at, latest), unapproved + amount]])
        marks[name] = [total + amount, detail]
    tx.run("UPDATE marks SET body = ? WHERE resource = ?", (to_json(marks), resource))
