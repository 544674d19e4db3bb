"""A LangChain agent's refund waits for a person, and a second conversation cannot repeat it."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

import rightofway
from rightofway.integrations.langchain import Action, RightOfWayMiddleware, approve

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    shop: {currency: USD, writer: support, opening_balance: 1000, approval_above: 100}
"""


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def refund(order: int, amount: str) -> str:
    """Refunds an order."""
    print(f"  the bank sends {amount}")
    return f"Refunded {amount}."


def main(folder: Path) -> None:
    (folder / "rightofway.yaml").write_text(POLICY)
    call = {"name": "refund", "args": {"order": 42, "amount": "400.00"}, "id": "call_0"}
    script = [reply for _ in range(2) for reply in (AIMessage("", tool_calls=[call]), "Done.")]
    with rightofway.open(folder, create=True) as row:
        action = Action(resource="order:{order}", account="shop", amount="{amount}")
        agent = create_agent(
            ScriptedModel(messages=iter(script)),
            [refund],
            middleware=[RightOfWayMiddleware(row.agent("support"), {"refund": action})],
            checkpointer=InMemorySaver(),
        )
        for day in ("Monday", "Tuesday"):
            thread = {"configurable": {"thread_id": day}}
            state = agent.invoke({"messages": ["Refund order 42."]}, thread)
            while pauses := state.get("__interrupt__"):
                for pause in pauses:
                    print(f"{day}: paused.", pause.value["message"])
                    approve(row.person("dana"), pause.value)
                state = agent.invoke(None, thread)
            print(f"{day}: the model is told:", state["messages"][-2].content)


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
