"""What the store does when its clock steps back, so that timers go on and no limit is reset.

If the log shows that the clock had leapt ahead, the store's time goes back with the clock, and so
does all that was dated meanwhile. Otherwise the clock may be the one at fault: nothing stored
changes, and time goes on from the last entry until the clock has caught up.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from rightofway.access import links
from rightofway.engine.clock import ClockStepped
from rightofway.state import resources, tickets
from rightofway.state.tickets import Review, Ticket
from rightofway.store import log
from rightofway.store.base import WHOLE_WORLD, Reader, Store, Transaction
from rightofway.store.log import Draft
from rightofway.store.timekeeping import ENTRY_TYPE, SMALL_STEP, Reading
from rightofway.values.json_values import decode, encode, to_json
from rightofway.values.text import counted
from rightofway.values.times import DAY, HOUR, MINUTE, format_time, parse_time

# Times of what has happened, and deadlines so near that it does no harm if one comes early.
_COLUMNS = {
    "postings": ("at", "spent_at"),
    "agent_totals": ("at",),
    "outbox": ("at", "due"),
    "outbox_leases": ("since", "busy_until"),
    "receipts": ("at",),
}


class Leap(NamedTuple):
    """A stretch of the log that was written by a clock which was ahead."""

    # The time of the last entry before it.
    last_sound: int
    # The latest that it can really have begun.
    began: int
    # How far its last entry is ahead of the present.
    length: int

    def redate(self, time: int) -> int:
        """It keeps times in order, and no spend comes out older than it is."""
        return time if time <= self.began else max(time - self.length, self.began)

    def redate_any(self, time: int | None) -> int | None:
        return None if time is None else self.redate(time)


def redate_column(
    tx: Transaction, leap: Leap, table: str, column: str, only: str = "", *args: object
) -> None:
    """`Leap.redate` for each row, or for those that meet the SQL condition `only`."""
    began, length = leap.began, leap.length
    tx.run(
        f"UPDATE {table} SET {column} = CASE WHEN {column} > ? THEN {column} - ? ELSE ? END "
        f"WHERE {column} > ?{only and f' AND {only}'}",
        (began + length, length, began, began, *args),
    )


def redate_books(tx: Transaction, leap: Leap, ticket_ids: Iterable[str]) -> None:
    """`ticket_ids` changed during the leap. Any other's deadline was set by a sound clock."""
    for table, columns in _COLUMNS.items():
        for column in columns:
            redate_column(tx, leap, table, column)
    redate_column(tx, leap, "public_address", "expires", "expires > ?", leap.began + leap.length)
    # Beliefs may now tie in time, so their slots' leaders are chosen again.
    tx.run(
        "UPDATE belief_slots SET settings = '' "
        "WHERE (resource, slot) IN (SELECT resource, slot FROM beliefs WHERE said > ?)",
        (leap.began,),
    )
    redate_column(tx, leap, "beliefs", "said")
    acts: dict[str, list[Ticket]] = {}
    for ticket_id in ticket_ids:
        if (ticket := tickets.find(tx, ticket_id)) is not None:
            _redate_ticket(leap, ticket)
            tickets.save(tx, ticket)
            redate_column(tx, leap, "holdings", "expires", "ticket = ?", ticket_id)
            if ticket.request.op == "act" and (resource := ticket.request.filed_under):
                acts.setdefault(resource, []).append(ticket)
    for resource, on_it in acts.items():
        _redate_marks(tx, leap, resource, on_it)


def _redate_marks(tx: Transaction, leap: Leap, resource: str, acts: list[Ticket]) -> None:
    """When these acts' actions were last done, and when they paid without approval."""
    found = resources.load(tx, resource)
    for name in {"latest", *(f"at:{act.request.name}" for act in acts)}:
        if time := found.total(name):
            found.put(name, leap.redate(time), found.detail(name) or "")
    for name in {f"paid:{act.request.name}:{act.decision.currency}" for act in acts}:
        if payments := found.detail(name):
            moved = [[leap.redate(time), amount] for time, amount in decode(payments)]
            found.put(name, found.total(name), to_json(moved))
    if found.changed:
        found.save(tx)


def _redate_ticket(leap: Leap, ticket: Ticket) -> None:
    decision = ticket.decision
    for timer in filter(None, ticket.timers):
        was, becomes = format_time(timer), format_time(leap.redate(timer))
        decision.message = decision.message.replace(was, becomes)
        decision.next = decision.next.replace(was, becomes)
        if decision.expires == was:
            decision.expires = becomes
    ticket.expires, ticket.wake, ticket.lapses = map(leap.redate_any, ticket.timers)
    ticket.arrived = leap.redate(ticket.arrived)
    ticket.passed = [_redate_gate(leap, gate) for gate in ticket.passed]
    # The earliest that it can have been, since a provider forgets a key by its own clock.
    ticket.series_began = min(ticket.series_began, leap.last_sound)
    if ticket.money is not None:
        ticket.money.spent_at = leap.redate_any(ticket.money.spent_at)
    if (review := ticket.review) is not None:
        _redate_review(leap, review)
        if decision.review is not None and review.deadline is not None:
            decision.review.deadline = format_time(review.deadline)


def _redate_review(leap: Leap, review: Review) -> None:
    if review.deadline is not None:
        if review.overdue:
            review.deadline = leap.redate(review.deadline)
        else:
            review.deadline += leap.redate(review.since) - review.since
    review.opened, review.since = leap.redate(review.opened), leap.redate(review.since)
    review.gate = _redate_gate(leap, review.gate)


def _redate_gate(leap: Leap, gate: str) -> str:
    """An instruction's gate is named after the time at which it was given."""
    name, _, given = gate.rpartition("@")
    return f"{name}@{leap.redate(int(given))}" if name.startswith("instruction:") else gate


