import asyncio

from agents import Agent, FunctionTool, RunConfig, Runner, RunState, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from rightofway.integrations.openai_agents import GuardedTools
from support.frameworks import Turn

CONFIG = RunConfig(tracing_disabled=True)


class Rig:
    def __init__(self, agent, tool, action, folder):
        self.guard, self.folder = GuardedTools(agent, run_id=lambda context: context["run"]), folder
        tool = tool if isinstance(tool, FunctionTool) else function_tool(tool)
        self.tool = self.guard.wrap(tool, action)

    def start(self, arguments, conversation="a"):
        agent = self._agent([function_call("refund", arguments, call_id="call_0")])
        return asyncio.run(
            self._turn(agent, "Please.", conversation, context={"run": conversation})
        )

    def resume(self, conversation="a", says_yes=False):
        async def resume():
            agent = self._agent()
            state = await RunState.from_string(agent, (self.folder / conversation).read_text())
            for item in state.get_interruptions() * says_yes:
                state.approve(item)
            return await self._turn(agent, await self.guard.release(state), conversation)

        return asyncio.run(resume())

    def insist(self, conversation="a"):
        return self.resume(conversation, says_yes=True)

    def _agent(self, *steps):
        model = ScriptedModel([*steps, [assistant_message("Done.")]])
        return Agent(name="Support", model=model, tools=[self.tool])

    async def _turn(self, agent, input, conversation, **options):
        result = await Runner.run(agent, input, run_config=CONFIG, **options)
        if result.interruptions:
            (self.folder / conversation).write_text(result.to_state().to_string())
            return Turn(await self.guard.pauses(result.to_state()), None)
        return Turn([], agent.model.last_call.input[-1]["output"])
