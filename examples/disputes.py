"""Three disagreements between agents, each settled by the policy and written up in four lines."""

from pathlib import Path
from tempfile import TemporaryDirectory

import rightofway

POLICY = """
policy_version: 1
scope:
  agents: {lead: lead, coder: backend, dba: data, reviewer: quality, writer: docs, pm: product}
  areas: {backend: [db, release], data: [db/schema], quality: [release/readiness]}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 240}
escalation:
  manager: lead
"""
PLANS = [
    {"agent": "coder", "choice": "json-column", "concern": "A migration delays the launch."},
    {"agent": "dba", "choice": "new-table", "concern": "Reports cannot index a JSON column."},
]

with TemporaryDirectory() as folder:
    policy = Path(folder) / "rightofway.yaml"
    policy.write_text(POLICY)
    with rightofway.open(policy, store=Path(folder) / "store.db", create=True) as row:
        print("1. Rival plans for one task. The closest area wins.")
        for plan in PLANS:
            agent = row.agent(plan["agent"])
            agent.propose("db/schema/orders", plan["choice"], key="orders", concern=plan["concern"])
        print(row.agent("coder").status("orders").writeup)

        print("\n2. An author and a reviewer disagree on shipping.")
        topic = "release/readiness/v2"
        row.agent("reviewer").propose(topic, "hold", key="v2", concern="Refunds are untested.")
        ship = row.agent("coder").propose(topic, "ship", key="v2", concern="We miss the window.")
        print(ship.writeup)

        print("\n3. Two roles claim one document. No area covers it, so the manager gets a note.")
        topic = "owners/launch-post"
        row.agent("writer").propose(topic, "docs", key="post", concern="The tone will drift.")
        row.agent("pm").propose(topic, "product", key="post", concern="The pricing will be wrong.")
        lead = row.agent("lead")
        (review,) = lead.inbox().reviews
        print(review.note, end="\n\n")
        lead.approve("pm:post", review=review.id, reason="It is mostly about pricing.")
        print(row.agent("writer").status("post").writeup)

    print("\nAn orchestrator that holds both plans gets the first write-up with no store.")
    print(rightofway.load_policy(policy).decide(PLANS, topic="db/schema/orders").writeup)
