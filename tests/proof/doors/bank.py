"""A fake bank that keeps its record in files, so that an MCP server can be its front.

Run as a script, it is that server. It knows nothing of rightofway.
"""

import json
import os
import sys
from decimal import Decimal
from pathlib import Path

# The secrets that are planted in arguments, and the one in each result.
API_KEY, PIN, RECEIPT_CODE = "sk-hushkey", "hushpin-5521", "hushresult"
STORE, LOST_STORE = "store", "store.away"


class DeclinedError(Exception):
    pass


def job_of(order):
    """The bank reads `ord-7`, `ORD7` and `ord-007` as one order."""
    return int("".join(filter(str.isdigit, order)))


class Bank:
    def __init__(self, folder):
        self.folder = Path(folder)
        self._runs, self._fate = self.folder / "runs.jsonl", self.folder / "fate"
        self._runs.touch()

    def foretell(self, fate):
        """Sets how the next run of the tool goes. Those after it go well."""
        self._fate.write_text(fate)

    def runs(self):
        """Each time that the tool ran, with its `receipt` if money moved."""
        return [json.loads(line) for line in self._runs.read_text().splitlines()]

    def refund(self, order, amount, api_key):
        fate = self._fate.read_text()
        self.foretell("well")
        is_paid = fate not in ("declined", "fails before")
        receipt = f"receipt-{len(self.runs())}" if is_paid else None
        run = {"order": order, "amount": str(amount), "receipt": receipt, "fate": fate}
        with self._runs.open("a") as file:
            print(json.dumps(run), file=file)
        # Real clients quote the address, with its key, in their errors.
        address = f"POST /refunds?api_key={api_key}"
        if fate == "declined":
            raise DeclinedError(f"{address} was declined.")
        if fate in ("fails before", "fails after"):
            raise TimeoutError(f"{address} timed out.")
        if fate == "loses the store":
            (self.folder / STORE).rename(self.folder / LOST_STORE)
        return f"{receipt} {RECEIPT_CODE}"

    def tool(self):
        def refund(order: str, amount: Decimal, api_key: str, pin: str, note: str = "none") -> str:
            """Refunds an order."""
            return self.refund(order, amount, api_key)

        return refund


def serve(folder):
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server, bank = MCPServer("bank", log_level="CRITICAL"), Bank(folder)

    @server.tool()
    def refund(order: str, amount: Decimal, api_key: str, pin: str, note: str = "none") -> str:
        try:
            result = bank.refund(order, amount, api_key)
        except (DeclinedError, TimeoutError) as error:
            raise ToolError(str(error)) from None
        if bank.runs()[-1]["fate"] == "dies after":
            os._exit(1)
        return result

    server.run()


if __name__ == "__main__":
    serve(sys.argv[1])
