"""A belief's time must not grow with its slot's history."""

import rightofway
from harness import Ratio, rates, workspace

POLICY = """
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
merge:
  memory:
    slots: {mood: one, tags: many}
    writers: {"agent-*": {authority: 0.9, competence: ["*"]}}
"""
HISTORY = 5000


def measure() -> list[Ratio]:
    with workspace(POLICY) as folder, rightofway.open(folder) as row:

        def remember(subject: str, slot: str, number: int) -> None:
            # In `mood`, each write turns half of the slot's history from done to lost.
            value = number % 2 if slot == "mood" else number
            answer = row.agent(f"agent-{number % 3}").remember(subject, slot, value)
            assert answer.status == "done"

        def compare(slot: str, arity: str) -> Ratio:
            for number in range(HISTORY):
                remember("old", slot, number)
            long, short = rates(
                lambda number: remember("old", slot, HISTORY + number),
                lambda number: remember(f"new-{number // 100}", slot, number),
            )
            work = f"a belief in a `{arity}` slot that has {HISTORY:,}"
            return Ratio(work, "one that has under 100", long, short)

        return [compare("mood", "one"), compare("tags", "many")]
