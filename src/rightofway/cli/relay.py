"""Runs `rightofway` for an agent whose sandbox cannot write the store.

The hook starts this process before a shell command, and `sandbox.py` sends it the requests. It
carries out only commands about the agent's own claims and work.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from rightofway.cli.sandbox import CARRIED, POLL_SECONDS, is_locked, wait
from rightofway.integrations.hooks import git, relay
from rightofway.integrations.hooks.programs import AGENT_VARIABLE
from rightofway.values.errors import InvalidValueError

_NOT_CARRIED = ("--policy", "--store", "--person")
# Codex does not report the end of a command that it has left running.
_OPEN_SECONDS = 15 * 60
_MOST_REQUESTS = 100
_MOST_REQUEST_BYTES = 2**20
# This stands in for the command of `with`: it passes the token on, and waits for its input to end.
_PLACEHOLDER = 'echo "$RIGHTOFWAY_FENCING_TOKEN" > "$0.new"; mv "$0.new" "$0"; read -r _; exit 0'


def serve(folder: Path, instance: str) -> None:
    mark = folder / relay.OPEN
    inbox = git.read_text(str(mark))
    deadline = time.monotonic() + _OPEN_SECONDS
    served: dict[Path, threading.Thread] = {}
    while inbox and mark.exists() and time.monotonic() < deadline and len(served) < _MOST_REQUESTS:
        if request := next((x for x in Path(inbox).glob("*.json") if x not in served), None):
            served[request] = threading.Thread(target=_serve_one, args=(request, folder, instance))
            served[request].start()
        time.sleep(POLL_SECONDS)
    mark.unlink(missing_ok=True)
    for thread in served.values():
        thread.join()
    for leftover in filter(None, (inbox, str(folder))):
        shutil.rmtree(leftover, ignore_errors=True)


def _serve_one(request: Path, folder: Path, instance: str) -> None:
    answer = folder / request.stem
    with tempfile.TemporaryFile(dir=folder) as out, tempfile.TemporaryFile(dir=folder) as err:
        try:
            code = _run(request, answer.with_suffix(".token"), instance, out, err)
        except (InvalidValueError, OSError, ValueError, TypeError, LookupError) as error:
            code = 2
            err.write(f"Error: {error}\n".encode(errors="replace"))
        texts = [os.pread(each.fileno(), each.seek(0, 2), 0) for each in (out, err)]
    answer.write_text(json.dumps([code, *(text.decode(errors="replace") for text in texts)]))
    answer.rename(answer.with_suffix(".answer"))
    wait(lambda: not is_locked(request))


def _run(request: Path, token: Path, instance: str, out: IO[bytes], err: IO[bytes]) -> int:
    with open(os.open(request, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        sent = json.loads(file.read(_MOST_REQUEST_BYTES) or b"")
    place, words = os.path.realpath(sent["folder"]), list(map(str, sent["words"]))
    _check(place, words, instance)
    if sent["holds"]:
        words += ["--", "/bin/sh", "-c", _PLACEHOLDER, str(token)]
    command = [sys.executable, "-P", "-m", "rightofway", *words]
    with subprocess.Popen(command, cwd=place, stdin=subprocess.PIPE, stdout=out, stderr=err) as run:
        wait(lambda: run.poll() is not None or not _is_wanted(request))
        if not token.exists():
            run.terminate()
    return run.returncode


def _check(place: str, words: list[str], instance: str) -> None:
    """Refuses whatever would reach beyond the agent's own claims and worktree."""
    from rightofway.cli.permissions import requirement
    from rightofway.cli.registry import Who

    worktree = git.worktree_of(os.getcwd()) or os.getcwd()
    if words[0] not in CARRIED or "--" in words or any(w.startswith(_NOT_CARRIED) for w in words):
        raise InvalidValueError(f"In a sandbox, leave out {', '.join(_NOT_CARRIED)} and `--`.")
    needs = requirement(words)
    is_own = needs.agent in (None, os.environ[AGENT_VARIABLE]) and needs.instance in (
        None,
        instance,
    )
    if needs.who is Who.PERSON or not is_own:
        raise InvalidValueError("In a sandbox, an agent can run this only as itself.")
    paths = [place, *(os.path.join(place, word) for word in words if words[0] == "work")]
    if not all(git.is_within(os.path.realpath(path), worktree) for path in paths):
        raise InvalidValueError(f"In a sandbox, this reaches only the files in {worktree}.")


def _is_wanted(request: Path) -> bool:
    with suppress(OSError):
        return is_locked(request) and request.stat().st_size > 0
    return False


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
