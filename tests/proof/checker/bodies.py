"""Reads a log entry's body, and puts back the usual fields that its `omits` bits stand for."""

import json

# A bit -> a field of the decision, and its usual value. Words and facts are not judged.
_DECISION = {
    0: ("resource", lambda decision, request: request["resource"]),
    1: ("account", lambda decision, request: request["account"]),
    2: ("attempt", lambda decision, request: 1),
    3: ("rule", lambda decision, request: "unopposed"),
    6: ("reservation", lambda decision, request: f"{decision['id']}#1"),
}
_AUTHOR, _POSTINGS = 22, {23: "hold", 24: "spend"}


def read(text):
    body = json.loads(text)
    omits, decision, request = body.pop("omits", 0), body.get("decision"), body.get("request", {})
    for bit, (name, usual) in _DECISION.items():
        if omits >> bit & 1:
            decision[name] = usual(decision, request)
    if omits >> _AUTHOR & 1:
        body["author"] = {"agent": request["agent"]}
    for bit, kind in _POSTINGS.items():
        if omits >> bit & 1:
            body["postings"] = [{"type": kind, "amount": decision["amount"]}]
    return body
