"""A conversation of several runs in each framework, with a model that says what it is given.

`say` is one run. Each of its arguments is one message: a call's arguments, or a list of calls.
It returns what the model was told, or the pauses at which the run stopped.
"""

import asyncio
import itertools
import uuid

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from rightofway.integrations.langchain import RightOfWayMiddleware
from rightofway.integrations.openai_agents import GuardedTools
from rightofway.integrations.pydantic_ai import RightOfWayCapability
from support.frameworks.openai_agents import CONFIG


class Talk:
    def __init__(self, agent, tool, action, is_async=False):
        self.agent, self.tool, self.action, self.is_async = agent, tool, action, is_async
        self.name, self.history = tool.__name__, []
        self.listed = {self.name: action}
        self.ids = (f"call_{n}" for n in itertools.count())
        self.saver, self.thread = InMemorySaver(), uuid.uuid4().hex

    def say(self, *messages):
        listed = [each if isinstance(each, list) else [each] for each in messages]
        return self.run([[(next(self.ids), call) for call in each] for each in listed])


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


class LangChain(Talk):
    def run(self, messages):
        said = [
            AIMessage("", tool_calls=[{"name": self.name, "id": i, "args": a} for i, a in calls])
            for calls in messages
        ]
        graph = create_agent(
            Scripted(messages=iter([*said, "Done."])),
            [self.tool],
            middleware=[RightOfWayMiddleware(self.agent, self.listed)],
            checkpointer=self.saver,
        )
        given = {"messages": [*self.history, "Go."]}, {"configurable": {"thread_id": self.thread}}
        state = asyncio.run(graph.ainvoke(*given)) if self.is_async else graph.invoke(*given)
        seen, self.history = len(self.history), state["messages"]
        told = [each.content for each in self.history[seen:] if isinstance(each, ToolMessage)]
        return [each.value for each in state.get("__interrupt__", [])] or told


class LangChainWithNoThread(LangChain):
    def run(self, messages):
        self.saver = self.thread = None
        return super().run(messages)


class OpenAI(Talk):
    def run(self, messages):
        said = [[function_call(self.name, a, call_id=i) for i, a in calls] for calls in messages]
        guard = GuardedTools(self.agent, run_id=lambda context: context["run"])
        agent = agents.Agent(
            name="Support",
            model=ScriptedModel([*said, [assistant_message("Done.")]]),
            tools=[guard.wrap(agents.function_tool(self.tool), self.action)],
        )
        given = agent, [*self.history, {"role": "user", "content": "Go."}]
        options = {"run_config": CONFIG, "context": {"run": uuid.uuid4().hex}}
        result = asyncio.run(agents.Runner.run(*given, **options))
        if result.interruptions:
            return asyncio.run(guard.pauses(result.to_state()))
        seen, self.history = len(self.history), result.to_input_list()
        return [each["output"] for each in self.history[seen:] if "output" in each]


class PydanticAI(Talk):
    def run(self, messages):
        said = iter([[ToolCallPart(self.name, a, i) for i, a in calls] for calls in messages])
        agent = pydantic_ai.Agent(
            FunctionModel(lambda history, info: ModelResponse(next(said, [TextPart("Done.")]))),
            tools=[self.tool],
            output_type=[str, pydantic_ai.DeferredToolRequests],
            capabilities=[RightOfWayCapability(self.agent, self.listed)],
        )
        result = asyncio.run(agent.run("Go.", message_history=self.history))
        if not isinstance(result.output, str):
            return list(result.output.metadata.values())
        self.history = result.all_messages()
        parts = [part for message in result.new_messages() for part in message.parts]
        return [part.content for part in parts if part.part_kind == "tool-return"]


TALKS = {
    "langchain": LangChain,
    "langchain-async": lambda *given: LangChain(*given, is_async=True),
    "openai-agents": OpenAI,
    "pydantic-ai": PydanticAI,
}
