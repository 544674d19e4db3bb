"""Measures `memory trust --learn` on generated sources, whose reliability is known."""

import random
import tempfile
from pathlib import Path

import rightofway
from rightofway.audit.track_records import propose

SOURCES, JUDGED, ASKED, SEEDS = 20, 50, 200, 5
HEAD = "policy_version: 1\nladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]\n"
NO_WRITERS = "merge:\n  memory:\n"
SLOTS = "    slots: {gate: one}\n"


def simulate(memory):
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "rightofway.yaml")
        policy.write_text(HEAD + memory + SLOTS)
        return rightofway.simulate(policy)


def claims(chance, reliability, subjects):
    """Each source speaks of half the subjects, in a random order. The true value is 0."""
    return [
        (source, f"flight-{subject}", 0 if chance.random() < share else chance.randint(1, 5))
        for subject in range(subjects)
        for source, share in chance.sample(list(reliability.items()), SOURCES // 2)
    ]


def tell(row, said):
    for source, subject, value in said:
        row.agent(source).remember(subject, "gate", value)


def slots_right(memory, said):
    with simulate(memory) as row:
        tell(row, said)
        reader = row.agent("reader")
        return sum(reader.recall(f"flight-{n}", "gate").value == 0 for n in range(ASKED))


def main():
    for seed in range(SEEDS):
        chance = random.Random(seed)
        reliability = {f"source-{n}": chance.uniform(0.4, 0.99) for n in range(SOURCES)}
        with simulate(NO_WRITERS) as row:
            tell(row, claims(chance, reliability, JUDGED))
            for subject in range(JUDGED):
                row.person("dana").remember(f"flight-{subject}", "gate", 0)
            learnt = propose(row.engine, row.engine.policy).policy_text
        fresh = claims(chance, reliability, ASKED)
        before, after = slots_right(NO_WRITERS, fresh), slots_right(learnt, fresh)
        print(f"seed {seed}: {before} of {ASKED} right with no writers, {after} with the proposal")


if __name__ == "__main__":
    main()
