"""Guarded function tools for the OpenAI Agents SDK."""

from __future__ import annotations

import copy
import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, cast

from rightofway.api.handles import Agent
from rightofway.api.plans import run_async
from rightofway.api.refusals import InvalidRequest, Pending, Refused
from rightofway.integrations.actions import Action, ToolCall
from rightofway.integrations.wording import refusal_text, unknown_text
from rightofway.protocol.decisions import Decision, invalid
from rightofway.values.errors import InvalidValueError, needing

with needing("openai-agents", __name__, ImportError):
    from agents import FunctionTool, RunContextWrapper, RunState, ToolApprovalItem
    from agents.function_schema import function_schema
    from agents.tool import (
        maybe_invoke_function_tool_failure_error_function,
        set_function_tool_failure_error_function,
    )
    from agents.tool_context import ToolContext

    from rightofway.integrations.pauses import Pause, PausingGuard, approve, reject
    from rightofway.integrations.validation import validated, with_defaults

__all__ = ["Action", "GuardedTools", "Pause", "approve", "reject"]


class GuardedTools:
    """Makes guarded copies of function tools, and says what their interruptions wait for.

    `run_id` takes the run's `context`, and returns text that no other run has and that a resume
    keeps. Some providers reuse tool call ids, and the SDK has nothing to tell two runs apart.
    """

    def __init__(self, agent: Agent, *, run_id: Callable[[Any], str]) -> None:
        self._guard, self._run_id = PausingGuard(agent, {}), run_id

    def wrap(self, tool: FunctionTool, action: Action) -> FunctionTool:
        if not isinstance(tool, FunctionTool) or tool._is_agent_tool:
            raise TypeError("Only a function tool can be guarded. For an agent, guard its tools.")
        if tool.needs_approval is not False:
            raise InvalidValueError(
                f"{tool.name} sets `needs_approval`. Leave it out, and ask for the review in the "
                "policy, with `mode: confirm` or a rule."
            )
        door = _Door(self._guard, self._run_id, tool, action)
        guarded = copy.copy(tool)
        guarded.on_invoke_tool, guarded.needs_approval = door.invoke, door.needs_approval
        # The SDK's own words for a timeout do not say that the tool may have gone through.
        guarded.timeout_error_function = tool.timeout_error_function or (
            lambda context, error: unknown_text("timed out")
        )
        return guarded

    async def pauses(self, state: RunState[Any, Any]) -> list[Pause]:
        """What the interrupted calls of guarded tools wait for now."""
        return [pause async for _, pause in _interruptions(state) if pause is not None]

    async def release(self, state: RunState[Any, Any]) -> RunState[Any, Any]:
        """Lets each guarded call that waits no longer go on, to run or to be refused."""
        async for item, pause in _interruptions(state):
            if pause is None:
                state.approve(item)
        return state


class _Door:
    def __init__(
        self, guard: PausingGuard, run_id: Callable[[Any], str], tool: FunctionTool, action: Action
    ) -> None:
        self._guard, self._run_id, self._tool, self._action = guard, run_id, tool, action
        # The original turns an exception into text, which would pass for a success.
        self._raising = set_function_tool_failure_error_function(copy.copy(tool), None)
        function = getattr(tool, "__wrapped__", None)
        self._schema = function and function_schema(
            function, name_override=tool.name, use_docstring_info=False, strict_json_schema=False
        )

    def _call(self, context: RunContextWrapper[Any], sent: str | None, id: str | None) -> ToolCall:
        run_id = self._run_id(context.context)
        if not (run_id and isinstance(run_id, str)):
            raise InvalidValueError("`run_id` must return text that names this run.")
        earlier = []
        # The SDK names no conversation, but a run's input holds the calls of the runs before it.
        for item in cast("list[dict[str, Any]]", context.turn_input):
            if item.get("type") == "function_call" and item["name"] == self._tool.name:
                with suppress(Refused):
                    earlier.append(self._read(item["arguments"])._replace(id=item["call_id"]))
        return self._read(sent)._replace(id=id, scope=run_id, earlier=earlier)

    def _read(self, sent: str | None) -> ToolCall:
        name, schema = self._tool.qualified_name, self._tool.params_json_schema
        try:
            arguments = json.loads(sent or "{}")
        except (ValueError, RecursionError):
            raise InvalidRequest(invalid("The arguments are not JSON.")) from None
        if self._schema:
            validate = self._schema.params_pydantic_model.model_validate
            return validated(name, validate, arguments, schema)
        return ToolCall(name, with_defaults(schema, arguments), schema=schema, former=arguments)

    async def pause(
        self, context: RunContextWrapper[Any], sent: str | None, id: str | None
    ) -> Pause | None:
        # `invoke` meets any other refusal again, and tells the model.
        with suppress(Refused):
            call = self._call(context, sent, id)
            try:
                await run_async(self._guard.look_ahead(self._action, call), self._guard.transport)
            except Pending as pending:
                return self._guard.describe(self._action, call, pending.decision)
        return None

    async def needs_approval(
        self, context: RunContextWrapper[Any], arguments: dict[str, Any], id: str
    ) -> bool:
        return await self.pause(context, json.dumps(arguments), id) is not None

    async def invoke(self, context: ToolContext[Any], sent: str) -> Any:
        has_started, call = False, None

        async def execute() -> Any:
            nonlocal has_started
            has_started = True
            return await self._raising.on_invoke_tool(context, sent)

        try:
            call = self._call(context, sent, context.tool_call_id)
            plan = self._guard.carry_out(self._action, call, execute)
            return await run_async(plan, self._guard.transport)
        except Exception as error:
            if has_started:
                return await self._explain(context, error)
            if not isinstance(error, Refused):
                raise
            return await self._refuse(error.decision, call)

    async def _refuse(self, decision: Decision, call: ToolCall | None) -> str:
        is_own = call is not None and decision.origin in (None, call.origin)
        if decision.status == "pending" and self._action.key is None and is_own:
            # It is too late to pause, and a request that no run waits for would only block.
            ended = await run_async(self._guard.withdraw(decision), self._guard.transport)
            if ended.status == "cancelled":
                ended.rule = decision.rule
                ended.message = f"{decision.message} That was not given, so it is withdrawn."
                decision = ended
        return refusal_text(decision)

    async def _explain(self, context: ToolContext[Any], error: Exception) -> str:
        text = await maybe_invoke_function_tool_failure_error_function(
            function_tool=self._tool, context=context, error=error
        )
        if text is None:
            raise error
        if isinstance(error, self._action.fails_on):
            return text
        return unknown_text(f"raised {type(error).__name__}")


async def _interruptions(
    state: RunState[Any, Any],
) -> AsyncIterator[tuple[ToolApprovalItem, Pause | None]]:
    for item in state.get_interruptions():
        for tool in item.agent.tools:
            if isinstance(tool, FunctionTool) and tool.qualified_name == item.qualified_name:
                door = getattr(tool.on_invoke_tool, "__self__", None)
                if isinstance(door, _Door) and state._context is not None:
                    yield item, await door.pause(state._context, item.arguments, item.call_id)
