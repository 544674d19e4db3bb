"""A scratch git repository with the coding policy, and coding agents that call its hooks."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import rightofway
from rightofway.integrations.hooks import main

TEMPLATE = Path(rightofway.__file__).parent / "templates" / "coding" / "rightofway.yaml"
FILES = ("src/a.py", "src/b.py", "docs/guide.md", "build/out.txt")


def git(folder, *args, check=True, **options):
    command = ["git", *map(str, args)]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=check, **options
    )


def make_repository(root):
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("first\n")
    shutil.copy(TEMPLATE, root)
    git(root, "init", "-b", "main")
    git(root, "add", ".")
    git(root, "commit", "-m", "Begin")
    return root


def change_policy(root, old, new):
    policy = root / "rightofway.yaml"
    assert old in policy.read_text()
    policy.write_text(policy.read_text().replace(old, new))


def claims(root):
    """Resource -> instance."""
    with rightofway.open(root / "rightofway.yaml") as row:
        return {each["resource"]: each["instance"] for each in row.person("dana").claims().claims}


def call_hook(program, payload):
    """The exit status and the reply, from the hook run in this process."""
    sent = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    stdin = io.TextIOWrapper(io.BytesIO(sent))
    with mock.patch.object(sys, "stdin", stdin), redirect_stdout(io.StringIO()) as printed:
        status = main.run([program])
    return status, json.loads(printed.getvalue() or "null")


class Claude:
    """Each method returns None for silence, or the text of the refusal or the warning."""

    def __init__(self, cwd, session, subagent=None):
        self.fields = {"session_id": session, "cwd": str(cwd), "transcript_path": "unused"}
        self.fields |= {"agent_id": subagent} if subagent else {}

    def payload(self, event, **fields):
        return {**self.fields, "hook_event_name": event, **fields}

    def editing(self, path):
        path = str(Path(self.fields["cwd"], path))
        return self.payload("PreToolUse", tool_name="Edit", tool_input={"file_path": path})

    def running(self, command):
        return self.payload("PreToolUse", tool_name="Bash", tool_input={"command": command})

    def send(self, payload):
        status, reply = call_hook("claude-code", payload)
        assert status == 0
        if reply is None:
            return None
        output = reply["hookSpecificOutput"]
        if "additionalContext" in output:
            assert "permissionDecision" not in output
            return f"warning: {output['additionalContext']}"
        assert output["permissionDecision"] == "deny"
        return output["permissionDecisionReason"]

    def edit(self, path):
        return self.send(self.editing(path))

    def run(self, command):
        return self.send(self.running(command))

    def stop(self, event="Stop", **fields):
        return self.send(self.payload(event, **fields))
