"""Proposes trust for memory's writers, from the beliefs that people later confirmed or denied."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from decimal import ROUND_DOWN, Decimal
from itertools import groupby
from math import sqrt

import msgspec

from rightofway.audit.disagreements import is_user
from rightofway.engine.core import Engine
from rightofway.handlers.memory import sql
from rightofway.handlers.memory.expiry import is_expired
from rightofway.handlers.memory.state import ANY_VALUE, STATEMENTS
from rightofway.policy import trust
from rightofway.policy.beliefs import Belief
from rightofway.policy.model import Policy
from rightofway.policy.spec import MemorySpec, WriterSpec
from rightofway.values import names
from rightofway.values.json_values import to_json
from rightofway.values.text import counted

# With fewer judged beliefs than this in a slot, a writer keeps its standing there.
LEAST_SAMPLES = 5
# The normal quantile of a 95% interval.
_Z = 1.96
_STEP = Decimal("0.01")


class TrackRecord(msgspec.Struct):
    """How many of a writer's beliefs people have judged, and how many they confirmed."""

    samples: int = 0
    confirmed: int = 0

    def interval(self) -> tuple[float, float]:
        """The Wilson interval for the share that is right. It is wide where samples are few."""
        right, total = self.confirmed, self.samples
        middle = right + _Z**2 / 2
        spread = _Z * sqrt(right * (total - right) / total + _Z**2 / 4)
        return max(0, middle - spread) / (total + _Z**2), (middle + spread) / (total + _Z**2)


class ProposedWriter(msgspec.Struct, kw_only=True):
    authority: Decimal
    competence: list[str]
    samples: int
    confirmed: int
    # By the policy's name or glob for the slot.
    slots: dict[str, TrackRecord]


class TrustProposal(msgspec.Struct, kw_only=True):
    samples: int
    writers: dict[str, ProposedWriter]
    # YAML to put in place of `merge.memory.writers`.
    policy_text: str


Records = Mapping[str, TrackRecord]


def propose(engine: Engine, policy: Policy) -> TrustProposal:
    """Proposes an entry for each listed writer, and each other with enough judged beliefs."""
    memory, records = policy.spec.merge.memory, _track_records(engine, policy)
    # For each slot, the share that its best writer can be relied on to get right.
    best: dict[str, float] = {}
    for own in records.values():
        for slot, record in _telling(own).items():
            best[slot] = max(best.get(slot, 0), record.interval()[0])
    writers = {}
    for name in dict.fromkeys([*memory.writers, *sorted(records)]):
        own = records.get(name, {})
        if telling := _telling(own):
            entry = _learnt(memory, name, telling, best)
        elif name in memory.writers:
            entry = memory.writers[name]
        else:
            continue
        total = _pooled(own.values())
        writers[name] = ProposedWriter(
            authority=_off_the_line(memory, entry.authority),
            competence=entry.competence,
            samples=total.samples,
            confirmed=total.confirmed,
            slots=dict(sorted(own.items())),
        )
    samples = sum(record.samples for own in records.values() for record in own.values())
    too_few = {name: own for name, own in sorted(records.items()) if name not in writers}
    text = _policy_text(samples, writers, too_few)
    return TrustProposal(samples=samples, writers=writers, policy_text=text)


def _track_records(engine: Engine, policy: Policy) -> dict[str, dict[str, TrackRecord]]:
    memory = policy.spec.merge.memory
    entries = list(trust.standings(memory))
    records: dict[str, dict[str, TrackRecord]] = {}
    with engine.store.reading() as reader:
        for place, size in sql.sizes(reader, None):
            if size < 2 or (arity := trust.arity(memory, place.slot)) is None:
                continue
            entry = trust.entry_for(place.slot, entries) or place.slot
            judged = _judged(policy, sql.history(reader, place), many=arity == "many")
            for writer, was_right in judged:
                # An entry for an agent that has left the scope would not load.
                if policy.identify(writer, None) is None:
                    continue
                record = records.setdefault(writer, {}).setdefault(entry, TrackRecord())
                record.samples += 1
                record.confirmed += was_right
    return records


