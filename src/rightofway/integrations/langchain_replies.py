"""A LangChain tool's reply as JSON for the store, and back again for a repeat of its call."""

from __future__ import annotations

import base64
import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import ParentCommand
from langgraph.types import Command, Overwrite, Send

from rightofway.values.json_values import to_json

_PACKED = "langgraph_msgpack"
_HANDOFF = "langgraph_handoff"
# Stands for a slice of the transcript, counted from its end unless it begins at the start.
_SLICE = "rightofway_transcript"
# Stands for another message that makes this call.
_OWN_CALL = "rightofway_call"
# The serializer rebuilds only LangGraph's types, so a stored result cannot import a class.
_serializer = JsonPlusSerializer(allowed_msgpack_modules=None)


def transcript_of(request: ToolCallRequest) -> list[Any]:
    state = request.state
    messages = state.get("messages") if isinstance(state, Mapping) else state
    messages = getattr(messages, "messages", messages)
    return messages if isinstance(messages, list) else []


def reply_to(request: ToolCallRequest, content: Any, status: str = "success") -> ToolMessage:
    call = request.tool_call
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"], status=status)


def is_error(request: ToolCallRequest, reply: Any) -> bool:
    """Whether the tool's message is an error, be it alone or within a command."""
    if isinstance(reply, ToolMessage):
        return reply.status == "error"
    # Ids may be reused, so an earlier message with this call's id says nothing.
    earlier = [each for each in transcript_of(request) if isinstance(each, ToolMessage)]
    call_id, statuses = request.tool_call["id"], []

    def look(value: Any) -> Any:
        fields = vars(value) if isinstance(value, ToolMessage) else value
        if isinstance(fields, dict) and "content" in fields and "tool_call_id" in fields:
            message_id = fields.get("id")
            is_earlier = message_id and any(each.id == message_id for each in earlier)
            if fields["tool_call_id"] == call_id and not is_earlier:
                statuses.append(fields.get("status"))
        return _map_parts(value, look)

    look(reply.args[0] if isinstance(reply, ParentCommand) else reply)
    return statuses[-1:] == ["error"]


def pack(request: ToolCallRequest, reply: Any) -> Any:
    if isinstance(reply, ParentCommand):
        return {_HANDOFF: pack(request, reply.args[0])}
    if isinstance(reply, ToolMessage) and reply.artifact is None:
        return reply.content
    try:
        _, packed = _serializer.dumps_typed(_without_transcript(request, reply))
    except TypeError:
        # The effect has happened all the same.
        return reply.content if isinstance(reply, ToolMessage) else None
    return {_PACKED: base64.b64encode(packed).decode()}


def unpack(request: ToolCallRequest, stored: Any) -> Any:
    """Rebuilds a stored result. `reconcile`, an admin or the writer may have reported it."""
    if isinstance(stored, dict) and stored.get(_HANDOFF):
        raise ParentCommand(unpack(request, stored[_HANDOFF]))
    if isinstance(stored, dict) and _PACKED in stored:
        reply = _serializer.loads_typed(("msgpack", base64.b64decode(stored[_PACKED])))
        return _with_transcript(request, _readdress(reply, request.tool_call["id"]))
    is_content = isinstance(stored, str) or (
        isinstance(stored, list) and all(isinstance(b, dict) and "type" in b for b in stored)
    )
    return reply_to(request, stored if is_content else to_json(stored))


def _without_transcript(request: ToolCallRequest, reply: Any) -> Any:
    """The transcript holds the calls' secrets, and a repeat has a transcript of its own."""
    transcript, call = transcript_of(request), request.tool_call
    places = {getattr(each, "id", None): place for place, each in enumerate(transcript)}

    def place_of(value: Any) -> int | None:
        if not isinstance(value, BaseMessage):
            return None
        if value.id is None:
            return transcript.index(value) if value in transcript else None
        place = places.get(value.id)
        # An edit or a removal is the tool's own work, but an edited call still has its secrets.
        is_handed_on = place is None or isinstance(value, AIMessage) or value == transcript[place]
        return place if is_handed_on else None

    def cut(value: Any) -> Any:
        if isinstance(value, AIMessage) and any(
            (each["id"], each["name"]) == (call["id"], call["name"]) for each in value.tool_calls
        ):
            return {_OWN_CALL: value.text}
        if type(value) not in (list, tuple):
            return _map_parts(value, cut)
        kept: list[Any] = []
        last = None
        for each in value:
            if (place := place_of(each)) is None:
                kept.append(cut(each))
            else:
                start = place and place - len(transcript)
                if last == place - 1:
                    start = kept.pop()[_SLICE][0]
                kept.append({_SLICE: [start, place + 1 - len(transcript) or None]})
            last = place
        return type(value)(kept)

    return cut(reply)


def _with_transcript(request: ToolCallRequest, value: Any) -> Any:
    if type(value) is dict and _OWN_CALL in value:
        return AIMessage(value[_OWN_CALL], tool_calls=[request.tool_call])
    if type(value) is not list:
        return _map_parts(value, lambda part: _with_transcript(request, part))
    restored = []
    for each in value:
        if type(each) is dict and _SLICE in each:
            restored += transcript_of(request)[slice(*each[_SLICE])]
        else:
            restored.append(_with_transcript(request, each))
    return restored


def _map_parts(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of anything that can carry messages, with each of its parts changed."""
    if type(value) in (list, tuple):
        return type(value)(map(change, value))
    if isinstance(value, dict):
        return {name: change(part) for name, part in value.items()}
    if isinstance(value, Command):
        return dataclasses.replace(value, update=change(value.update), goto=change(value.goto))
    if isinstance(value, Overwrite):
        return Overwrite(change(value.value))
    if isinstance(value, Send):
        value = copy.copy(value)
        value.arg = change(value.arg)
    elif "messages" in getattr(value, "__dict__", ()):
        # A state of the application's own class, which the serializer would not rebuild anyway.
        return change(vars(value))
    return value


def _readdress(reply: Any, call_id: str | None) -> Any:
    """Addresses a stored reply to this call. Under a custom key it may have answered another."""
    if isinstance(reply, list):
        # A command may hold other calls' replies, before this tool's own.
        others = [each for each in reply if isinstance(each, ToolMessage)][:-1]
        kept = set(map(id, others))
        return [each if id(each) in kept else _readdress(each, call_id) for each in reply]
    if isinstance(reply, ToolMessage) and reply.tool_call_id != call_id:
        return reply.model_copy(update={"tool_call_id": call_id, "id": None})
    return _map_parts(reply, lambda part: _readdress(part, call_id))
