"""What the log has said so far: each request's state, who answered what, and the active policy."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

FILED = (
    *("act", "defer", "propose", "claim", "book", "update", "remember", "instruct", "deposit"),
    "record",
)
BEGUN = ("running", "unknown")


class BrokenPromiseError(AssertionError):
    pass


def require(holds, fault, *evidence):
    if not holds:
        raise BrokenPromiseError(fault, *evidence)


def outcome_of(decision):
    """A call that found no place to run in may be sent again, as one that was denied may."""
    return "denied" if decision.get("rule") == "at_once" else decision.get("status")


@dataclass(eq=False)
class State:
    """One request, since it was last decided afresh."""

    id: str
    request: dict
    filed: int
    decision: dict = field(default_factory=dict)
    # Each gate that it got past, or `tie`, and who let it: nobody, if it was a timeout.
    passed: dict = field(default_factory=dict)
    # The entry in which it was first granted.
    granted: int | None = None
    # The lowest amount that a reviewer allowed.
    allowed: Decimal | None = None
    # What it has spent, less what came back, and when it began and stopped running.
    spent: Decimal = Decimal(0)
    began: int | None = None
    ended: int | None = None
    # When it was reported as done.
    finished: int | None = None
    # The policy listed its action when it took effect. An observed one need not be listed.
    was_listed: bool = True
    # The total that it is an instalment of.
    towards: Decimal | None = None

    @property
    def action(self):
        return self.request.get("action", "pay" if self.op == "record" else None)

    @property
    def amount(self):
        return Decimal(str(self.request["amount"])) if "amount" in self.request else None

    @property
    def stands(self):
        """Whether it took effect, and has not been taken back."""
        return self.status == "done" and (self.spent > 0 or self.decision["rule"] != "reversed")

    @property
    def is_observed(self):
        return bool(self.decision.get("observed"))

    @property
    def op(self):
        return self.request["op"]

    @property
    def status(self):
        return self.decision.get("status")

    @property
    def is_open(self):
        return self.status in ("pending", "granted", *BEGUN)

    @property
    def author(self):
        return self.request.get("agent") or self.request["person"]

    @property
    def place(self):
        return self.request.get("resource") or self.request.get("topic")

    @property
    def places(self):
        """The resources of a booking."""
        return self.request.get("resources") or [self.place]

    @property
    def refusable(self):
        """What a person's no to it covers."""
        return self.place, "money" if "amount" in self.request else self.request.get("action")


class Move(NamedTuple):
    """One entry about one request."""

    state: State
    before: dict
    decision: dict
    body: dict
    # The request that set it off. Empty for a deadline.
    cause: dict
    effective: int


def _date(state, was, cause, now):
    if state.status == "done" != was:
        state.finished = now
    if state.status == "running":
        state.began = state.began if was in BEGUN else now
        state.ended = None
    elif was == "running" or (state.op == "record" and not was):
        state.ended = now
    elif cause.get("op") == "amend" and was == "failed":
        state.ended = state.began


