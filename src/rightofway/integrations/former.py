"""Finds a tool call that release 0.1 filed, under the key and in the spelling that it used."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from rightofway.api.plans import Plan
from rightofway.api.refusals import refusal
from rightofway.integrations import jobs
from rightofway.integrations.actions import Action, Arguments, ToolCall, in_key
from rightofway.protocol.decisions import FullDecision
from rightofway.values import secrets
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest, to_json_value

_NOT_BEGUN = ("pending", "granted")


def fields(action: Action, call: ToolCall) -> list[dict[str, Any]]:
    """The fields that the call may have had, once for each key."""
    spell = _by_arguments if call.spellings else _by_call_id
    forms: dict[Any, dict[str, Any]] = {}
    for arguments in call.spellings or [call.filled if call.former is None else call.former]:
        # What cannot be spelt in the former way was never sent in it.
        with suppress(InvalidValueError):
            form = spell(action, call, arguments)
            forms.setdefault(str(form["key"]), form)
    return list(forms.values())


def _by_call_id(action: Action, call: ToolCall, arguments: Arguments) -> dict[str, Any]:
    """As the framework adapters made them. Templates read the arguments as JSON."""
    as_json = to_json_value(arguments, on_secret=lambda secret: secrets.HIDDEN)
    as_then = call._replace(arguments=arguments, for_templates=None)
    return {"key": call.origin, **action.fill(as_then, as_json)}


def _by_arguments(action: Action, call: ToolCall, arguments: Arguments) -> dict[str, Any]:
    """As the MCP wrapper made them. They give hidden values away, so none is ever filed anew."""
    given = {name: value for name, value in arguments.items() if value is not None}
    form = _by_call_id(action, call, given)
    hidden = {name: f"hidden {digest(given)[:8]}" for name in action.hide if name in given}
    if action.key is None:
        about = f"{form['action']} {form.get('resource')} {form.get('account')}"
        label = f".{digest(call.conversation)[:12]}" if call.conversation else ""
        form["key"] = f"{in_key(call.name)}.{digest([about, call.name, given])[:24]}{label}"
    return {**form, "params": given | hidden}


def find(job: jobs.ToolJob) -> Plan[jobs.Found | None]:
    """Raises `Refused` if this very call has ended, or has run with other arguments."""
    for request in job.former:
        if request != job.request and "key" in request:
            state = yield from jobs.state_of(request)
            if state is not None:
                return (yield from _take_up(job, request, state))
    return None


def _take_up(
    job: jobs.ToolJob, request: jobs.Request, state: FullDecision
) -> Plan[jobs.Found | None]:
    is_by_id = job.origin is not None and not job.is_named
    is_this_call = is_by_id and not job.shares_id
    if is_this_call and state.status in jobs.ENDED:
        raise refusal(state)
    if state.status in jobs.DECIDED_AFRESH:
        return None
    tried = yield from jobs.try_out(request)
    if tried.replayed:
        return jobs.Found(request, state, True) if is_by_id else jobs.found_as(job, request, state)
    if is_this_call and state.status in _NOT_BEGUN:
        yield from jobs.withdraw(request, state.id)
    elif tried.rule == "key_reused" and not (job.shares_id or request["key"] == job.request["key"]):
        raise refusal(tried)
    return None


def under_known_name(job: jobs.ToolJob) -> Plan[jobs.Request]:
    """Keeps a resource's former spelling if the store knows it, so that it stays paid."""
    request, resource = job.request, job.former[0].get("resource") if job.former else None
    if resource is None or resource == request.get("resource"):
        return request
    if not (yield jobs.asking(request, "history", resource=resource, limit=1)).entries:
        return request
    if (yield from jobs.try_out(request)).status == "lost":
        return request
    return {**request, "resource": resource}
