"""Sends a command to the relay (`relay.py`), from a sandbox that cannot write the store.

The arguments go in an inbox under the temporary folder, and stay locked for as long as this
process lives. The answer comes back in the git folder. The command of `with` runs here.
"""

from __future__ import annotations

import fcntl
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rightofway.cli import output, process
from rightofway.integrations.hooks import git, relay

CARRIED = ("with", "claim", "claims", "release", "work")
POLL_SECONDS = 0.03


def forward(arguments: list[str]) -> None:
    """Has the relay run the command, and exits. Returns if this shell needs none, or has none."""
    names = (os.environ.get(name, "") for name in ("CODEX_SESSION_ID", "CODEX_TOOL_CALL_ID"))
    folder = relay.folder_for(os.getcwd(), *names)
    if arguments[0] not in CARRIED or not folder or os.access(folder, os.W_OK):
        return
    if inbox := git.read_text(os.path.join(folder, relay.OPEN)):
        sys.exit(ask(Path(folder), inbox, arguments))


def ask(folder: Path, inbox: str, arguments: list[str]) -> int:
    """Sends one command to the relay, prints its answer and returns its exit status."""
    is_with = arguments[0] == "with" and "--" in arguments[:-1]
    cut = arguments.index("--") if is_with else len(arguments)
    with tempfile.NamedTemporaryFile("w", dir=inbox, delete=False) as request:
        fcntl.flock(request, fcntl.LOCK_EX)
        json.dump({"folder": os.getcwd(), "words": arguments[:cut], "holds": is_with}, request)
        request.flush()
        os.rename(request.name, f"{request.name}.json")
        answer = folder / os.path.basename(request.name)
        token, ended = answer.with_suffix(".token"), answer.with_suffix(".answer")

        def is_over() -> bool:
            return ended.exists() or not is_locked(folder)

        wait(lambda: token.exists() or is_over())
        status = 0
        if token.exists():
            environment = {**os.environ, "RIGHTOFWAY_FENCING_TOKEN": token.read_text().strip()}
            status = process.run(arguments[cut + 1 :], environment, must_stop=is_over)
            # Emptying the request asks for the release. The lock keeps the answer there to read.
            request.truncate(0)
        wait(is_over)
        if not ended.exists():
            output.complain("The process that reaches the store from this sandbox has ended.")
            return 1
        code, printed, complaints = json.loads(ended.read_text())
    sys.stdout.write(printed)
    sys.stderr.write(complaints)
    return int(code or status)


def is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def wait(is_done: Callable[[], bool]) -> None:
    while not is_done():
        time.sleep(POLL_SECONDS)
