"""Files each open review of a format 1 store under its audience, and each grant by executor."""

from __future__ import annotations

from rightofway.store.base import Transaction
from rightofway.values import audiences
from rightofway.values.json_values import decode

_PAGE = (
    "SELECT seq, ready_for, body FROM tickets WHERE seq > ? "
    "AND (review IS NOT NULL OR ready_for IS NOT NULL) ORDER BY seq LIMIT 500"
)
_READY = "UPDATE tickets SET ready_for = CASE WHEN open_on IS NOT NULL THEN ? END WHERE seq = ?"
_FILE = "UPDATE tickets SET audience = ?, asker = ?, parties = ?, precedence = ? WHERE seq = ?"


def migrate(tx: Transaction) -> None:
    after = 0
    while rows := tx.rows(_PAGE, (after,)):
        for seq, ready_for, body in rows:
            ticket = decode(body)
            request, account = ticket["request"], ticket.get("money", {}).get("account")
            person = request.get("person")
            executor = ticket["decision"].get("executor") or request.get("agent") or person
            if ready_for is not None:
                tx.run(_READY, (audiences.ready_name(executor, executor == person), seq))
            if "review" in ticket:
                columns = audiences.columns(ticket["review"], account, executor, person)
                tx.run(_FILE, (*columns, seq))
        after = rows[-1][0]