class History:
    def __init__(self):
        self.now = self.version = 0
        self.policy = None
        self._offered = {}
        self.states = {}
        # A resource, or else an op -> id -> the open requests there.
        self.open = defaultdict(dict)
        # A resource -> id -> every act and recorded payment there.
        self.acts = defaultdict(dict)
        self.owners, self.erased = {}, set()
        # The events that each call to `import` carried, and those that each resource has now.
        self.calendars, self.busy = {}, {}
        # How often each rule had something to judge.
        self.seen = Counter()
        # What a person refused -> the entry in which they first did.
        self.refused = {}
        # A resource and an action -> the amount to which a person last lowered it, and the entry.
        self.lowered = {}
        # Since `begin_window`: the statuses that each request has had, and the calls logged.
        self.statuses, self.logged_calls = {}, {}

    @property
    def observes_anything(self):
        return '"observe"' in json.dumps(self.policy["scope"])

    def observes(self, state):
        return self.terms(state).get("mode", self.policy["scope"]["mode"]) == "observe"

    def terms(self, state):
        """What the policy says of an act's action."""
        return self.policy["scope"]["resources"]["invoice"]["actions"].get(state.action, {})

    def job_of(self, state):
        """Its resource and action. Any payment that may not be repeated is the one payment."""
        is_repeatable = self.terms(state).get("once") is False
        return state.place, state.action if is_repeatable else "pay"

    def set_back(self, began, length):
        """What happened while the clock was ahead counts from when it really was."""
        for state in self.states.values():
            for name in ("began", "ended", "finished"):
                if (at := getattr(state, name)) is not None:
                    setattr(state, name, max(at - length, min(at, began)))

    def offered(self, policy):
        self._offered[policy["policy_version"]] = policy

    def begin_window(self):
        self.statuses, self.logged_calls = {}, {}

    def apply(self, entry, body, cause):
        self.now = entry.at
        if entry.type == "policy":
            require(entry.policy_version > self.version, "a policy changed without a bump")
            self.version, self.policy = entry.policy_version, self._offered[entry.policy_version]
        require(entry.policy_version == self.version, "an old policy decided", entry)
        request, decision = body.get("request", {}), body.get("decision", {})
        if request:
            self.logged_calls[request.get("reason")] = outcome_of(decision)
        if entry.type == "assign" and decision["status"] == "ok":
            self.owners[request["resource"]] = request["owner"]
        if entry.type == "import" and decision["status"] == "ok":
            self.busy[request["resource"]] = self.calendars[request["reason"]]
        if entry.type == "erase" and decision["status"] == "ok":
            self.erased.add(decision["resource"])
        if entry.type == "erased":
            kept = self.states[decision["id"]]
            require(
                kept.op == "remember" or kept.status == decision["status"],
                "erasure decided",
                kept,
                body,
            )
            return None
        state = self.states.get(decision.get("id"))
        before = state.decision if state else {}
        # A caller who is turned away leaves an entry, but no state.
        is_turned_away = "action" not in decision or decision["rule"] == "amount_lowered"
        if decision.get("status") == "denied" and is_turned_away:
            return None
        if request.get("op") in FILED and "author" not in body and decision.get("id"):
            state = self._file(State(decision["id"], request, entry.seq))
        elif state is None or ("author" not in body and request):
            return None
        if decision["status"] == "ok":
            is_reversed = before.get("rule") == "reversed"
            decision = {**before, "rule": "reversed" if is_reversed else decision["rule"]}
        elif decision["status"] == "started":
            decision = {**decision, "status": "running"}
        self._move(state, decision, body, cause, entry.seq)
        if state.status == "done" != before.get("status"):
            state.was_listed = bool(self.terms(state))
        _date(state, before.get("status"), cause, entry.effective)
        self.statuses.setdefault(state.id, [before.get("status")]).append(state.status)
        return Move(state, before, decision, body, cause, entry.effective)

    def _shelves(self, state):
        names = state.places if state.op in ("act", "defer", "book") else [state.op]
        return [self.open[name] for name in names]

    def _file(self, state):
        if earlier := self.states.get(state.id):
            for shelf in self._shelves(earlier):
                shelf.pop(state.id, None)
            self.acts[earlier.place].pop(state.id, None)
        self.states[state.id] = state
        if state.op in ("act", "record") and state.place:
            self.acts[state.place][state.id] = state
        return state

    def _note_lowering(self, state, cause, seq):
        if "person" in cause and "agent" in state.request and state.allowed < state.amount:
            self.lowered[self.job_of(state)] = (Decimal(str(cause["amount"])), seq)

    def _move(self, state, decision, body, cause, seq):
        was, state.decision = state.status, decision
        if state.status == "granted":
            state.granted = state.granted or seq
        for shelf in self._shelves(state):
            if state.is_open:
                shelf[state.id] = state
            else:
                shelf.pop(state.id, None)
        for review in body.get("reviews", ()):
            if review["event"] in ("approved", "proceed"):
                gate = "tie" if review["type"] == "tie" else review["gate"]
                state.passed[gate] = review.get("by") or state.passed.get(gate)
            if review["event"] in ("approved", "signed"):
                state.passed[f"{review['id']} by {review.get('by')}"] = review.get("by")
                if cause.get("id") == state.id and "amount" in cause:
                    state.allowed = min(
                        Decimal(str(cause["amount"])), state.allowed or state.amount
                    )
                    self._note_lowering(state, cause, seq)
            # What was signed in a review that lapsed no longer binds the request itself.
            if review["event"] == "withdrawn" and "lowered_from" not in decision:
                state.allowed = None
        for covered in body.get("covered", ()):
            was_signed = f"{covered['review']} by {covered['by']}" in state.passed
            require(was_signed, "a gate was passed by someone who gave no answer", state, covered)
            state.passed[covered["gate"]] = covered["by"]
        if "lowered" in body:
            state.request = {**state.request, "amount": Decimal(body["lowered"]["to"])}
        is_refusal = state.status in ("rejected", "cancelled") and state.status != was
        if is_refusal and state.op == "act" and "person" in cause and "agent" in state.request:
            self.refused.setdefault(state.refusable, seq)
