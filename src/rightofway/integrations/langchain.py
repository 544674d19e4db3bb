"""Tool middleware for LangChain's `create_agent` and LangGraph's `ToolNode`."""

from __future__ import annotations

import base64
import dataclasses
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from rightofway.api.handles import Agent
from rightofway.api.plans import Plan, RunFunction, run, run_async
from rightofway.api.refusals import InvalidRequest, Pending, Refused
from rightofway.integrations.actions import Action, Arguments, ToolCall
from rightofway.integrations.wording import refusal_text, unknown_text
from rightofway.protocol.decisions import invalid
from rightofway.values.errors import RightOfWayError, needing
from rightofway.values.json_values import to_json
from rightofway.values.text import quote

with needing("langgraph", __name__, ImportError):
    from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
    from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
    from langgraph.errors import GraphInterrupt, ParentCommand
    from langgraph.types import Command, interrupt
    from pydantic import BaseModel

    from rightofway.integrations.pauses import Pause, PausingGuard, approve, reject
    from rightofway.integrations.validation import validated, with_defaults

__all__ = ["Action", "Pause", "RightOfWayMiddleware", "approve", "reject"]

Reply = ToolMessage | Command[Any]

_PACKED = "langgraph_msgpack"
_HANDOFF = "langgraph_handoff"
# The serializer rebuilds only LangGraph's types, so a stored result cannot import a class.
_serializer = JsonPlusSerializer(allowed_msgpack_modules=None)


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
            action = self._guard.action_for(name)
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
                if isinstance(watch.reply, ParentCommand):
                    raise watch.reply
                reply: Reply = _unpack(request, stored) if watch.reply is None else watch.reply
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
        self._error = self._error or error

    def keep(self, reply: Any) -> Any:
        """The reply as JSON for the store. An error message is raised as the error behind it."""
        self.reply = reply
        if isinstance(reply, ParentCommand):
            return {_HANDOFF: _pack(reply.args[0])}
        if not isinstance(reply, ToolMessage):
            return _pack(reply)
        if reply.status == "error":
            raise self._error or ToolException()
        return reply.content if reply.artifact is None else _pack(reply)

    def explain(self, error: Exception, action: Action) -> Reply:
        reply: Reply = self.reply
        if isinstance(error, action.fails_on):
            return reply
        return _message(self.request, unknown_text(f"raised {type(error).__name__}"), "error")


def _arguments(tool: BaseTool, sent: Arguments) -> Arguments:
    whole, shown = tool.args_schema, tool.tool_call_schema
    if not (isinstance(whole, type) and issubclass(whole, BaseModel)):
        filled: Arguments = with_defaults(whole, sent)
        return filled
    assert isinstance(shown, type) and issubclass(shown, BaseModel)
    # The whole one has the tool's validators, but also any argument that is yet to be injected.
    schema = whole if whole.model_fields.keys() == shown.model_fields.keys() else shown
    return validated(schema.model_validate, sent)


def _call(request: ToolCallRequest, tool: BaseTool) -> ToolCall:
    sent, info = request.tool_call, request.runtime.execution_info
    call = ToolCall(sent["name"], _arguments(tool, sent["args"]), sent["id"])
    if isinstance(tool.args_schema, dict):
        call = call._replace(as_sent=sent["args"])
    if info is None:
        return call._replace(scope=uuid.uuid4().hex)
    said = _model_messages(request.state)
    while said and all(each["id"] != call.id for each in said[-1].tool_calls):
        said.pop()
    message = said.pop() if said else AIMessage("")
    earlier = []
    for each in (each for before in said for each in before.tool_calls):
        if each["name"] == call.name:
            with suppress(Refused):
                earlier.append(ToolCall(call.name, _arguments(tool, each["args"]), each["id"]))
    return call._replace(
        # The thread and the model's message outlast a fork, which the graph's task does not.
        scope=f"{info.thread_id}\n{message.id}" if info.thread_id and message.id else info.task_id,
        conversation=str(info.thread_id or info.checkpoint_id),
        place=_place(request, message, info.task_id),
        earlier=earlier,
    )


def _model_messages(state: Any) -> list[AIMessage]:
    messages = state.get("messages") if isinstance(state, Mapping) else state
    messages = getattr(messages, "messages", messages)
    listed = messages if isinstance(messages, list) else []
    return [each for each in listed if isinstance(each, AIMessage)]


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


def _message(request: ToolCallRequest, content: Any, status: str = "success") -> ToolMessage:
    call = request.tool_call
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"], status=status)


def _refusal(request: ToolCallRequest, refused: Refused) -> ToolMessage:
    return _message(request, refusal_text(refused.decision), "error")


def _pack(reply: Any) -> Any:
    try:
        return {_PACKED: base64.b64encode(_serializer.dumps_typed(reply)[1]).decode()}
    except TypeError:
        # The effect has happened all the same.
        return reply.content if isinstance(reply, ToolMessage) else None


def _unpack(request: ToolCallRequest, stored: Any) -> Any:
    """Rebuilds a stored result. `reconcile`, an admin or the writer may have reported it."""
    if isinstance(stored, dict) and stored.get(_HANDOFF):
        raise ParentCommand(_unpack(request, stored[_HANDOFF]))
    if isinstance(stored, dict) and _PACKED in stored:
        reply = _serializer.loads_typed(("msgpack", base64.b64decode(stored[_PACKED])))
        return _readdress(reply, request.tool_call["id"])
    is_content = isinstance(stored, str) or (
        isinstance(stored, list) and all(isinstance(b, dict) and "type" in b for b in stored)
    )
    return _message(request, stored if is_content else to_json(stored))


def _readdress(reply: Any, call_id: str | None) -> Any:
    """Addresses a stored reply to this call. Under a custom key it may have answered another."""
    if isinstance(reply, list):
        # A command may hand on the whole transcript, in which only the last reply is this tool's.
        others = [each for each in reply if isinstance(each, ToolMessage)][:-1]
        kept = set(map(id, others))
        return [each if id(each) in kept else _readdress(each, call_id) for each in reply]
    if isinstance(reply, ToolMessage) and reply.tool_call_id != call_id:
        return reply.model_copy(update={"tool_call_id": call_id, "id": None})
    if isinstance(reply, Command) and isinstance(reply.update, dict):
        update = {name: _readdress(value, call_id) for name, value in reply.update.items()}
        return dataclasses.replace(reply, update=update)
    return reply
