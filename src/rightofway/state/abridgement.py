"""Leaves out of an act's log entry the fields that follow from the rest, and puts them back.

The stored body is still JSON, and is hashed as stored. Its `omits` has one bit for each row of
`_USUAL` that was left out. The rows are part of the log's format: add new ones at the end, and
never change one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rightofway.policy.conditions import Facts
from rightofway.protocol.decisions import FullDecision
from rightofway.values.json_values import decode, encode, to_json

Part = dict[str, Any]

# The types of entry that are abridged.
TYPES = ("act", "begin", "finish")
_MARK = '{"omits":'
_STARTED = "You, and only you, carry it out now."
_GRANT = "unopposed"

# A part of the body (empty for the body itself), a field, and that field's usual value, given the
# stored decision and request. No value may depend on a field that a later row leaves out.
_USUAL: tuple[tuple[str, str, Callable[[Part, Part], Any]], ...] = (
    ("decision", "resource", lambda d, r: r["resource"]),
    ("decision", "account", lambda d, r: r["account"]),
    ("decision", "attempt", lambda d, r: 1),
    ("decision", "rule", lambda d, r: _GRANT),
    ("decision", "replayed", lambda d, r: False),
    ("decision", "approvers", lambda d, r: []),
    ("decision", "reservation", lambda d, r: f"{d['id']}#1"),
    ("decision", "message", lambda d, r: _STARTED),
    ("decision", "message", lambda d, r: f"{r['agent']}'s {d['action']} took effect."),
    ("decision", "next", lambda d, r: "Then send `finish` with attempt 1."),
    ("decision", "next", lambda d, r: "Nothing to do."),
    ("facts", "agent.id", lambda d, r: r["agent"]),
    ("facts", "agent.role", lambda d, r: None),
    ("facts", "action.source", lambda d, r: "agent"),
    ("facts", "action.name", lambda d, r: r["action"]),
    ("facts", "action.amount", lambda d, r: r["amount"]),
    ("facts", "action.account", lambda d, r: r["account"]),
    ("facts", "action.currency", lambda d, r: d["currency"]),
    ("facts", "action.payee", lambda d, r: r["payee"]),
    ("facts", "resource.id", lambda d, r: r["resource"]),
    ("facts", "resource.kind", lambda d, r: r["resource"].partition(":")[0]),
    ("facts", "resource.name", lambda d, r: r["resource"].partition(":")[2]),
    ("", "author", lambda d, r: {"agent": r["agent"], "person": None}),
    ("", "postings", lambda d, r: [{"type": "hold", "amount": d["amount"]}]),
    ("", "postings", lambda d, r: [{"type": "spend", "amount": d["amount"]}]),
)
# Each part's fields -> their places, so that an entry is shown in the order in which it was made.
_ORDER = {
    "decision": {name: at for at, name in enumerate(FullDecision.__struct_encode_fields__)},
    "facts": {name: at for at, name in enumerate(Facts.__struct_encode_fields__)},
    "": {"decision": -2, "author": -1, "postings": 1, "request": 2},
}


def abridge(text: bytes) -> bytes:
    body = decode(text)
    decision, request = body.get("decision", {}), body.get("request", {})
    if "action" not in decision:
        return text
    parts, omits = {"": body, "decision": decision, "facts": body.get("facts") or {}}, 0
    for bit, (part, field, usual) in enumerate(_USUAL):
        if field not in (fields := parts[part]):
            continue
        try:
            expected = usual(decision, request)
        except KeyError:
            continue
        # 1, 1.0 and true are equal in Python, and are not the same in a log.
        found = fields[field]
        if found == expected and (type(found) is str or str(found) == str(expected)):
            del fields[field]
            omits |= 1 << bit
    return encode({"omits": omits, **body})


def restore(body: Part) -> Part:
    """Returns a decoded body with all of its fields."""
    if "omits" not in body:
        return body
    omits, decision, request = body.pop("omits"), body["decision"], body.get("request", {})
    for bit, (part, field, usual) in enumerate(_USUAL):
        if omits >> bit & 1:
            (body[part] if part else body)[field] = usual(decision, request)
    for part in ("decision", "facts"):
        if body.get(part):
            body[part] = _in_order(body[part], _ORDER[part])
    return _in_order(body, _ORDER[""])


def full_text(stored: str) -> str:
    """Returns a stored body's JSON with all of its fields."""
    return to_json(restore(decode(stored))) if stored.startswith(_MARK) else stored


def _in_order(fields: Part, places: dict[str, int]) -> Part:
    return {name: fields[name] for name in sorted(fields, key=lambda name: places.get(name, 0))}
