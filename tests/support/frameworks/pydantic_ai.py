import asyncio
import json

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, models
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from rightofway.integrations.pydantic_ai import RightOfWayCapability
from support.frameworks import Turn

models.ALLOW_MODEL_REQUESTS = False


def script(messages, info):
    """Makes the call that the prompt spells out, then repeats what it is told."""
    last = messages[-1].parts[-1]
    if last.part_kind == "user-prompt":
        return ModelResponse([ToolCallPart("refund", last.content, "call_0")])
    is_return = last.part_kind == "tool-return"
    return ModelResponse([TextPart(last.model_response_str() if is_return else str(last.content))])


class Rig:
    def __init__(self, agent, tool, action, folder):
        self.folder = folder
        self.agent = Agent(
            FunctionModel(script),
            tools=[tool],
            output_type=[str, DeferredToolRequests],
            capabilities=[RightOfWayCapability(agent, {"refund": action})],
        )

    def start(self, arguments, conversation="a"):
        return self._turn(conversation, user_prompt=json.dumps(arguments))

    def resume(self, conversation="a", approval=True):
        history = ModelMessagesTypeAdapter.validate_json((self.folder / conversation).read_bytes())
        results = DeferredToolResults(approvals={"call_0": approval})
        return self._turn(conversation, message_history=history, deferred_tool_results=results)

    insist = resume

    def _turn(self, conversation, **options):
        self.result = result = asyncio.run(self.agent.run(**options))
        if isinstance(result.output, str):
            return Turn([], result.output)
        (self.folder / conversation).write_bytes(result.all_messages_json())
        return Turn(list(result.output.metadata.values()), None)
