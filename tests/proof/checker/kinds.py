"""Claims, bookings, records and memory: nothing is given to two, and no write is lost."""

from collections import defaultdict
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cache
from itertools import combinations

from proof.checker.acts import beats
from proof.checker.history import require

# Enough files to show each collision between the names that the crowd claims.
_FILES = ["file:src/a.py", "file:src/b.py", "file:src/c.md", "file:docs/x.md"]
_TTL_SECONDS = {"15m": 900, "3h": 10_800}


@cache
def _covered(name):
    if not name.startswith("file:"):
        return {name}
    return {file for file in _FILES if fnmatchcase(file, name) or file.startswith(f"{name}/")}


def _seconds(time):
    return datetime.fromisoformat(time).timestamp()


def _holder(claim):
    return claim.get("agent") or claim["person"], claim.get("instance")


def _held(state):
    """Some of what it asked for may have been released."""
    return {**state.request, "resources": state.decision["resources"]}


def _is_waived(state):
    """Whether a claim or booking was granted only because it is observed."""
    return state.decision["rule"] == "observed"


def _clash(first, second):
    if _holder(first) == _holder(second) or (first.get("shared") and second.get("shared")):
        return False
    mine, theirs = (each.get("resources") or [each["resource"]] for each in (first, second))
    return any(_covered(one) & _covered(other) for one in mine for other in theirs)


class Shelves:
    def __init__(self, history):
        self.history = history
        # Resource -> holder -> the highest token that it was given.
        self.tokens = defaultdict(dict)
        # Resource or subject -> id -> its writes.
        self.writes = defaultdict(dict)
        self.revisions = {}
        # A record -> the updates that have set its `ranked` field, in order.
        self.consents = defaultdict(list)

    def check(self, move):
        state = move.state
        if state.op in ("claim", "book") and _is_waived(state):
            return
        if state.op == "claim" and state.status == "granted":
            self._check_claim(state, move.effective)
        elif state.op == "book" and state.is_open:
            for place in state.places:
                self._check_booking(state, place)
                if move.before.get("status") not in ("granted", "pending"):
                    self._check_calendar(state, place)
        elif state.op == "book" and move.decision["rule"] == "displaced":
            self.history.seen["bookings displaced"] += 1
            require("agent" in state.request, "a person's booking was displaced", move)
        elif state.op in ("update", "remember"):
            self.writes[state.place or state.request["subject"]][state.id] = state
            self._check_ranked(state, move.decision)

    def _check_ranked(self, state, decision):
        """No writer changes a `ranked` field unasked once a stronger one has set it."""
        if decision.get("fields", {}).get("consent", {}).get("status") != "done":
            return
        writers = self.consents[state.place]
        if state in writers or state.place in self.history.erased:
            return
        if writers and not (state.passed or state.is_observed):
            self.history.seen["ranked fields"] += 1
            rung = beats(self.history, writers[-1], state)
            require(
                rung in (None, "freshness"), "a weaker writer undid a value", state, writers[-1]
            )
        writers.append(state)

    def _check_claim(self, state, now):
        claim, token = _held(state), state.decision["token"]
        for other in self.history.open["claim"].values():
            if other.status == "granted" and not _is_waived(other) and _clash(claim, _held(other)):
                # Of two deadlines at one instant, either may be logged first.
                ends = _seconds(other.decision["expires"]) * 10**6
                require(ends <= now, "two hold one claim", state, other)
        for resource in claim["resources"]:
            given = self.tokens[resource]
            highest = max((t for holder, t in given.items() if holder != _holder(claim)), default=0)
            require(claim.get("shared") or token > highest, "a token did not grow", state, given)
            if not claim.get("shared"):
                given[_holder(claim)] = token

    def _check_calendar(self, state, place):
        start, end = (_seconds(state.request[name]) for name in ("start", "end"))
        for _, begins, ends in self.history.busy.get(place, ()):
            self.history.seen["imported events"] += 1
            require(end <= begins or ends <= start, "an imported event is booked over", state)

    def _check_booking(self, state, place):
        mine = state.request
        self.history.seen["meetings"] += len(state.places) > 1
        for other in self.history.open[place].values():
            theirs = other.request
            if (
                other is not state
                and not _is_waived(other)
                and mine["start"] < theirs["end"]
                and theirs["start"] < mine["end"]
            ):
                is_move = state.author == other.author and (
                    mine.get("replaces") == theirs["key"] or theirs.get("replaces") == mine["key"]
                )
                is_waiting = "pending" in (state.status, other.status)
                # A person's booking that waits for a review displaces nobody yet.
                may_displace = any(
                    each.status == "pending" and each.request.get("displace")
                    for each in (state, other)
                )
                require(
                    (is_move and is_waiting) or may_displace, "a slot is booked twice", state, other
                )

    def check_read(self, request, reply):
        if reply.get("resource") in self.history.erased:
            return
        if request["op"] == "claims":
            for pair in combinations(reply["claims"], 2):
                require(not _clash(*pair), "two hold one claim", pair)
        elif request["op"] == "bookings":
            listed = {each["id"] for each in reply["bookings"] if "id" in each}
            require(listed == set(self.history.open[request["resource"]]), "a slot is lost", reply)
        elif request["op"] == "export":
            booked = self.history.open[request["resource"]].values()
            least = sum(each.status == "granted" for each in booked)
            require(reply["ics"].count("BEGIN:VEVENT") >= least, "a slot is lost", reply)
        elif request["op"] == "get":
            self._check_record(request["resource"], reply)
        elif request["op"] == "recall" and "slot" not in request:
            self._check_expiry(reply)
        elif request["op"] == "recall":
            kept = {each["id"] for each in reply["history"]}
            for state in self.writes[request["subject"]].values():
                if state.request["slot"] == request["slot"] and state.status in ("done", "lost"):
                    is_stored = state.decision["rule"] != "held"
                    require(state.id in kept or not is_stored, "a belief is lost", state)

    def _check_expiry(self, reply):
        lifetimes = self.history.policy["merge"]["memory"]["ttl"]
        for slot, sources in reply["sources"].items():
            for source in sources:
                state = self.history.states[source["id"]]
                for ttl in filter(None, (lifetimes.get(slot), state.request.get("ttl"))):
                    self.history.seen["beliefs with a ttl"] += 1
                    ends = (_seconds(source["as_of"]) + _TTL_SECONDS[ttl]) * 10**6
                    require(ends >= self.history.now, "an expired belief counts", source, state)

    def _check_record(self, resource, reply):
        values, visits = reply["values"], 0
        first = self.revisions.setdefault((resource, reply["revision"]), values)
        require(first == values, "one revision has two contents", first, reply)
        for state in self.writes[resource].values():
            base = self.revisions[resource, state.request["base"]]
            for name, outcome in state.decision.get("fields", {}).items():
                value, is_written = state.request["set"][name], outcome["status"] == "done"
                if name == "visits" and is_written:
                    visits += value - base.get(name, 0)
                elif name in ("tags", "notes"):
                    count = values.get(name, []).count(value[-1])
                    require(count == is_written, "an item is lost or doubled", state, reply)
                elif outcome["status"] in ("lost", "rejected") and "cursor" not in reply:
                    shadow = [each["value"] for each in reply["shadow"].get(name, ())]
                    require(value in shadow, "a losing value is lost", state, reply)
        require(values.get("visits", 0) == visits, "a sum is wrong", visits, reply)
