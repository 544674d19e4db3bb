"""What SQL cannot do for a store of format 1, whose tickets hold arguments as they were sent."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from rightofway.protocol.acts import RETURNED_NOTHING
from rightofway.store import digest_key
from rightofway.store.base import Transaction
from rightofway.values import secrets
from rightofway.values.json_values import decode, to_json

_PAGE = 500


def migrate(tx: Transaction) -> None:
    """Hides their secrets as a new request's are, so that a retry still matches."""
    get_key = cache(partial(digest_key.find_or_make, tx))
    resolved = {
        entry["decision"]["id"]
        for _, entry in _bodies(tx, "log", "type = 'finish' AND body LIKE ?", '%"person":"%')
        if entry.get("request", {}).get("person")
    }
    for seq, ticket in _bodies(tx, "tickets", "TRUE"):
        request, decision = ticket["request"], ticket["decision"]
        concealed = secrets.conceal(request.get("params", {}))
        holds_secrets = secrets.holds_hidden(concealed)
        if holds_secrets:
            context = decision.get("resource") or ticket["id"]
            request["params"] = secrets.seal(concealed, get_key, context)
        # Format 1 did not record that a guarded function returned None.
        is_bare = (
            request["op"] == "act" and decision["status"] == "done" and "result" not in decision
        )
        is_none = is_bare and ticket["id"] not in resolved and "fingerprint" not in ticket
        if is_none:
            decision["python_result"] = RETURNED_NOTHING
        if holds_secrets or is_none:
            tx.run("UPDATE tickets SET body = ? WHERE seq = ?", (to_json(ticket), seq))


def _bodies(tx: Transaction, table: str, condition: str, *args: str) -> Iterator[tuple[int, Any]]:
    sql = f"SELECT seq, body FROM {table} WHERE seq > ? AND {condition} ORDER BY seq LIMIT {_PAGE}"
    last = 0
    while page := tx.rows(sql, (last, *args)):
        yield from ((seq, decode(body)) for seq, body in page)
        last = page[-1][0]
