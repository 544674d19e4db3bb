"""The outbox as senders share it. One sender at a time holds a target, and sends one notice."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar

from rightofway.engine.core import Engine
from rightofway.engine.session import Overdue, Session
from rightofway.policy import queues
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import Part
from rightofway.state import outbox, tickets
from rightofway.state.outbox import Notice
from rightofway.state.tickets import Ticket
from rightofway.store.base import KEY, Reader
from rightofway.values import audiences
from rightofway.values.json_values import decode
from rightofway.values.times import DAY, HOUR, MINUTE, SECOND, format_time

Result = TypeVar("Result")
State = Literal["waiting", "failed", "sent", "skipped"]

# A lease lasts well beyond the longest that one attempt may take.
LEASE = MINUTE
PAUSES = (
    *(2 * SECOND, 10 * SECOND, 30 * SECOND, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE),
    *(HOUR, 3 * HOUR, 8 * HOUR, 12 * HOUR),
)
LONGEST_REST = DAY
GONE = "The receiver is gone (410). Nothing is sent there until you change the URL or retry."
_KEPT = 7 * DAY
_SETTLED = "Its review was settled first."
_NOTICE = "at, occasion, queue, review, request, others, target"


class Delivery(NamedTuple):
    """A notice in one sender's hands, and its requests as they stood when it was taken."""

    id: str
    attempt: int
    notice: Notice
    members: list[Ticket]
    policy: Policy
    now: int
    # The mark of the address that the notice goes to.
    address: str = ""


class Failure(NamedTuple):
    # The problem is stored and shown, so it repeats nothing that the receiver or a library said.
    problem: str
    is_gone: bool = False
    # How long the receiver asked to be left alone.
    rest: int = 0


class Stop(NamedTuple):
    """A receiver's wish to be sent nothing. It binds only the address that made it."""

    address: str
    # None if the receiver is gone.
    ends: int | None


class Backlog(NamedTuple):
    """A target that notices wait for, and who last took it up."""

    target: str
    is_due: bool
    holder: str | None
    held_since: int
    # The receiver's stop, while one is in force.
    stop: Stop | None


class Listed(Part, kw_only=True):
    id: str
    at: str
    occasion: str
    queue: str
    review: str
    target: str
    state: State
    attempts: int
    next_attempt: str | None
    problem: str | None


def _in_outbox(engine: Engine, work: Callable[[Session], Result]) -> Result:
    """Runs `work` with deadlines applied, under the outbox's lock, which no decision needs."""

    def settled(session: Session) -> Result:
        if session.read_clock() is not None:
            raise Overdue
        return work(session)

    return engine.transact(settled, [(KEY, "outbox")])


def backlogs(engine: Engine) -> list[Backlog]:
    def work(session: Session) -> list[Backlog]:
        _end_impossible_waits(session)
        rows = session.tx.rows(
            "SELECT waiting.target, due, holder, since, busy_until FROM (SELECT target, min(due) "
            "AS due FROM outbox WHERE state = 'waiting' GROUP BY target) AS waiting "
            "LEFT JOIN outbox_leases ON outbox_leases.target = waiting.target"
        )
        now, stopped = session.now, _stops(session)
        return [
            Backlog(
                target, max(due, busy_until or 0) <= now, holder, since or 0, stopped.get(target)
            )
            for target, due, holder, since, busy_until in rows
        ]

    return _in_outbox(engine, work)


def _end_impossible_waits(session: Session) -> None:
    """A sender logs nothing, so a leap of its clock shows only as a wait that is too long."""
    tx, now = session.tx, session.now
    rested = (now, now + LONGEST_REST + MINUTE)
    tx.run("UPDATE outbox SET due = ? WHERE state = 'waiting' AND due > ?", rested)
    tx.run("UPDATE outbox_stops SET ends = ? WHERE ends > ?", rested)
    tx.run("UPDATE outbox_leases SET busy_until = ? WHERE busy_until > ?", (now, now + 2 * LEASE))


def _stops(session: Session) -> dict[str, Stop]:
    sql = "SELECT target, address, ends FROM outbox_stops WHERE ends IS NULL OR ends > ?"
    return {target: Stop(*stop) for target, *stop in session.tx.rows(sql, (session.now,))}


def stops(engine: Engine) -> dict[str, Stop]:
    """Returns the stops that are in force, by target."""
    return _in_outbox(engine, _stops)


