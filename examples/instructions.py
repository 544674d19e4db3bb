"""An operator says "wait" and goes quiet. A simulated clock shows what happens over a day."""

from pathlib import Path
from tempfile import TemporaryDirectory

import rightofway

POLICY = """
policy_version: 1
scope:
  resources:
    page:
      actions: {draft: {reversible: true}, email_everyone: {}}
    service:
      actions: {health_check: {shared: true}}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
escalation:
  queues:
    conflicts: {}
    instructions: {timeout: calibrated, on_timeout: proceed}
"""


def show(decision):
    review = decision.review
    until = f", until {review.deadline} ({review.basis})" if review else ""
    print(f"  {decision.action}: {decision.status} by {decision.rule}{until}")


with TemporaryDirectory() as folder:
    policy = Path(folder) / "rightofway.yaml"
    policy.write_text(POLICY)
    with rightofway.simulate(policy) as row:
        dana, writer = row.person("dana"), row.agent("writer")

        print("At midnight dana tells everyone to wait. Health checks go on.")
        dana.instruct("*", "Wait for direction.", key="wait", except_=["health_check"])
        show(writer.act("health_check", "service:site", key="check"))
        show(writer.act("draft", "page:pricing", key="draft"))
        show(writer.act("email_everyone", "page:launch", key="email", urgent=True))

        print("Eight hours of silence free only the work that can be undone.")
        show(writer.submit({"op": "status", "key": "draft", "after": "8h"}))
        show(writer.status("email"))

        print("dana says that this was too soon.")
        print(" ", dana.correct("writer:draft", wait="12h", reason="I was asleep.").message)
        show(writer.act("draft", "page:about", key="next-draft"))

        print("dana lifts the instruction.")
        dana.cancel("wait")
        show(writer.status("next-draft"))
        show(writer.status("email"))
