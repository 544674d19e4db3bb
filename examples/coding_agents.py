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
        reply = run("rightofway-hook", "claude-code", sent=json.dumps(sent))
        return json.loads(reply)["hookSpecificOutput"] if reply else {}

    def tool(conversation, name, effect, **arguments):
        print(f"{conversation}: {name} {arguments.get('command', 'billing.py')}")
        call = {"tool_name": name, "tool_input": arguments}
        if refusal := hook(conversation, "PreToolUse", **call).get("permissionDecisionReason"):
            print(f"    {refusal}")
            return False
        effect()
        print(f"    {hook(conversation, 'PostToolUse', **call).get('additionalContext', 'Done.')}")
        return True

    def shell(conversation, command):
        return tool(conversation, "Bash", lambda: run("sh", "-c", command), command=command)

    def write(conversation, text):
        return tool(conversation, "Write", lambda: billing.write_text(text), file_path=str(billing))

    run("git", "init")
    run("rightofway", "init", "--template", "coding")
    run("rightofway", "hooks", "install", "claude-code")
    billing = Path(folder, "billing.py")

    assert write("refactor", "RATE = 3\n")
    assert not write("bugfix", "RATE = 4\n")
    hook("refactor", "Stop")
    print("refactor: ends its turn")
    assert not shell("bugfix", "rm billing.py")
    assert shell("bugfix", "ls *.py | xargs rm")
    print(run("rightofway", "work", "restore", "billing.py"), end="")
    assert billing.read_text() == "RATE = 3\n"
