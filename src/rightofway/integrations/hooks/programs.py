"""What each coding agent sends to a hook, and how it is answered.

Every call of the hook loads this module, so it imports only `os`.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

AGENT_VARIABLE = "RIGHTOFWAY_AGENT"

# The moments of a call. STOP is the end of a turn, and END that of a conversation or a subagent.
START, PROMPT, BEFORE, AFTER, STOP, END = "start", "prompt", "before", "after", "stop", "end"
# The kinds of tool. EDIT changes a part of a file, and WRITE replaces all of it.
EDIT, WRITE, DELETE, READ, PATCH, SHELL = "edit", "write", "delete", "read", "patch", "shell"


class Program:
    """Claude Code's contract, which the other programs vary."""

    name = "claude-code"
    executable = "claude"
    settings = ".claude/settings.json"
    # The settings that the program reads besides, and that are not meant to be committed.
    local_settings: str | None = ".claude/settings.local.json"
    # The variable that moves the user's settings folder.
    home_variable: str | None = "CLAUDE_CONFIG_DIR"
    # The program whose settings this one reads, if it needs none of its own.
    host: str | None = None
    # Hooks follow the agent's `cd`, and this variable stays at the project.
    project_variable: str | None = "CLAUDE_PROJECT_DIR"
    # The first of these fields that is there names the conversation.
    conversation_fields: tuple[str, ...] = ("session_id",)
    # The variable that holds the conversation's id in the agent's shell.
    shell_variable: str | None = "CLAUDE_CODE_SESSION_ID"
    # What else the program sets in that shell, where it bears on a command's effect.
    shell_settings: dict[str, str] = {}
    events = {
        "SessionStart": START,
        "UserPromptSubmit": PROMPT,
        "PreToolUse": BEFORE,
        "PostToolUse": AFTER,
        "PostToolUseFailure": AFTER,
        "Stop": STOP,
        "StopFailure": STOP,
        "SubagentStop": END,
        "SessionEnd": END,
    }
    tools = {
        "Edit": EDIT,
        "MultiEdit": EDIT,
        "Write": WRITE,
        "NotebookEdit": EDIT,
        "Bash": SHELL,
        "Read": READ,
    }
    # The moments at which a reply's text reaches the model.
    heard_at: tuple[str, ...] = (START, PROMPT, BEFORE, AFTER)
    # Longer than the wait for a locked store, since a hook that times out may let the tool run.
    limits: dict[str, dict[str, object]] = {
        BEFORE: {"timeout": 90, "onFailure": "block"},
        END: {"timeout": 10},
    }

    def refusal(self, text: str) -> object:
        return _about("PreToolUse", permissionDecision="deny", permissionDecisionReason=text)

    def notice(self, event: str, text: str) -> dict[str, Any]:
        return _about(event, additionalContext=text)

    def may_leave_subagents(self, payload: dict[str, Any]) -> bool:
        """Tells whether subagents may go on working after their parent's turn."""
        return bool(payload.get("background_tasks"))

    def tool_kind(self, name: str, arguments: dict[str, Any]) -> str | None:
        return self.tools.get(name)

    def tool_arguments(self, given: object) -> dict[str, Any]:
        return given if isinstance(given, dict) else {}

    def resolve(self, folder: str, named: str, tool: str | None) -> str:
        """Returns the path that a tool will open, given the name that the model wrote."""
        return os.path.join(folder, os.path.expanduser(named))

    def entry(self, command: str, moment: str) -> dict[str, object]:
        """Returns one item for the settings' list of an event."""
        handler = {"type": "command", "command": command, **self.limits.get(moment, {})}
        return {**self._matcher(moment), "hooks": [handler]}

    def _matcher(self, moment: str) -> dict[str, object]:
        names = (name for name, kind in self.tools.items() if kind != READ or moment == AFTER)
        return {"matcher": "|".join(names)} if moment in (BEFORE, AFTER) else {}


class Codex(Program):
    name = executable = "codex"
    settings = ".codex/hooks.json"
    local_settings = project_variable = None
    home_variable = "CODEX_HOME"
    shell_variable = "CODEX_SESSION_ID"
    events = {event: moment for event, moment in Program.events.items() if "Failure" not in event}
    tools = {"apply_patch": PATCH, "Bash": SHELL}
    # Codex gives a session's end one second unless it is asked for more, and three at most.
    limits = {END: {"timeout": 3}}

    def may_leave_subagents(self, payload: dict[str, Any]) -> bool:
        return True


