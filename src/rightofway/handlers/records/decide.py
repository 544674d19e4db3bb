"""The one path of an update, walked again after every answer.

admission -> merge rules -> gates -> merge -> reviews of single fields
"""

from __future__ import annotations

from rightofway.handlers.records import disputes, history, merges, sql, summary
from rightofway.handlers.records.sql import OpenUpdate, RecordState, note_open_fields
from rightofway.handlers.records.state import Edit, StoredRecord
from rightofway.policy.admission import Denial
from rightofway.policy.conditions import Facts
from rightofway.state import gates, reviews, ties, transitions
from rightofway.state.context import Answered, Context
from rightofway.state.effects import Effects
from rightofway.state.tickets import Review


def update(effects: Effects, state: RecordState) -> None:
    record, own, event = state.record, state.own, effects.context.event
    if isinstance(event, Answered):
        _answer(effects, state, own, event)
        if event.is_for_all:
            _reject_the_rest(effects, state, event)
    # Any open update could be written in this step, so each faces the active policy's gates.
    going = [c for c in state.cases.values() if c.ticket.is_open and _may_go(effects, record, c)]
    if own in going:
        merges.merge(record, own.edit)
        if isinstance(event, Answered) and event.review and event.review.type == "tie":
            _reject_rivals(state, event, event.review)
    merges.settle(record)

    for case in going:
        if not case.edit.changes:
            _close(effects, case)
    disputes.ask(effects, state)
    for case in state.cases.values():
        _show(effects, record, case)
        if case.ticket.id in effects.touched:
            history.abridge(effects, case.ticket, case.bases, is_new=case.edit.is_new)
    waiting = {edit.writer.id: sorted(edit.changes) for edit in record.waiting}
    effects.save(sql.SaveRecord(record, state.elsewhere | waiting))


def _may_go(effects: Effects, record: StoredRecord, case: OpenUpdate) -> bool:
    ticket, edit = case.ticket, case.edit

    def field_reviews() -> list[gates.Stop]:
        return [(gate, None) for gate in disputes.consents(record, edit).values()]

    edit.is_observed = effects.context.observes(ticket.request)
    admitted = (None if edit.is_observed else edit.denial) or effects.context.admit(ticket)
    if isinstance(admitted, Denial):
        effects.deny(ticket, admitted)
        if edit.is_new:
            return False
    elif gates.clear(effects, ticket, admitted, case.refused, foresee=field_reviews):
        if ticket.vouched and edit not in record.waiting:
            disputes.carry_consent(effects, record, case)
        return True
    if ticket.is_open:
        merges.withdraw(record, edit)
    else:
        _end(record, case)
    return False


def _answer(effects: Effects, state: RecordState, own: OpenUpdate, event: Answered) -> None:
    record, review, by = state.record, event.review, event.by
    ticket, is_by_person = own.ticket, by is not None and by.is_person
    asked = [name for name in disputes.asked_about(ticket, review) if name in own.edit.changes]
    was_open = ticket.is_open
    if reviews.conclude(effects, event, ()):
        for name in asked:
            own.edit.changes[name].approved_at = record.contests[name].written
        if asked:
            ties.pass_earlier_refusal(ticket, by_person=is_by_person)
        return

    is_refused = is_by_person and ticket.request.person is None
    if not (was_open or is_refused):
        own.edit.changes.clear()
    for name in asked:
        change, backers = own.edit.changes[name], record.contests[name].backers
        if change.wait and backers:
            change.wait = change.wait._replace(rival=backers[0])
    _end(record, own, is_refused=is_refused)
    if review is not None and review.type == "tie" and event.verdict == "rejected":
        for name in asked:
            merges.uphold(record, name)
    elif review is not None and event.verdict == "expired":
        for case in state.cases.values():
            if case.ticket.review is not None and case.ticket.review.id == review.id:
                effects.end_review(case.ticket, "expired")
                reviews.refuse(effects, case.ticket, event, ())
                _end(record, case)


def _reject_the_rest(effects: Effects, state: RecordState, event: Answered) -> None:
    assert event.review is not None and event.by is not None
    for case in state.cases.values():
        ticket, review = case.ticket, case.ticket.review
        if review is not None and review.id == event.review.id:
            effects.end_review(ticket, "rejected", event.by.name)
            answer = Answered(ticket, "rejected", review, event.by, event.reason)
            _answer(effects, state, case, answer)


def _reject_rivals(state: RecordState, event: Answered, review: Review) -> None:
    edit, is_by_person = state.own.edit, event.by is not None and event.by.is_person
    for name in disputes.asked_about(event.ticket, review):
        # Under a newer policy the approved update may have lost, and then its rivals have not.
        if name in edit.changes or name in summary.written(edit):
            merges.reject_rivals(state.record, edit, name, review.rule, by_person=is_by_person)


def _end(record: StoredRecord, case: OpenUpdate, *, is_refused: bool = False) -> None:
    """Shadows the open fields of a ticket that has just been refused."""
    decision = case.ticket.decision
    merges.end(record, case.edit, decision.status, decision.rule, is_refused=is_refused)
    # What was written stays written, so its key must never be decided afresh.
    if done := summary.written(case.edit):
        transitions.set_status(case.ticket, "partial")
        decision.message = f"It wrote {summary.few(done)}, but not the rest. {decision.message}"
        decision.next = "Read the record again, and do not resend what it wrote."


def _close(effects: Effects, case: OpenUpdate) -> None:
    ticket = case.ticket
    status, rule, message, next = summary.summarise(case.edit)
    if status == "done" and ticket.grant_rule != "unopposed":
        rule = ticket.grant_rule
    if any(each.status == "rejected" for each in case.edit.outcomes.values()):
        by = effects.context.event.by if isinstance(effects.context.event, Answered) else None
        effects.end_review(ticket, "rejected", by and by.name)
    effects.move(ticket, status, rule, message, next)


def _show(effects: Effects, record: StoredRecord, case: OpenUpdate) -> None:
    """Puts the record and the fate of each field in its decision, if there is news."""
    ticket, edit, decision = case.ticket, case.edit, case.ticket.decision
    fields = summary.field_outcomes(edit)
    if ticket.id not in effects.touched and fields == (decision.fields or {}):
        return
    if edit.is_new and ticket.status == "denied":
        return
    note_open_fields(case)
    decision.revision, decision.values = record.revision, dict(sorted(record.values.items()))
    decision.fields = fields
    decision.rivals = summary.rivals(edit) or None
    decision.writeup = summary.write_up(edit)
    effects.touch(ticket)
    if met := _met_on_ladder(effects.context, record, edit):
        effects.touch(ticket, facts=edit.writer.facts, against=met)


def _met_on_ladder(context: Context, record: StoredRecord, edit: Edit) -> dict[str, Facts]:
    """The facts of the rivals that an update met on the kind's ladder, for `explain`."""
    return {
        rival.id: rival.facts
        for name, outcome in edit.standings.items()
        if context.policy.strategy(record.resource, name) in ("ladder", "owner", "ranked")
        for rival in filter(None, (outcome.rival, *outcome.displaced))
    }
