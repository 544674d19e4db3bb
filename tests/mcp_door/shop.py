"""An MCP server that knows nothing of rightofway. Each effect is a line in effects.txt."""

import os
from pathlib import Path

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

shop = MCPServer("shop", instructions="Be kind to customers.")


def effect(line):
    with open("effects.txt", "a") as file:
        print(line, file=file)


@shop.tool()
def get_process() -> dict[str, int | list[str]]:
    return {"pid": os.getpid(), "variables": list(os.environ)}


@shop.tool()
async def refund(order: str, amount: float, how: str = "well", card: str = "") -> dict[str, float]:
    if how == "unpaid":
        raise ToolError("The card was Declined.")
    effect(f"refund {order}")
    if how == "crash":
        os._exit(1)
    if how == "vague":
        raise ToolError("The bank timed out.")
    while how == "slow" and not Path("go").exists():
        await anyio.sleep(0.02)
    return {"refunded": amount}


@shop.tool()
def set_status(order: str, status: str) -> str:
    effect(f"{status} {order}")
    return status


@shop.tool()
def drop_orders() -> str:
    effect("dropped")
    return "gone"


@shop.resource("shop://terms")
def terms() -> str:
    return "Thirty days."


@shop.prompt()
def greet(name: str) -> str:
    return f"Greet {name}."


shop.run()
