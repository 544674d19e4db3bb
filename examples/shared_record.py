"""Three agents edit one customer at the same time, and nobody's work is lost."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rightofway

POLICY = """
policy_version: 1
scope:
  agents: {audit-agent: compliance, support-agent: support, promo-agent: marketing}
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: role_seniority, order: [compliance, support, marketing]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records:
    customer: {tier: ladder, visits: sum, tags: union}
"""
WISHES = {"audit-agent": "blocked", "support-agent": "silver", "promo-agent": "gold"}
all_have_read = threading.Barrier(len(WISHES))


def visit(agent: rightofway.Agent, tier: str) -> None:
    try:
        with agent.edit("customer:42") as customer:
            all_have_read.wait()
            customer["tier"] = tier
            customer["visits"] += 1
            customer["tags"].append(f"seen by {agent.caller['agent']}")
    except rightofway.Lost:
        pass  # Its tier lost. Its other fields were written.


with tempfile.TemporaryDirectory() as folder:
    policy = Path(folder) / "rightofway.yaml"
    policy.write_text(POLICY)
    with rightofway.open(policy, create=True) as row:
        support = row.agent("support-agent")
        support.update("customer:42", {"tier": "free", "visits": 0, "tags": []}, base=0)
        with ThreadPoolExecutor(len(WISHES)) as pool:
            list(pool.map(visit, map(row.agent, WISHES), WISHES.values()))

        record = support.get("customer:42")
        print("Whoever came first:", record.values)
        for lost in sorted(record.shadow["tier"], key=lambda each: each["agent"]):
            print(f"Kept in the shadow: {lost['value']} from {lost['agent']} ({lost['rule']})")
