"""What every door for tool calls shares: which tools are guarded, and running a call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from rightofway.api.attempts import Failures, as_tuple
from rightofway.api.guard import Effect, perform
from rightofway.api.plans import Plan
from rightofway.api.refusals import Denied, InvalidRequest, Lost, Refused
from rightofway.api.requests import BaseHandle, parts_of
from rightofway.api.templates import warn_once
from rightofway.api.waits import try_dry
from rightofway.integrations import former, jobs
from rightofway.integrations.actions import Action, MisfitError, ToolCall, in_key
from rightofway.integrations.wording import HOW_TO_REPEAT, HOW_TO_REPEAT_NAMED
from rightofway.protocol.acts import REVERSED
from rightofway.protocol.decisions import answer, invalid
from rightofway.values import names, secrets
from rightofway.values.arguments import comparable
from rightofway.values.errors import InvalidValueError, StoreError
from rightofway.values.json_values import digest
from rightofway.values.text import quote

__all__ = ["Action", "ToolCall", "ToolGuard"]

Result = TypeVar("Result")


class ToolGuard:
    """An agent and its tools: a name or a glob -> an `Action`, or None to run it unguarded.

    A tool that is not listed is refused, so that a new or misspelt one is never left unguarded.
    """

    def __init__(
        self, agent: BaseHandle, tools: Mapping[str, Action | None], *, key_prefix: str = ""
    ) -> None:
        if "agent" not in agent.caller:
            raise InvalidValueError("A model may not act as a person. Pass `row.agent(NAME)`.")
        for name, action in tools.items():
            if not isinstance(action, Action | None):
                raise TypeError(f"The tool {quote(name)} needs an `Action`, or None.")
        self.transport, self.identity = parts_of(agent)
        self._key_prefix = key_prefix
        # Of two globs that match, the one that guards counts.
        self._tools = dict(sorted(tools.items(), key=lambda entry: entry[1] is None))
        # The entries with an action that have yet to match a tool.
        self._unmatched = {name: None for name in tools if tools[name] is not None}

    def entry_for(self, name: str) -> str | None:
        """The exact name or else the glob under which a tool is listed."""
        return name if name in self._tools else names.first_match(name, self._tools)

    def action_for(self, name: str, offered: Iterable[str] = ()) -> Action | None:
        """A tool's action. Raises `Denied` if it is not listed.

        `offered` names all of the agent's tools, if the door can see them.
        """
        listed = self.entry_for(name)
        if listed is None:
            message = f"The tool {quote(name)} is not among those that this agent may call."
            cure = "Ask the developer to list it, with an action or as unguarded."
            raise Denied(answer("denied", "out_of_scope", message, cure))
        self._unmatched.pop(listed, None)
        if self._unmatched and listed != name and self._tools[listed] is None:
            self._warn_of_unmatched(name, listed, list(offered))
        return self._tools[listed]

    def _warn_of_unmatched(self, name: str, glob: str, offered: list[str]) -> None:
        """Raises nothing, since the entry's tool may be another agent's, or may appear later."""
        for entry in list(self._unmatched) if offered else ():
            if any(names.matches(each, entry) for each in offered):
                self._unmatched.pop(entry, None)
            else:
                warn_once(
                    f"The tool {quote(name)} runs unguarded, by {quote(glob)}, while the action "
                    f"for {quote(entry)} matches none of this agent's tools. Correct that name, "
                    f"or list {quote(name)} itself with None."
                )

    def request(self, action: Action, call: ToolCall) -> dict[str, Any]:
        """The act, not yet begun. The caller and the channel come only from the handle."""
        return self._sign(action, call, action.fields(call))

    def _sign(self, action: Action, call: ToolCall, fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(key := fields["key"], str):
            # With no id, a conversation is a label that the caller gave in order to repeat a job.
            if action.key is not None and call.conversation and not call.id:
                key += f".{digest(call.conversation)[:12]}"
            fields["key"] = self._key_prefix + key
        return self.identity.request("act", **fields)

    def perform(
        self,
        action: Action,
        call: ToolCall,
        tool: Callable[[], Any],
        also_fails_on: Failures = (),
        *,
        how_to_repeat: str | None = None,
    ) -> Plan[Any]:
        """What `tool` returns, now or as stored JSON from an earlier run. Raises `Refused`."""
        attempt = functools.partial(self._run, action, call, tool, also_fails_on, _as_stored)
        return self._pursue(action, call, attempt, how_to_repeat)

    def _run(
        self,
        action: Action,
        call: ToolCall,
        tool: Callable[[], Any],
        also_fails_on: Failures,
        revive: Callable[[Any], Any] | None,
        found: jobs.Found,
    ) -> Plan[Any]:
        reconcile = action.reconcile and functools.partial(action.reconcile, call.filled)
        failures = (*as_tuple(action.fails_on), *as_tuple(also_fails_on))
        effect = Effect(tool, failures, reconcile, revive)
        return perform(self.transport, {**found.request, "begin": True}, effect, action.wait)

    def _pursue(
        self,
        action: Action,
        call: ToolCall,
        attempt: Callable[[jobs.Found], Plan[Result]],
        how_to_repeat: str | None = None,
    ) -> Plan[Result]:
        """Finds the call's request and attempts it, unless it is done and no longer stands."""
        job = self._job(action, call)
        cure = how_to_repeat or (HOW_TO_REPEAT_NAMED if job.is_named else HOW_TO_REPEAT)
        taken = set()
        while True:
            found = yield from _find(job, cure, call.label)
            try:
                return (yield from attempt(found))
            except Refused as refused:
                # A call that differs only in a secret may have taken the key meanwhile.
                decision = refused.decision
                is_taken = (decision.rule, decision.id) == ("key_reused", found.id)
                if not is_taken or found.state is not None or found.id in taken:
                    raise
                taken.add(found.id)

    def _job(self, action: Action, call: ToolCall) -> jobs.ToolJob:
        request = self.request(action, call)
        if not isinstance(request.get("key"), str):
            raise InvalidRequest(invalid("The `key` must be text."))
        origins = []
        for each in () if action.repeatable or action.key is not None else call.earlier:
            with suppress(Refused, MisfitError):
                as_now = call._replace(arguments=each.arguments, for_templates=each.for_templates)
                if each.id and self.request(action, as_now)["key"] == request["key"]:
                    origins.append(f"{in_key(each.id)}.")
        return jobs.ToolJob(
            request,
            [self._sign(action, call, each) for each in former.fields(action, call)],
            is_named=action.key is not None,
            secret_fields={
                f"params.{name}"
                for name, item in comparable(request["params"]).items()
                if secrets.holds_hidden(item)
            },
            shares_id=call.place is not None,
            earlier_origins=tuple(origins),
        )


