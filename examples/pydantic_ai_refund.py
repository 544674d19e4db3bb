"""A Pydantic AI agent's refund waits for a person, and a second conversation cannot repeat it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import rightofway
from rightofway.integrations.pydantic_ai import Action, RightOfWayCapability, approve

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    shop: {currency: USD, writer: support, opening_balance: 1000, approval_above: 100}
"""


def script(messages, info) -> ModelResponse:
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("refund", {"order": 42, "amount": "400.00"}, "call_0")])
    return ModelResponse([TextPart(messages[-1].parts[0].content)])


def refund(order: int, amount: str) -> str:
    """Refunds an order."""
    print(f"  the bank sends {amount}")
    return f"Refunded {amount}."


def main(folder: Path) -> None:
    (folder / "rightofway.yaml").write_text(POLICY)
    with rightofway.open(folder, create=True) as row:
        action = Action(resource="order:{order}", account="shop", amount="{amount}")
        agent = Agent(
            FunctionModel(script),
            tools=[refund],
            output_type=[str, DeferredToolRequests],
            capabilities=[RightOfWayCapability(row.agent("support"), {"refund": action})],
        )
        for day in ("Monday", "Tuesday"):
            result = agent.run_sync("Refund order 42.")
            while isinstance(result.output, DeferredToolRequests):
                for pause in result.output.metadata.values():
                    print(f"{day}: paused.", pause["message"])
                    approve(row.person("dana"), pause)
                result = agent.run_sync(
                    message_history=result.all_messages(),
                    deferred_tool_results=result.output.build_results(approve_all=True),
                )
            print(f"{day}: the model is told:", result.output)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
