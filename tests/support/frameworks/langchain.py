import asyncio
import sqlite3
from contextlib import closing

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from rightofway.integrations.langchain import RightOfWayMiddleware
from support.frameworks import Turn


class Model(BaseChatModel):
    """Makes the calls that the user's message carries, then repeats what it is told."""

    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *more, **options):
        last = messages[-1]
        if isinstance(last, ToolMessage):
            reply = AIMessage(last.content)
        else:
            reply = AIMessage("", tool_calls=last.additional_kwargs["calls"])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def asking(*arguments, name="refund"):
    calls = [{"name": name, "args": each, "id": f"call_{n}"} for n, each in enumerate(arguments)]
    return {"messages": [HumanMessage("Please.", additional_kwargs={"calls": calls})]}


class Sync:
    def __init__(self, agent, tool, action, folder):
        self.tool, self.path = tool, str(folder / "checkpoints.db")
        self.middleware = RightOfWayMiddleware(agent, {"refund": action})

    def start(self, arguments, conversation="a"):
        return self._turn(asking(arguments), conversation)

    def resume(self, conversation="a"):
        return self._turn(None, conversation)

    def insist(self, conversation="a"):
        """Resumes with the framework's own yes."""
        return self._turn(Command(resume=True), conversation)

    def _turn(self, input, conversation):
        state = self._invoke(input, {"configurable": {"thread_id": conversation}})
        pauses = [each.value for each in state.get("__interrupt__", [])]
        return Turn(pauses, None if pauses else state["messages"][-1].content)

    def _graph(self, saver):
        return create_agent(Model(), [self.tool], middleware=[self.middleware], checkpointer=saver)

    def _invoke(self, input, config):
        with closing(sqlite3.connect(self.path, check_same_thread=False)) as connection:
            return self._graph(SqliteSaver(connection)).invoke(input, config)


class Async(Sync):
    def _invoke(self, input, config):
        async def invoke():
            async with AsyncSqliteSaver.from_conn_string(self.path) as saver:
                return await self._graph(saver).ainvoke(input, config)

        return asyncio.run(invoke())