def take(
    engine: Engine, target: str, holder: str, address: str = ""
) -> Delivery | Literal["passed"] | None:
    """Leases the target's next notice.

    Returns None if none is due or another sender has the target, and "passed" if it was dropped.
    """

    def work(session: Session) -> Delivery | Literal["passed"] | None:
        tx, now = session.tx, session.now
        if tx.row("SELECT 1 FROM outbox_leases WHERE target = ? AND busy_until > ?", (target, now)):
            return None
        if (stop := _stops(session).get(target)) is not None and stop.address == address:
            return None
        row = tx.row(
            f"SELECT id, attempts, {_NOTICE} FROM outbox WHERE state = 'waiting' "
            "AND target = ? AND due <= ? ORDER BY due, seq LIMIT 1",
            (target, now),
        )
        if row is None:
            return None
        (id, attempts), notice = row[:2], Notice(*row[2:])
        members = _members(tx, notice)
        if why := _why_needless(session, notice, members):
            tx.run("UPDATE outbox SET state = 'skipped', problem = ? WHERE id = ?", (why, id))
            return "passed"
        if attempts > len(PAUSES):
            tx.run("UPDATE outbox SET state = 'failed' WHERE id = ?", (id,))
            return "passed"
        # The attempt is counted now, so that a notice which kills its sender is not tried for ever.
        tx.run(
            "UPDATE outbox SET attempts = ?, due = ? WHERE id = ?", (attempts + 1, now + LEASE, id)
        )
        tx.run(
            "INSERT INTO outbox_leases (target, holder, since, busy_until) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (target) DO UPDATE SET holder = excluded.holder, since = excluded.since, "
            "busy_until = excluded.busy_until",
            (target, holder, now, now + LEASE),
        )
        return Delivery(id, attempts + 1, notice, members, session.policy, now, address)

    return _in_outbox(engine, work)


def _members(reader: Reader, notice: Notice) -> list[Ticket]:
    if notice.occasion in outbox.WHILE_OPEN:
        return tickets.in_review(reader, notice.review)
    found = (tickets.find(reader, id) for id in (notice.request, *decode(notice.others)))
    return [ticket for ticket in found if ticket is not None]


def _why_needless(session: Session, notice: Notice, members: list[Ticket]) -> str | None:
    if not members:
        return _SETTLED
    if notice.target not in _targets(session.policy, notice.queue):
        return _readdress(session, notice)
    later = "SELECT 1 FROM outbox WHERE review = ? AND target = ? AND at > ? AND state <> 'skipped'"
    if session.tx.row(later, (notice.review, notice.target, notice.at)):
        return "A later notice about its review replaces it."
    return None


def _targets(policy: Policy, queue: str) -> list[str]:
    return list(queues.targets_of([policy.queue(queue)]))


def _readdress(session: Session, notice: Notice) -> str:
    """Passes a notice to the queue's present targets. One that already has it gets no second."""
    for label in _targets(session.policy, notice.queue):
        notice._replace(target=label).save(session.tx)
    return "The policy no longer lists this target, so the queue's present ones have it."


def report(engine: Engine, delivery: Delivery, holder: str, failure: Failure | None) -> State:
    """Ends an attempt and its lease."""
    is_last = failure is not None and delivery.attempt > len(PAUSES)
    state: State = "sent" if failure is None else "failed" if is_last else "waiting"
    is_gone, target = failure is not None and failure.is_gone, delivery.notice.target

    def work(session: Session) -> None:
        tx, now = session.tx, session.now
        if failure is None:
            tx.run("UPDATE outbox SET state = 'sent', problem = NULL WHERE id = ?", (delivery.id,))
        else:
            # A sender that overran its lease must not undo what the next one has done.
            due = now if is_last or is_gone else now + PAUSES[delivery.attempt - 1]
            tx.run(
                "UPDATE outbox SET state = ?, due = ?, problem = ? "
                "WHERE id = ? AND attempts = ? AND state = 'waiting'",
                (state, due, failure.problem, delivery.id, delivery.attempt),
            )
        # A failing receiver gets a rest, however many notices wait for it.
        tx.run(
            "UPDATE outbox_leases SET busy_until = ? WHERE target = ? AND holder = ?",
            (now if failure is None or is_gone else now + PAUSES[0], target, holder),
        )
        tx.run(
            "DELETE FROM outbox_stops WHERE target = ? AND address <> ?", (target, delivery.address)
        )
        if failure is not None and (is_gone or failure.rest > 0):
            tx.run(
                "INSERT INTO outbox_stops (target, address, ends) VALUES (?, ?, ?) ON CONFLICT "
                "(target) DO UPDATE SET ends = excluded.ends WHERE outbox_stops.ends IS NOT NULL",
                (
                    target,
                    delivery.address,
                    None if is_gone else now + min(failure.rest, LONGEST_REST),
                ),
            )

    _in_outbox(engine, work)
    return "failed" if is_gone else state


