"""A policy with every merge strategy, and short ways to send requests about one record."""

RESOURCE = "customer:1"
POLICY = """
policy_version: 1
draft: true
scope:
  agents:
    audit: compliance
    "help*": support
    promo: marketing
    intern: {role: support, mode: confirm}
  resources:
    customer: {owner: help}
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: role_seniority, order: [compliance, support, marketing]}
  - {id: freshness, compare: observation.sequence_number}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records:
    customer:
      name: ladder
      tier: ladder
      phone: freshest
      plan: owner
      tags: union
      visits: sum
      risk: max
      due: min
      notes: append
      brief: text
      cover: intervals
      credit: review
      status: {order: [frozen, active, lead]}
"""


def caller(name):
    return {"person" if name in ("dana", "lee") else "agent": name}


def seen(number, source="crm"):
    return {"observation": {"source": source, "sequence_number": number}}


class Desk:
    def __init__(self, row, resource=RESOURCE):
        self.row, self.resource = row, resource

    def send(self, op, who="dana", **fields):
        return self.row.submit({"op": op, **caller(who), **fields})

    def update(self, who, base, values, **fields):
        return self.send("update", who, resource=self.resource, base=base, set=values, **fields)

    def get(self, **fields):
        return self.send("get", resource=self.resource, **fields)

    def answer(self, op, waiting, who="dana"):
        return self.send(op, who, id=waiting.id)

    def status(self, decision):
        return self.send("status", id=decision.id)

    def reviews(self):
        return self.send("inbox").reviews

    def shadow(self, field):
        return [(each["value"], each["rule"]) for each in self.get().shadow.get(field, [])]
