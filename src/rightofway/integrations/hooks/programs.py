"""What each coding agent sends to a hook, and how it is answered."""

from __future__ import annotations

import os
from typing import Any

from rightofway.values.errors import InvalidValueError

AGENT_VARIABLE = "RIGHTOFWAY_AGENT"

# When a hook is called: around a tool, when a turn stops, and when nothing of a holder goes on.
BEFORE, AFTER, STOP, END = "before", "after", "stop", "end"
# What a tool does.
EDIT, PATCH, SHELL = "edit", "patch", "shell"


class Program:
    """Claude Code's contract, which the others vary."""

    name = "claude-code"
    executable = "claude"
    settings = ".claude/settings.json"
    # Hooks follow the agent's `cd`, and this variable stays at the project.
    project_variable: str | None = "CLAUDE_PROJECT_DIR"
    conversation_field = "session_id"
    # Where its shell finds the conversation's id.
    shell_variable: str | None = "CLAUDE_CODE_SESSION_ID"
    events = {
        "PreToolUse": BEFORE,
        "Stop": STOP,
        "StopFailure": STOP,
        "SubagentStop": END,
        "SessionEnd": END,
    }
    tools = {"Edit": EDIT, "MultiEdit": EDIT, "Write": EDIT, "NotebookEdit": EDIT, "Bash": SHELL}
    # Longer than the wait for a locked store, since a hook that times out may let the tool run.
    limits: dict[str, dict[str, object]] = {
        BEFORE: {"timeout": 90, "onFailure": "block"},
        END: {"timeout": 10},
    }

    @property
    def warns_after(self) -> bool:
        """Whether its model can be told something only once the tool has run."""
        return AFTER in self.events.values()

    def refusal(self, text: str) -> object:
        return self._about("PreToolUse", permissionDecision="deny", permissionDecisionReason=text)

    def warning(self, text: str) -> object:
        return self._about("PreToolUse", additionalContext=text)

    def may_leave_subagents(self, payload: dict[str, Any]) -> bool:
        """Whether subagents may go on working after their parent's turn."""
        return bool(payload.get("background_tasks"))

    def entry(self, command: str, moment: str) -> dict[str, object]:
        """One item in the settings' list for an event."""
        handler = {"type": "command", "command": command, **self.limits.get(moment, {})}
        return {**self._matcher(moment), "hooks": [handler]}

    def _matcher(self, moment: str) -> dict[str, object]:
        return {"matcher": "|".join(self.tools)} if moment in (BEFORE, AFTER) else {}

    def _about(self, event: str, **fields: str) -> object:
        return {"hookSpecificOutput": {"hookEventName": event, **fields}}


class Codex(Program):
    name = executable = "codex"
    settings = ".codex/hooks.json"
    project_variable = None
    shell_variable = "CODEX_SESSION_ID"
    events = {"PreToolUse": BEFORE, "Stop": STOP, "SubagentStop": END, "SessionEnd": END}
    tools = {"apply_patch": PATCH, "Bash": SHELL}
    limits = {}

    def may_leave_subagents(self, payload: dict[str, Any]) -> bool:
        return True


class Gemini(Program):
    name = executable = "gemini"
    settings = ".gemini/settings.json"
    project_variable = shell_variable = None
    events = {"BeforeTool": BEFORE, "AfterTool": AFTER, "AfterAgent": STOP, "SessionEnd": END}
    tools = {"write_file": EDIT, "replace": EDIT, "run_shell_command": SHELL}
    limits = {BEFORE: {"timeout": 90_000}}

    def refusal(self, text: str) -> object:
        return {"decision": "deny", "reason": text}

    def warning(self, text: str) -> object:
        return self._about("AfterTool", additionalContext=text)


class Cursor(Program):
    name = executable = "cursor"
    settings = ".cursor/hooks.json"
    project_variable = shell_variable = None
    conversation_field = "conversation_id"
    events = {"preToolUse": BEFORE, "postToolUse": AFTER, "stop": STOP, "sessionEnd": END}
    tools = {"Write": EDIT, "StrReplace": EDIT, "Delete": EDIT, "Shell": SHELL}
    # No `failClosed`: it takes silence for a failure, and "allow" is not ours to say.
    limits = {BEFORE: {"timeout": 90}}

    def refusal(self, text: str) -> object:
        return {"permission": "deny", "agent_message": text, "user_message": text}

    def warning(self, text: str) -> object:
        return {"additional_context": text}

    def entry(self, command: str, moment: str) -> dict[str, object]:
        return {"command": command, **self._matcher(moment), **self.limits.get(moment, {})}


PROGRAMS = {each.name: each for each in (Program(), Codex(), Gemini(), Cursor())}


class HookCall:
    """One call of the hook. Reading a part that is malformed raises `InvalidValueError`."""

    def __init__(self, program: Program, payload: dict[str, Any]) -> None:
        # Cursor runs Claude Code's hooks too, and must not be its own rival under two names.
        self.program = PROGRAMS["cursor"] if "cursor_version" in payload else program
        self.payload = payload
        self.agent = os.environ.get(AGENT_VARIABLE) or self.program.name

    @property
    def moment(self) -> str | None:
        event = _text(self.payload, "hook_event_name")
        # With no `agent_id` this would be taken for the end of the whole conversation.
        if event == "SubagentStop" and not self.payload.get("agent_id"):
            return None
        return self.program.events.get(event)

    @property
    def conversation(self) -> str:
        return _text(self.payload, self.program.conversation_field)

    @property
    def parent(self) -> str | None:
        return self.conversation if self.payload.get("agent_id") else None

    @property
    def instance(self) -> str:
        parent = self.parent
        return f"{parent}/{_text(self.payload, 'agent_id')}" if parent else self.conversation

    @property
    def folders(self) -> list[str]:
        """Where the agent is, then where its project is."""
        roots, variable = self.payload.get("workspace_roots"), self.program.project_variable
        named = [self.payload.get("cwd"), *(roots if isinstance(roots, list) else ())]
        named.append(variable and os.environ.get(variable))
        found = [os.path.abspath(each) for each in named if each and isinstance(each, str)]
        return list(dict.fromkeys(found)) or [os.getcwd()]

    @property
    def tool(self) -> str | None:
        return self.program.tools.get(_text(self.payload, "tool_name"))

    @property
    def path(self) -> str:
        named = _text(self._arguments, "file_path", "notebook_path", "path")
        return os.path.join(self.folders[0], os.path.expanduser(named))

    @property
    def command(self) -> str:
        return _text(self._arguments, "command")

    @property
    def command_folder(self) -> str:
        named = self._arguments.get("dir_path") or self._arguments.get("working_directory")
        return os.path.join(self.folders[0], named if isinstance(named, str) else "")

    @property
    def variables(self) -> dict[str, str]:
        """What the agent's shell most likely has in its environment."""
        name = self.program.shell_variable
        return {**os.environ, **({name: self.conversation} if name else {})}

    @property
    def _arguments(self) -> dict[str, Any]:
        arguments = self.payload.get("tool_input")
        return arguments if isinstance(arguments, dict) else {}


def _text(fields: dict[str, Any], *names: str) -> str:
    for name in names:
        if isinstance(value := fields.get(name), str) and value and "\0" not in value:
            return value
    raise InvalidValueError(
        f"The hook's input has no usable `{names[0]}`. Check that `rightofway-hook` is given the "
        "name of the program that calls it."
    )
