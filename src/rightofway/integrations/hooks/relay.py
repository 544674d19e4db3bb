"""Lets an agent's shell run `rightofway`, where the program would keep it from doing so.

A login shell may not have the virtual environment on its PATH. Codex's sandbox also makes the
git folder read-only, and a linked worktree's store. Hooks run outside the sandbox, so before such
a command the hook starts a relay (`cli/relay.py`), which lasts as long as the command does.
"""

from __future__ import annotations

import os

from rightofway.integrations.hooks import work_db
from rightofway.integrations.hooks.programs import (
    AFTER,
    AGENT_VARIABLE,
    BEFORE,
    END,
    SHELL,
    START,
    HookCall,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAME = "rightofway"
# The name where a command starts. Quoted text, and all from a here-document on, is passed over.
_AS_COMMAND = rf"""(?xs) \\. | '[^']*' | "(?:\\.|[^"\\])*" | <<.*
    | (?P<before> (?:^|[;&|(\n]) \s*
        (?: (?:if|then|else|do|while|until|time|env|exec|nohup|timeout\ +\w+|\w+=[\w./:-]*) \ + )* )
      {_NAME} (?=[\s;&|)]|$)"""
# The relay serves new requests while this file is in its folder. It names the inbox.
OPEN = "open"


def assist(call: HookCall, reply: Any) -> Any:
    """Prepares the agent's shell for a call that is not refused. Returns the reply to send."""
    script = os.environ.get("CLAUDE_ENV_FILE") if call.moment == START else None
    if not (script or call.program.name == "codex") or not (home := _home(call.folders[0])):
        return reply
    if script:
        _extend_path(home, script)
    if call.moment == END and not call.parent:
        _close(_folder(home, call.conversation, ""), "*")
    if call.moment not in (BEFORE, AFTER) or call.tool != SHELL or _NAME not in call.command:
        return reply
    folder = _folder(home, call.conversation, str(call.payload.get("tool_use_id")))
    if call.moment == AFTER:
        _close(folder)
        return reply
    _open(call, folder)
    if (command := _with_full_path(call.command)) == call.command:
        return reply
    # Codex takes a changed command only with "allow", and still applies its own approvals to it.
    changed = {"permissionDecision": "allow", "updatedInput": {"command": command}}
    told = reply["hookSpecificOutput"] if reply else {"hookEventName": call.event}
    return {"hookSpecificOutput": told | changed}


def folder_for(place: str, conversation: str, call_id: str) -> str | None:
    """Names the folder in which the relay of one command answers. A sandbox can only read it."""
    home = _home(place)
    return home and _folder(home, conversation, call_id)


def _home(place: str) -> str | None:
    """Finds the hooks' own folder under git's. A repository with no policy has none."""
    shared = work_db.db_folder_of(os.path.realpath(place))
    return os.path.dirname(f"{shared}/{work_db.FILE}") if work_db.exists(shared) else None


def _folder(home: str, conversation: str, call_id: str) -> str:
    return os.path.join(home, "relays", f"{conversation}-{call_id}".replace("/", "_")[:200])


def _executable() -> str:
    import sys

    return os.path.join(os.path.dirname(os.path.abspath(sys.argv[0])), _NAME)


def _with_full_path(command: str) -> str:
    import re
    import shlex

    if not os.path.exists(_executable()):
        return command
    path = shlex.quote(_executable())
    return re.sub(
        _AS_COMMAND, lambda m: m[0] if m["before"] is None else m["before"] + path, command
    )


def _extend_path(home: str, script: str) -> None:
    """Adds a folder that has only `rightofway`, so that no other command changes its meaning."""
    import shlex
    from contextlib import suppress

    folder = os.path.join(home, "bin")
    os.makedirs(folder, exist_ok=True)
    # Another conversation may start at the same moment.
    with suppress(FileNotFoundError, FileExistsError):
        link = os.path.join(folder, _NAME)
        if os.path.islink(link) and os.readlink(link) != _executable():
            os.unlink(link)
        os.symlink(_executable(), link)
    with open(script, "a", encoding="utf-8") as file:
        file.write(f'export PATH="$PATH":{shlex.quote(folder)}\n')


def _open(call: HookCall, folder: str) -> None:
    import fcntl
    import subprocess
    import sys
    import tempfile

    try:
        os.makedirs(folder)
    except FileExistsError:
        # The hooks are installed in two scopes, and the other has started the relay.
        return
    with open(os.path.join(folder, OPEN), "wb") as file:
        file.write(os.fsencode(tempfile.mkdtemp(prefix="rightofway-")))
    identity = {
        AGENT_VARIABLE: call.agent,
        "CODEX_SESSION_ID": call.conversation,
        "CODEX_THREAD_ID": str(call.payload.get("agent_id") or call.conversation),
    }
    # The relay inherits the lock, by which the command can tell that it is still there.
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    subprocess.Popen(
        # With -P, a module in the agent's folder cannot stand in for one of ours.
        [sys.executable, "-P", "-m", "rightofway.cli.relay", folder, call.instance],
        cwd=call.folders[0],
        env=os.environ | identity,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock],
        start_new_session=True,
    )
    os.close(lock)


def _close(folder: str, wildcard: str = "") -> None:
    import glob
    from contextlib import suppress

    for mark in glob.glob(os.path.join(glob.escape(folder) + wildcard, OPEN)):
        with suppress(FileNotFoundError):
            os.unlink(mark)
