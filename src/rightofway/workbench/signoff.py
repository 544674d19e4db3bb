"""Checks that people read a policy as the engine does, and makes a draft final."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from rightofway.engine import activation, signoffs
from rightofway.policy import editor, loader
from rightofway.policy.differences import differences
from rightofway.policy.model import Policy
from rightofway.store.base import Store
from rightofway.values.errors import InvalidValueError, PolicyError
from rightofway.values.json_values import digest
from rightofway.values.text import listing, quote
from rightofway.workbench.coverage import Deciders
from rightofway.workbench.examples.callers import caller_of
from rightofway.workbench.examples.conflicts import (
    ANSWERS,
    Answer,
    Conflict,
    ConflictOutcome,
    conflicts,
    play,
    request,
)

QUESTIONS = 10


class SignoffAnswer(msgspec.Struct):
    a: str
    b: str
    given: Answer
    engine: ConflictOutcome

    @property
    def matches(self) -> bool:
        return self.given == self.engine.answer


class Sitting(msgspec.Struct):
    by: str
    matched: bool
    answers: list[SignoffAnswer]


class Ambiguity(msgspec.Struct):
    """A conflict that somebody read otherwise than the engine."""

    a: str
    b: str
    engine: ConflictOutcome
    # Person -> their answer.
    readings: dict[str, Answer]


class SignoffStatus(msgspec.Struct):
    policy_version: int
    signed_off: bool
    signed_off_by: list[str]
    needed: int
    ambiguities: list[Ambiguity]

    @property
    def sentence(self) -> str:
        version, signers = self.policy_version, self.signed_off_by
        if self.signed_off:
            return f"Version {version} is signed off by {listing(signers)}."
        who = f" ({', '.join(signers)})" if signers else ""
        return f"Version {version} is not signed off: {len(signers)} of {self.needed} people{who}."


def questions(
    store: Store, policy: Policy, person: str | None, advance: Callable[[int], None]
) -> list[Conflict]:
    """The conflicts to ask about. All get the same draw first, and another on a second try."""
    with store.reading() as reader:
        draw = sum(each["by"] == person for each in signoffs.sittings(reader, policy))

    def lot(conflict: Conflict) -> str:
        return digest([draw, conflict.a, conflict.b])

    written = {each.spec.id for each in Deciders(policy).every}
    groups: dict[tuple[str, str], list[Conflict]] = {}
    every = list(conflicts([policy], advance))
    if len(every) < 3 * QUESTIONS:
        every = list(conflicts([policy], advance, alike=2 * QUESTIONS))
    for conflict in every:
        (forecast,) = conflict.forecasts
        if forecast.answer != "neither":
            rule = forecast.rule if forecast.rule in written else ""
            groups.setdefault((conflict.op, rule), []).append(conflict)
    # One for each rung and rule, then a second for each, and so on. Short ones read best.
    turns = []
    for (_, rule), group in groups.items():
        shortest: dict[str, Conflict] = {}
        for each in sorted(group, key=lambda each: each.size):
            shortest.setdefault(_gist(each), each)
        short = sorted([*shortest.values()][: 2 * QUESTIONS], key=lot)
        # Near twins make up the number, where a small policy has no others.
        short += [each for each in group if each not in short][:QUESTIONS]
        # What no rung or rule decides comes round half as often.
        pace = 1 if rule else 2
        turns += [(turn * pace, not rule, lot(each), each) for turn, each in enumerate(short)]
    chosen = sorted((turn[-1] for turn in sorted(turns, key=lambda t: t[:3])[:QUESTIONS]), key=lot)
    if not chosen:
        raise InvalidValueError("The policy admits no two requests that collide: nothing to ask.")
    # Neither a conflict's place nor the order of its sides may hint at its answer.
    return [each.swapped() if int(lot(each), 16) % 2 else each for each in chosen]


def _gist(conflict: Conflict) -> str:
    sides = (conflict.a, conflict.b)
    return repr(sorted(repr((caller_of(each), "account" in each)) for each in sides))


def parse_answer(text: str) -> Answer:
    for answer in ANSWERS:
        if text.strip().lower() == answer:
            return answer
    raise InvalidValueError(f"{quote(text)} is not an answer. Use {', '.join(ANSWERS)}.")


def sit(
    store: Store, policy: Policy, person: str, asked: Sequence[Conflict], given: Sequence[Answer]
) -> Sitting:
    """Marks a person's answers against the engine's, and logs both."""
    if len(given) != len(asked):
        raise InvalidValueError(f"There are {len(asked)} conflicts, and {len(given)} answers.")
    answers = [
        SignoffAnswer(request(each.a), request(each.b), answer, play(policy, each))
        for each, answer in zip(asked, given, strict=True)
    ]
    sitting = Sitting(person, all(each.matches for each in answers), answers)
    signoffs.record(store, policy, msgspec.structs.asdict(sitting))
    return sitting


def standing(store: Store, policy: Policy) -> SignoffStatus:
    with store.reading() as reader:
        every = signoffs.sittings(reader, policy)
    ambiguities: dict[tuple[str, str], Ambiguity] = {}
    for sitting in msgspec.convert(every, list[Sitting]):
        for each in sitting.answers:
            if not each.matches:
                new = Ambiguity(each.a, each.b, each.engine, {})
                ambiguities.setdefault((each.a, each.b), new).readings[sitting.by] = each.given
    signers, needed = signoffs.signers(every), signoffs.PEOPLE_NEEDED
    return SignoffStatus(
        policy.version, len(signers) >= needed, signers, needed, [*ambiguities.values()]
    )


def finalize(store: Store, path: Path, draft: Policy, by: str) -> None:
    """Makes a draft final at the same version. Raises `PolicyError` if the store refuses it."""
    with store.reading() as reader:
        active = activation.stored(reader)
    if active is not None and active.policy.version > draft.version:
        fault = f"The store already has version {active.policy.version}. Finalize a later one."
        raise PolicyError([draft.document.problem(("policy_version",), fault)])
    before = path.read_bytes().decode()
    after = editor.set_value(before, "draft", "false")
    final = loader.parse(after.removeprefix("\ufeff"), str(path), loader.decimals_in(draft))
    if [each.setting for each in differences(draft.spec, final.spec)] != ["draft"]:
        fault = "Its layout is unusual. Write `draft: false` by hand."
        raise PolicyError([draft.document.problem(("draft",), fault)])
    # The file goes first. A store that was final before its file would refuse every agent.
    editor.replace(path, after)
    try:
        activation.adopt(store, loader.read_source(path), str(path), by=by)
    except BaseException:
        editor.replace(path, before)
        raise
