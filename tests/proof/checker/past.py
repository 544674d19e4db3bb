"""The rules that look at what has gone before: once, totals, order, twins, sums and counts."""

from decimal import Decimal

from proof.checker.history import BEGUN, require
from proof.policies import PEOPLE

_MINUTE = 60 * 10**6
_DAY = 24 * 60 * _MINUTE
_DURATIONS = {"5m": 5 * _MINUTE, "1h": 60 * _MINUTE}
_PAYMENTS = ("pay", "charge")
_GOING = ("granted", *BEGUN)


def _stated(state):
    return Decimal(str(state.request["total"])) if "total" in state.request else None


def _plain(place):
    return "invoice:" + (place.partition(":")[2].lstrip("0") or "0")


class Past:
    def __init__(self, history):
        self.history = history
        # A resource -> the total that its standing payments go towards, if they have one.
        self.totals = {}
        # A resource with no leading zeros -> its spellings.
        self.spellings = {}

    def _others(self, state, actions, place=None):
        there = self.history.acts[place or state.place].values()
        return [each for each in there if each is not state and each.action in actions]

    def _paid(self, state):
        return [each for each in self._others(state, _PAYMENTS) if each.stands]

    def note(self, move):
        state, status = move.state, move.decision["status"]
        if state.op not in ("act", "record") or not state.place:
            return
        self.spellings.setdefault(_plain(state.place), {})[state.place] = None
        if state.action not in _PAYMENTS or status == move.before.get("status"):
            return
        if status in ("running", "done"):
            is_first = not self._paid(state)
            state.towards = (
                (_stated(state) or state.towards) if is_first else self.totals[state.place]
            )
            if status == "done" and is_first:
                self.totals[state.place] = state.towards

    def check(self, move):
        state, was, status = move.state, move.before.get("status"), move.decision["status"]
        if state.op == "record" and status == "done" != was:
            self._check_record(move)
        if state.op != "act" or not state.place or move.decision.get("observed"):
            return
        if status == "running" != was:
            self._check_once(state)
            self._check_places(state)
            if was != "unknown":
                self._check_order(state, move.effective)
                self._check_cap(state)
        if status in ("granted", "running") and was not in _GOING:
            if state.amount and state.is_open:
                self._check_twins(state, move.effective)
                self._check_sum(state, move.effective)
            if move.body.get("request", {}).get("op") == "act" and was != "pending":
                self._check_count(state, move.effective)

    def _check_record(self, move):
        state = move.state
        self.history.seen["recorded payments"] += 1
        require(PEOPLE.get(state.author) == "admin", "a non-admin recorded a payment", state)
        if not (state.request.get("again") or state.towards):
            for other in self._paid(state):
                is_same = other.spent and other.amount == state.amount
                require(not is_same, "one payment is in the books twice", state, other)

    def _check_once(self, state):
        if state.action in _PAYMENTS and (paid := self._paid(state)):
            require(state.towards, "a paid resource is paid again", state, paid)
            self.history.seen["instalments"] += 1
            require(_stated(state) in (None, state.towards), "a total changed", state)
            so_far = sum(each.spent for each in paid if each.towards)
            require(so_far + state.amount <= state.towards, "a total was passed", state, paid)

    def _check_order(self, state, now):
        terms = self.history.terms(state)
        oldest = now - _DURATIONS.get(terms.get("within"), now)
        for action in terms.get("only_after", ()):
            self.history.seen["only_after"] += 1
            earlier = [each for each in self._others(state, [action]) if each.stands]
            require(earlier, "it came before its prerequisite", state)
            # An outcome that is reported late may count from the report.
            is_recent = any(each.finished >= oldest for each in earlier)
            require(is_recent, "its prerequisite is too old", state, earlier)

    def _check_cap(self, state):
        if actions := self.history.terms(state).get("capped_by"):
            self.history.seen["capped_by"] += 1
            paid = sum(each.spent for each in self._others(state, actions))
            returned = sum(each.spent for each in self._others(state, [state.action]))
            require(returned + state.amount <= paid, "more is returned than was paid", state)

    def _check_twins(self, state, now):
        terms = self.history.terms(state)
        if not terms.get("possible_duplicate", True):
            return
        if state.passed.get("possible_duplicate") in PEOPLE:
            self.history.seen["twins approved"] += 1
            return
        for place in self.spellings[_plain(state.place)]:
            is_here = place == state.place
            if is_here and state.action in _PAYMENTS:
                continue
            actions = {"tip", "refund", *(() if is_here else _PAYMENTS)}
            for other in self._others(state, actions - set(terms.get("only_after", ())), place):
                is_recent = other.spent and now - other.ended < (1 if is_here else 30) * _DAY
                is_live = is_recent or (other.status in _GOING and "reservation" in other.decision)
                # A person who approved the other one was shown both.
                # A policy that drops an action no longer knows that it may be repeated.
                is_comparable = self.history.terms(other) or not is_here
                if is_live and is_comparable and "possible_duplicate" not in other.passed:
                    mine, theirs = ((s.amount, s.request.get("payee")) for s in (state, other))
                    require(mine != theirs, "a near twin went unasked", state, other)

    def _check_sum(self, state, now):
        account = self.history.policy["money"]["accounts"][state.request["account"]]
        above = account["approval_above"]
        if above == "never" or state.action in _PAYMENTS or "approval_threshold" in state.passed:
            return
        unasked = sum(
            each.amount if each.status in _GOING else each.spent
            for each in self._others(state, [state.action])
            if "approval_threshold" not in each.passed and "reservation" in each.decision
            if each.was_listed
            if each.status in _GOING or (each.spent and now - each.ended < 30 * _DAY)
        )
        self.history.seen["sums without approval"] += bool(unasked)
        require(unasked + state.amount <= above, "splitting got past the threshold", state)

    def _everywhere(self, state):
        states = self.history.states.values()
        return [each for each in states if each.action == state.action and each is not state]

    def _check_places(self, state):
        if most := self.history.terms(state).get("at_once"):
            self.history.seen["at_once"] += 1
            running = [each for each in self._everywhere(state) if each.status == "running"]
            require(len(running) < most, "too many run at once", state, running)

    def _check_count(self, state, now):
        for limit in self.history.terms(state).get("limits", ()):
            self.history.seen["count limits"] += 1
            whose = {"agent": "author", "resource": "place"}.get(limit.get("by"), "action")
            counted = [
                each
                for each in self._everywhere(state)
                if getattr(each, whose) == getattr(state, whose)
                if each.status in ("granted", "running")
                or (
                    each.status in ("done", "unknown")
                    and each.ended > now - _DURATIONS[limit["per"]]
                )
            ]
            require(len(counted) < limit["count"], "a count limit was passed", state, counted)
