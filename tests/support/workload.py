"""Seeded requests of every kind, which collide, wait, time out and meet new policies."""

import random

from rightofway.engine import activation
from rightofway.policy import loader

POLICY = """
policy_version: {version}
changes: [{{version: {version}, date: 2030-01-01, approved_by: dana, reason: A trial.}}]
scope:
  people: {{dana: admin, lee: approver, sam: viewer}}
  agents:
    {{payer: sales, cash: finance, bank: finance, audit: compliance, junior: {{mode: confirm}}}}
  areas: {{finance: [db]}}
  precedents: {{api: rest}}
  resources:
    invoice:
      actions:
        pay: {{money: true, window: {window}}}
        refund: {{money: true, once: false, retry_safe: true}}
        void: {{reversible: true}}
        freeze: {{reversible: true}}
        amend: {{mode: {mode}}}
    file: {{}}
    deploy: {{preempt: true}}
    room: {{}}
    customer: {{}}
  rules:
    - {{id: blocked_vendor, when: action.payee != null and action.payee == "v-13", then: deny}}
    - {{id: never_used, actions: [amend], when: action.urgent, then: deny}}
ladder:
  - {{id: human_override, when: action.source == "human"}}
  - {{id: owner_agent, when: agent.id == resource.owner_agent_id}}
  - {{id: role_seniority, order: [{order}]}}
  - {{id: freshness, compare: observation.sequence_number}}
  - {{id: escalate, queue: conflicts}}
merge:
  records:
    customer: {{name: ladder, visits: {visits}, tags: union, limit: review}}
  memory:
    slots: {{diet: one, languages: many}}
    writers: {{payer: {{authority: 0.9, competence: [diet]}}}}
money:
  accounts:
    operating: {{currency: USD, writer: payer, opening_balance: 3000, approval_above: {above}}}
escalation:
  review_every: 7d
  instructors: [compliance]
  queues:
    conflicts: {{timeout: 30m, on_timeout: {on_timeout}}}
    leads: {{timeout: 1h, signatures: 2, on_timeout: wait}}
"""
USUAL = {
    "version": 1,
    "window": "0s",
    "mode": "confirm",
    "order": "compliance, finance, sales",
    "visits": "sum",
    "above": 500,
    "on_timeout": "expire",
}
OTHERS = {
    "window": ["0s", "10s"],
    "mode": ["auto", "confirm"],
    "order": ["sales, finance", "compliance, finance, sales"],
    "visits": ["sum", "max"],
    "above": [100, 500],
    "on_timeout": ["expire", "leads", "proceed"],
}
AGENTS = ["payer", "cash", "bank", "audit", "junior"]


def policy_text(**changes):
    return POLICY.format(**{**USUAL, **changes})


def policy(**changes):
    return loader.parse(policy_text(**changes), "workload.yaml")


def adopt(engine, new):
    engine.active = activation.adopt(engine.store, new.source, "workload.yaml", new)


