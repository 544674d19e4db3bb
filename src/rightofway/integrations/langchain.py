"""Tool middleware for LangChain's `create_agent` and LangGraph's `ToolNode`."""

from __future__ import annotations

import re
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from rightofway.api.handles import Agent
from rightofway.api.plans import Plan, RunFunction, run, run_async
from rightofway.api.refusals import InvalidRequest, Pending, Refused
from rightofway.integrations.actions import Action, ToolCall
from rightofway.integrations.wording import refusal_text, unknown_text
from rightofway.protocol.decisions import invalid
from rightofway.values.errors import RightOfWayError, needing
from rightofway.values.text import quote

with needing("langgraph", __name__, ImportError):
    from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
    from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.errors import GraphInterrupt, ParentCommand
    from langgraph.types import Command, interrupt

    from rightofway.integrations.langchain_arguments import former_arguments, read_call
    from rightofway.integrations.langchain_replies import (
        is_error,
        pack,
        reply_to,
        transcript_of,
        unpack,
    )
    from rightofway.integrations.pauses import Pause, PausingGuard, approve, reject

__all__ = ["Action", "Pause", "RightOfWayMiddleware", "approve", "reject"]

Reply = ToolMessage | Command[Any]

# LangChain has made text of a tool's result by the time that a middleware sees it.
_NOT_RUN = re.compile(
    r"<((async_)?generator|coroutine) object |<(Future|Task) (at|pending|finished) "
)


class RightOfWayMiddleware(AgentMiddleware[Any, Any, Any]):
    """Puts each tool call under the policy. List it last, so that it is next to the tools.

    `tools` maps a name or a glob to an `Action`, or to None for a tool that needs no guard.
    """

    def __init__(self, agent: Agent, tools: Mapping[str, Action | None]) -> None:
        self._guard = PausingGuard(agent, tools)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]
    ) -> Reply:
        def execute(watch: _Watch) -> Any:
            try:
                return watch.keep(handler(watch.request))
            except ParentCommand as handoff:
                return watch.keep(handoff)

        return run(self._plan(request, handler, execute), self._guard.transport)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        async def execute(watch: _Watch) -> Any:
            try:
                return watch.keep(await handler(watch.request))
            except ParentCommand as handoff:
                return watch.keep(handoff)

        return await run_async(self._plan(request, handler, execute), self._guard.transport)

    def _plan(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Any],
        execute: Callable[[_Watch], Any],
    ) -> Plan[Reply]:
        name, tool = request.tool_call["name"], request.tool
        try:
            action = self._guard.action_for(name, (each.name for each in request.runtime.tools))
        except Refused as refused:
            return _refusal(request, refused)
        if action is None:
            unguarded: Reply = yield RunFunction(lambda: handler(request))
            return unguarded
        try:
            if tool is None:
                raise InvalidRequest(invalid(f"There is no tool named {quote(name)}."))
            call = _call(request, tool)
        except Refused as refused:
            return _refusal(request, refused)
        watch = _Watch(request, tool)
        while True:
            try:
                stored = yield from self._guard.carry_out(
                    action, call, lambda: execute(watch), GraphInterrupt
                )
            except Exception as error:
                if watch.reply is not None:
                    return watch.explain(error, action)
                if watch.has_started or not isinstance(error, Refused):
                    raise
                if not isinstance(error, Pending):
                    return _refusal(request, error)
                # `interrupt` returns once for each earlier resume, whose value counts for nothing.
                interrupt(self._guard.describe(action, call, error.decision))
            else:
                reply: Reply = unpack(request, stored) if watch.reply is None else watch.hand_on()
                return reply


class _Watch(BaseCallbackHandler):
    """Records what the tool raises, before the framework turns it into a message."""

    raise_error = run_inline = True

    def __init__(self, request: ToolCallRequest, tool: BaseTool) -> None:
        self.has_started = False
        self.reply: Any = None
        self._error: BaseException | None = None
        callbacks = tool.callbacks or []
        if isinstance(callbacks, BaseCallbackManager):
            callbacks = callbacks.handlers
        watched = tool.model_copy(update={"callbacks": [*callbacks, self]})
        self.request = request.override(tool=watched)

    def on_tool_start(self, *args: Any, **kwargs: Any) -> None:
        if self.has_started:
            raise RightOfWayError(
                "Another middleware tried to run a guarded tool twice. "
                "List RightOfWayMiddleware last."
            )
        self.has_started = True

    def on_tool_error(self, error: BaseException, **kwargs: Any) -> None:
        if not isinstance(error, ParentCommand):
            self._error = self._error or error

    def keep(self, reply: Any) -> Any:
        """The reply as JSON for the store. An error message is raised as the error behind it."""
        self.reply = reply
        if is_error(self.request, reply):
            raise self._error or ToolException()
        if isinstance(reply, ToolMessage) and _NOT_RUN.match(str(reply.content)):
            raise TypeError("A guarded tool must finish its work before it returns. Use `await`.")
        return pack(self.request, reply)

    def explain(self, error: Exception, action: Action) -> Reply:
        if isinstance(error, action.fails_on):
            return self.hand_on()
        return reply_to(self.request, unknown_text(f"raised {type(error).__name__}"), "error")

    def hand_on(self) -> Reply:
        if isinstance(self.reply, ParentCommand):
            raise self.reply
        reply: Reply = self.reply
        return reply


def _call(request: ToolCallRequest, tool: BaseTool) -> ToolCall:
    sent, info = request.tool_call, request.runtime.execution_info
    call = read_call(request, tool, sent)._replace(former=former_arguments(tool, sent["args"]))
    if info is None:
        return call._replace(scope=uuid.uuid4().hex)
    said = [each for each in transcript_of(request) if isinstance(each, AIMessage)]
    while said and all(each["id"] != call.id for each in said[-1].tool_calls):
        said.pop()
    message = said.pop() if said else AIMessage("")
    earlier = []
    for each in (each for before in said for each in before.tool_calls):
        if each["name"] == call.name:
            with suppress(Refused):
                earlier.append(read_call(request, tool, each))
    return call._replace(
        # The thread and the model's message outlast a fork, which the graph's task does not.
        scope=f"{info.thread_id}\n{message.id}" if info.thread_id and message.id else info.task_id,
        conversation=str(info.thread_id or info.checkpoint_id),
        place=_place(request, message, info.task_id),
        earlier=earlier,
    )


def _refusal(request: ToolCallRequest, refused: Refused) -> ToolMessage:
    return reply_to(request, refusal_text(refused.decision), "error")


def _place(request: ToolCallRequest, message: AIMessage, task_id: str) -> str | None:
    """A call's place in its message. Equal calls are told apart by task or by identity."""
    sent = request.tool_call
    sharing = [each for each in message.tool_calls if each["id"] == sent["id"]]
    if len(sharing) < 2:
        return None
    equal = [each for each in sharing if each["args"] == sent["args"]]
    if len(equal) < 2:
        return ""
    return f"{task_id}\n{next((n for n, each in enumerate(equal) if each is sent), 0)}"