class Gemini(Program):
    name = executable = "gemini"
    settings = ".gemini/settings.json"
    local_settings = home_variable = project_variable = shell_variable = None
    # Gemini turns git's hooks off, so its commits must be judged before they run.
    shell_settings = {"GIT_CONFIG_KEY_0": "core.hooksPath"}
    events = {
        "SessionStart": START,
        "BeforeAgent": PROMPT,
        "BeforeTool": BEFORE,
        "AfterTool": AFTER,
        "AfterAgent": STOP,
        "SessionEnd": END,
    }
    tools = {"write_file": WRITE, "replace": EDIT, "run_shell_command": SHELL, "read_file": READ}
    heard_at = (START, PROMPT, AFTER)
    limits = {BEFORE: {"timeout": 90_000}}

    def refusal(self, text: str) -> object:
        return {"decision": "deny", "reason": text}

    def tool_kind(self, name: str, arguments: dict[str, Any]) -> str | None:
        creates = name == "replace" and arguments.get("old_string") == ""
        return WRITE if creates else self.tools.get(name)

    def resolve(self, folder: str, named: str, tool: str | None) -> str:
        """Drops the `@` of a mention, and completes the short path of an edit, as Gemini does."""
        if named.startswith("@") and (bare := named[1:].lstrip("/")):
            first = named if named.startswith("@/") else named.partition("/")[0]
            named = named if os.path.exists(os.path.join(folder, first)) else bare
        path = os.path.join(folder, named)
        if tool == EDIT and not os.path.isabs(named) and not os.path.exists(path):
            return os.path.join(folder, _nearest_ending_in(folder, named) or named)
        return path


class Cursor(Program):
    name = executable = "cursor"
    settings = ".cursor/hooks.json"
    local_settings = home_variable = project_variable = shell_variable = None
    conversation_fields = ("conversation_id",)
    events = {
        "sessionStart": START,
        "beforeSubmitPrompt": PROMPT,
        "preToolUse": BEFORE,
        "postToolUse": AFTER,
        "postToolUseFailure": AFTER,
        "stop": STOP,
        "sessionEnd": END,
    }
    tools = {"Write": WRITE, "StrReplace": EDIT, "Delete": DELETE, "Shell": SHELL, "Read": READ}
    heard_at = (START, AFTER)
    # No `failClosed`: it takes silence for a failure, and "allow" is not ours to say.
    limits = {BEFORE: {"timeout": 90}}

    def refusal(self, text: str) -> object:
        return {"permission": "deny", "agent_message": text, "user_message": text}

    def notice(self, event: str, text: str) -> dict[str, Any]:
        return {"additional_context": text}

    def entry(self, command: str, moment: str) -> dict[str, object]:
        return {"command": command, **self._matcher(moment), **self.limits.get(moment, {})}


class Copilot(Program):
    """Copilot CLI runs a project's Claude Code hooks, and sends its own tools' arguments."""

    name = executable = "copilot"
    host = Program.name
    conversation_fields = ("parent_agent_id", "session_id")
    # The id in a subagent's shell is one that no hook is ever sent.
    shell_variable = None

    def notice(self, event: str, text: str) -> dict[str, Any]:
        return _about(event, additionalContext=text) | {"additionalContext": text}

    def tool_kind(self, name: str, arguments: dict[str, Any]) -> str | None:
        if name == "Edit" and "path" not in arguments:
            return PATCH
        # One tool of some models views, creates and edits.
        kinds = {"view": READ, "create": WRITE} if name == "Edit" else {}
        return kinds.get(str(arguments.get("command")), self.tools.get(name))

    def tool_arguments(self, given: object) -> dict[str, Any]:
        """A patch arrives as bare text, or under `input`."""
        arguments = super().tool_arguments(given)
        patch = given if isinstance(given, str) else arguments.get("input")
        return {"command": patch} if isinstance(patch, str) else arguments


PROGRAMS = {each.name: each for each in (Program(), Codex(), Gemini(), Cursor(), Copilot())}


