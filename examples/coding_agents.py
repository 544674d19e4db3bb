"""Two Claude Code conversations in one repository, played by sending the hook what they would."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

with TemporaryDirectory() as folder:

    def run(*command, sent=""):
        options = {"cwd": folder, "capture_output": True, "text": True, "check": True}
        return subprocess.run(command, input=sent, **options).stdout

    def hook(conversation, event, **fields):
        sent = {"session_id": conversation, "cwd": folder, "hook_event_name": event, **fields}
        return run("rightofway-hook", "claude-code", sent=json.dumps(sent))

    def tool(conversation, name, **arguments):
        reply = hook(conversation, "PreToolUse", tool_name=name, tool_input=arguments)
        refusal = reply and json.loads(reply)["hookSpecificOutput"]["permissionDecisionReason"]
        print(f"{conversation}: {name} {Path(*arguments.values()).name}")
        print(f"    {refusal or 'The hook says nothing, so it goes ahead.'}")
        return not refusal

    run("git", "init")
    run("rightofway", "init", "--template", "coding")
    run("rightofway", "hooks", "install", "claude-code")
    billing = str(Path(folder, "billing.py"))

    assert tool("refactor", "Write", file_path=billing)
    assert not tool("bugfix", "Edit", file_path=billing)
    assert not tool("bugfix", "Bash", command="git stash && make test")
    assert tool("bugfix", "Bash", command="git stash list")
    hook("refactor", "Stop")
    print("refactor: stops")
    assert tool("bugfix", "Edit", file_path=billing)