if TYPE_CHECKING:
    from rightofway.engine.core import Engine
    from rightofway.engine.session import Session

_REPORTED_FOR = 30 * DAY
_PAGE = 64


def follow_clock(engine: Engine) -> None:
    """Deals with a step of the clock and logs it, unless another process just has."""

    def work(session: Session) -> None:
        tx = session.tx
        # This sees to it that the entry names the active policy.
        with suppress(ClockStepped):
            session.read_clock()
        head = tx.head()
        if not head.has_stepped:
            return
        reading = head.reading
        leap = _find_leap(engine.store, tx, reading)
        behind = reading.logged - reading.clock
        tx.run("DELETE FROM clock_offset")
        if leap is not None:
            set_back(session, leap, reading.logged - leap.length)
        elif behind > SMALL_STEP:
            tx.run("INSERT INTO clock_offset (id, length) VALUES (1, ?)", (behind,))
            message = _behind(reading.clock, behind)
            _log(session, reading.now, "behind", message, step=_roughly(behind))
        else:
            _log(session, reading.now, "caught up", "The clock has caught up with the log.")

    engine.transact(work, [WHOLE_WORLD])


def _find_leap(store: Store, reader: Reader, reading: Reading) -> Leap | None:
    """The log shows a leap if most of the way back to the clock is one gap between entries."""
    present = (reading.clock + SMALL_STEP,)
    sound = reader.row("SELECT seq, at FROM log WHERE at <= ? ORDER BY seq DESC LIMIT 1", present)
    # A simulation's clock is not the one by which its store was made.
    if sound is None and store.simulated_now is None:
        sound = reader.row("SELECT 0, made FROM store WHERE made <= ?", present)
    if sound is None:
        return None
    seq, last_sound = sound
    ((landed,),) = reader.rows("SELECT min(at) FROM log WHERE seq > ?", (seq,))
    if landed is None or landed - reading.clock < reading.logged - landed:
        return None
    length = reading.logged - max(reading.clock, last_sound)
    return Leap(last_sound, max(last_sound, landed - length), length)


def set_back(session: Session, leap: Leap, now: int) -> None:
    """The caller has the whole world, and has read the head."""
    tx = session.tx
    ticket_ids, token_ids = _changed_since(tx, leap.last_sound)
    redate_books(tx, leap, sorted(ticket_ids))
    for token_id in sorted(token_ids):
        _redate_token(tx, leap, token_id)
    # Links and sign-ins carry their own expiry, which cannot be changed.
    links.forget_key(session)
    _log(session, now, "set back", _leapt(leap), step=_roughly(leap.length), leap=leap._asdict())


def _changed_since(reader: Reader, time: int) -> tuple[set[str], set[str]]:
    """The ids of the requests and of the tokens that the log has named since that time."""
    ticket_ids, token_ids = set(), set()
    sound = reader.row("SELECT seq FROM log WHERE at <= ? ORDER BY seq DESC LIMIT 1", (time,))
    after = sound[0] if sound else 0
    while entries := log.page(reader, after, _PAGE):
        after = entries[-1].seq
        for entry in entries:
            body = decode(entry.body)
            if ticket_id := body.get("decision", {}).get("id"):
                ticket_ids.add(ticket_id)
            if entry.type == "token" and body["event"] in ("created", "shortened"):
                token_ids.add(body["token"]["id"])
    return ticket_ids, token_ids


def _redate_token(tx: Transaction, leap: Leap, token_id: str) -> None:
    ((body, expires),) = tx.rows("SELECT body, expires FROM tokens WHERE id = ?", (token_id,))
    token = decode(body)
    token["created"] = format_time(leap.redate(parse_time(token["created"])))
    sql = "UPDATE tokens SET body = ?, expires = ? WHERE id = ?"
    tx.run(sql, (to_json(token), leap.redate_any(expires), token_id))


def _log(session: Session, now: int, event: str, message: str, **more: Any) -> None:
    body = encode({"event": event, "message": message, **more})
    session.drafts.append(Draft(ENTRY_TYPE, now, session.policy.version, body, [ENTRY_TYPE]))


def report(store: Store) -> list[str]:
    """What the clock has done lately, and how it stands now. It writes nothing."""
    with store.transaction() as tx:
        reading = tx.head().reading
        leap = _find_leap(store, tx, reading) if reading.has_stepped else None
    lines = [
        f"{format_time(entry.at)}: {decode(entry.body)['message']}"
        for entry in log.stream(store, subject=ENTRY_TYPE)
        if entry.type == ENTRY_TYPE and entry.at > reading.clock - _REPORTED_FOR
    ][-3:]
    behind = reading.logged - reading.clock
    if leap is not None:
        lines.append(
            f"The clock is {_roughly(leap.length)} behind the log, because it leapt ahead after "
            f"{format_time(leap.last_sound)}. The next request sets the store's time back."
        )
    elif behind > SMALL_STEP:
        lines.append(_behind(reading.clock, reading.now - reading.clock))
    return lines


def _leapt(leap: Leap) -> str:
    return (
        f"The clock leapt about {_roughly(leap.length)} ahead after "
        f"{format_time(leap.last_sound)}, and has been put right. The store's time is set back, "
        "with all that was dated meanwhile. What timed out during the leap stays timed out."
    )


def _behind(clock: int, length: int) -> str:
    return (
        f"The clock reads {format_time(clock)}, which is {_roughly(length)} behind the log. "
        "Timers go on from the log's time until it catches up. Check the clock."
    )


def _roughly(length: int) -> str:
    for unit, name in ((DAY, "day"), (HOUR, "hour")):
        if length >= 2 * unit:
            return counted(round(length / unit), name)
    return counted(round(length / MINUTE), "minute")
