"""An OpenAI agent's refund waits for a person, and a second conversation cannot repeat it."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import rightofway
from rightofway.integrations.openai_agents import Action, GuardedTools, approve

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    shop: {currency: USD, writer: support, opening_balance: 1000, approval_above: 100}
"""


@function_tool
def refund(order: int, amount: str) -> str:
    """Refunds an order."""
    print(f"  the bank sends {amount}")
    return f"Refunded {amount}."


async def main(folder: Path) -> None:
    (folder / "rightofway.yaml").write_text(POLICY)
    call = function_call("refund", {"order": 42, "amount": "400.00"}, call_id="call_0")
    model = ScriptedModel([[call], [assistant_message("Done.")]] * 2)
    with rightofway.open(folder, create=True) as row:
        guard = GuardedTools(row.agent("support"), run_id=lambda context: context["run"])
        action = Action(resource="order:{order}", account="shop", amount="{amount}")
        agent = Agent(name="Support", model=model, tools=[guard.wrap(refund, action)])
        for day in ("Monday", "Tuesday"):
            result = await Runner.run(agent, "Refund order 42.", context={"run": day})
            while result.interruptions:
                state = result.to_state()
                for pause in await guard.pauses(state):
                    print(f"{day}: paused.", pause["message"])
                    approve(row.person("dana"), pause)
                result = await Runner.run(agent, await guard.release(state))
            print(f"{day}: the model is told:", model.last_call.input[-1]["output"])


if __name__ == "__main__":
    set_tracing_disabled(True)
    with TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
