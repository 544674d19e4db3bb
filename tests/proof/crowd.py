"""The callers: agents and people who are honest about outcomes, and otherwise do anything.

They know only what they were told. `send` may give them nothing back.
"""

from collections import deque
from datetime import UTC, datetime
from decimal import Decimal

from proof.policies import AGENTS, BLOCKED_PAYEE, PEOPLE
from rightofway.values.uids import DIGEST_CHARS

ADMIN = {"person": "dana"}
EVERYONE = [{"agent": name} for name in AGENTS] + [{"person": name} for name in PEOPLE]
_CALLERS = [*EVERYONE, *EVERYONE[:8], {"agent": "stranger"}]
_PAYMENTS = ["pay"] * 6 + ["charge"] * 3 + ["tip"] * 3 + ["refund"] * 2
_ACTIONS = [*_PAYMENTS, "void", "freeze", "amend", "welcome", "remind", "ship", *["mail"] * 3]
_PATHS = ["src", "src/a.py", "src/b.py", "src/*.py", "docs", "docs/x.md", "**/*.md"]
_CLAIMABLE = [f"file:{path}" for path in _PATHS] + ["task:1", "task:2", "task:3"]
_TTLS = ["20s", "5m", "15m", "3h"]
_TOTALS = ["100", "100", "200", "400"]
_ROOMS = ["room:0", "room:1", "room:2"]
_TOPICS = ["db", "db/schema", "db/schema/orders", "api", "ui"]
_WEIGHTS = {
    "act": 22,
    "pay_on": 12,
    "keep_books": 2.5,
    "meter": 2,
    "defer": 3,
    "propose": 4,
    "work": 20,
    "follow_up": 9,
    "inbox": 9,
    "claim": 9,
    "release": 3,
    "book": 5,
    "import_calendar": 0.7,
    "update": 6,
    "remember": 4,
    "read": 5,
    "instruct": 0.4,
    "administer": 3,
    "erase": 0.25,
}


