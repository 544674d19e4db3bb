"""Example requests and their outcomes, in words."""

from __future__ import annotations

from rightofway.audit.examples.cast import Sent
from rightofway.audit.examples.conflicts import Answer, Outcome
from rightofway.values.plain import to_json

ANSWERS: dict[Answer, str] = {
    "a": "A goes",
    "b": "B goes",
    "review": "a review decides",
    "both": "both go",
    "neither": "neither goes",
}


def request(sent: Sent) -> str:
    who = sent.get("agent") or f"{sent['person']}, a person,"
    details = [f"over {sent['channel']}"] if "channel" in sent else []
    details += ["urgently"] * bool(sent.get("urgent"))
    details += [f"with {name} = {to_json(value)}" for name, value in sent.get("params", {}).items()]
    details += [f"with confidence {sent['confidence']}"] if "confidence" in sent else []
    details += ["passing on what it heard"] * bool(sent.get("relayed"))
    if seen := sent.get("observation"):
        number = seen.get("sequence_number")
        details.append(
            f"having seen {seen['source']}" + f" at number {number}" * (number is not None)
        )
    return ", ".join([f"{who} {_wish(sent)}", *details])


def _wish(sent: Sent) -> str:
    match sent["op"]:
        case "defer":
            return f"defers {sent['resource']}"
        case "propose":
            return f"proposes {to_json(sent['choice'])} for {sent['topic']}"
        case "update":
            ((field, value),) = sent["set"].items()
            return f"sets {field} of {sent['resource']} to {to_json(value)}"
        case "remember":
            verb = "takes back" if sent.get("retract") else "says"
            value, day = to_json(sent["value"]), sent["as_of"][:10]
            return f"{verb} {value} for {sent['subject']}'s {sent['slot']}, as of {day}"
    money = f", {sent['amount']} from {sent['account']}" if "account" in sent else ""
    payee = f", payee {sent['payee']}" if sent.get("payee") else ""
    return f"asks to {sent['action']} {sent['resource']}{money}{payee}"


def outcome(ended: Outcome) -> str:
    if ended.answer == "review":
        return f"a review in {ended.waits_for} decides, by {ended.rule}"
    rule = f", by {ended.rule}" * (ended.answer != "both")
    return ANSWERS[ended.answer] + rule + f", after {ended.waits_for}" * bool(ended.waits_for)
