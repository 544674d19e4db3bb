"""Sums an update's fields up as one status, rule, message and write-up."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from rightofway.handlers.records.merges import ATOMIC
from rightofway.handlers.records.rules import UNOPPOSED
from rightofway.handlers.records.state import Edit, FieldVerdict, Writer
from rightofway.protocol.decisions import NOTHING_TO_DO, FieldOutcome, Rival, Status, Writeup
from rightofway.values import limits
from rightofway.values.text import listing

_NAMED = 4
_READ_AGAIN = "Read the record again, and redo the change on what it holds now."
_LEAVE_IT = "Do not send that value again: it is kept in the shadow. If it is right, ask a person."
# Rule -> why a field was not written, and what to do.
_LOSSES = {
    "owner": ("only {owner} may write it", "Ask {owner} to make the change."),
    "overlap": ("it overlaps another interval", "Read the record again, and choose a free one."),
    "text_overlap": ("{rival} changed the same lines, or those next to them", _READ_AGAIN),
    "stale_base": ("it has changed since its base, by writers who are not known", _READ_AGAIN),
    "unmergeable": ("it no longer fits the record", _READ_AGAIN),
    "too_many_rivals": (
        f"{limits.OPEN_RIVALS} updates already wait on this record",
        "Have some of their reviews answered, then send it again.",
    ),
}


class Summary(NamedTuple):
    status: Status
    rule: str
    message: str
    next: str


def few(names: Iterable[str]) -> str:
    """Lists the first few names, as in "a, b, c, d and 3 more"."""
    every = list(dict.fromkeys(names))
    more = [f"{len(every) - _NAMED} more"] if len(every) > _NAMED else []
    return listing(every[:_NAMED] + more)


def field_outcomes(edit: Edit) -> dict[str, FieldOutcome]:
    return {
        name: FieldOutcome(status=each.status, rule=each.rule)
        for name, each in sorted(edit.standings.items())
    }


def written(edit: Edit) -> list[str]:
    return sorted(name for name, each in edit.outcomes.items() if each.status == "done")


def _losses(edit: Edit) -> list[tuple[str, FieldVerdict]]:
    """The update's lost fields: those that a reviewer answered first, then its own losses."""
    lost = [(name, each) for name, each in edit.outcomes.items() if each.status != "done"]
    return sorted(lost, key=lambda it: (it[1].status == "lost", it[1].rule == ATOMIC, it[0]))


def summarise(edit: Edit) -> Summary:
    """Sums up an update that has no open field."""
    resource, done, lost = edit.request.resource, written(edit), _losses(edit)
    if not lost:
        rules = (edit.outcomes[name].rule for name in done)
        rule = next((each for each in rules if each != UNOPPOSED), UNOPPOSED)
        message = (
            f"It wrote {few(done)} of {resource}."
            if done
            else f"It changes no value of {resource}."
        )
        return Summary("done", rule, message, NOTHING_TO_DO)
    name, loss = lost[0]
    why, cure = _why(edit, loss)
    others = f" (and {few(each for each, _ in lost[1:])} too)" if lost[1:] else ""
    message = f"{name} of {resource} lost{others}, since {why}"
    message = f"It wrote {few(done)}, but {message}." if done else f"Its {message}."
    return Summary("partial" if done else loss.status, loss.rule, message, cure)


def _why(edit: Edit, loss: FieldVerdict) -> tuple[str, str]:
    rival = loss.rival.name if loss.rival else "someone"
    if loss.status == "rejected":
        return f"a reviewer chose {rival}'s value", _LEAVE_IT
    if loss.rule in _LOSSES:
        owner = listing([*filter(None, [edit.writer.facts.owner]), "a person"], "or")
        why, cure = _LOSSES[loss.rule]
        return why.format(owner=owner, rival=rival), cure.format(owner=owner)
    return f"{rival}'s value has the right of way by {loss.rule}", _LEAVE_IT


def write_up(edit: Edit) -> Writeup | None:
    for name, loss in _losses(edit):
        owner = edit.writer.facts.owner if loss.rule == "owner" else loss.rival and loss.rival.name
        if owner or loss.rule in _LOSSES:
            whose = f"{owner}'s {name}" if owner else f"the present {name}"
            decision = f"On {edit.request.resource}, {whose} goes ahead of {edit.writer.name}'s."
            return Writeup(
                decision=decision,
                rule=loss.rule,
                concern=edit.request.concern_text,
                owner=owner or None,
            )
    return None


def rivals(edit: Edit) -> list[Rival]:
    waits = [each.wait for each in edit.changes.values() if each.wait]
    met = {
        each.rival.id: _rival(each.rival, each.rule)
        for each in [*(loss for _, loss in _losses(edit)), *waits]
        if each.rival
    }
    return list(met.values())[: limits.RIVALS_LISTED]


def _rival(writer: Writer, rule: str) -> Rival:
    agent, person = (None, writer.name) if writer.is_person else (writer.name, None)
    return Rival(
        id=writer.id, agent=agent, person=person, action="update", rule=rule, reason=writer.concern
    )


def shadow_entry(author: str, is_person: bool, rule: str, value: object) -> dict[str, object]:
    return {"value": value, "person" if is_person else "agent": author, "rule": rule}
