"""What changed in meaning between two policies, and conflicts that show it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import msgspec

from rightofway.policy import trust
from rightofway.policy.differences import Difference, differences
from rightofway.policy.model import Policy
from rightofway.policy.spec import MemorySpec
from rightofway.workbench.examples.callers import Sent
from rightofway.workbench.examples.conflicts import Conflict, ConflictOutcome, conflicts, play

_MOST_SHOWN = 3
_MOST_PLAYED = 40


class Crossing(msgspec.Struct):
    """A writer that is on the other side of the first-party line now."""

    writer: str
    rises: bool
    # Empty if its authority crosses, and no slot is affected yet.
    slots: list[str]
    old: Decimal
    new: Decimal


class Example(msgspec.Struct):
    a: Sent
    b: Sent
    old: ConflictOutcome
    new: ConflictOutcome
    winner_changes: bool


class PolicyDiff(msgspec.Struct):
    old_version: int
    new_version: int
    changes: list[Difference]
    # A store that has the old one would refuse or ignore the new one.
    needs_bump: bool
    crossings: list[Crossing]
    examples: list[Example]


def compare(old: Policy, new: Policy, advance: Callable[[int], None]) -> PolicyDiff:
    changes = differences(old.spec, new.spec)
    is_redraft = old.spec.draft and new.version == old.version
    return PolicyDiff(
        old.version,
        new.version,
        changes,
        bool(changes) and new.version <= old.version and not is_redraft,
        list(_crossings(old.spec.merge.memory, new.spec.merge.memory)),
        _examples(old, new, advance) if changes else [],
    )


def _crossings(old: MemorySpec, new: MemorySpec) -> Iterator[Crossing]:
    named = {**trust.standings(old), **trust.standings(new)}
    slots = [slot for slot in named if trust.arity(old, slot) and trust.arity(new, slot)]
    for writer in {**old.writers, **new.writers}:
        found: dict[bool, Crossing] = {}
        for slot in slots:
            was, now = (trust.score(memory, writer, slot).trust for memory in (old, new))
            if (rises := now >= new.first_party) != (was >= old.first_party):
                found.setdefault(rises, Crossing(writer, rises, [], was, now)).slots.append(slot)
        was, now = (trust.score(memory, writer, "*").authority for memory in (old, new))
        if (rises := now >= new.first_party) != (was >= old.first_party):
            found.setdefault(rises, Crossing(writer, rises, [], was, now))
        yield from found.values()


def _telling(old: ConflictOutcome, new: ConflictOutcome) -> tuple[bool, bool, int]:
    """Sorts the most telling examples first: a new winner or answer, with few gates."""
    gates = sum(bool(each.waits_for) for each in (old, new) if each.answer != "review")
    return {old.answer, new.answer} != {"a", "b"}, old.answer == new.answer, gates


def _examples(old: Policy, new: Policy, advance: Callable[[int], None]) -> list[Example]:
    smallest: dict[Any, Conflict] = {}
    for found in conflicts([old, new], advance):
        if found.forecasts[0] != found.forecasts[1]:
            answers = [each.answer for each in found.forecasts if each.answer in ("a", "b")]
            conflict = found.swapped() if answers[:1] == ["b"] else found
            key = (conflict.op, conflict.forecasts)
            smallest[key] = min(smallest.get(key, conflict), conflict, key=lambda each: each.size)
    likely = sorted(smallest.values(), key=lambda each: (_telling(*each.forecasts), each.size))
    played = [(each, play(old, each), play(new, each)) for each in likely[:_MOST_PLAYED]]
    examples: list[Example] = []
    shown: set[str | None] = set()
    for conflict, before, after in sorted(played, key=lambda each: _telling(*each[1:])):
        winner_changes = before.answer != after.answer
        # The same winner for another reason changes nobody's day.
        old_cause, new_cause = (
            each.rule if winner_changes else each.waits_for for each in (before, after)
        )
        if (winner_changes or old_cause != new_cause) and not {old_cause, new_cause} <= shown:
            shown |= {old_cause, new_cause}
            examples.append(Example(conflict.a, conflict.b, before, after, winner_changes))
    return examples[:_MOST_SHOWN]
