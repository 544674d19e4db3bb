"""Tool calls in a run that can pause for a review and be resumed, perhaps by another process.

All that a resumed call needs is in the store, under its key. Resuming is never an answer.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypedDict, TypeVar

import msgspec

from rightofway.api.attempts import Failures
from rightofway.api.handles import Agent
from rightofway.api.plans import Plan, Send
from rightofway.api.refusals import Refused, ResultNotKept, refusal
from rightofway.api.requests import Amount
from rightofway.api.review_answers import was_refused
from rightofway.api.waits import Wait, ask, read_status, try_dry
from rightofway.integrations.actions import ALL_ARGUMENTS, Action, ToolCall
from rightofway.integrations.jobs import Found
from rightofway.integrations.tools import ToolGuard
from rightofway.protocol.decisions import Decision
from rightofway.values import secrets
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import to_json

Result = TypeVar("Result")

# A longer window pauses the run, as a review does.
_LONGEST_WINDOW = "60s"
# Most tools take a moment, and a model that is told to try later seldom does.
_WAIT_FOR_RIVAL = "30s"
_NOT_KEPT = "This call has already been carried out, and its result was not kept."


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


def approve(
    reviewer: Agent,
    pause: Mapping[str, Any],
    reason: str | None = None,
    *,
    amount: Amount | None = None,
) -> Decision:
    """Says yes to the review that `pause` showed. Raises `Refused` if that is not recorded.

    With a lower `amount`, the resumed call is refused, and the model is told the new amount.
    """
    return _recorded(
        reviewer.approve(pause["id"], review=_review(pause), amount=amount, reason=reason)
    )


def reject(
    reviewer: Agent, pause: Mapping[str, Any], reason: str | None = None, *, all: bool = False
) -> Decision:
    """Says no to the review that `pause` showed. Raises `Refused` if that is not recorded.

    With `all`, every side of a tie is rejected.
    """
    return _recorded(reviewer.reject(pause["id"], review=_review(pause), all=all, reason=reason))


def _review(pause: Mapping[str, Any]) -> str:
    if pause["review"] is None:
        raise InvalidValueError(f"{pause['id']} waits for no review. Resume the run later.")
    return str(pause["review"])


def _recorded(decision: Decision) -> Decision:
    if was_refused(decision):
        raise refusal(decision)
    return decision


class PausingGuard(ToolGuard):
    def carry_out(
        self, action: Action, call: ToolCall, tool: Callable[[], Any], also_fails_on: Failures = ()
    ) -> Plan[Any]:
        """Like `perform`, for a call that may have been here before. `Pending` means pause."""
        action.check_hide(call)

        def attempt(found: Found) -> Plan[Any]:
            # A result that someone else reported is JSON, with no types to restore.
            state = found.state
            is_reported = state is not None and state.result and state.python_result is None
            revive = _as_json if is_reported else None
            try:
                return (yield from self._run(action, call, tool, also_fails_on, revive, found))
            except ResultNotKept as error:
                if error.decision.id != found.id:
                    raise
                kept = error.decision.result
                return _NOT_KEPT if kept is None else _as_json(kept)

        return self._pursue(action, call, partial(self._wait_out_delays, action, call, attempt))

    def look_ahead(self, action: Action, call: ToolCall) -> Plan[None]:
        """Raises `Pending` where `carry_out` would. It asks in earnest only if it has to wait."""
        action.check_hide(call)

        def attempt(found: Found) -> Plan[None]:
            decision = yield from try_dry(found.request)
            if decision.status == "pending":
                decision = yield from ask(found.request, Wait(action.wait, self.transport.timer))
            is_ours = decision.executor in (None, found.request["agent"])
            if not (decision.status == "granted" and is_ours):
                raise refusal(decision)

        return self._pursue(action, call, partial(self._wait_out_delays, action, call, attempt))

    def withdraw(self, decision: Decision) -> Plan[Decision]:
        cancelled: Decision = yield Send(self.identity.request("cancel", id=decision.id))
        return cancelled

    def describe(self, action: Action, call: ToolCall, decision: Decision) -> Pause:
        review, params = decision.review, secrets.blank(action.fields(call)["params"])
        if action.params is not None:
            params.pop(ALL_ARGUMENTS, None)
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
            params=msgspec.to_builtins(params),
        )

    def _wait_out_delays(
        self, action: Action, call: ToolCall, attempt: Callable[[Found], Plan[Result]], found: Found
    ) -> Plan[Result]:
        """Attempts the call, and again after a short window, a running rival or a running twin."""
        request, timer, may_wait = found.request, self.transport.timer, True
        # A parallel tool call takes real time to run, even in a simulation.
        wait = Wait(_WAIT_FOR_RIVAL if action.wait is None else None)
        status = partial(read_status, request)
        while True:
            try:
                return (yield from attempt(found))
            except Refused as refused:
                decision: Decision = refused.decision
                if decision.id != found.id:
                    # The tool raised the refusal, about a request of its own.
                    raise
                if decision.rule == "window" and may_wait:
                    may_wait, window = False, Wait(_LONGEST_WINDOW, timer)
                    decision = yield from window.poll(decision, _is_in_window, status)
                    if decision.refused:
                        raise refusal(decision) from None
                elif _is_running(decision):
                    # A re-run that finds itself running has crashed, and no result is on its way.
                    has_crashed = found.is_rerun and call.place is None
                    if has_crashed or _is_running(
                        (yield from wait.poll(decision, _is_running, status))
                    ):
                        raise
                elif _is_behind_running(decision):
                    polled = wait.poll(decision, _is_behind_running, lambda _: try_dry(request))
                    if _is_behind_running((yield from polled)):
                        raise
                else:
                    raise


def _is_in_window(decision: Decision) -> bool:
    return decision.rule == "window" and not decision.refused


def _is_running(decision: Decision) -> bool:
    return decision.status == "running"


def _is_behind_running(decision: Decision) -> bool:
    rivals = decision.rivals or ()
    return decision.rule == "in_progress" and all(rival.status == "running" for rival in rivals)


def _as_json(stored: Any) -> Any:
    return json.loads(to_json(stored))
