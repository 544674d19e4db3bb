"""What the store does when its clock steps back, so that timers go on and no limit is reset.

If the log shows that the clock had leapt ahead, the store's time goes back with the clock, and so
does all that was dated meanwhile. Otherwise the clock may be the one at fault: nothing stored
changes, and time goes on from the last entry until the clock has caught up.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from rightofway.engine import signing_key
from rightofway.engine.session import ClockStepped, Session
from rightofway.state.leaps import Leap, redate_state
from rightofway.store import log
from rightofway.store.base import SMALL_STEP, ClockReading, Reader, Store, Transaction
from rightofway.values.json_values import decode, to_json
from rightofway.values.text import counted
from rightofway.values.times import DAY, HOUR, MINUTE, format_time, parse_time

_REPORTED_FOR = 30 * DAY
_PAGE = 64


def follow_clock(store: Store, session: Session) -> None:
    """Deals with a step of the clock and logs it, unless another process just has.

    The session must hold the `WHOLE_WORLD` lock.
    """
    tx = session.tx
    # Reading the clock checks the policy, so that the entry names the active one.
    with suppress(ClockStepped):
        session.read_clock()
    head = tx.head()
    if not head.has_stepped:
        return
    reading = head.reading
    leap = _find_leap(store, tx, reading)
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


def _find_leap(store: Store, reader: Reader, reading: ClockReading) -> Leap | None:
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
    """Sets the store's time back. The session holds `WHOLE_WORLD`, and has read the clock."""
    tx = session.tx
    ticket_ids, token_ids = _changed_since(tx, leap.last_sound)
    redate_state(tx, leap, sorted(ticket_ids))
    for token_id in sorted(token_ids):
        _redate_token(tx, leap, token_id)
    # Links and sign-ins carry their own expiry, which cannot be changed.
    signing_key.forget(tx)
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
    session.log(log.CLOCK_ENTRY, log.CLOCK_ENTRY, {"event": event, "message": message, **more}, now)


def report(store: Store) -> list[str]:
    """Describes what the clock has done lately and how it stands now, and writes nothing."""
    with store.transaction() as tx:
        reading = tx.head().reading
        leap = _find_leap(store, tx, reading) if reading.has_stepped else None
    lines = [
        f"{format_time(entry.at)}: {decode(entry.body)['message']}"
        for entry in log.stream(store, subject=log.CLOCK_ENTRY)
        if entry.type == log.CLOCK_ENTRY and entry.at > reading.clock - _REPORTED_FOR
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