class Workload:
    """`mark` gives the text to plant in a request about a resource."""

    def __init__(self, engine, seed, *, versions=True, mark=lambda about: "text"):
        self.engine, self.random, self.mark = engine, random.Random(seed), mark
        self.pick, self.count, self.filed = self.random.choice, 0, []
        self.moves = [self.act] * 5 + [self.follow] * 5 + [self.answer] * 4
        self.moves += [self.claim, self.update] * 2 + [self.book, self.remember, self.propose]
        self.moves += [self.defer, self.look_after, self.wait] + [self.adopt] * versions

    def run(self, moves):
        for _ in range(moves):
            self.count += 1
            self.pick(self.moves)()

    def send(self, about, **request):
        if "person" not in request:
            request.setdefault("agent", self.pick(AGENTS))
        text = self.mark(about)
        request = {"reason": f"why {text}", "params": {"note": text}, **request}
        decision = self.engine.submit(request)
        assert decision.rule != "invalid_request", decision.message
        if decision.id and decision.action:
            self.filed.append((decision.id, about))
        return decision

    def key(self, about):
        return f"{about}-{self.random.randrange(3)}"

    def name(self, kind, most=3):
        return f"{kind}:{self.random.randrange(most)}"

    def act(self):
        invoice, more = self.name("invoice", 4), {}
        action = self.pick(["pay", "pay", "refund", "void", "freeze", "amend"])
        if action in ("pay", "refund"):
            more = {"account": "operating", "amount": self.pick([50, "400.00", 900])}
            more["payee"] = self.pick(["v-13", *[self.mark(invoice)] * 6])
            more["agent"] = self.pick(["payer", "payer", "payer", "cash", "stranger"])
        elif self.random.random() < 0.1:
            more = {"person": "lee"}
        if self.random.random() < 0.2:
            more["observation"] = {"source": self.pick("ab"), "sequence_number": self.count}
        more.update(key=self.key(invoice), begin=self.random.random() < 0.4)
        self.send(invoice, op="act", action=action, resource=invoice, **more)

    def defer(self):
        invoice = self.name("invoice", 4)
        self.send(invoice, op="defer", key=self.key(invoice), resource=invoice, ttl="20m")

    def propose(self):
        topic = self.pick(["db/schema", "api", "api/v2"])
        about = f"topic:{topic}"
        choice, key = self.pick("ab") + self.mark(about), self.key(about)
        self.send(about, op="propose", key=key, topic=topic, choice=choice, concern=choice)

    def claim(self):
        names = self.pick([["file:a/**"], ["file:a/b.py"], ["deploy:0"], ["room:0"]])
        if self.random.random() < 0.3:
            self.send(None, op="release", instance="1")
        else:
            queue = self.random.random() < 0.3
            self.send(names[0], op="claim", instance="1", resources=names, ttl="5m", queue=queue)

    def book(self):
        room, hour = self.name("room", 2), self.random.randrange(4)
        times = {"start": f"2031-01-01T0{hour}:00:00Z", "end": f"2031-01-01T0{hour + 2}:00:00Z"}
        self.send(room, op="book", key=self.key(room), resource=room, **times)

    def update(self):
        customer = self.name("customer", 2)
        now = self.engine.submit({"op": "get", "person": "dana", "resource": customer}).revision
        text = self.pick("abc") + self.mark(customer)
        values = {"name": text, "visits": self.count, "tags": [text], "limit": text}
        fields = dict(self.random.sample(list(values.items()), self.pick([1, 1, 2])))
        base = max(now - self.pick([0, 1, 2]), 0)
        self.send(customer, op="update", resource=customer, base=base, set=fields)

    def remember(self):
        about, slot = self.name("subject", 2), self.pick(["diet", "languages"])
        value, retract = self.pick("ab") + self.mark(about), self.random.random() < 0.2
        self.send(about, op="remember", subject=about[-1], slot=slot, value=value, retract=retract)

    def follow(self):
        if not self.filed:
            return
        request_id, about = self.pick(self.filed[-8:])
        state = self.engine.submit({"op": "status", "person": "dana", "id": request_id})
        sent = {"id": request_id, "agent": state.executor or request_id.partition(":")[0]}
        if self.random.random() < 0.1:
            sent["agent"] = "bank"
        if state.status in ("running", "unknown"):
            outcome = self.pick(["done", "done", "failed", "unknown"])
            sent.update(outcome=outcome, attempt=state.attempt, result=self.mark(about))
            self.send(about, op="finish", **sent)
        elif state.status == "done" and state.amount:
            self.send(about, op="reverse", person="dana", id=request_id, minutes=20)
        else:
            self.send(about, op=self.pick(["begin", "begin", "begin", "cancel", "renew"]), **sent)

    def answer(self):
        who = self.pick([{"person": "dana"}, {"person": "lee"}, {"agent": "payer"}])
        reviews = self.engine.submit({"op": "inbox", **who}).reviews
        if reviews:
            review = self.pick(reviews)
            side, op = self.pick(review.requests), self.pick(["approve", "approve", "reject"])
            self.send(review.resource, op=op, id=side.id, review=review.id, **who)

    def look_after(self):
        key, invoice = f"k{self.count}", self.name("invoice")
        request = self.pick(
            [
                {"op": "deposit", "person": "dana", "key": key, "account": "operating"}
                | {"amount": 300},
                {"op": "assign", "person": "dana", "resource": invoice, "owner": "cash"},
                {"op": "instruct", "agent": "audit", "key": key, "to": ["cash"], "ttl": "10m"},
                {"op": "reviewed", "person": "lee"},
            ]
        )
        self.send(request.get("resource"), **request)

    def wait(self):
        if self.engine.simulated:
            # With no request, so that deadlines can be overdue when a policy is adopted.
            self.engine.set_clock(self.engine.now + self.pick([5, 600, 2000, 90_000]) * 10**6)

    def adopt(self):
        if self.random.random() < 0.5:
            changes = {name: self.pick(choices) for name, choices in OTHERS.items()}
            adopt(self.engine, policy(version=self.engine.policy.version + 1, **changes))
            self.send(None, op="reviewed", person="dana")
