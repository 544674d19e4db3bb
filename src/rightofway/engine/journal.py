"""Saves what a turn decided, and writes its log entries."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from rightofway.books import tickets, timeouts
from rightofway.books.turn import Answered, Due, Note, Submitted, Turn
from rightofway.policy.facts import Facts
from rightofway.protocol.base import Filed, Request
from rightofway.protocol.decisions import Decision
from rightofway.store.base import THRESHOLD, Transaction
from rightofway.store.log import Draft
from rightofway.values.plain import encode
from rightofway.values.times import SECOND


def save(tx: Transaction, turn: Turn) -> None:
    for ticket in turn.touched.values():
        tickets.save(tx, ticket)
    for marks in turn.every_marks():
        if marks.changed:
            marks.save(tx)
    for change in turn.changes:
        change.save(tx)
    for wait in turn.waits.values():
        if timeouts.is_calibrated(turn.policy, wait.subject):
            turn.learn(wait.subject, wait)
        else:
            wait.save(tx)


def learn(tx: Transaction, turn: Turn) -> Iterator[Draft]:
    """Saves what the turn learnt about waiting, with an entry for each threshold that moves."""
    # Reviews on unrelated resources teach the same subject.
    tx.lock((THRESHOLD, subject) for subject in turn.lessons)
    before = timeouts.load(tx)
    for subject, lessons in sorted(turn.lessons.items()):
        for lesson in lessons:
            lesson.save(tx)
        learnt = timeouts.relearn(tx, subject)
        if learnt.threshold.samples or subject in before:
            learnt.save(tx)
    after = timeouts.load(tx)
    for subject in sorted(turn.lessons):
        was, now = (each.get(subject, timeouts.DEFAULT) for each in (before, after))
        if now[:2] != was[:2]:
            body = {
                "subject": subject,
                "seconds": now.length // SECOND,
                "basis": now.basis,
                "samples": now.samples,
                "was_seconds": was.length // SECOND,
                "was_basis": was.basis,
            }
            yield Draft("threshold", turn.now, turn.policy.version, encode(body), [subject])


def drafts(turn: Turn, request: Request | None, decision: Decision | None) -> list[Draft]:
    """One entry for each ticket that the turn touched, and each note.

    The first is about the event itself, and holds the request if one caused it.
    """
    event, version = turn.event, turn.policy.version
    own_type = request.op if request is not None else _type_of(turn)
    bodies: list[Note] = []
    for ticket in turn.touched.values():
        is_own = ticket is event.ticket
        body: dict[str, Any] = {"decision": decision if is_own and decision else ticket.decision}
        if not (is_own and request is ticket.request):
            body["author"] = {"agent": ticket.request.agent, "person": ticket.request.person}
        if ticket.id in turn.details:
            body |= turn.details[ticket.id]
        is_displaced = not is_own and ticket.status == "lost"
        kind = own_type if is_own else "displaced" if is_displaced else "changed"
        # A link names only its review, and must still be able to say how that ended.
        subjects = tickets.subjects(ticket)
        if "reviews" in body:
            subjects = [*subjects, *(each["id"] for each in body["reviews"])]
        bodies.insert(0 if is_own else len(bodies), Note(kind, subjects, body))
    has_own = event.ticket is not None and event.ticket.id in turn.touched
    for note in turn.notes:
        is_own = note.type == own_type and not has_own
        if is_own and decision is not None:
            note.details["decision"] = decision
        bodies.insert(0 if is_own else len(bodies), note)
    if bodies and request is not None:
        first = bodies[0].details
        first["request"] = request
        facts = first.get("facts")
        # They can be large, and the request has them.
        if request.params and isinstance(facts, Facts) and isinstance(request, Filed):
            first["facts"] = msgspec.structs.replace(facts, params={})
    entries = []
    for note in bodies:
        subjects = note.subjects if len(note.subjects) < 2 else sorted(set(note.subjects))
        effective = note.effective or turn.now
        entries.append(Draft(note.type, effective, version, encode(note.details), subjects))
    return entries


def _type_of(turn: Turn) -> str:
    assert not isinstance(turn.event, Submitted)
    if isinstance(turn.event, Due):
        was_woken = turn.event.ticket.status not in ("expired", "unknown")
        return "due" if was_woken and turn.event.ticket.review is None else "timeout"
    return "timeout" if isinstance(turn.event, Answered) else "recheck"
