"""A JSON Schema of the policy file, made from the types in `spec`, for editors to complete from.

It knows shapes only. Whether a name is defined, or a condition parses, is for `validation`.
"""

from __future__ import annotations

import json
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from rightofway.policy.spec import PolicySpec
from rightofway.values.times import Duration

FILE = "rightofway.schema.json"

_NUMBER = r"[0-9]+(\.[0-9]+)?"
_SCALARS: dict[Any, dict[str, Any]] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    bool: {"type": "boolean"},
    Decimal: {"type": ["number", "string"], "minimum": 0, "pattern": r"^\s*\+?[0-9.]"},
    Duration: {
        "type": ["number", "string"],
        "minimum": 0,
        "pattern": rf"^({_NUMBER}|({_NUMBER} ?(ms|[wdhms]) ?)+)$",
        "examples": ["90s", "15m", "1h30m", "7d"],
    },
}
# What an editor shows for a key, in whichever section it appears.
_HINTS = {
    "policy_version": "Raise it with `rightofway policy bump` for each change of meaning.",
    "draft": "A draft may be edited without a bump, and moves no money outside a simulation.",
    "store": "Where the store is: `env:NAME` for a variable that every process must have.",
    "people": "Name -> level. Left out: any person, as an admin.",
    "agents": "Name or glob -> role. The first match counts. Left out: any agent.",
    "areas": "Role -> the topics that it owns in a dispute.",
    "precedents": "Topic -> the established choice.",
    "mode": "With `observe`, all goes ahead and is logged with what enforcing would have said. "
    "With `confirm`, a person approves each request.",
    "any_account": "While the scope is observed, a payment may name an account that is not listed.",
    "resources": "By kind: the part of a resource's name before the colon.",
    "owner": "One agent, or name glob -> agent.",
    "once": "It succeeds once for each resource. The default where money moves.",
    "not_after": "It is refused once one of these actions has succeeded on the resource.",
    "only_after": "It is refused until each of these actions has succeeded on the resource.",
    "within": "How recent the successes that `only_after` needs must be.",
    "limits": "The most in a period: an action's `count`, or an account's `amount`.",
    "per": "A rolling duration, or the `day` or `month` in `zone`.",
    "at_once": "How many may run together, across all agents and resources.",
    "capped_by": "Its total on a resource never passes what these actions have paid there.",
    "possible_duplicate": "With `false`, a near twin of another payment waits for nobody.",
    "hours": "Opening hours, such as mon-fri 09:00-17:00, for the suggestions of bookings.",
    "max_claim": "The longest that an agent's claim lasts without being renewed.",
    "self_approval": "A person may approve their own request.",
    "notify_params": "Notices carry each request's parameters, less its secrets.",
    "shared": "It collides with no other action.",
    "window": "How long it waits for rivals before it may begin.",
    "reversible": "`low`, `medium` or `high`. A timeout lets only `high` (or true) proceed.",
    "retry_safe": "How long the provider ignores a repeated key, so that an unknown attempt may "
    "begin again. `true` is 24h.",
    "channels": "Channel -> verdict. A missing or unlisted channel is denied.",
    "preempt": "A claim that beats every holder takes over.",
    "ladder": "Rivals are compared rung by rung. The first rung that separates them decides.",
    "when": 'A condition, such as action.source == "human".',
    "compare": "A fact, such as observation.sequence_number. The greater wins.",
    "beats": "Restates the order for the reader: `all`, or exactly the deciding rungs below.",
    "counterexample": "The name of a test case that this deliberately does not decide.",
    "records": 'Kind -> field -> strategy. "*" covers the other fields.',
    "ttl": "Slot -> how long a belief counts after it was said.",
    "competence": "The slots in which the writer's authority counts.",
    "first_party": "The trust at which a belief ranks with the user's own word.",
    "out_of_domain": "The most trust that hearsay gets. It must be below first_party.",
    "writer": "The one agent that carries out payments from this account.",
    "opening_balance": "Left out: no balance is kept. It is fixed once stored.",
    "approval_above": "A person approves any larger payment. The default, 0, means every one.",
    "rates": "Currency -> what one unit is worth in the currency that rules are written in.",
    "metered": "A budget: no resource is needed, and an unknown outcome is charged in full.",
    "answered_by": "People, or agents. Left out: any approver or admin.",
    "signatures": "How many different ones must approve. One rejection is enough.",
    "timeout_by_urgency": "A shorter timeout for work whose urgency is `medium` or `high`.",
    "on_timeout": "`expire`, `wait`, `proceed` or the next queue's name.",
    "notify": "Apprise URLs or webhooks. `env:NAME` keeps a secret out of the file.",
    "instructors": "The roles that may `instruct`, besides people.",
    "manager": "Answers the disputes that no one's area covers.",
}


def json_schema() -> dict[str, Any]:
    sections: dict[str, Any] = {}
    return {
        # The latest draft that the common editors all read.
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "rightofway policy",
        **_section(PolicySpec, sections),
        "definitions": sections,
    }


def schema_text() -> str:
    return json.dumps(json_schema(), indent=2) + "\n"


def _section(shape: type[msgspec.Struct], sections: dict[str, Any]) -> dict[str, Any]:
    fields = msgspec.structs.fields(shape)
    properties = {field.name: _shape(field.type, sections) for field in fields}
    for field in fields:
        if field.name in _HINTS:
            properties[field.name]["description"] = _HINTS[field.name]
        if type(field.default) in (str, bool, int):
            properties[field.name]["default"] = field.default
    return {
        "description": shape.__doc__,
        "type": "object",
        "properties": properties,
        "required": [field.name for field in fields if field.required],
        "additionalProperties": False,
    }


def _shape(shape: Any, sections: dict[str, Any]) -> dict[str, Any]:
    origin, parts = get_origin(shape), get_args(shape)
    if origin in (Union, UnionType):
        # None stands for a key that is left out. A key with no value is an error.
        choices = [_shape(part, sections) for part in parts if part is not NoneType]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    if origin is Literal:
        return {"enum": list(parts)}
    if origin is list:
        return {"type": "array", "items": _shape(parts[0], sections)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _shape(parts[1], sections)}
    if shape in _SCALARS:
        return dict(_SCALARS[shape])
    name = shape.__name__.removesuffix("Spec")
    if name not in sections:
        sections[name] = _section(shape, sections)
    return {"$ref": f"#/definitions/{name}"}
