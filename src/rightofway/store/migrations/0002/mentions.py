"""Files each denied follow-up under the resources of the request that it named."""

from __future__ import annotations

from rightofway.store.base import Transaction
from rightofway.values.json_values import decode

_DENIALS = "SELECT seq, body FROM log WHERE seq > ? AND body LIKE ? ORDER BY seq LIMIT 500"
_FILE = "INSERT INTO mentions (subject, seq) VALUES (?, ?) ON CONFLICT DO NOTHING"


def migrate(tx: Transaction) -> None:
    after = 0
    while rows := tx.rows(_DENIALS, (after, '%"status":"denied"%')):
        for seq, body in rows:
            entry = decode(body)
            decision, request = entry.get("decision", {}), entry.get("request", {})
            if "action" in decision or "resource" in request or "resources" in request:
                continue
            if row := tx.row("SELECT body FROM tickets WHERE id = ?", (decision.get("id") or "",)):
                named = decode(row[0])["decision"]
                for subject in {named.get("resource"), *named.get("resources", ())} - {None}:
                    tx.run(_FILE, (subject, seq))
        after = rows[-1][0]
