"""A capability for Pydantic AI that puts an agent's tool calls under the policy."""

from __future__ import annotations

import sys
import traceback
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from rightofway.api.handles import Agent
from rightofway.api.plans import run_async
from rightofway.api.refusals import Pending, Refused
from rightofway.integrations.actions import Action, ToolCall
from rightofway.integrations.schemas import shape_of
from rightofway.integrations.wording import refusal_text, unknown_text
from rightofway.values.errors import needing
from rightofway.values.text import quote

with needing("pydantic-ai", __name__, ImportError):
    from pydantic import TypeAdapter
    from pydantic_ai import RunContext
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ApprovalRequired, ModelRetry, ToolFailed
    from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn
    from pydantic_ai.output import OutputContext
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

    from rightofway.integrations.pauses import Pause, PausingGuard, approve, reject
    from rightofway.integrations.validation import as_call, validated

__all__ = ["Action", "Pause", "RightOfWayCapability", "approve", "reject"]

# With these a tool says that it has not done the job.
_NOT_DONE = (ApprovalRequired, ModelRetry, ToolFailed)


class RightOfWayCapability(AbstractCapability[Any]):
    """Puts an agent's tool calls under the policy.

    `tools` maps a name or a glob to an `Action`, or to None for a tool that needs no guard.
    """

    def __init__(self, agent: Agent, tools: Mapping[str, Action | None]) -> None:
        self._guard = PausingGuard(agent, tools)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GuardedToolset(toolset, self._guard)

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        """Lets only an unguarded output function run, since the framework cannot pause one."""
        for name in _output_functions(output_context, self._guard):
            with suppress(Refused):
                if self._guard.action_for(name, _offered(ctx)) is None:
                    continue
            raise TypeError(
                f"{quote(name)} is an output function, which cannot be guarded. If it has an "
                "effect, make it a tool. If it has none, list it with None."
            )
        return output


def _output_functions(context: OutputContext, guard: PausingGuard) -> list[str]:
    """The names under which the functions that may make this output must be listed."""
    if not context.has_function:
        return []
    if context.function_name is None:
        # Of a union, the framework does not say which member the model chose.
        schema = context.object_def.json_schema if context.object_def else {}
        return shape_of(schema).field("result").field("kind").said("const") or ["output"]
    names = [context.function_name, *([context.tool_def.name] if context.tool_def else [])]
    entries = {name: entry for name in names if (entry := guard.entry_for(name)) is not None}
    return [name for name in entries if entries[name] == name] or list(entries) or names[:1]


def _offered(ctx: RunContext[Any]) -> Iterator[str]:
    yield from ctx.tools


class _Masked(BaseException):
    """A retry that stands for another error. No `fails_on=Exception` may take it for a failure."""


@dataclass
class _GuardedToolset(WrapperToolset[Any]):
    guard: PausingGuard

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        try:
            action = self.guard.action_for(name, _offered(ctx))
        except Refused as refused:
            raise ToolFailed(refusal_text(refused.decision)) from refused
        if action is None:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        has_started = False

        async def execute() -> Any:
            nonlocal has_started
            has_started, ambient = True, sys.exception()
            try:
                return await self.wrapped.call_tool(name, tool_args, ctx, tool)
            except (ModelRetry, ToolFailed) as error:
                # The framework's own timeout arrives as a `ModelRetry`.
                cause = error.__cause__ or error.__context__
                if cause in (None, ambient) and _is_relayed(error):
                    if isinstance(error, action.fails_on):
                        raise
                    raise _Masked(type(error).__name__) from error
                is_definite = isinstance(cause, (action.fails_on, _NOT_DONE))
                if cause in (None, ambient) or (is_definite and type(cause) is not TimeoutError):
                    raise
                raise _Masked(type(cause).__name__) from error

        call = _call(name, tool_args, ctx, tool)
        try:
            plan = self.guard.carry_out(action, call, execute, _NOT_DONE)
            result = await run_async(plan, self.guard.transport)
        except _Masked as hidden:
            raise ToolFailed(unknown_text(f"raised {hidden}")) from hidden
        except Refused as refused:
            if has_started:
                raise
            if isinstance(refused, Pending):
                pause = self.guard.describe(action, call, refused.decision)
                raise ApprovalRequired(dict(pause)) from None
            raise ToolFailed(refusal_text(refused.decision)) from refused
        if not has_started and isinstance(result, dict) and result.get("kind") == "tool-return":
            return TypeAdapter(ToolReturn).validate_python(result)
        return result


def _is_relayed(error: Exception) -> bool:
    """Whether the framework raised the error and not the tool, as it does for an MCP server."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__")).startswith("pydantic_ai.")


def _call(
    name: str, arguments: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
) -> ToolCall:
    validate = partial(tool.args_validator.validate_python, context=ctx.validation_context)

    schema = tool.tool_def.parameters_json_schema

    def read(part: ToolCallPart) -> ToolCall | None:
        with suppress(Refused, ValueError):
            call = validated(name, validate, part.args_as_dict(), schema)
            return call._replace(id=part.tool_call_id)
        return None

    said = [each for each in ctx.messages if isinstance(each, ModelResponse)]
    while said and all(part.tool_call_id != ctx.tool_call_id for part in said[-1].tool_calls):
        said.pop()
    scope = f"{ctx.run_id}\n{ctx.run_step}" if ctx.tool_call_id else uuid.uuid4().hex
    conversation, call = ctx.conversation_id or "", None
    if said:
        # A resume is a new run, but its history holds the response that made the call.
        response = said.pop()
        scope = f"{response.run_id}\n{response.timestamp.timestamp()}"
        # The response's own conversation outlasts a resume that names another conversation.
        conversation = response.conversation_id or conversation
        if response.run_id is None:
            # The history was rebuilt, so only the call's id can show that it has run.
            said.append(response)
        own = next(part for part in response.tool_calls if part.tool_call_id == ctx.tool_call_id)
        if (as_called := read(own)) is not None:
            sent = own.args_as_dict()
            call = as_call(name, arguments, validate(sent), sent, schema)
            if call.arguments != as_called.arguments:
                # The application has overridden them, and every one of its values counts.
                call = as_call(name, arguments, arguments, arguments, as_called.schema)
    call = call or as_call(name, arguments, arguments, arguments, schema)
    earlier = [
        before
        for response in said
        for part in response.tool_calls
        if part.tool_name == name and (before := read(part)) is not None
    ]
    return call._replace(
        id=ctx.tool_call_id, scope=scope, conversation=conversation, earlier=earlier
    )
