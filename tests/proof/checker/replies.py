"""What each caller was told, against what the log holds."""

from proof.checker.history import FILED, outcome_of, require

_REFUSALS = ("lost", "denied", "rejected", "expired", "cancelled", "error")
# Those who lose by these rules have met nobody.
_UNRIVALLED = ("lease_lost", "owner", "atomic", "belief_expired")
_READS = (
    *("status", "inbox", "history", "balance", "claims", "bookings", "get", "recall"),
    *("statement", "export"),
)


class Replies:
    def __init__(self, history):
        self.history = history
        # (id, attempt) -> the call that was told `started`.
        self.starts = {}
        self.carried_out = set()

    def check(self, call, *, is_alone):
        history, request, reply = self.history, call.request, call.reply
        is_logged = request["reason"] in history.logged_calls
        if call.is_undone or request.get("dry_run") or request["op"] in _READS:
            require(not is_logged, "what did not happen was logged", call)
        is_repeat = call.name in self.carried_out
        outcome = history.logged_calls.get(request["reason"]) or (reply and outcome_of(reply))
        # A denial did nothing, and an erasure may drop the memory of it.
        if call.name and outcome not in (None, "error", "denied"):
            self.carried_out.add(call.name)
        if reply is None:
            return
        # Another call's `begin` logs an observed act's own request again.
        may_be_refiled = reply.get("observed") and not is_alone and reply["status"] != "started"
        require(
            not (is_logged and is_repeat) or may_be_refiled, "one call was carried out twice", call
        )
        if reply["status"] in _REFUSALS:
            _check_refusal(call, is_erased=reply.get("resource") in history.erased)
        if reply["status"] == "error":
            require(not is_logged, "an error changed something", call)
        elif request.get("dry_run"):
            require(reply["status"] != "started", "a dry run started", call)
        elif reply["status"] == "started":
            first = self.starts.setdefault((reply["id"], reply["attempt"]), call)
            is_same = first is call or (call.name and first.name == call.name)
            require(is_same, "two callers were told to start", first, call)
            self._check_state(call, "running", is_alone)
        elif reply["status"] not in ("ok", "denied"):
            is_new = request["op"] in FILED and not (reply["replayed"] or is_repeat)
            is_begin = request.get("begin")
            require(is_logged or is_begin or not is_new, "a decision was not logged", call)
            self._check_state(call, reply["status"], is_alone)
        if request.get("agent") == "stranger" and reply["status"] != "error":
            require(reply["rule"] == "unknown_caller", "a stranger was answered", call)

    def _check_state(self, call, status, is_alone):
        history, name = self.history, call.reply["id"]
        state = history.states.get(name)
        require(state, "a reply has no entry", call)
        if state.op == "remember" and status in ("done", "lost"):
            # An older belief can turn without an entry of its own.
            allowed = ("done", "lost")
        # A claim can free its own holder's queued one, which then takes its place.
        elif is_alone and state.decision["rule"] != "renewed":
            allowed = [state.status]
        else:
            allowed = history.statuses.get(name, [state.status])
        require(status in allowed, "a reply differs from the log", call, state)


def _check_refusal(call, *, is_erased):
    reply = call.reply
    require(reply["rule"] and reply["message"] and reply["next"], "a refusal is no help", call)
    if reply["status"] == "lost" and not (reply["rule"] in _UNRIVALLED or is_erased):
        require(reply.get("rivals"), "a loser was not told who won", call)
        require(reply.get("writeup"), "a loser has no write-up", call)