def _as_stored(result: Any) -> Any:
    return result


def _find(job: jobs.ToolJob, cure: str, label: str = "") -> Plan[jobs.Found]:
    """The job's request. Nothing that the look-up meets may stop a call that is observed."""
    found = jobs.Found(job.request)
    try:
        if filed := (yield from former.find(job)):
            found = filed
        else:
            request = yield from former.under_known_name(job)
            found = yield from jobs.find(job._replace(request=request))
        if label:
            found = _under_label(found, label)
        _check_still_stands(found, cure)
    except (Refused, StoreError):
        if not (yield from try_dry(found.request)).observed:
            raise
    return found


def origin_of(label: str) -> str:
    return f"label.{digest(label)[:24]}"


def _under_label(found: jobs.Found, label: str) -> jobs.Found:
    """Notes the label of a first call, so that its retry does not pass for a repeat on purpose."""
    origin = origin_of(label)
    is_rerun = found.state is not None and found.state.origin == origin
    return jobs.Found({**found.request, "origin": origin}, found.state, is_rerun)


def _check_still_stands(found: jobs.Found, cure: str) -> None:
    """Refuses to replay a result that no longer holds, since it would mislead the model."""
    state = found.state
    if state is None or state.status != "done":
        return
    if state.rule == REVERSED:
        rule, since = REVERSED, "that payment was then reversed"
    elif state.superseded_by is not None and not found.is_rerun:
        rule, since = "superseded", f"{state.superseded_by} has acted on {state.resource} since"
    else:
        return
    message = f"An identical call was carried out earlier ({state.id}), but {since}."
    about: dict[str, Any] = {"id": state.id, "resource": state.resource, "origin": state.origin}
    raise Lost(answer("lost", rule, message, cure, **about))
