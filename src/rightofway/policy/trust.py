"""How far a belief is trusted. Trust belongs to one claim about one slot, not to its writer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple, TypeVar

from rightofway.policy.spec import MemorySpec
from rightofway.policy.yaml_document import Place
from rightofway.values import names

Setting = TypeVar("Setting")

# An authority this near to `first_party`, or nearer, is one small edit from changing sides.
MARGIN = Decimal("0.1")
_A_PERSON = Decimal(1)


class Score(NamedTuple):
    # What the writer is given in general, and what this claim is given.
    authority: Decimal
    trust: Decimal


class WriterTrust(NamedTuple):
    """A listed writer's own word on one slot."""

    writer: str
    authority: Decimal
    trust: Decimal
    first_party: bool


class NearLine(NamedTuple):
    """An authority within `MARGIN` of the line. `Document.problem(place, message)` locates it."""

    writer: str
    authority: Decimal
    place: Place
    message: str


def _look_up(name: str, settings: Mapping[str, Setting]) -> Setting | None:
    """Finds a name's entry: its own, else the first glob that matches, else "*"."""
    if name in settings:
        return settings[name]
    return settings.get(names.first_match(name, (glob for glob in settings if glob != "*")) or "*")


def arity(memory: MemorySpec, slot: str) -> Literal["one", "many"] | None:
    """How many values a slot holds. None if the policy does not list it."""
    return _look_up(slot, memory.slots)


def lifetime(memory: MemorySpec, slot: str) -> int | None:
    """How long a belief in a slot counts after it was said. None if the policy sets no end."""
    return _look_up(slot, memory.ttl) if memory.ttl else None


def entry_for(slot: str, entries: Iterable[str]) -> str | None:
    """The name or glob, among these, that a slot comes under."""
    return _look_up(slot, {entry: entry for entry in entries})


def score(
    memory: MemorySpec, writer: str, slot: str, *, is_person: bool = False, relayed: bool = False
) -> Score:
    """A writer's trust in a slot. What is passed on is hearsay, whoever passes it on."""
    if is_person:
        authority, is_competent = _A_PERSON, True
    elif (listed := _look_up(writer, memory.writers)) is not None:
        authority = listed.authority
        is_competent = names.first_match(slot, listed.competence) is not None
    else:
        authority, is_competent = memory.out_of_domain, False
    is_own_word = is_competent and not relayed
    return Score(authority, authority if is_own_word else min(authority, memory.out_of_domain))


def standings(memory: MemorySpec) -> dict[str, list[WriterTrust]]:
    """Every listed writer for each slot, the most trusted first.

    A slot that only a glob in `slots` covers has a row if some writer's competence names it.
    """
    named = (slot for writer in memory.writers.values() for slot in writer.competence)
    slots = [*memory.slots, *(slot for slot in named if arity(memory, slot) is not None)]
    return {slot: _ranked(memory, slot) for slot in dict.fromkeys(slots)}


def _ranked(memory: MemorySpec, slot: str) -> list[WriterTrust]:
    scores = {writer: score(memory, writer, slot) for writer in sorted(memory.writers)}
    rows = [
        WriterTrust(name, *own, own.trust >= memory.first_party) for name, own in scores.items()
    ]
    return sorted(rows, key=lambda row: row.trust, reverse=True)


def above_the_line(memory: MemorySpec) -> dict[str, list[str]]:
    """For each slot, the listed writers whose own word is first-party, as a person's always is."""
    return {
        slot: [row.writer for row in rows if row.first_party]
        for slot, rows in standings(memory).items()
    }


def near_the_line(memory: MemorySpec) -> list[NearLine]:
    """The authorities within `MARGIN` of `first_party`, on either side, in the file's order."""
    line = memory.first_party
    return [
        NearLine(
            name,
            writer.authority,
            ("merge", "memory", "writers", name, "authority"),
            f"{writer.authority} is within {MARGIN} of the first-party line ({line}), so a small "
            f"edit would change whether {name} can overwrite the user's own word. Move it more "
            f"than {MARGIN} above or below the line.",
        )
        for name, writer in memory.writers.items()
        if abs(Fraction(writer.authority) - Fraction(line)) <= Fraction(MARGIN)
    ]
