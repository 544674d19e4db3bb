"""Finds and removes every copy of a resource's values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from rightofway.handlers.erasure.state import Traces
from rightofway.policy.gates import QUOTES_PRECEDENT
from rightofway.state import log_entries, resources, tickets
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader, Transaction
from rightofway.values.json_values import decode, to_json
from rightofway.values.uids import erased_source

_PAGE = 64
_WIPES = (
    "UPDATE corrections SET payee = NULL, paid_reference = NULL, reference = NULL "
    "WHERE resource = ?",
    "DELETE FROM outside_events WHERE resource = ?",
    "DELETE FROM import_parts WHERE resource = ?",
    "DELETE FROM freed_slots WHERE resource = ?",
    "DELETE FROM calendar_feeds WHERE resource = ?",
    # An erased calendar is known for no period, so its times do not pass for free.
    "UPDATE calendars SET ends = starts, title = NULL WHERE resource = ?",
    "DELETE FROM beliefs WHERE resource = ?",
    "DELETE FROM belief_slots WHERE resource = ?",
    "DELETE FROM belief_leaders WHERE resource = ?",
    # A new revision tells a `base` from before the erasure from one that read the empty record.
    "UPDATE records SET revision = revision + 1, erased_at = revision + 1 WHERE resource = ?",
    "DELETE FROM record_fields WHERE resource = ?",
    "DELETE FROM record_versions WHERE resource = ?",
    "UPDATE record_rows SET seen = 'null', saving = '{}' WHERE resource = ?",
    # A person's no outlives the value that it refused, as a hash.
    "DELETE FROM record_shadows WHERE resource = ? AND refused IS NULL",
    "UPDATE record_shadows SET value = 'null', size = 4 WHERE resource = ?",
)
_DENIED = '%"status":"denied"%'
_SELECT = "SELECT seq, type, body FROM"
_ABOUT = f"{_SELECT} mentions JOIN log USING (seq) WHERE subject = ?"
# Only these can quote a request that is about something else, or be about one unmentioned.
_SIGNS = ('%"rivals":%', '%"warnings":%', _DENIED, f"%{QUOTES_PRECEDENT}%")
_MAY_QUOTE = f"{_SELECT} log WHERE ({' OR '.join(['body LIKE ?'] * len(_SIGNS))})"


def _bodies(reader: Reader, sql: str, *args: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The bodies of the entries that may be blanked: not blanks, nor an erasure's own entries."""
    after, sql = 0, f"{sql} AND salt IS NOT NULL AND seq > ? ORDER BY seq LIMIT {_PAGE}"
    while rows := reader.rows(sql, (*args, after)):
        yield from (
            (seq, decode(body)) for seq, kind, body in rows if kind not in log_entries.TYPES
        )
        after = rows[-1][0]


def find_traces(reader: Reader, about: str) -> Traces:
    entries, ids, others = set(), set(), set()
    for seq, body in _bodies(reader, _ABOUT, about):
        entries.add(seq)
        ids.add(body.get("decision", {}).get("id"))
    # A request that was erased earlier can have been told or quoted something since.
    for (body,) in reader.rows(
        "SELECT body FROM mentions JOIN log USING (seq) WHERE subject = ? AND type = ?",
        (about, log_entries.ERASED),
    ):
        ids.add(decode(body)["decision"]["id"])
    ids.discard(None)
    for seq, body in _bodies(reader, _MAY_QUOTE, *_SIGNS):
        decision = body.get("decision", {})
        # A follow-up that was denied is filed under nothing, and can hold a result.
        if "action" not in decision and decision.get("id") in ids:
            entries.add(seq)
        elif seq not in entries and _quotes(decision, about, ids):
            entries.add(seq)
            others.add(decision["id"])
    # A key can have been used again since, for something else.
    own, reused = [], []
    for ticket in _find(reader, ids):
        if about in tickets.subjects(ticket):
            own.append(ticket)
        elif ticket.id not in others:
            reused.append(ticket)
    quoting = [
        ticket for ticket in _find(reader, others - {None}) if about not in tickets.subjects(ticket)
    ]
    is_known = reader.row("SELECT 1 FROM mentions WHERE subject = ? LIMIT 1", (about,)) is not None
    return Traces(is_known, sorted(entries), own, quoting, reused)


def _find(reader: Reader, ids: set[str]) -> Iterator[Ticket]:
    return filter(None, (tickets.find(reader, each) for each in sorted(ids)))


def _quotes(decision: dict[str, Any], about: str, ids: set[str]) -> bool:
    if QUOTES_PRECEDENT in to_json(decision):
        # A proposal names its precedent, which can be that of any topic above its own.
        if str(decision.get("resource")).startswith(f"{about}/"):
            return True
    rivals = (*decision.get("rivals", ()), *decision.get("warnings", ()))
    rivals += tuple(decision.get("would", {}).get("rivals", ()))
    return any(
        "reason" in rival and (rival.get("id") in ids or rival.get("resource") == about)
        for rival in rivals
    )


class Wipe(NamedTuple):
    about: str
    wiped: list[Ticket]
    # A voucher's name -> the entries that it accounts for.
    vouchers: dict[str, list[int]]

    def save(self, tx: Transaction) -> None:
        for ticket in self.wiped:
            tickets.save(tx, ticket)
        for sql in _WIPES:
            tx.run(sql, (self.about,))
        sql = "UPDATE calendars SET source = ? WHERE resource = ? AND source = ?"
        for (source,) in tx.rows("SELECT source FROM calendars WHERE resource = ?", (self.about,)):
            tx.run(sql, (erased_source(source), self.about, source))
        if (own := resources.load(tx, self.about)).total(resources.PRECEDENT):
            own.put(resources.PRECEDENT, 0, "")
            own.save(tx)
        # Only a denial's receipt can quote a request, and without one it is just decided again.
        # A call that started has a ticket, though enforcing `would` have denied it.
        sql = "DELETE FROM receipts WHERE body LIKE ? AND body NOT LIKE ?"
        tx.run(sql, (_DENIED, '{"ticket":%'))
        for name, seqs in self.vouchers.items():
            blank = log_entries.blank(name)
            for seq in seqs:
                tx.run("UPDATE log SET body = ?, salt = NULL WHERE seq = ?", (blank, seq))
