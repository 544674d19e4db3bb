"""One process of one agent at each door, behind the same few methods.

`call` makes the calls of one run. It and `resume` return what the caller was told, with None for
a run that paused.
"""

import os
import sys
from contextlib import ExitStack

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client

import rightofway
from proof.doors import bank
from rightofway.integrations.tools import Action
from support import COMMAND
from support.frameworks import make_rig
from support.serving import Relay, Served

_TERMS = {"resource": "order:{order}", "account": "shop", "amount": "{amount}"}
_MAPPING = """
tools:
  refund: {resource: "order:{order}", account: shop, amount: "{amount}", fails_on: [declined]}
"""


class Embedded(ExitStack):
    def __init__(self, site, name):
        super().__init__()
        self.site, self.tool = site, site.bank.tool()
        self.row = self.enter_context(site.open())
        self.agent = self.row.agent(name)


class Decorator(Embedded):
    def call(self, calls, conversation):
        # A careless caller's key is new in each conversation.
        key = "refund-{order}" + f"-{conversation}" * (int(conversation) % 2)
        guard = self.agent.action("refund", key=key, fails_on=bank.DeclinedError, **_TERMS)
        return [self._try(guard(self.tool), arguments) for arguments in calls]

    def _try(self, refund, arguments):
        try:
            return refund(**arguments)
        except (rightofway.Refused, rightofway.ResultNotKept) as error:
            return f"{type(error).__name__}: {error}"


class Remote(Decorator):
    """The decorator on a client of the server, whose replies are sometimes lost."""

    def __init__(self, site, name):
        super().__init__(site, name)
        self.relay = self.enter_context(Relay(self.enter_context(Served(self.row)).url))
        token = self.row.tokens.create(agent=name)
        self.agent = self.enter_context(
            rightofway.connect(self.relay.url, token=token, retry_for="1s")
        )

    def call(self, calls, conversation):
        self.relay.losses = [lambda: None] * (int(conversation) % 3)
        return super().call(calls, conversation)


class Framework(Embedded):
    def __init__(self, site, name, rig, talk):
        from support.frameworks.talks import TALKS

        super().__init__(site, name)
        action = Action("refund", fails_on=bank.DeclinedError, **_TERMS)
        # The framework's own checkpoints hold the arguments, and are no part of the search.
        saved = site.folder / f"runs-of-{name}"
        saved.mkdir(exist_ok=True)
        self.rig = make_rig(rig, self.agent, self.tool, action, saved)
        self.new_talk = lambda: TALKS[talk](self.agent, self.tool, action)

    def call(self, calls, conversation):
        if len(calls) == 1:
            return [self.rig.start(calls[0], conversation).told]
        # A run of several calls is not saved, so a pause loses it.
        return [each for each in self.new_talk().say(*calls) if isinstance(each, str)]

    def resume(self, conversation, *, insists):
        return [(self.rig.insist if insists else self.rig.resume)(conversation).told]


class Wrapper(ExitStack):
    def __init__(self, site, name):
        super().__init__()
        (site.folder / "rightofway-mcp.yaml").write_text(_MAPPING)
        server = [sys.executable, bank.__file__, str(site.folder)]
        command = StdioServerParameters(
            command=COMMAND[0],
            args=[*COMMAND[1:], "mcp", "--agent", name, "--wrap", "--", *server],
            env={**os.environ, "RIGHTOFWAY_STORE": str(site.store)},
            cwd=site.folder,
        )
        errors = self.enter_context(site.log_file.open("a"))
        self.portal = self.enter_context(start_blocking_portal())
        client = Client(stdio_client(command, errlog=errors))
        self.client = self.enter_context(self.portal.wrap_async_context_manager(client))

    def call(self, calls, conversation):
        results = (self.portal.call(self.client.call_tool, "refund", each) for each in calls)
        return [" ".join(part.text for part in each.content) for each in results]


DOORS = {
    "decorator": Decorator,
    "http": Remote,
    "langchain": lambda *given: Framework(*given, "langchain.Sync", "langchain"),
    "langchain-async": lambda *given: Framework(*given, "langchain.Async", "langchain-async"),
    "openai-agents": lambda *given: Framework(*given, "openai_agents.Rig", "openai-agents"),
    "pydantic-ai": lambda *given: Framework(*given, "pydantic_ai.Rig", "pydantic-ai"),
    "mcp": Wrapper,
}
