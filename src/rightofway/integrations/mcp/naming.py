"""A wrapped call as the guard is given it. MCP gives a retry a new id, so arguments name a job."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from rightofway.api.refusals import InvalidRequest
from rightofway.integrations.mcp.mapping import KEY_PREFIX, ToolSpec
from rightofway.integrations.mcp.schemas import Shape, essence_of, understood
from rightofway.integrations.tools import Action, ToolCall
from rightofway.protocol.decisions import invalid
from rightofway.values import limits, secrets
from rightofway.values.arguments import parse_instant
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest, encode, to_json_value
from rightofway.values.text import printable

# The rest of a request needs some room too.
_ARGUMENT_BYTES = limits.REQUEST_BYTES - 16 * 1024
# The guard takes a null argument for one left out, which it is not if it has another default.
_CLEARED = "(null)"


def as_call(name: str, sent: dict[str, Any], shape: Shape, spec: ToolSpec) -> ToolCall:
    """Raises `InvalidRequest` if an argument that names the act cannot be stored."""
    naming = spec.naming_arguments()
    try:
        stored = _storable(sent, naming)
    except InvalidValueError as error:
        raise InvalidRequest(invalid(str(error))) from error
    arguments = understood(stored, shape)
    essence = essence_of(arguments, shape)
    essence[_CLEARED] = sorted(name for name, value in essence.items() if value is None) or None
    arguments |= {name: _with_instants(arguments[name]) for name in naming & arguments.keys()}
    return ToolCall(name, arguments, as_sent=stored, essence=essence)


def _storable(sent: dict[str, Any], naming: Collection[str]) -> dict[str, Any]:
    """An argument that the store cannot hold is hidden, so it still tells one job from another."""
    stored: dict[str, Any] = {}
    for name, value in sent.items():
        try:
            # As deep as it will lie in a request.
            stored[name] = to_json_value([[value]])[0][0]
        except InvalidValueError:
            if name in naming:
                raise
            stored[name] = _hidden(value)
    sizes = {name: len(encode(value)) for name, value in stored.items()}
    excess = sum(sizes.values()) - _ARGUMENT_BYTES
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        if excess > 0 and name not in naming:
            stored[name], excess = _hidden(sent[name]), excess - sizes[name]
    return stored


def _hidden(value: Any) -> Any:
    short = hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
    return secrets.conceal({"value": short}, hide=["value"])["value"]


def _with_instants(value: Any) -> Any:
    """A template spells a `datetime` in one zone, and leaves text as it is."""
    if isinstance(value, dict):
        return {name: _with_instants(each) for name, each in value.items()}
    if isinstance(value, str) and parse_instant(value) is not None:
        return datetime.fromisoformat(value.upper())
    return value


def as_released(
    call: ToolCall, shape: Shape, action: Action, spec: ToolSpec
) -> Iterator[dict[str, Any]]:
    """The fields that release 0.1 gave this call: as it is spelt now, then in its usual spellings.

    They hold a plain digest of hidden values, so they are only looked up, and never filed anew.
    """
    assert call.as_sent is not None
    full = understood(dict(call.as_sent), shape)
    for spelling in (call.as_sent, essence_of(full, shape), full):
        given = {name: value for name, value in spelling.items() if value is not None}
        with suppress(InvalidValueError):
            fields = action.released_fields(call._replace(as_sent=given))
            about = f"{fields['action']} {fields.get('resource')} {fields.get('account')}"
            job = f"{printable(call.name)[:64].strip()}.{digest([about, call.name, given])[:24]}"
            label = f".{digest(call.conversation)[:12]}" if call.conversation else ""
            hidden = {name: f"hidden {digest(given)[:8]}" for name in spec.hide if name in given}
            key = KEY_PREFIX + (fields["key"] if spec.key else job) + label
            yield {"key": key, "params": given | hidden}
