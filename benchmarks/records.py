"""An update of a record with a long history and shadow, against one with neither."""

import rightofway
from harness import Ratio, rates, workspace

HISTORY = 2500
POLICY = """
policy_version: 1
scope:
  agents: {audit: compliance, promo: marketing}
ladder:
  - {id: role_seniority, order: [compliance, marketing]}
  - {id: freshness, compare: observation.sequence_number}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records:
    customer: {tier: ladder, visits: sum}
"""


def measure() -> list[Ratio]:
    with workspace(POLICY) as folder, rightofway.open(folder / "rightofway.yaml") as row:

        def collide(resource: str, number: int) -> None:
            """A write and a loss, both from the oldest base."""
            seen = {"source": "crm", "sequence_number": number}
            for name in ("audit", "promo"):
                values = {"tier": f"{name}-{number}", "visits": 1}
                answer = row.agent(name).update(resource, values, base=0, observation=seen)
                assert answer.status == ("done" if name == "audit" else "partial")

        for number in range(HISTORY):
            collide("customer:old", number)
        old, new = rates(
            lambda number: collide("customer:old", HISTORY + number),
            lambda number: collide(f"customer:{number // 3}", number),
        )
    work = f"update a record with {2 * HISTORY:,} revisions and {HISTORY:,} losing values"
    return [Ratio(work, "a new record", old, new)]