def _judged(policy: Policy, history: Iterable[Belief], *, many: bool) -> Iterator[tuple[str, bool]]:
    """Each writer whose last word a person then judged, and whether it was right.

    Only the last word counts, so that saying a thing a hundred times is one sample.
    """

    def is_verdict(belief: Belief) -> bool:
        caller = None if belief.is_person else policy.identify(belief.writer, None)
        return is_user(belief, caller.role if caller else None)

    unjudged: dict[str, dict[str, Belief]] = {}
    own_words = (belief for belief in history if not belief.relayed)
    for _, at_once in groupby(own_words, key=lambda belief: (belief.said, belief.arrival)):
        for belief in sorted(at_once, key=is_verdict):
            waiting = unjudged.setdefault(belief.value_key if many else STATEMENTS, {})
            if not is_verdict(belief):
                waiting[belief.writer] = belief
                continue
            for writer, earlier in list(waiting.items()):
                if (was_right := _agrees(earlier, belief)) is not None:
                    del waiting[writer]
                    if not is_expired(policy, earlier, belief.said):
                        yield writer, was_right


def _agrees(belief: Belief, verdict: Belief) -> bool | None:
    """Whether a person's word confirms a belief. None if it says nothing either way."""
    if not (belief.retract or verdict.retract):
        return belief.value_key == verdict.value_key
    if belief.value_key == verdict.value_key or verdict.value_key == ANY_VALUE:
        return belief.retract == verdict.retract
    return None


def _telling(records: Records) -> Records:
    return {slot: each for slot, each in records.items() if each.samples >= LEAST_SAMPLES}


def _pooled(records: Iterable[TrackRecord]) -> TrackRecord:
    every = list(records)
    return TrackRecord(sum(each.samples for each in every), sum(each.confirmed for each in every))


def _reliable_share(records: Iterable[TrackRecord]) -> Decimal:
    return Decimal(_pooled(records).interval()[0]).quantize(_STEP, ROUND_DOWN)


def _learnt(
    memory: MemorySpec, writer: str, records: Records, best: Mapping[str, float]
) -> WriterSpec:
    line = memory.first_party

    def is_competent(slot: str) -> bool:
        is_above = trust.score(memory, writer, slot).trust >= line
        if (record := records.get(slot)) is None:
            return is_above
        low, high = record.interval()
        # Above the line the latest word wins, so a clearly worse writer there undoes a better one.
        if high < best[slot]:
            return False
        share = record.confirmed / record.samples if is_above else low
        return share > float(line + trust.MARGIN)

    verdicts = {slot: is_competent(slot) for slot in trust.standings(memory)}
    # A glob is left out if it would also cover a slot in which the writer is not competent.
    competence = [
        entry
        for entry, competent in verdicts.items()
        if competent
        and all(each for slot, each in verdicts.items() if names.first_match(slot, [entry]))
    ]
    if not competence:
        below = max(line - trust.MARGIN - _STEP, Decimal(0))
        return WriterSpec(authority=min(_reliable_share(records.values()), below))
    if shown := [records[slot] for slot in competence if slot in records]:
        return WriterSpec(authority=max(_reliable_share(shown), line), competence=competence)
    present = trust.score(memory, writer, competence[0]).authority
    return WriterSpec(authority=present, competence=competence)


def _off_the_line(memory: MemorySpec, authority: Decimal) -> Decimal:
    """Moves an authority out of the margin round the line, on its own side if there is room."""
    line = memory.first_party
    if abs(authority - line) > trust.MARGIN:
        return authority
    above, below = line + trust.MARGIN + _STEP, line - trust.MARGIN - _STEP
    return above if below < 0 or (authority >= line and above <= 1) else below


def _evidence(records: Records) -> str:
    counts = (
        f"{to_json(slot)} {each.confirmed} of {each.samples}" for slot, each in records.items()
    )
    return "confirmed: " + ", ".join(counts) if records else "no samples"


def _policy_text(
    samples: int, writers: Mapping[str, ProposedWriter], too_few: Mapping[str, Records]
) -> str:
    lines = [
        f"# From {counted(samples, 'belief')} that people later confirmed or contradicted.",
        "# Nothing has changed. To adopt it, put it in place of merge.memory.writers.",
        "merge:",
        "  memory:",
        "    writers:" if writers else "    writers: {}",
    ]
    for name, writer in writers.items():
        kept = "" if _telling(writer.slots) else "; too few to learn from" * bool(writer.slots)
        competence = ", ".join(map(to_json, writer.competence))
        entry = f"authority: {writer.authority:f}, competence: [{competence}]"
        lines += [
            f"      # {_evidence(writer.slots)}{kept}",
            f"      {to_json(name)}: {{{entry}}}",
        ]
    for name, records in too_few.items():
        lines.append(f"      # {to_json(name)} has too few samples to list; {_evidence(records)}")
    return "\n".join(lines) + "\n"
