"""A store with one review of every type, and a person at a browser that runs no script."""

from html.parser import HTMLParser
from urllib.parse import urljoin

from rightofway.access import links
from rightofway.engine import monitor
from rightofway.values.times import MINUTE

POLICY = """
policy_version: 1
scope:
  people: {dana: admin, lee: approver, vic: viewer}
  agents: {billing: finance, treasury: finance, audit: finance, planner: support, crm: support}
  resources:
    invoice:
      actions: {pay: {money: true}, void: {}, amend: {}}
    customer: {}
    room: {}
    file: {}
  rules:
    - {id: shared_rooms, actions: [book], then: review, reason: the board room is shared}
    - id: release_files
      actions: [claim]
      when: matches(resource.name, "release/*")
      then: review
      reason: a release is under way
    - {id: health_facts, actions: [remember], then: review, queue: pairs, reason: it is sensitive}
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: role_seniority, order: [finance, support]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records:
    customer: {"*": ladder}
  memory:
    slots: {"*": one}
money:
  accounts:
    operating: {currency: USD, writer: billing, opening_balance: 25000, approval_above: 1000}
escalation:
  queues:
    conflicts: {on_timeout: leads}
    leads: {answered_by: [dana], timeout: 4h}
    # A webhook with a password in its URL is never sent to.
    pairs: {signatures: 2, notify: ["http://user:hunter2@127.0.0.1/hook"]}
"""


class Office:
    """Each method opens a review, and returns its id. `say` changes each caller's own text."""

    def __init__(self, row, say=lambda text: text):
        self.row, self.say = row, say

    def send(self, agent, op, **fields):
        decision = self.row.submit({"op": op, "agent": agent, **fields})
        assert decision.status != "error", decision
        return decision

    def act(self, agent, action, number, reason, **more):
        key, resource = self.say(f"{action}-{number}"), f"invoice:{self.say(number)}"
        terms = {"key": key, "action": action, "resource": resource, "reason": self.say(reason)}
        return self.send(agent, "act", **terms, **more)

    def pay(self, number, amount, reason, **more):
        money = {"account": "operating", "amount": amount, "payee": self.say("Nordwind GmbH")}
        return self.act("billing", "pay", number, reason, **money, **more)

    def tie(self, number="eu-4471"):
        self.pay(number, "400", "It is due today, and a late fee starts tomorrow.")
        params = {self.say("duplicate_of"): self.say("eu-4468")}
        why = "The vendor sent this invoice twice."
        return self.act("treasury", "void", number, why, params=params).review.id

    def deferral(self):
        terms = {"key": "wait", "resource": "invoice:us-90", "ttl": "2d"}
        self.send("treasury", "defer", **terms, reason=self.say("Cash is short until Friday."))
        return self.send(
            "billing", "act", key="amend-90", action="amend", resource="invoice:us-90"
        ).review.id

    def dispute(self):
        for agent, choice, concern in (
            ("planner", "uuid-keys", "Shards cannot share a counter."),
            ("crm", "serial-keys", "Customers read ids over the phone."),
        ):
            terms = {"choice": self.say(choice), "concern": self.say(concern)}
            decision = self.send(agent, "propose", key="keys", topic="db/schema/orders", **terms)
        return decision.review.id

    def field(self):
        for agent, phone, concern in (
            ("planner", "555-0100", "She gave it on today's call."),
            ("crm", "555-0199", "It is on the signed contract."),
        ):
            terms = {"set": {"phone": self.say(phone)}, "concern": self.say(concern)}
            decision = self.send(agent, "update", key="u", resource="customer:42", base=0, **terms)
        return decision.review.id

    def payment(self, number="us-1207"):
        return self.pay(number, "2400", "Annual licence, as in the contract.").review.id

    def booking(self):
        slot = {"start": "2031-03-04T09:00", "end": "2031-03-04T11:00", "zone": "Europe/Berlin"}
        why = self.say("Quarterly planning.")
        terms = {"key": "b", "resource": "room:board", "reason": why}
        return self.send("planner", "book", **terms, **slot).review.id

    def claim(self):
        terms = {"instance": self.say("one"), "reason": self.say("Fixing the notes.")}
        self.send("crm", "claim", resources=[f"file:{self.say('docs')}"], **terms)
        return self.send("planner", "claim", resources=["file:release/notes.md"], **terms).review.id

    def belief(self):
        terms = {"subject": self.say("ada"), "slot": "allergy", "value": self.say("peanuts")}
        return self.send("crm", "remember", key="m", **terms).review.id

    def unknown(self):
        started = self.pay("uk-33", "180.50", "Monthly hosting.", begin=True)
        why = self.say("the bank timed out")
        return self.send(
            "billing", "finish", id=started.id, outcome="unknown", reason=why
        ).review.id

    def every_type(self):
        kinds = "tie deferral dispute field payment booking claim belief unknown"
        return {kind: getattr(self, kind)() for kind in kinds.split()}

    def status(self, request_id):
        return self.row.submit({"op": "status", "person": "dana", "id": request_id})

    def answer(self, person, op, request_id, review, **more):
        sent = {"op": op, "person": person, "id": request_id, "review": review, **more}
        return self.row.submit(sent)

    def link(self, url, person, review, minutes=60):
        engine = self.row.engine
        return links.make_link(engine, url, person, review, monitor.now(engine) + minutes * MINUTE)


class Page(HTMLParser):
    """A reply's text and forms. A form is its address, its hidden fields and its buttons."""

    def __init__(self, reply):
        super().__init__()
        self.reply, self.code, self.forms, self.text = reply, reply.status_code, [], ""
        self.feed(reply.text)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.forms.append((urljoin(str(self.reply.url), given.get("action", "")), {}, []))
        elif tag == "input" and given.get("type") == "hidden":
            self.forms[-1][1][given["name"]] = given["value"]
        elif tag == "button" and "value" in given:
            self.forms[-1][2].append(given["value"])

    def handle_data(self, data):
        self.text += data

    @property
    def buttons(self):
        return [button for _, _, buttons in self.forms for button in buttons]


class Visit:
    def __init__(self, served, person=None):
        self.http = served.http()
        self.http.follow_redirects = True
        if person is not None:
            self.token = served.row.tokens.create(person=person)
            assert self.send(self.open("/sign-in"), token=self.token).code == 200

    def open(self, address, **params):
        return Page(self.http.get(address, params=params or None))

    def send(self, page, headers=None, **fields):
        """Submits the page's last form."""
        address, hidden, _ = page.forms[-1]
        return Page(self.http.post(address, data={**hidden, **fields}, headers=headers))