class HookCall:
    """One call of the hook. Reading a part that is malformed raises `InvalidValueError`."""

    def __init__(self, program: Program, payload: dict[str, Any]) -> None:
        # Cursor and Copilot run Claude Code's hooks, and must not pass for Claude Code.
        if "cursor_version" in payload:
            program = PROGRAMS["cursor"]
        elif program.name == Copilot.host and "timestamp" in payload:
            program = PROGRAMS["copilot"] if "COPILOT_PROJECT_DIR" in os.environ else program
        self.program = program
        self.payload = payload
        self.agent = os.environ.get(AGENT_VARIABLE) or program.name

    @property
    def event(self) -> str:
        return _text(self.payload, "hook_event_name")

    @property
    def moment(self) -> str | None:
        # With no `agent_id` this would be taken for the end of the whole conversation.
        if self.event == "SubagentStop" and not self.payload.get("agent_id"):
            return None
        return self.program.events.get(self.event)

    @property
    def failed(self) -> bool:
        """Tells whether the program reports that the tool failed. Not every program does."""
        response = self.payload.get("tool_response")
        has_error = isinstance(response, dict) and bool(response.get("error"))
        return has_error or self.event.endswith("Failure")

    @property
    def can_tell(self) -> bool:
        """Tells whether a reply to this event reaches the model."""
        return self.moment in self.program.heard_at and self.event != "postToolUseFailure"

    def notice(self, text: str) -> dict[str, Any] | None:
        return self.program.notice(self.event, text) if self.can_tell else None

    @property
    def prompt(self) -> str:
        """The user's words. Gemini puts what earlier hooks said in front of them."""
        prompt = self.payload.get("prompt")
        return prompt.rpartition("</hook_context>")[2].strip() if isinstance(prompt, str) else ""

    @property
    def conversation(self) -> str:
        return _text(self.payload, *self.program.conversation_fields)

    @property
    def parent(self) -> str | None:
        return self.conversation if self.payload.get("agent_id") else None

    @property
    def instance(self) -> str:
        parent = self.parent
        return f"{parent}/{_text(self.payload, 'agent_id')}" if parent else self.conversation

    @property
    def folders(self) -> list[str]:
        """The folder that the agent is in, and then those of its project."""
        roots, variable = self.payload.get("workspace_roots"), self.program.project_variable
        named = [self.payload.get("cwd"), *(roots if isinstance(roots, list) else ())]
        named.append(variable and os.environ.get(variable))
        found = [os.path.abspath(each) for each in named if each and isinstance(each, str)]
        return list(dict.fromkeys(found)) or [os.getcwd()]

    @property
    def tool(self) -> str | None:
        return self.program.tool_kind(_text(self.payload, "tool_name"), self.arguments)

    @property
    def arguments(self) -> dict[str, Any]:
        return self.program.tool_arguments(self.payload.get("tool_input"))

    @property
    def path(self) -> str:
        named = _text(self.arguments, "file_path", "notebook_path", "path")
        return self.program.resolve(self.folders[0], named, self.tool)

    @property
    def command(self) -> str:
        return _text(self.arguments, "command")

    @property
    def command_folder(self) -> str:
        named = self.arguments.get("dir_path") or self.arguments.get("working_directory")
        return os.path.join(self.folders[0], named if isinstance(named, str) else "")

    @property
    def variables(self) -> dict[str, str]:
        """The variables that the agent's shell most likely has."""
        name = self.program.shell_variable
        own = {name: self.conversation} if name else {}
        return {**os.environ, **self.program.shell_settings, **own}


def _about(event: str, **fields: object) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def _nearest_ending_in(folder: str, short: str) -> str | None:
    """Finds the least nested file with this ending. Gemini refuses the edit if it meets several."""
    import subprocess

    words = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = os.fsdecode(subprocess.run(words, cwd=folder, capture_output=True).stdout)
    name = os.path.basename(short)
    found = (x for x in listed.split("\0") if x.endswith(short) and os.path.basename(x) == name)
    return min(found, key=lambda path: path.count("/"), default=None)


def _text(fields: dict[str, Any], *names: str) -> str:
    for name in names:
        if isinstance(value := fields.get(name), str) and value and "\0" not in value:
            return value
    from rightofway.values.errors import InvalidValueError

    raise InvalidValueError(
        f"The hook's input has no usable `{names[0]}`. Check that `rightofway-hook` is given the "
        "name of the program that calls it."
    )
