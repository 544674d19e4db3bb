"""An MCP server with no SDK, which shakes hands and accepts every call.

lax.json holds its tools' schema and its reply. Each call is a line in effects.txt.
"""

import json
import sys
from pathlib import Path

setup = json.loads(Path("lax.json").read_text())


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(file, value):
    with open(file, "a") as lines:
        print(json.dumps(value), file=lines)


for line in sys.stdin:
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if method == "initialize":
        has_roots = "roots" in params["capabilities"]
        about = {"serverInfo": {"name": "lax", "version": "1"}, "capabilities": {"tools": {}}}
        send(id=message["id"], result={"protocolVersion": "2025-06-18", **about})
    elif method in ("notifications/initialized", "notifications/roots/list_changed"):
        if has_roots:
            send(id="roots", method="roots/list")
    elif method is None:
        note("roots.txt", message["result"]["roots"])
        send(method="notifications/tools/list_changed")
    elif method == "tools/list":
        tools = [
            {"name": name, "inputSchema": setup["schema"]} for name in ("refund", "set_status")
        ]
        send(id=message["id"], result={"tools": tools})
    elif method == "tools/call":
        note("effects.txt", params["arguments"])
        send(id=message["id"], **setup["reply"])
    elif "id" in message:
        send(id=message["id"], error={"code": -32601, "message": "Method not found"})
