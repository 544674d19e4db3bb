"""What the log has said so far: each request's state, who answered what, and the active policy."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

FILED = ("act", "defer", "propose", "claim", "book", "update", "remember", "instruct", "deposit")
BEGUN = ("running", "unknown")


class BrokenPromiseError(AssertionError):
    pass


def require(holds, fault, *evidence):
    if not holds:
        raise BrokenPromiseError(fault, *evidence)


@dataclass(eq=False)
class State:
    """One request, since it was last decided afresh."""

    id: str
    request: dict
    filed: int
    decision: dict = field(default_factory=dict)
    # Each gate that it got past, or `tie`, and who let it: nobody, if it was a timeout.
    passed: dict = field(default_factory=dict)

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


class History:
    def __init__(self):
        self.now = self.version = 0
        self.policy = None
        self._offered = {}
        self.states = {}
        # A resource, or else an op -> id -> the open requests there.
        self.open = defaultdict(dict)
        self.owners, self.erased = {}, set()
        # What a person refused -> the entry in which they first did.
        self.refused = {}
        # Since `begin_window`: the statuses that each request has had, and the calls logged.
        self.statuses, self.logged_calls = {}, {}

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
            self.logged_calls[request.get("reason")] = decision.get("status")
        if entry.type == "assign" and decision["status"] == "ok":
            self.owners[request["resource"]] = request["owner"]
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
        if decision.get("status") == "denied" and "action" not in decision:
            return None
        if request.get("op") in FILED and "author" not in body and decision.get("id"):
            state = self._file(State(decision["id"], request, entry.seq))
        elif state is None or ("author" not in body and request):
            return None
        if decision["status"] == "ok":
            decision = {**before, "rule": decision["rule"]}
        elif decision["status"] == "started":
            decision = {**decision, "status": "running"}
        self._move(state, decision, body, cause, entry.seq)
        self.statuses.setdefault(state.id, [before.get("status")]).append(state.status)
        return Move(state, before, decision, body, cause, entry.effective)

    def _shelf(self, state):
        return self.open[state.place if state.op in ("act", "defer", "book") else state.op]

    def _file(self, state):
        if earlier := self.states.get(state.id):
            self._shelf(earlier).pop(state.id, None)
        self.states[state.id] = state
        return state

    def _move(self, state, decision, body, cause, seq):
        was, state.decision = state.status, decision
        if state.is_open:
            self._shelf(state)[state.id] = state
        else:
            self._shelf(state).pop(state.id, None)
        for review in body.get("reviews", ()):
            if review["event"] in ("approved", "proceed"):
                gate = "tie" if review["type"] == "tie" else review["gate"]
                state.passed[gate] = review.get("by") or state.passed.get(gate)
            if review["event"] in ("approved", "signed"):
                state.passed[f"{review['id']} by {review.get('by')}"] = review.get("by")
        for covered in body.get("covered", ()):
            was_signed = f"{covered['review']} by {covered['by']}" in state.passed
            require(was_signed, "a gate was passed by someone who gave no answer", state, covered)
            state.passed[covered["gate"]] = covered["by"]
        if "lowered" in body:
            state.request = {**state.request, "amount": body["lowered"]["to"]}
        is_refusal = state.status in ("rejected", "cancelled") and state.status != was
        if is_refusal and state.op == "act" and "person" in cause and "agent" in state.request:
            self.refused.setdefault(state.refusable, seq)
