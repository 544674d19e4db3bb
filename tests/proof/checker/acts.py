"""Who may start: the ladder, consent and admission, each worked out from the policy."""

from fnmatch import fnmatchcase

from proof.checker.history import BEGUN, require
from proof.policies import BLOCKED_PAYEE, PEOPLE

_AFTER = {
    "running": ("running", "unknown", "done", "failed"),
    "unknown": ("running", "unknown", "done", "failed"),
    "done": ("done",),
}


def check(history, move):
    state, was, status = move.state, move.before.get("status"), move.decision["status"]
    is_amended = move.cause.get("op") == "amend" and move.cause["id"] == state.id
    if is_amended and status != was:
        history.seen["amendments"] += 1
        require(PEOPLE.get(move.cause.get("person")) == "admin", "a non-admin amended", move)
        require(status == move.cause["outcome"] and was not in BEGUN, "a wrong amendment", move)
    elif state.op in ("act", "propose", "deposit", "record") and was in _AFTER:
        require(status in _AFTER[was], "what had begun was undone", move)
        is_reported = move.cause.get("op") == "finish"
        require(status in (was, *BEGUN) or is_reported, "an outcome was made up", move)
    if state.op != "act":
        return
    # An attempt that began while observed keeps that mark, but its retry must obey the rules.
    is_taken_over = was == "unknown" and not history.observes(state)
    if (
        state.is_observed
        and not is_taken_over
        and status != was
        and status in ("granted", "running")
    ):
        history.seen["observed acts"] += 1
        history.seen["acts observed alone"] += "mode" in history.terms(state)
        require(history.observes(state), "an enforced act was only observed", move)
        return
    if status == "lost" and status != was:
        _check_loss(history, move)
    if status == "running" and move.decision["attempt"] != move.before.get("attempt"):
        require(was != "running", "it started while it was running", move)
        if was == "unknown":
            require(history.terms(state).get("retry_safe"), "an unsafe retry began", move)
        is_same_key = move.decision["provider_key"] == move.before.get("provider_key")
        require(is_same_key == (was == "unknown"), "the provider's key is wrong", move)
        _check_admission(history, state, move.cause)
        _check_consent(history, state)
        if was != "unknown":
            _check_rivals(history, state)
            _check_claims(history, move)


def _ranks(history, state):
    request, policy = state.request, history.policy
    kind = policy["scope"]["resources"][state.place.partition(":")[0]]
    owner = history.owners.get(state.place) or kind["owner"]
    roles, role = policy["ladder"][2]["order"], policy["scope"]["agents"].get(request.get("agent"))
    return {
        "human": "person" in request,
        "owner": state.author == owner,
        "seniority": -roles.index(role) if role in roles else -len(roles),
        "freshness": request.get("observation", {}).get("sequence_number"),
    }


def beats(history, first, second):
    """The rung by which the first wins, if it does."""
    theirs = _ranks(history, second)
    for rung, mine in _ranks(history, first).items():
        if mine != theirs[rung]:
            is_better = None not in (mine, theirs[rung]) and mine > theirs[rung]
            return rung if is_better else None
    return None


def _check_loss(history, move):
    rule = move.decision["rule"]
    if rule in _ranks(history, move.state):
        winner = history.states[move.decision["rivals"][0]["id"]]
        require(beats(history, winner, move.state) == rule, "the wrong one won", move, winner)


def _collide(history, first, second):
    if history.terms(first).get("shared") or history.terms(second).get("shared"):
        return first.request["action"] == second.request.get("action") == "welcome"
    return first.place is not None


def _check_rivals(history, state):
    for rival in history.open[state.place].values():
        if rival is state or not _collide(history, state, rival):
            continue
        # A policy that drops a shared action leaves no record here that it was shared.
        if rival.op == "act" and not history.terms(rival):
            continue
        require(rival.status not in BEGUN, "two rivals began", state, rival)
        if rival.is_observed:
            continue
        if rival.status == "granted" or rival.decision["rule"] in ("window", "approval_threshold"):
            require(not beats(history, rival, state), "it passed a stronger rival", state, rival)


def _check_claims(history, move):
    """Not even an act that outranks a claim's holder runs inside an earlier lease."""
    state = move.state
    for claim in history.open["claim"].values():
        if claim.status == "granted" and state.place in claim.decision["resources"]:
            is_own = claim.author in (state.author, state.decision.get("executor"))
            is_free = claim.is_observed or claim.granted > state.filed
            require(is_own or is_free, "it ran inside another's claim", state, claim)


def _is_risk_enforced(history):
    return history.policy["scope"]["rules"][1].get("mode") != "observe"


def _check_admission(history, state, cause):
    request, scope = state.request, history.policy["scope"]
    require(state.author in {**scope["agents"], **scope["people"]}, "a stranger started", state)
    is_unreadable = isinstance(request.get("params", {}).get("risk"), str)
    require(not (is_unreadable and _is_risk_enforced(history)), "a rule failed open", state)
    if state.place:
        action = history.terms(state)
        require(action, "an unlisted action started", state)
        is_heard = "channels" not in action or request.get("channel") in action["channels"]
        require(is_heard, "it came over a forbidden channel", state)
    if "amount" not in request:
        require(
            state.author in (cause.get("agent"), cause.get("person")), "another began it", state
        )
        return
    account = history.policy["money"]["accounts"][request["account"]]
    is_writer = "agent" in cause and fnmatchcase(cause["agent"], account["writer"])
    require(is_writer, "someone but the writer pays", state, cause)
    if state.place:
        usable = history.terms(state).get("accounts", ["main", "card"])
        require(request["account"] in usable, "it pays from another action's account", state)
    require(request["amount"] <= account.get("max_per_action", 10**9), "it is over the cap", state)
    is_allowed = not state.place or request.get("payee") not in (None, BLOCKED_PAYEE)
    require(is_allowed, "a forbidden payment started", state)


def _check_consent(history, state):
    request, passed = state.request, state.passed
    if "amount" in request:
        account = history.policy["money"]["accounts"][request["account"]]
        above = account["approval_above"]
        if above != "never" and max(state.amount, state.towards or 0) > above:
            is_approved = passed.get("approval_threshold") in account["approvers"]
            require(is_approved, "a large payment had no approval", state)
    if _is_risk_enforced(history) and request.get("params", {}).get("risk", 0) > 5:
        require("rule:risky" in passed, "it skipped a review rule", state)
    if "person" in request:
        return
    if history.terms(state).get("mode") == "confirm":
        require("confirm_mode" in passed, "nobody confirmed it", state)
    if state.place and history.refused.get(state.refusable, state.filed) < state.filed:
        by_person = {passed.get("refused_before"), passed.get("tie")} & set(PEOPLE)
        require(by_person, "it got past a person's no", state)
    allowed, since = history.lowered.get(history.job_of(state), (None, None))
    if state.place and state.amount and allowed and since < state.filed and state.amount > allowed:
        history.seen["payments above a lowered one"] += 1
        require(passed.get("above_lowered") in PEOPLE, "it pays more than a person allowed", state)
    for order in history.open["instruct"].values():
        terms = order.request
        is_told = order.author != state.author and fnmatchcase(state.author, terms["to"][0])
        if is_told and request["action"] in terms.get("actions", [request["action"]]):
            is_let = any(gate.startswith(f"instruction:{order.id}@") for gate in passed)
            require(is_let, "it ignored an instruction", state, order)