class Crowd:
    def __init__(self, pick, send, bank):
        self.pick, self.send, self.bank = pick, send, bank
        self.turns = 0
        # Attempts that were started here, and that their workers have yet to get to.
        self.jobs = []
        self.recent = deque(maxlen=40)
        self.reads = deque(maxlen=6)
        self.asked = {}
        # The latest acts that took effect, as they were asked for: without money, and with it.
        self.done = deque(maxlen=3), deque(maxlen=4)
        self._moves = [getattr(self, name) for name in _WEIGHTS]
        self._weights = list(_WEIGHTS.values())

    def move(self):
        self.turns += 1
        self.pick.choices(self._moves, self._weights)[0]()

    def hear(self, request, reply):
        """Called once for each call whose reply arrives."""
        if reply["status"] == "started":
            self.jobs.append((_caller_of(request), reply))
        if reply["status"] == "done" and (asked := self.asked.get(reply["id"])):
            if asked["op"] == "act" and "resource" in asked:
                self.done["amount" in asked].append(asked)
        if reply["id"] and reply["status"] in ("granted", "pending", "unknown", "done", "lost"):
            executor = {"agent": reply["executor"]} if "executor" in reply else None
            self.recent.append((executor or _caller_of(request), reply["id"]))

    def _chance(self, share):
        return self.pick.random() < share

    def _current(self, kind, every=60, among=3):
        """A few resources are busy at a time, and then the work moves on."""
        return f"{kind}{self.turns // every + self.pick.randrange(among)}"

    def _ask(self, op, caller=None, **fields):
        pick = self.pick
        request = {"op": op, **(caller or pick.choice(_CALLERS)), **fields}
        if self._chance(0.06):
            request["params"] = {"risk": pick.choice([1, 9, 9, "high"])}
        if self._chance(0.5):
            request["observation"] = {"source": "erp", "sequence_number": pick.randrange(3)}
        if self._chance(0.03):
            request["dry_run"] = True
        if "key" in request:
            name = f"{request.get('agent') or request['person']}:{request['key']}"
            # Most who use a key again mean a retry.
            if name in self.asked and self._chance(0.7):
                request = self.asked[name]
            self.asked[name] = request
        return self.send(request)

    def _amount(self):
        return self.pick.choice(["40", "40", "99.99", "180.50", "300", "450"])

    def act(self):
        pick, caller = self.pick, None
        action, resource = pick.choice(_ACTIONS), self._current("invoice:", 30)
        fields = {"ttl": pick.choice(_TTLS), "begin": self._chance(0.4)}
        if action in _PAYMENTS:
            payee = pick.choice(["v-7"] * 18 + [BLOCKED_PAYEE, None])
            account = pick.choice(["main", "card"] * 10 + ["meter"])
            fields.update(account=account, amount=self._amount(), payee=payee)
            if action == "pay" and self._chance(0.45):
                fields.update(amount=pick.choice(["40", "99.99"]), total=pick.choice(_TOTALS))
            caller = pick.choice(EVERYONE[:2]) if self._chance(0.7) else None
        if action == "remind":
            fields["channel"] = pick.choice(["phone", "chat", "email"])
        key = f"{resource}/{pick.randrange(4)}"
        self._ask("act", caller, key=key, action=action, resource=resource, **fields)

    def pay_on(self):
        """Follows a recent act: with the same again, a near twin, the next part or its sequel."""
        if not (lately := self.done[self._chance(0.8)]):
            return
        first = self.pick.choice(lately)
        names = ("action", "resource", "account", "amount", "payee", "total", "channel")
        fields = {name: first[name] for name in names if name in first}
        if "amount" not in first:
            changes = [{}, {"action": "ship"}] if first["action"] == "mail" else [{}]
        else:
            other = {"amount": self.pick.choice(["25", "40", "60", "90", "99.99"]), "total": None}
            changes = [
                {},
                {"total": None},
                {"resource": first["resource"].replace(":", ":0")},
                {**other, "action": "refund"},
                {**other, "action": "tip", "account": "main"},
            ]
        fields.update(self.pick.choice(changes))
        caller = self.pick.choice([_caller_of(first), *EVERYONE[:2], ADMIN])
        reply = self._ask("act", caller, key=f"more{self.turns}", begin=True, **fields)
        if reply and reply["status"] == "started" and self._chance(0.6):
            self.work(-1)

    def keep_books(self):
        pick, paid = self.pick, [each for each in self.bank.record[-8:] if each["amount"]]
        chance = pick.random()
        if chance < 0.4 and paid:
            self._take_back(pick.choice(paid), part=pick.choice([None, 10]))
        elif chance < 0.6:
            self.send({"op": "statement", **ADMIN, "account": "main", "limit": 1000})
        else:
            self._ask(
                "record",
                pick.choice(_CALLERS) if self._chance(0.1) else ADMIN,
                key=self._current("cheque", 20),
                resource=self._current("invoice:", 30),
                account="main",
                amount=self._amount(),
                payee="v-7",
                again=self._chance(0.1),
            )

    def _insist(self, request):
        while (reply := self.send(request)) is None:
            pass
        return reply

    def meter(self):
        fields = {"account": "meter", "amount": self._amount(), "begin": True}
        self._ask("act", key=self._current("call", 10), action="ask", **fields)

    def defer(self):
        resource = self._current("invoice:", 30)
        key = f"{resource}/{self.pick.randrange(3, 5)}"
        self._ask("defer", key=key, resource=resource, ttl=self.pick.choice(_TTLS))

    def propose(self):
        topic, choice = self.pick.choice(_TOPICS), self.pick.choice(["rest", "rpc", "files"])
        fields = {"topic": topic, "choice": choice, "concern": "Speed.", "ttl": "1h"}
        self._ask("propose", key=self._current("view"), begin=self._chance(0.3), **fields)

    def work(self, place=None):
        """A worker gets to a job, perhaps long after its ttl. Some die before or after it."""
        if not self.jobs:
            return self.follow_up()
        caller, started = self.jobs.pop(place or self.pick.randrange(len(self.jobs)))
        amount, effect = started.get("amount"), None
        if amount and self._chance(0.15):
            amount = str(Decimal(amount) - 1)
        if self._chance(0.75):
            effect = self.bank.carry_out(started, amount)
        if self._chance(0.25):
            return self._chance(0.7) and self._finish(caller, started, outcome="unknown")
        is_whole = amount == started.get("amount") and started.get("action") in ("pay", "mail")
        if is_whole and self._chance(0.15):
            return self._misreport(caller, started, effect)
        return self._report(caller, started, effect)

    def _misreport(self, caller, started, effect):
        """Reports the opposite of what happened, and has an admin put that right."""
        truth, error = ("done", "failed") if effect else ("failed", "done")
        report = {"id": started["id"], "attempt": started["attempt"], "outcome": error}
        if self._insist({"op": "finish", **caller, **report})["status"] == error:
            self._insist({"op": "amend", **ADMIN, "id": started["id"], "outcome": truth})

    def _finish(self, caller, state, **fields):
        attempt = state["attempt"]
        return self.send(
            {"op": "finish", **caller, "id": state["id"], "attempt": attempt, **fields}
        )

    def _report(self, caller, state, effect):
        if effect is None:
            return self._finish(caller, state, outcome="failed")
        amount = effect["amount"] and str(effect["amount"])
        return self._finish(caller, state, outcome="done", amount=amount, result=state["id"])

    def reconcile(self, name):
        state = self.send({"op": "status", **ADMIN, "id": name})
        if state and state["status"] == "unknown":
            self._report(ADMIN, state, self.bank.inquire(state))

    def follow_up(self):
        if not self.recent:
            return
        caller, name = self.pick.choice(self.recent)
        op = self.pick.choice(["begin"] * 6 + ["renew", "cancel", "status"])
        if self._chance(0.3 if op == "cancel" else 0.05):
            caller = self.pick.choice(_CALLERS)
        self.send({"op": op, **caller, "id": name, "dry_run": self._chance(0.03)})

    def inbox(self, caller=None, most=2):
        """Returns whether there was anything to answer."""
        pick = self.pick
        caller = caller or pick.choice([*EVERYONE, *EVERYONE[:2], *EVERYONE[8:10] * 3])
        inbox = self.send({"op": "inbox", **caller, "limit": most}) or {}
        for review in inbox.get("reviews", ()):
            side = pick.choice(review["requests"])
            name = side["id"]
            if review["type"] == "unknown":
                self.reconcile(name)
                continue
            who = pick.choice(_CALLERS) if self._chance(0.1) else caller
            op = "approve" if self._chance(0.75) else "reject"
            if review["type"] == "tie" and self._chance(0.15):
                op = "recommend"
            terms = {"all": True} if op == "reject" and self._chance(0.6) else {}
            if op == "approve" and side.get("amount") and self._chance(0.25):
                terms = {"amount": pick.choice(["25", "40", "99.99"])}
            self.send({"op": op, **who, "id": name, "review": review["id"], **terms})
        for ready in inbox.get("ready", ()):
            self.send({"op": "begin", **caller, "id": ready["id"], "amount": ready.get("amount")})
        return bool(inbox.get("reviews"))

    def claim(self):
        pick = self.pick
        names = [*_CLAIMABLE, self._current("invoice:", 30)]
        self._ask(
            "claim",
            instance=pick.choice("ab"),
            resources=pick.sample(names, pick.choice([1, 1, 2])),
            ttl=pick.choice(_TTLS[:3]),
            shared=self._chance(0.2),
            queue=self._chance(0.4),
            renew=self._chance(0.05),
        )

    def release(self):
        names = [self.pick.choice(_CLAIMABLE)] if self._chance(0.5) else None
        self._ask("release", instance=self.pick.choice("ab"), resources=names)

    def book(self):
        day, hour = 1 + self.turns // 150 % 28, self.pick.randrange(8, 18)
        start, end = (
            f"2031-03-{day:02}T{each:02}:00:00Z" for each in (hour, hour + self.pick.choice([1, 2]))
        )
        moved = self._current("slot", 100) if self._chance(0.3) else None
        rooms = self.pick.sample(_ROOMS, self.pick.choice([1, 1, 2]))
        fields = {"resources": rooms, "start": start, "end": end, "displace": self._chance(0.3)}
        caller = self.pick.choice(EVERYONE[8:10]) if fields["displace"] else None
        self._ask("book", caller, key=self._current("slot", 100), replaces=moved, **fields)

    def import_calendar(self):
        day = datetime(2031, 3, 1 + self.turns // 150 % 28, tzinfo=UTC).timestamp()
        starts = [int(day) + hour * 3600 for hour in self.pick.sample(range(8, 18), 2)]
        events = [[f"{start:0{DIGEST_CHARS}x}", start, start + 1800] for start in starts]
        terms = {"events": events, "until": "2032-01-01T00:00:00Z"}
        request = {"op": "import", **ADMIN, "resource": self.pick.choice(_ROOMS), "source": "work"}
        if self._chance(0.7):
            self.send({**request, **({"forget": True} if self._chance(0.2) else terms)})
            return
        for part, event in enumerate(events, 1):
            place = {"upload": f"upload{self.turns}", "part": part, "parts": len(events)}
            self.send({**request, **terms, **place, "events": [event]})

    def update(self):
        """Writes from a recent read, which others may have written from too."""
        if not self.reads or self._chance(0.4):
            resource = self._current("customer:", 250, 2)
            read = self.send({"op": "get", "agent": "help-1", "resource": resource, "limit": 1})
            if read:
                self.reads.append((resource, read["revision"], read["values"]))
            return
        resource, base, old = self.pick.choice(self.reads)
        fresh = f"value-{self.turns}"
        changes = {
            **dict.fromkeys(["name", "consent", "phone", "plan", "limit"], fresh),
            **{name: [*old.get(name, ()), fresh] for name in ("tags", "notes")},
            "visits": old.get("visits", 0) + self.pick.randint(1, 9),
            "peak": self.turns % 97,
        }
        chosen = dict(self.pick.sample(list(changes.items()), self.pick.randint(1, 3)))
        fields = {"resource": resource, "base": base, "set": chosen, "atomic": self._chance(0.2)}
        self._ask("update", key=f"edit{self.turns}", **fields)

    def remember(self):
        pick = self.pick
        self._ask(
            "remember",
            key=self._current("belief", 10),
            subject=self._current("user", 250, 2),
            slot=pick.choice(["diet", "languages"]),
            value=pick.choice("xyz"),
            as_of=pick.choice([None, f"2029-0{pick.randint(1, 9)}-01T00:00:00Z"]),
            ttl=pick.choice([None, None, "15m"]),
            relayed=self._chance(0.1),
            retract=self._chance(0.1),
        )

    def read(self):
        reads = [
            {"op": "balance", "account": "main"},
            {"op": "balance", "account": self.pick.choice(["card", "meter"])},
            {"op": "claims"},
            {"op": "export", "resource": "room:1"},
            {"op": "bookings", "resource": "room:0"},
            {"op": "recall", "subject": self._current("user", 250, 2)},
            {"op": "history", "resource": self._current("invoice:", 30), "limit": 3},
        ]
        self.send({**self.pick.choice(_CALLERS), **self.pick.choice(reads)})

    def instruct(self):
        pick = self.pick
        self._ask(
            "instruct",
            pick.choice([ADMIN, {"agent": "audit"}, {"agent": "temp"}]),
            key=self._current("halt", 200),
            to=[pick.choice(["payer-*", "help-*", "cash", "*"])],
            actions=pick.choice([None, ["pay", "freeze"], ["update", "claim", "book"]]),
            ttl=pick.choice([None, "5m", "5m", "1h"]),
        )

    def administer(self):
        pick = self.pick
        name = pick.choice(self.recent)[1] if self.recent else "nobody:nothing"
        owner = pick.choice([None, "treasury", "payer-1"])
        requests = [
            {"op": "deposit", "key": self._current("top-up"), "account": "main", "amount": 200},
            {"op": "reverse", "id": f"dana:{self._current('top-up')}", "amount": 80},
            {"op": "assign", "resource": self._current("invoice:", 30), "owner": owner},
            {"op": "correct", "id": name, "wait": "20m"},
            {"op": "calibrate", "queue": "leads", "spells": ["1h", "2h"]},
            {
                "op": "cancel",
                "id": f"{pick.choice(['dana', 'audit'])}:{self._current('halt', 200)}",
            },
            {"op": "reviewed"},
        ]
        caller = pick.choice(_CALLERS) if self._chance(0.2) else ADMIN
        self.send({**caller, **pick.choice(requests)})

    def erase(self):
        targets = [
            {"resource": f"invoice:{self.turns // 30 - self.pick.randrange(-1, 4)}"},
            {"resource": self._current("customer:", 250, 2)},
            {"subject": self._current("user", 250, 2)},
        ]
        self.send({"op": "erase", **ADMIN, **self.pick.choices(targets, [5, 1, 1])[0]})

    def _take_back(self, effect, part):
        state = self.send({"op": "status", **ADMIN, "id": effect["id"]})
        if not state or state["status"] != "done" or effect["returned"]:
            return
        reverse = {"op": "reverse", **ADMIN, "id": effect["id"], "minutes": 5}
        if part is None:
            effect["returned"] = True
            self.send(reverse)
        elif effect["amount"] > part:
            effect["amount"] -= part
            self._insist({**reverse, "amount": part, "reference": f"return-{self.turns}"})

    def answer_everything(self):
        """Uses only inboxes, never `cancel`. Returns whether there was anything to answer."""
        while self.jobs:
            self.work()
        return sum(self.inbox(caller, most=200) for caller in EVERYONE) > 0

    def lift_instructions(self):
        for name in self.asked:
            if ":halt" in name:
                self.send({"op": "cancel", **ADMIN, "id": name})

    def take_stock(self):
        """Reads back everything that was written."""
        # A metered call with no outcome is charged, so it is in no inbox.
        listing = {"op": "statement", **ADMIN, "account": "meter", "limit": 1000}
        for name in dict.fromkeys(line["id"] for line in self.send(listing)["lines"]):
            self.reconcile(name)
        for effect in self.bank.record:
            if effect["returned"]:
                self.send({"op": "reverse", **ADMIN, "id": effect["id"]})
        for number in range(self.turns // 250 + 2):
            self.send({"op": "get", **ADMIN, "resource": f"customer:{number}", "limit": 1000})
            for slot in ("diet", "languages"):
                self.send({"op": "recall", **ADMIN, "subject": f"user{number}", "slot": slot})
        for account in ("main", "card", "meter"):
            self.send({"op": "balance", **ADMIN, "account": account})
        self.send({"op": "claims", **ADMIN})


def _caller_of(request):
    return {name: request[name] for name in ("agent", "person") if name in request}
