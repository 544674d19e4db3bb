"""A LangChain tool's arguments, as the tool's own schema and validators read them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, get_origin

from langchain.agents.middleware import ToolCallRequest
from langchain_core.tools import BaseTool, InjectedToolCallId
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from pydantic import BaseModel, ValidationError, create_model
from pydantic.fields import FieldInfo

from rightofway.integrations.actions import Arguments, ToolCall
from rightofway.integrations.validation import validated, with_defaults


def read_call(request: ToolCallRequest, tool: BaseTool, sent: Mapping[str, Any]) -> ToolCall:
    """One of the tool's calls, without what the framework injects. Raises `InvalidRequest`."""
    name, arguments = sent["name"], sent["args"]
    whole: Any = tool.args_schema
    shown: Any = tool.tool_call_schema
    if isinstance(whole, dict):
        return ToolCall(name, with_defaults(whole, arguments), sent["id"], schema=whole)
    schema = shown.model_json_schema() if _is_model(shown) else shown.schema()
    if not _is_model(whole):
        return ToolCall(name, arguments, sent["id"], schema=schema)
    fields = _injected_fields(tool)
    injected = {each: _injected(request, sent, each, field) for each, field in fields.items()}
    model = _taking_any(whole, *injected) if injected else whole

    def validate(given: dict[str, Any]) -> BaseModel:
        valid: BaseModel = model.model_validate(given | injected)
        for each in injected:
            del vars(valid)[each]
        return valid

    return validated(name, validate, arguments, schema)._replace(id=sent["id"])


def former_arguments(tool: BaseTool, sent: Arguments) -> Arguments | None:
    """Release 0.1 added no JSON Schema's defaults, and ran no validators beside an injection."""
    if not _is_model(tool.args_schema):
        return sent
    shown: Any = tool.tool_call_schema
    with suppress(ValidationError):
        return dict(shown.model_validate(sent)) if _injected_fields(tool) else None
    return None


def _is_model(schema: object) -> bool:
    return isinstance(schema, type) and issubclass(schema, BaseModel)


def _injected_fields(tool: Any) -> dict[str, FieldInfo]:
    shown = tool.tool_call_schema.model_fields
    return {name: each for name, each in tool.args_schema.model_fields.items() if name not in shown}


@lru_cache(maxsize=512)
def _taking_any(schema: type[BaseModel], *injected: str) -> type[BaseModel]:
    """The schema with its validators, less the cost of checking the graph's state again."""
    fields: dict[str, Any] = dict.fromkeys(injected, (Any, None))
    return create_model(schema.__name__, __base__=schema, **fields)


def _injected(
    request: ToolCallRequest, sent: Mapping[str, Any], name: str, field: FieldInfo
) -> Any:
    """What the tool will be given for this field, since a validator may read it."""
    runtime = request.runtime
    for mark in field.metadata:
        kind = mark if isinstance(mark, type) else type(mark)
        if issubclass(kind, InjectedToolCallId):
            return sent["id"]
        if issubclass(kind, InjectedStore):
            return runtime.store
        if issubclass(kind, InjectedState):
            state: Any = runtime.state
            state = {"messages": state} if isinstance(state, list) else state
            if not (part := getattr(mark, "field", None)):
                return state
            return state.get(part) if isinstance(state, Mapping) else getattr(state, part, None)
    if name == "runtime" or ToolRuntime in (field.annotation, get_origin(field.annotation)):
        return runtime
    if name in sent["args"] or field.is_required():
        return sent["args"].get(name)
    return field.get_default(call_default_factory=True, validated_data=sent["args"])
