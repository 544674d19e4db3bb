"""Tool calls in a run that can pause for a review and be resumed, perhaps by another process.

All that a resumed call needs is in the store, under its key. Resuming is never an answer.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypedDict, TypeVar

import msgspec
from pydantic import BaseModel, ValidationError

from rightofway.api.attempts import Failures
from rightofway.api.handles import Agent
from rightofway.api.plans import Plan, Send, Sleep
from rightofway.api.refusals import InvalidRequest, Refused, refusal
from rightofway.api.waiting import ask, follow_up, pauses
from rightofway.integrations.tools import Action, Arguments, ToolCall, ToolGuard, refusal_text
from rightofway.protocol.decisions import Decision, answer, invalid
from rightofway.values.errors import InvalidValueError
from rightofway.values.plain import plain, to_json

Result = TypeVar("Result")

# A longer window pauses the run, as a review does.
_LONGEST_WINDOW = "60s"
# Most tools take a moment, and a model that is told to try later seldom does.
_WAIT_FOR_RIVAL = "30s"
_LISTED_FAULTS = 5


class Pause(TypedDict):
    """What to show a person, as JSON. `review` is None if it waits for something else."""

    id: str
    review: str | None
    queue: str | None
    deadline: str | None
    rule: str
    message: str
    tool: str
    tool_call_id: str | None
    resource: str | None
    amount: str | None
    params: dict[str, Any]


def approve(reviewer: Agent, pause: Mapping[str, Any], reason: str | None = None) -> Decision:
    """Says yes to the review that `pause` showed. Raises `Refused` if that is not recorded."""
    return _recorded(reviewer.approve(pause["id"], review=_review(pause), reason=reason))


def reject(reviewer: Agent, pause: Mapping[str, Any], reason: str | None = None) -> Decision:
    """Says no to the review that `pause` showed. Raises `Refused` if that is not recorded."""
    return _recorded(reviewer.reject(pause["id"], review=_review(pause), reason=reason))


def _review(pause: Mapping[str, Any]) -> str:
    if pause["review"] is None:
        raise InvalidValueError(f"{pause['id']} waits for no review. Resume the run later.")
    return str(pause["review"])


def _recorded(decision: Decision) -> Decision:
    if decision.status == "error" or decision.rule in ("not_allowed", "unknown_caller"):
        raise refusal(decision)
    return decision


class PausingGuard(ToolGuard):
    def carry_out(
        self, action: Action, call: ToolCall, tool: Callable[[], Any], also_fails_on: Failures = ()
    ) -> Plan[Any]:
        """Like `perform`, for a call that may have been here before. `Pending` means pause."""
        return self._resume(
            action, call, lambda: self.perform(action, call, tool, also_fails_on, _revive)
        )

    def look_ahead(self, action: Action, call: ToolCall) -> Plan[None]:
        """Raises what `carry_out` would. It asks in earnest only if the call has to wait."""
        request = self.request(action, call)

        def attempt() -> Plan[None]:
            decision: Decision = yield Send({**request, "dry_run": True})
            if decision.status == "pending":
                decision = yield from ask(request, pauses(action.wait))
            is_ours = decision.executor in (None, request["agent"])
            if not (decision.status == "granted" and is_ours):
                raise refusal(decision)

        return self._resume(action, call, attempt)

    def _resume(
        self, action: Action, call: ToolCall, attempt: Callable[[], Plan[Result]]
    ) -> Plan[Result]:
        request = self.request(action, call)
        # A key of the application's may be shared with other calls, and theirs is not ours to end.
        owns_key = action.key is None
        if owns_key:
            # Sending it again would reopen a review that has timed out.
            earlier: Decision = yield Send(self.identity.request("status", key=request["key"]))
            if earlier.status in ("lost", "expired"):
                raise refusal(earlier)
        may_replace, may_wait = owns_key, True
        patience = pauses(_WAIT_FOR_RIVAL if action.wait is None else None)
        while True:
            try:
                return (yield from attempt())
            except Refused as refused:
                decision = refused.decision
                if decision.rule == "key_reused" and may_replace:
                    # The arguments were edited during the pause. No approval of the old ones holds.
                    may_replace = False
                    if (yield from self.withdraw(decision)).status != "cancelled":
                        raise
                elif decision.rule == "window" and may_wait:
                    may_wait = False
                    yield from _sit_out_window(request, decision)
                elif not (yield from _outwait_rival(request, decision, patience)):
                    raise

    def withdraw(self, decision: Decision) -> Plan[Decision]:
        cancelled: Decision = yield Send(self.identity.request("cancel", id=decision.id))
        return cancelled

    def describe(self, action: Action, call: ToolCall, decision: Decision) -> Pause:
        review = decision.review
        return Pause(
            id=str(decision.id),
            review=review.id if review else None,
            queue=review.queue if review else None,
            deadline=review.deadline if review else None,
            rule=decision.rule,
            message=decision.message,
            tool=call.name,
            tool_call_id=call.id,
            resource=decision.resource,
            amount=decision.amount,
            params=msgspec.to_builtins(plain(action.fields(call)["params"])),
        )


def _sit_out_window(request: Mapping[str, Any], decision: Decision) -> Plan[None]:
    for pause in pauses(_LONGEST_WINDOW):
        yield pause
        decision = yield follow_up(request, "status", decision.id)
        if decision.refused:
            raise refusal(decision)
        if decision.rule != "window":
            return


def _outwait_rival(
    request: Mapping[str, Any], decision: Decision, patience: Iterator[Sleep]
) -> Plan[bool]:
    """Whether it lost to a rival that was at work, and is no longer."""
    if not _is_behind_running(decision):
        return False
    for pause in patience:
        yield pause
        if not _is_behind_running((yield Send({**request, "dry_run": True}))):
            return True
    return False


def _is_behind_running(decision: Decision) -> bool:
    rivals = decision.rivals or ()
    return decision.rule == "in_progress" and all(rival.status == "running" for rival in rivals)


def _revive(stored: Any) -> Any:
    if stored is None:
        return "This call has already been carried out, and left no result."
    return json.loads(to_json(stored))


def validated(schema: type[BaseModel], arguments: Any) -> Arguments:
    """The arguments as the tool will get them: "042" and 42 must not be two resources."""
    try:
        return dict(schema.model_validate(arguments))
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}."
            for fault in error.errors()[:_LISTED_FAULTS]
        ]
        raise InvalidRequest(invalid(" ".join(faults))) from error


def unknown_text(how: str) -> str:
    """For the model, in place of a framework's error message, which invites a second try."""
    return refusal_text(answer("unknown", "unknown", f"The tool {how}.", ""))
