"""Keeps each waiting update in the review that it needs: its ties first, then consent."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rightofway.handlers.records.merges import ATOMIC, foresee
from rightofway.handlers.records.rules import HUMAN_VALUE, RANKED
from rightofway.handlers.records.sql import OpenUpdate, RecordState
from rightofway.handlers.records.state import Edit, FieldChange, StoredRecord, Writer
from rightofway.handlers.records.summary import few
from rightofway.policy.gates import Gate
from rightofway.policy.queues import APPROVALS
from rightofway.state import gates, reviews, ties
from rightofway.state.effects import Effects
from rightofway.state.tickets import Review, Ticket
from rightofway.values import limits
from rightofway.values.json_values import to_json

# In a ticket's `notes`: its review's id, and the `changed` of each field that it asks about.
_ASKED = "asked"
# Rule -> why a change that is in no tie waits. A review is named for the first that applies.
_GATES = {
    HUMAN_VALUE: "which a person set",
    RANKED: "which a stronger writer set ({setters})",
    "review": "which always needs a review",
}


def asked_about(ticket: Ticket, review: Review | None) -> dict[str, int]:
    """The fields that a review decides. The review of an ordinary gate decides no field."""
    id, fields = ticket.notes.get(_ASKED, (None, {}))
    return dict(fields) if review is not None and review.id == id else {}


def _in_question(edit: Edit) -> list[FieldChange]:
    waiting = [each for each in edit.changes.values() if each.wait and each.wait.rule != ATOMIC]
    return [each for each in waiting if each.is_tied] or waiting


def _standing(record: StoredRecord, edit: Edit) -> dict[str, int]:
    return {each.field: record.contests[each.field].changed for each in _in_question(edit)}


def consents(record: StoredRecord, edit: Edit) -> dict[str, Gate]:
    """Field -> the review that it will need once its update is past the gates. Ties are apart."""
    found = {}
    for name, verdict in foresee(record, edit).items():
        if verdict.status == "pending" and verdict.tie is None:
            now = to_json(_brief(record.values.get(name)))
            why = _why(verdict.rule, record.contests[name].backers)
            reason = f"it changes {name} from {now}, {why}"
            # An approval counts only against the value that its giver was shown.
            token = f"field:{name}@{record.contests[name].written}"
            found[name] = Gate(verdict.rule, reason, token=token)
    return found


def carry_consent(effects: Effects, record: StoredRecord, case: OpenUpdate) -> None:
    """Approves each field whose review was listed on a gate's card, for those who signed that."""
    ticket, context = case.ticket, effects.context
    for name, gate in consents(record, case.edit).items():
        contest = record.contests[name]
        parties = sorted({ticket.author, *(writer.name for writer in contest.backers)})
        terms: dict[str, Any] = {"gate": gate.token, "parties": parties}
        review = reviews.draft(context, ticket, "gate", gate.rule, gate.queue, gate.reason, **terms)
        if gates.cover(effects, ticket, gate, review):
            case.edit.changes[name].approved_at = contest.written


def _why(rule: str, setters: list[Writer]) -> str:
    return _GATES[rule].format(setters=few(writer.name for writer in setters))


def ask(effects: Effects, state: RecordState) -> None:
    for group in _groups(state.record):
        _hold(effects, state.record, [state.cases[edit.writer.id] for edit in group])


def _groups(record: StoredRecord) -> Iterator[list[Edit]]:
    """Groups the waiting updates that dispute the same fields."""
    visited: set[str] = set()

    def tied_with(edit: Edit) -> Iterator[Edit]:
        for change in edit.changes.values():
            if change.is_tied and change.field not in visited:
                visited.add(change.field)
                yield from record.tied(change.field)

    return ties.groups(record.waiting, tied_with, lambda edit: edit.writer.id)


def _hold(effects: Effects, record: StoredRecord, group: list[OpenUpdate]) -> None:
    first = group[0].ticket
    changes = sorted(
        ((case.edit, change) for case in group for change in _in_question(case.edit)),
        key=lambda pair: pair[1].field,
    )
    holders = {c.field: record.contests[c.field].backers for _, c in changes}
    tied = [c.wait.tie for _, c in changes if c.wait and c.field == changes[0][1].field]
    tie = record.ladder_of(changes[0][1]).highest(filter(None, tied)) if tied[0] else None
    rules = {change.wait.rule for _, change in changes if change.wait}
    rule = tie.rung.id if tie else next(each for each in _GATES if each in rules)
    question = _question(record, group, holders, rule if tie is None else None)
    fields = _sides(record, changes, holders)

    earlier = [
        review
        for case in group
        if (review := case.ticket.review)
        and review.rule == rule
        and asked_about(case.ticket, review)
    ]
    if ties.share_one_review(group, earlier):
        if all(_was_asked(record, case) for case in group):
            for case, review in zip(group, earlier, strict=True):
                if review.fields != fields:
                    review.question, review.fields = question, fields
                    case.ticket.decision.message = question
                    effects.touch(case.ticket)
            return

    # A newcomer or another standing value makes a new question, so old answers must not count.
    parties = {case.ticket.author for case in group}
    parties.update(writer.name for writers in holders.values() for writer in writers)
    settings: dict[str, Any] = {"parties": sorted(parties), "fields": fields}
    if tie is not None:
        review = reviews.draft_tie(effects.context, first, tie, question, **settings)
    else:
        review = reviews.draft(
            effects.context, first, "gate", rule, APPROVALS, question, **settings
        )
    ties.hold(effects, [case.ticket for case in group], review, earlier)
    for case in group:
        case.ticket.notes[_ASKED] = [review.id, _standing(record, case.edit)]


def _was_asked(record: StoredRecord, case: OpenUpdate) -> bool:
    return asked_about(case.ticket, case.ticket.review) == _standing(record, case.edit)


def _question(
    record: StoredRecord,
    group: list[OpenUpdate],
    holders: dict[str, list[Writer]],
    gate: str | None,
) -> str:
    asking, what = few(case.ticket.author for case in group), f"{few(holders)} of {record.resource}"
    if gate is not None:
        setters = [writer for writers in holders.values() for writer in writers]
        return f"{asking} wants to change {what}, {_why(gate, setters)}."
    standing = [writers[0] for writers in holders.values() if writers]
    holder = few(f"{w.name} ({w.concern})" if w.concern else w.name for w in standing)
    return (
        f"The ladder cannot choose between {asking} and {holder or 'the last writer'} on {what}, "
        "and the earlier value stands unless another is approved."
    )


def _sides(
    record: StoredRecord, changes: list[tuple[Edit, FieldChange]], holders: dict[str, list[Writer]]
) -> dict[str, dict[str, Any]]:
    """Field -> update's id -> value, the standing one first."""
    sides = {
        name: {writers[0].id if writers else "now": _brief(record.values.get(name))}
        for name, writers in holders.items()
    }
    for edit, change in changes:
        if len(sides[change.field]) <= limits.RIVALS_LISTED:
            sides[change.field][edit.writer.id] = _brief(change.value)
    return sides


def _brief(value: Any) -> Any:
    """Shortens a value, since each member of a review keeps a copy. Requests keep it whole."""
    text = value if isinstance(value, str) else to_json(value)
    return value if len(text) <= limits.TEXT_CHARS else text[: limits.TEXT_CHARS] + "..."
