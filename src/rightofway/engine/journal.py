"""Saves a step's effects, and makes their log entries."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from rightofway.engine import observation
from rightofway.policy.conditions import Facts
from rightofway.protocol.base import KeyedRequest, Request
from rightofway.protocol.decisions import Decision
from rightofway.state import abridgement, tallies, tickets, timeouts
from rightofway.state.context import Answered, Context, Due, Submitted
from rightofway.state.effects import Effects, LogNote, Write
from rightofway.state.tickets import Ticket
from rightofway.store.base import THRESHOLD, NewEntry, Transaction
from rightofway.values.json_values import encode
from rightofway.values.times import SECOND


def save(tx: Transaction, effects: Effects) -> None:
    context = effects.context
    event = context.event
    new = event.ticket if isinstance(event, Submitted) and event.is_first else None
    for ticket in effects.touched.values():
        tallies.follow(tx, context.policy, ticket, context.now)
        stored = ticket if ticket.is_open else effects.abridged.get(ticket.id, ticket)
        tickets.save(tx, stored, is_new=ticket is new)
        if ticket is new and ticket.repeat_of is not None:
            observation.link_repeat(tx, ticket)
    for marks in context.every_marks():
        if marks.changed:
            marks.save(tx)
    for change in effects.changes:
        change.save(tx)
    for wait in effects.waits.values():
        if timeouts.is_calibrated(context.policy, wait.subject):
            effects.learn(wait.subject, wait)
        else:
            wait.save(tx)


def learn(
    tx: Transaction, calibration_samples: Mapping[str, Sequence[Write]], at: int, version: int
) -> Iterator[NewEntry]:
    """Saves what was learnt about waiting, with an entry for each threshold that moves."""
    # Reviews on unrelated resources teach the same subject.
    tx.lock((THRESHOLD, subject) for subject in calibration_samples)
    before = timeouts.load(tx)
    for subject in sorted(calibration_samples):
        for sample in calibration_samples[subject]:
            sample.save(tx)
        learnt = timeouts.relearn(tx, subject)
        if learnt.threshold.samples or subject in before:
            learnt.save(tx)
    after = timeouts.load(tx)
    for subject in sorted(calibration_samples):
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
            yield NewEntry("threshold", at, version, encode(body), [subject])


def entries_for(
    effects: Effects, request: Request | None, decision: Decision | None
) -> list[NewEntry]:
    """One entry for each ticket that the step touched, and each note.

    The first is about the event itself, and holds the request if one caused it.
    """
    context = effects.context
    own = context.event.ticket
    own_type = request.op if request is not None else _type_of(context)
    notes: list[LogNote] = []
    for ticket in effects.touched.values():
        if ticket is own:
            answer = ticket.decision if decision is None else decision
            notes.insert(0, _note_on(effects, ticket, own_type, request, answer))
        else:
            kind = "displaced" if ticket.status == "lost" else "changed"
            notes.append(_note_on(effects, ticket, kind, None, ticket.decision))
    for note in effects.notes:
        is_own = note.type == own_type and (own is None or own.id not in effects.touched)
        if is_own and decision is not None:
            note.details["decision"] = decision.without_result()
        notes.insert(0 if is_own else len(notes), note)
    entries: list[NewEntry] = []
    for note in notes:
        if request is not None and not entries:
            is_filed = own is not None and request is own.request
            short = effects.abridged.get(own.id) if own and is_filed else None
            _add_request(note.details, request if short is None else short.request)
        subjects = note.subjects if len(note.subjects) < 2 else sorted(set(note.subjects))
        effective, body = note.effective or context.now, encode(note.details)
        if note.type in abridgement.TYPES:
            body = abridgement.abridge(body)
        entries.append(NewEntry(note.type, effective, context.policy.version, body, subjects))
    return entries


def _note_on(
    effects: Effects, ticket: Ticket, kind: str, request: Request | None, decision: Decision
) -> LogNote:
    if decision is ticket.decision:
        decision = effects.abridged.get(ticket.id, ticket).decision
    body: dict[str, Any] = {"decision": decision.without_result()}
    if request is not ticket.request:
        body["author"] = {"agent": ticket.request.agent, "person": ticket.request.person}
    if ticket.id in effects.details:
        body |= effects.details[ticket.id]
    subjects = tickets.subjects(ticket)
    # A link names only its review, and must still be able to say how that ended.
    if "reviews" in body:
        subjects = [*subjects, *(each["id"] for each in body["reviews"])]
    return LogNote(kind, subjects, body)


def _add_request(body: dict[str, Any], request: Request) -> None:
    if request.unlogged_fields:
        request = msgspec.structs.replace(request, **dict.fromkeys(request.unlogged_fields))
    # A step may have logged a shorter request with the same effect.
    body.setdefault("request", request)
    # Params can be large, so the facts do not repeat them.
    if (
        request.params
        and isinstance(request, KeyedRequest)
        and isinstance(body.get("facts"), Facts)
    ):
        body["facts"] = msgspec.structs.replace(body["facts"], params={})


def _type_of(context: Context) -> str:
    assert not isinstance(context.event, Submitted)
    if isinstance(context.event, Due):
        was_woken = context.event.ticket.status not in ("expired", "unknown")
        return "due" if was_woken and context.event.ticket.review is None else "timeout"
    return "timeout" if isinstance(context.event, Answered) else "recheck"
