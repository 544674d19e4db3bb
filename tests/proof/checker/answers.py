"""Answers to reviews: who may give one, and how far it reaches."""

from decimal import Decimal

from proof.checker.history import require
from proof.policies import PEOPLE


class Answers:
    def __init__(self, history):
        self.history = history
        # A review -> the requests that an inbox last showed in it.
        self.shown = {}

    def note_read(self, request, reply):
        for review in reply["reviews"] if request["op"] == "inbox" else ():
            states = self.history.states
            self.shown[review["id"]] = [states[each["id"]] for each in review["requests"]]

    def check(self, move):
        state, cause = move.state, move.cause
        for review in move.body.get("reviews", ()):
            if review["event"] == "proceed" and state.status != "lost":
                self._check_timeout(state, review)
            elif review["event"] in ("approved", "signed"):
                self._check_signer(state, review["by"], review["gate"], review["queue"])
        for covered in move.body.get("covered", ()):
            self.history.seen["gates covered"] += 1
            is_person = covered["by"] in PEOPLE
            is_for_people = covered["gate"] in (
                "possible_duplicate",
                "refused_before",
                "above_lowered",
            )
            require(is_person or not is_for_people, "an agent passed a person's gate", move)
        if cause.get("all") and cause["id"] == state.id and state.status == "rejected":
            self._check_all_rejected(move)
        if move.decision["status"] == "running" != move.before.get("status") and state.allowed:
            self._check_lowered(move)

    def _queue(self, name):
        return self.history.policy["escalation"]["queues"][name]

    def _check_timeout(self, state, review):
        can_undo = self.history.terms(state).get("reversible") and "amount" not in state.request
        is_safe = (state.op in ("propose", "defer") or can_undo) and review[
            "rule"
        ] != "refused_before"
        is_allowed = self._queue(review["queue"])["on_timeout"] == "proceed"
        require(is_allowed and is_safe, "silence was taken for consent", state, review)

    def _check_signer(self, state, who, gate, queue):
        require(PEOPLE.get(who) != "viewer", "a viewer approved", state, who)
        if who == state.author and gate != "single_writer":
            self.history.seen["self-approvals"] += 1
            may = who in PEOPLE and self._queue(queue)["self_approval"]
            require(may, "an author approved their own request", state, gate)

    def _check_all_rejected(self, move):
        for side in self.shown.get(move.cause["review"], ()):
            self.history.seen["rejections of all"] += side is not move.state and side.op != "defer"
            is_stopped = side.op == "defer" or not side.is_open
            require(is_stopped, "a side outlived the rejection of all", move, side)

    def _check_lowered(self, move):
        state, paying = move.state, Decimal(move.decision["amount"])
        if state.is_observed:
            return
        require(paying <= state.allowed, "it pays more than was approved", state)
        if "lowered_from" in move.decision:
            self.history.seen["lowered payments"] += 1
            stated = Decimal(str(move.cause.get("amount", 0)))
            require(stated == paying, "its caller does not know the lowered amount", move)
