"""An MCP server that talks back: it asks, reports progress and changes its lists."""

import sys
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, ListRoots, Resolve
from mcp.shared.exceptions import MCPError
from mcp_types import METHOD_NOT_FOUND, ListRootsResult
from pydantic import BaseModel


async def refuse_handshake(ctx, call_next):
    if ctx.method == "initialize":
        raise MCPError(METHOD_NOT_FOUND, "Method not found")
    return await call_next(ctx)


desk = MCPServer("desk", middleware=[refuse_handshake] if "stateless" in sys.argv else [])


class Choice(BaseModel):
    method: str


def choose() -> Elicit[Choice]:
    return Elicit("How shall it be paid?", Choice)


def roots() -> ListRoots:
    return ListRoots()


@desk.tool()
async def refund(order: str, choice: Annotated[Choice, Resolve(choose)], ctx: Context) -> str:
    for step in (1, 2):
        await ctx.report_progress(step, 2, "paying")
    with open("effects.txt", "a") as file:
        print(f"refund {order} by {choice.method}", file=file)
    return choice.method


@desk.tool()
def get_roots(found: Annotated[ListRootsResult, Resolve(roots)]) -> str:
    return " ".join(str(root.uri) for root in found.roots)


@desk.tool()
def get_abilities(ctx: Context) -> str:
    return " ".join(ctx.client_capabilities.model_dump(exclude_none=True))


@desk.tool()
async def get_more(ctx: Context) -> str:
    desk.add_tool(lambda: "new", name="get_new")
    desk.add_tool(lambda: "new", name="drop_new")
    await ctx.notify_tools_changed()
    await ctx.notify_resource_updated("desk://queue")
    await ctx.session.send_tool_list_changed()
    return "added"


@desk.resource("desk://queue")
def queue() -> str:
    return "empty"


desk.run()
