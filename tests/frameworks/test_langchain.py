from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, StructuredTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from rightofway.integrations.langchain import RightOfWayMiddleware, approve
from support.frameworks import LARGE, SMALL, DeclinedError, refunding
from support.frameworks.langchain import Model, asking

THREAD = {"configurable": {"thread_id": "a"}}


@pytest.fixture
def sent():
    return []


@pytest.fixture
def refund(sent):
    @tool(response_format="content_and_artifact")
    def refund(order: int, amount: str):
        """Refunds an order."""
        sent.append(amount)
        return f"sent {amount}", {"receipt": len(sent)}

    return refund


def graph_of(row, tool, action=None, **options):
    guard = RightOfWayMiddleware(row.agent("support"), {"refund": action or refunding()})
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [Model().invoke(state["messages"])]})
    builder.add_node("tools", ToolNode([tool], wrap_tool_call=guard.wrap_tool_call, **options))
    builder.add_edge(START, "model").add_edge("model", "tools")
    return builder.compile(InMemorySaver())


def balance(row):
    found = row.agent("support").balance("shop")
    return found.held, found.spent


def test_a_node_that_is_run_again_repeats_no_effect(row, refund, sent):
    graph = graph_of(row, refund)
    [pause] = graph.invoke(asking(SMALL, {**LARGE, "order": 2}), THREAD)["__interrupt__"]
    before_tools = graph.get_state(THREAD).config
    approve(row.person("dana"), pause.value)
    for config in (THREAD, before_tools):
        replies = graph.invoke(None, config)["messages"][-2:]
        assert [(each.tool_call_id, each.artifact["receipt"]) for each in replies] == [
            ("call_0", 1),
            ("call_1", 2),
        ]
    assert sent == ["20.00", "400.00"]


def test_an_id_that_an_earlier_turn_used_is_a_new_call(row, refund, sent):
    graph = graph_of(row, refund)
    for order in (1, 2):
        graph.invoke(asking({**SMALL, "order": order}), THREAD)
    assert len(sent) == 2


def test_edited_arguments_need_their_own_approval(row, refund, sent):
    graph = graph_of(row, refund)
    state = graph.invoke(asking(LARGE), THREAD)
    approve(row.person("dana"), state["__interrupt__"][0].value)
    edited = state["messages"][-1]
    edited.tool_calls[0]["args"]["amount"] = "900.00"
    graph.update_state(THREAD, {"messages": [edited]})
    [pause] = graph.invoke(None, THREAD)["__interrupt__"]
    assert (pause.value["amount"], sent, balance(row)) == ("900.00", [], ("900.00", "0.00"))


@pytest.mark.parametrize(
    ("error", "held", "told"),
    [
        (DeclinedError("card"), "0.00", "DeclinedError('card')"),
        (TimeoutError(), "20.00", "may have taken effect"),
        (ToolException("busy"), "20.00", "may have taken effect"),
    ],
)
def test_an_error_that_the_framework_handles_is_no_success(row, error, held, told):
    def refund(order: int, amount: str):
        """Refunds an order."""
        raise error

    handling = tool(refund).model_copy(update={"handle_tool_error": True})
    state = graph_of(row, handling, handle_tool_errors=True).invoke(asking(SMALL), THREAD)
    assert told in state["messages"][-1].content
    assert balance(row) == (held, "0.00")


def test_a_tools_own_interrupt_is_not_an_unknown_outcome(row):
    @tool
    def refund(order: int, amount: str):
        """Refunds an order."""
        return f"sent to {interrupt('Which card?')}"

    graph = graph_of(row, refund)
    graph.invoke(asking(SMALL), THREAD)
    assert balance(row) == ("0.00", "0.00")
    assert graph.invoke(Command(resume="visa"), THREAD)["messages"][-1].content == "sent to visa"


def test_a_handoff_is_a_success(row):
    @tool
    def refund(order: int, amount: str):
        """Refunds an order."""
        raise ParentCommand(Command(graph=Command.PARENT, goto="billing"))

    graph = graph_of(row, refund)
    for _ in range(2):
        with pytest.raises(ParentCommand) as handoff:
            graph.invoke(asking(SMALL), THREAD)
        assert handoff.value.args[0].goto == "billing"
    assert balance(row) == ("0.00", "20.00")


def test_a_stored_command_answers_the_call_that_replays_it(row, sent):
    @tool
    def refund(order: int, amount: str, call_id: Annotated[str, InjectedToolCallId]):
        """Refunds an order."""
        sent.append(amount)
        return Command(update={"messages": [ToolMessage("sent", tool_call_id=call_id)]})

    graph = graph_of(row, refund, refunding(key="{order}", wait="30s"))
    replies = graph.invoke(asking(SMALL, SMALL), THREAD)["messages"][2:]
    assert [(each.tool_call_id, each.content) for each in replies] == [
        ("call_0", "sent"),
        ("call_1", "sent"),
    ]
    assert len(sent) == 1


@pytest.mark.parametrize("step", [1, -1])
def test_a_retrying_middleware_repeats_no_effect(row, sent, step):
    def refund(order: int, amount: str):
        """Refunds an order."""
        sent.append(amount)
        raise TimeoutError

    guard = RightOfWayMiddleware(row.agent("support"), {"refund": refunding()})
    middleware = [ToolRetryMiddleware(initial_delay=0), guard][::step]
    state = create_agent(Model(), [refund], middleware=middleware).invoke(asking(SMALL))
    assert "may have taken effect" in state["messages"][-1].content
    assert len(sent) == 1


@pytest.mark.parametrize(("tools", "told"), [({}, "out_of_scope"), ({"*": None}, "sent 20.00")])
def test_an_unguarded_tool_must_be_listed(row, refund, tools, told):
    middleware = [RightOfWayMiddleware(row.agent("support"), tools)]
    state = create_agent(Model(), [refund], middleware=middleware).invoke(asking(SMALL))
    assert told in state["messages"][-1].content


def test_a_replayed_command_leaves_the_transcripts_other_replies_alone(row):
    @tool
    def refund(order: int, amount: str, call_id: Annotated[str, InjectedToolCallId]):
        """Refunds an order."""
        before = ToolMessage("looked up", tool_call_id="other", id="kept")
        return Command(update={"messages": [before, ToolMessage("sent", tool_call_id=call_id)]})

    messages = graph_of(row, refund).invoke(asking(SMALL, SMALL), THREAD)["messages"][2:]
    assert [each.tool_call_id for each in messages] == ["other", "call_0", "call_1"]


def test_a_default_in_a_json_schema_is_the_same_spelt_out(row, sent):
    schema = {"type": "object", "properties": {"urgent": {"type": "boolean", "default": False}}}
    refund = StructuredTool(
        name="refund", args_schema=schema, func=lambda **given: sent.append(given) or "sent"
    )
    state = graph_of(row, refund).invoke(asking(SMALL, {**SMALL, "urgent": False}), THREAD)
    assert [each.content for each in state["messages"][2:]] == ["sent"] * 2 and len(sent) == 1
