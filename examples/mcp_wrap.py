"""An MCP server is put under a policy with no change to it or its client.

In a clone of rightofway, first run: pip install ".[mcp]"
"""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from mcp import Client, StdioServerParameters

import rightofway

SHOP = """
from mcp.server import MCPServer

shop, refunds = MCPServer("shop"), []

@shop.tool()
def refund(order_id: str, amount: str) -> str:
    refunds.append(order_id)
    return f"Refunded {amount}."

@shop.tool()
def list_refunds() -> str:
    return f"The shop has refunded: {', '.join(refunds)}."

shop.run()
"""
POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
  agents: {support-agent: support}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    refunds: {currency: USD, writer: support-agent, approval_above: 100}
"""
MAPPING = """
reads: ["list_*"]
tools:
  refund: {resource: "order:{order_id}", account: refunds, amount: "{amount}"}
"""


async def main(folder):
    files = {"shop.py": SHOP, "rightofway.yaml": POLICY, "rightofway-mcp.yaml": MAPPING}
    for name, text in files.items():
        (folder / name).write_text(text)
    rightofway.open(folder, create=True).close()
    wrapper = ["-m", "rightofway", "mcp", "--agent", "support-agent", "--wrap", "--"]
    server = StdioServerParameters(
        command=sys.executable, args=[*wrapper, sys.executable, "shop.py"], cwd=folder
    )
    async with Client(server) as client:

        async def call(why, tool, **arguments):
            result = await client.call_tool(tool, arguments)
            print(f"{why}:\n  {' '.join(part.text for part in result.content)}")

        await call("A small refund", "refund", order_id="17", amount="20.00")
        await call("The same call again", "refund", order_id="17", amount="20.00")
        await call("Another refund of that order", "refund", order_id="17", amount="25.00")
        await call("A large refund", "refund", order_id="18", amount="400.00")
        with rightofway.open(folder / "rightofway.yaml") as row:
            dana = row.person("dana")
            (review,) = dana.inbox().reviews
            dana.approve(id=review.requests[0].id, review=review.id)
        await call("Once Dana has approved it", "refund", order_id="18", amount="400.00")
        await call("In all", "list_refunds")


with TemporaryDirectory() as folder:
    asyncio.run(main(Path(folder)))
