"""A scratch git repository with the coding policy, and coding agents that call its hooks."""

import io
import json
import os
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


def is_refusal(told):
    return told is not None and not told.startswith("warning:")


def install_commit_check(root):
    hook = root / ".git/hooks/pre-commit"
    hook.write_text(f'#!/bin/sh\nexec "{Path(sys.executable).parent}/rightofway-hook" pre-commit\n')
    hook.chmod(0o755)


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

    def use(self, tool, arguments, effect):
        """A whole tool call: the hook, the effect unless it is refused, and the hook again."""
        call = {"tool_name": tool, "tool_input": arguments}
        before = self.send(self.payload("PreToolUse", **call)) if tool != "Read" else None
        if is_refusal(before):
            return before
        effect()
        after = self.send(self.payload("PostToolUse", **call))
        return " ".join(filter(None, (before, after))) or None

    def read(self, name):
        return self.use("Read", {"file_path": str(self.path(name))}, lambda: None)

    def write(self, name, text):
        path = self.path(name)
        return self.use("Write", {"file_path": str(path)}, lambda: path.write_text(text))

    def append(self, name, text):
        path = self.path(name)
        effect = lambda: path.write_text(path.read_text() + text)  # noqa: E731
        return self.use("Edit", {"file_path": str(path)}, effect)

    def shell(self, command):
        return self.use("Bash", {"command": command}, lambda: self.execute(command))

    def execute(self, command):
        """Runs a command as the agent's shell would, with no hook around it."""
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"CLAUDE_CODE_SESSION_ID": self.fields["session_id"], "PATH": path}
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
        self.ran = subprocess.run(["bash", "-c", command], cwd=self.path("."), env=env, **options)
        return self.ran

    def path(self, name):
        return Path(self.fields["cwd"], name)

    def stop(self, event="Stop", **fields):
        return self.send(self.payload(event, **fields))
