import base64
from concurrent.futures import Future
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, StructuredTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, field_validator, model_validator

from rightofway.integrations.langchain import RightOfWayMiddleware, approve
from rightofway.values.json_values import digest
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


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("slip", ["coroutine", "generator", "future"])
def test_a_tool_that_has_not_done_its_work_is_not_booked(row, slip):
    async def send():
        pass

    @tool
    def refund(order: int, amount: str):
        """Refunds an order."""
        return send() if slip == "coroutine" else Future() if slip == "future" else (n for n in "a")

    graph_of(row, refund).invoke(asking(SMALL), THREAD)
    assert balance(row) == ("20.00", "0.00")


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


@pytest.fixture
def normalising(sent):
    class Refund(BaseModel):
        order: str
        amount: str
        call_id: Annotated[str, InjectedToolCallId]
        messages: Annotated[list, InjectedState("messages")]

        @field_validator("order")
        @classmethod
        def bare(cls, order):
            return order.removeprefix("ORD-")

        @model_validator(mode="after")
        def reads_what_is_injected(self):
            assert self.call_id and self.messages
            return self

    @tool(args_schema=Refund)
    def refund(order, amount, call_id, messages):
        """Refunds an order."""
        sent.append(order)
        return "sent"

    return refund


def test_validators_run_beside_injected_arguments(row, normalising, sent):
    graph = graph_of(row, normalising)
    for order in ("42", "ORD-42"):
        state = graph.invoke(asking({**SMALL, "order": order}), THREAD)
        assert state["messages"][-1].content == "sent"
    assert sent == ["42"]


@pytest.mark.parametrize("thread", ["a", "b"])
def test_what_release_0_1_paid_without_validators_stays_paid(row, normalising, sent, thread):
    agent, call = row.agent("support"), {**SMALL, "order": "ORD-42"}
    key = "call_0." + digest(["a\nsaid", "refund", "call_0"])[:24]
    agent.act("refund", "order:ORD-42", key=key, account="shop", amount=20, params=call, begin=True)
    agent.finish(key, outcome="done", result="then")
    graph, config = graph_of(row, normalising), {"configurable": {"thread_id": thread}}
    said = AIMessage("", id="said", tool_calls=[{"name": "refund", "args": call, "id": "call_0"}])
    graph.update_state(config, {"messages": [said]}, as_node="model")
    told = graph.invoke(None, config)["messages"][-1].content
    assert ("then" if thread == "a" else "already_done") in told and sent == []


@pytest.mark.parametrize("form", ["command", "mapping", "list", "handoff"])
@pytest.mark.parametrize(("fails_on", "held"), [((), "20.00"), (ToolException, "0.00")])
def test_an_error_within_a_command_is_no_success(row, form, fails_on, held):
    @tool
    def refund(order: int, amount: str, call_id: Annotated[str, InjectedToolCallId]):
        """Refunds an order."""
        error = {"content": "Declined.", "status": "error", "tool_call_id": call_id}
        message = {"role": "tool", **error} if form == "mapping" else ToolMessage(**error)
        command = Command(update={"messages": [message]})
        if form == "handoff":
            raise ParentCommand(command)
        return [command] if form == "list" else command

    graph = graph_of(row, refund, refunding(fails_on=fails_on))
    if form == "handoff" and fails_on:
        with pytest.raises(ParentCommand):
            graph.invoke(asking(SMALL), THREAD)
    else:
        told = graph.invoke(asking(SMALL), THREAD)["messages"][-1].content
        assert ("Declined." if fails_on else "may have taken effect") in told
    assert balance(row) == (held, "0.00")


def test_an_earlier_error_with_the_same_id_does_not_fail_a_handoff(row):
    @tool
    def refund(order: int, amount: str, runtime: ToolRuntime):
        """Refunds an order."""
        raise ParentCommand(Command(update={"messages": runtime.state["messages"]}))

    graph = graph_of(row, refund)
    graph.invoke(asking({**SMALL, "order": 13}), THREAD)
    with pytest.raises(ParentCommand):
        graph.invoke(asking(SMALL), THREAD)
    assert balance(row) == ("0.00", "20.00")


@pytest.mark.parametrize("form", ["whole", "last", "rewritten", "sent on"])
def test_a_transcript_that_is_handed_on_is_not_stored(row, sent, form):
    @tool
    def refund(order: int, amount: str, pin: str, runtime: ToolRuntime):
        """Refunds an order."""
        sent.append(order)
        said = runtime.state["messages"]
        before = {"last": said[-1:], "rewritten": [AIMessage("", tool_calls=said[-1].tool_calls)]}
        own = ToolMessage("sent", tool_call_id=runtime.tool_call_id)
        state = {"messages": [*before.get(form, said), own]}
        is_sent_on = form == "sent on"
        raise ParentCommand(
            Command(goto=[Send("a", state)]) if is_sent_on else Command(update=state)
        )

    def hand_off(thread, *opening):
        messages = [*opening, *asking({**SMALL, "pin": "7654321"})["messages"]]
        with pytest.raises(ParentCommand) as handoff:
            graph.invoke({"messages": messages}, {"configurable": {"thread_id": thread}})
        command = handoff.value.args[0]
        return (command.update or command.goto[0].arg)["messages"]

    graph = graph_of(row, refund, refunding(key="{order}"))
    first, again = hand_off("a", "Monday"), hand_off("b", "Tuesday", "Well?")
    stored = row.agent("support").status("1").result["langgraph_handoff"]["langgraph_msgpack"]
    assert b"7654321" not in base64.b64decode(stored) and sent == [1]
    opening = ["Tuesday", "Well?", "Please."] if len(first) > 2 else []
    assert [each.content for each in again] == [*opening, "", "sent"]
    assert again[-2].tool_calls == first[-2].tool_calls


def test_a_replayed_command_still_removes_a_message(row):
    @tool
    def refund(order: int, amount: str, runtime: ToolRuntime):
        """Refunds an order."""
        removal = RemoveMessage(id=runtime.state["messages"][0].id)
        own = ToolMessage("sent", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [removal, own]})

    graph = graph_of(row, refund)
    graph.invoke(asking(SMALL), THREAD)
    before_tools = next(each for each in graph.get_state_history(THREAD) if each.next == ("tools",))
    replayed = graph.invoke(None, before_tools.config)["messages"]
    assert [each.type for each in replayed] == ["ai", "tool"]


def test_a_password_in_a_json_schema_is_hidden(row):
    schema = {"type": "object", "properties": {"iban": {"type": "string", "format": "password"}}}
    refund = StructuredTool(name="refund", args_schema=schema, func=lambda **given: "sent")
    [pause] = graph_of(row, refund).invoke(asking({**LARGE, "iban": "DE89"}), THREAD)[
        "__interrupt__"
    ]
    assert pause.value["params"]["iban"] == "(hidden)"