def tidy(engine: Engine) -> None:
    """Skips notices that no longer need sending, whatever their target, and deletes old ones."""

    def work(session: Session) -> None:
        tx = session.tx
        tx.run(
            "UPDATE outbox SET state = 'skipped', problem = ? WHERE state IN ('waiting', 'failed') "
            "AND occasion IN (?, ?, ?) "
            "AND NOT EXISTS (SELECT 1 FROM tickets WHERE tickets.review = outbox.review)",
            (_SETTLED, *outbox.WHILE_OPEN),
        )
        unsent = "FROM outbox WHERE state IN ('waiting', 'failed')"
        for queue, target in tx.rows(f"SELECT DISTINCT queue, target {unsent}"):
            if target not in _targets(session.policy, queue):
                found = f"SELECT id, {_NOTICE} {unsent} AND queue = ? AND target = ? ORDER BY seq"
                for id, *fields in tx.rows(found, (queue, target)):
                    why = _readdress(session, Notice(*fields))
                    tx.run(
                        "UPDATE outbox SET state = 'skipped', problem = ? WHERE id = ?", (why, id)
                    )
        for target in _stops(session).keys() - queues.targets_of(session.policy.queues.values()):
            tx.run("DELETE FROM outbox_stops WHERE target = ?", (target,))
        old = (session.now - _KEPT,)
        tx.run("DELETE FROM outbox WHERE state IN ('sent', 'skipped') AND due < ?", old)

    _in_outbox(engine, work)


def remind_of_unknown_outcomes(engine: Engine) -> None:
    """Tells each target daily of an outcome that is still unknown. No deadline would."""

    def work(session: Session) -> None:
        yesterday = session.now - DAY
        for target in _targets(session.policy, queues.APPROVALS):
            for id, review in session.tx.rows(
                "SELECT id, review FROM tickets WHERE audience IS NOT NULL AND audience LIKE ? "
                "AND precedence <= ? AND NOT EXISTS (SELECT 1 FROM outbox WHERE outbox.review = "
                "tickets.review AND target = ? AND (state = 'waiting' OR outbox.at > ?))",
                (audiences.UNKNOWN_OUTCOMES, yesterday, target, yesterday),
            ):
                notice = Notice(session.now, "reminder", queues.APPROVALS, review, id, "[]", target)
                notice.save(session.tx)

    _in_outbox(engine, work)


def retry(engine: Engine) -> int:
    """Makes every unsent notice due now, with all its attempts again. Returns how many."""

    def work(session: Session) -> int:
        unsent = "state IN ('waiting', 'failed')"
        count = session.tx.rows(f"SELECT count(*) FROM outbox WHERE {unsent}")[0][0]
        again = f"UPDATE outbox SET state = 'waiting', attempts = 0, due = ? WHERE {unsent}"
        session.tx.run(again, (session.now,))
        # This ends a target's rest, and not the lease of an attempt under way.
        rested = "UPDATE outbox_leases SET busy_until = since WHERE busy_until <> since + ?"
        session.tx.run(rested, (LEASE,))
        session.tx.run("DELETE FROM outbox_stops")
        return int(count)

    tidy(engine)
    return _in_outbox(engine, work)


def listed(engine: Engine, *, finished: bool, limit: int) -> list[Listed]:
    """Lists the latest unsent notices, oldest first, and with `finished` the others too."""
    tidy(engine)
    stopped = stops(engine)
    which = "" if finished else "WHERE state IN ('waiting', 'failed')"
    with engine.store.reading() as reader:
        rows = reader.rows(
            "SELECT id, at, occasion, queue, review, target, state, attempts, due, problem "
            f"FROM outbox {which} ORDER BY seq DESC LIMIT ?",
            (limit,),
        )
    found = []
    for id, at, occasion, queue, review, target, state, attempts, due, problem in rows[::-1]:
        if state == "waiting" and (stop := stopped.get(target)) is not None:
            # In the store the notice still waits, so that a new address gets it.
            if stop.ends is None:
                state, problem = "failed", GONE
            else:
                due, problem = max(due, stop.ends), problem or "The receiver asked for a pause."
        found.append(
            Listed(
                id=id,
                at=format_time(at),
                occasion=occasion,
                queue=queue,
                review=review,
                target=target,
                state=state,
                attempts=attempts,
                next_attempt=format_time(due) if state == "waiting" else None,
                problem=problem,
            )
        )
    return found


def announce(engine: Engine, address: str) -> None:
    """Tells every sender where a server is reached. Senders use the address for a day."""
    sql = (
        "INSERT INTO public_address (id, url, expires) VALUES (1, ?, ?) "
        "ON CONFLICT (id) DO UPDATE SET url = excluded.url, expires = excluded.expires"
    )
    _in_outbox(engine, lambda session: session.tx.run(sql, (address, session.now + DAY)))


def announced(engine: Engine, now: int) -> str | None:
    with engine.store.reading() as reader:
        row = reader.row("SELECT url FROM public_address WHERE expires > ?", (now,))
    return None if row is None else str(row[0])
