"""Log entries as people and programs read them, and what an erasure leaves of them.

A blank holds nothing but its voucher's name, so there is nothing in it to forge. A voucher is an
ordinary entry, so adding one is as visible as any other entry.
"""

from __future__ import annotations

import re
from typing import Any

from rightofway.state import abridgement
from rightofway.store.log import Entry
from rightofway.values import secrets
from rightofway.values.json_values import decode
from rightofway.values.times import format_time

_FROM_DECISION = ("resource", "action", "rule", "account", "amount", "currency", "reservation")
_SUMMARY = (
    *("seq", "time", "effective", "type", "policy_version", "cause", "id", "key"),
    *("agent", "person", "by", "outcome", "approvers", *_FROM_DECISION),
)


def view(entry: Entry) -> dict[str, Any]:
    """The envelope and the body in one mapping, with who, what and why lifted to the top.

    `agent` or `person` is the author of the request that the entry is about. `by` is whoever sent
    the request that caused it, which for an approval is someone else.
    """
    body: dict[str, Any] = abridgement.restore(decode(entry.body))
    if '"result":' in entry.body or 'params":' in entry.body:
        _withhold(body)
    decision, request = body.get("decision", {}), body.get("request", {})
    author = body.pop("author", None) or request
    shown = {
        "seq": entry.seq,
        "time": format_time(entry.at),
        "effective": format_time(entry.effective),
        "type": entry.type,
        "policy_version": entry.policy_version,
        "cause": entry.cause,
        "id": decision.get("id"),
        "key": (decision.get("id") or "").partition(":")[2] or None,
        "agent": author.get("agent"),
        "person": author.get("person"),
        "by": request.get("agent") or request.get("person"),
        "trace_id": request.get("trace_id"),
        "outcome": decision.get("status"),
        "approvers": decision.get("approvers"),
        **{name: decision.get(name) for name in _FROM_DECISION},
        **body,
        "hash": entry.hash.hex(),
    }
    return {name: value for name, value in shown.items() if value is not None}


def _withhold(body: dict[str, Any]) -> None:
    """Hides the results and secrets that format 1 logged, since the chain cannot be rewritten."""
    for part in ("decision", "request"):
        body.get(part, {}).pop("result", None)
    _mask_params(body)


def _mask_params(part: Any) -> None:
    if isinstance(part, list):
        for item in part:
            _mask_params(item)
    elif isinstance(part, dict):
        for name, item in part.items():
            if name in ("params", "action.params"):
                part[name] = secrets.mask(item)
            elif name not in ("set", "value", "values"):
                _mask_params(item)


def for_agent(shown: dict[str, Any], agent: str) -> dict[str, Any]:
    """An entry as an agent may see it. Even its own entries can hold what others sent."""
    if shown.get("agent") != agent:
        return _summary(shown)
    others = ("against",) if shown.get("by") == agent else ("against", "request")
    return {name: value for name, value in shown.items() if name not in others}


def _summary(shown: dict[str, Any]) -> dict[str, Any]:
    """Who, what, when and by which rule, with none of the request's own values."""
    return {name: shown[name] for name in _SUMMARY if name in shown}


# The entries of an erasure: the request, each request's state after it, and the vouchers.
ERASE, ERASED, VOUCHER = TYPES = ("erase", "erased", "voucher")
# What every erasure is found by.
SUBJECT = "erasures"
_BLANK = re.compile(r'\{"erased":"(erasure [0-9a-f]{24})"\}')


def blank(voucher: str) -> str:
    return f'{{"erased":"{voucher}"}}'


def voucher_of(body: str) -> str | None:
    """The name that a blank's voucher is found by. None if the body is anything but a blank."""
    found = _BLANK.fullmatch(body)
    return None if found is None else found[1]
