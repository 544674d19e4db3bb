"""A language model on loopback that says what a test tells it to, one step at a time.

It speaks the Anthropic, OpenAI Responses and Gemini protocols. A prompt names its script with
`[[script:NAME]]`, so that several conversations and their subagents can be interleaved.
"""

import itertools
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

PATIENCE = 40
_numbers = itertools.count()


class Script:
    """The model's side of one conversation."""

    def __init__(self):
        self.requests, self.steps = Queue(), Queue()
        self.request, self._seen = None, []

    def hear(self):
        """Waits for the program's next request, and returns the text that is new in it."""
        self.request = self.requests.get(timeout=PATIENCE)
        heard = [item for item in _history(self.request) if not _is_models(item)]
        texts = list(_texts(heard))
        new, self._seen = texts[len(self._seen) :], texts
        return "\n".join(new)

    def call(self, tool, arguments, **extra):
        self.steps.put({"name": tool, "arguments": arguments, **extra})

    def finish(self):
        self.steps.put(None)


def _history(request):
    return request.get("messages") or request.get("input") or request.get("contents") or []


def _is_models(item):
    return item.get("role") in ("assistant", "model") or item.get("type", "").endswith("_call")


def _texts(value, key=None):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _texts(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, key)
    elif isinstance(value, str) and key in ("text", "content", "output", "error"):
        yield value


def _anthropic(step):
    number = next(_numbers)
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "role": "assistant", "model": "scripted", "usage": usage}
    if step:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": step["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["arguments"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    stop = {"stop_reason": "tool_use" if step else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "type": "message", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(step):
    number = next(_numbers)
    if step is None:
        text = {"type": "output_text", "text": "Done."}
        item = {"type": "message", "role": "assistant", "content": [text]}
    elif isinstance(given := step.pop("arguments"), str):
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "input": given, **step}
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", **step}
        item["arguments"] = json.dumps(given)
    response = {"id": f"resp_{number}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {**response, "output": [item]}},
    ]


def _gemini(step):
    call = step and {"functionCall": {"name": step["name"], "args": step["arguments"]}}
    content = {"role": "model", "parts": [call or {"text": "Done."}]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


_PROTOCOLS = {"/messages": _anthropic, "/responses": _responses, "streamGenerateContent": _gemini}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        encode = next((each for end, each in _PROTOCOLS.items() if path.endswith(end)), None)
        if encode is None:
            self.send_error(404)
            return
        heard = json.dumps([item for item in _history(request) if not _is_models(item)])
        names, step = re.findall(r"\[\[script:([\w-]+)\]\]", heard), None
        # A request with no tools asks for a title or a summary.
        if names and (request.get("tools") or encode is _responses):
            script = self.server.scripts[names[-1]]
            script.requests.put(request)
            step = script.steps.get()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in encode(step):
            label = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{label}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *args):
        pass


class Model(ThreadingHTTPServer):
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripts = defaultdict(Script)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()
