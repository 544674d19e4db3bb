"""A whole run of `rightofway-hook`, against starting Python and doing nothing."""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path

import rightofway
from harness import Ratio, workspace

POLICY = Path(rightofway.__file__).parent / "templates" / "coding" / "rightofway.yaml"
HOOK = shutil.which("rightofway-hook", path=sysconfig.get_path("scripts"))
ROUNDS = 31
FILES = 10


def processor_time() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def runner(folder: Path) -> Callable[..., tuple[float, float, bytes]]:
    # An installed package has its bytecode, whatever the environment says.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "pyc")}

    def run(command: list[str], sent: str = "") -> tuple[float, float, bytes]:
        clock, processor = time.perf_counter(), processor_time()
        ran = subprocess.run(command, input=sent.encode(), env=env, capture_output=True, check=True)
        return time.perf_counter() - clock, processor_time() - processor, ran.stdout

    return run


def measure() -> list[Ratio]:
    with workspace(POLICY.read_text()) as folder:
        (folder / ".git").mkdir()
        run = runner(folder)

        def hook(session: str, tool: str, *, refused: bool, **arguments: str) -> tuple[float, ...]:
            sent = {"hook_event_name": "PreToolUse", "session_id": session, "cwd": str(folder)}
            sent |= {"tool_name": tool, "tool_input": arguments}
            *times, printed = run([HOOK, "claude-code"], json.dumps(sent))
            assert b"rule: held" in printed if refused else not printed, printed
            return tuple(times)

        works = {
            "python": lambda n: run([sys.executable, "-c", "pass"]),
            "an edit": lambda n: hook("a", "Edit", refused=False, file_path=f"{n % FILES}.py"),
            "a refused edit": lambda n: hook("b", "Edit", refused=True, file_path="0.py"),
            "a shell command": lambda n: hook("a", "Bash", refused=False, command="make | tail"),
            "a refused git stash": lambda n: hook("b", "Bash", refused=True, command="git stash"),
        }
        # They take turns, so that a slow spell of the machine hits them all.
        rounds = [{name: work(n) for name, work in works.items()} for n in range(ROUNDS + 1)][1:]

    def rate(name: str, clock: int) -> float:
        return 1 / statistics.median(each[name][clock] for each in rounds)

    return [
        Ratio(
            f"the hook, for {name}{how}", "python -c pass", rate(name, n), rate("python", n), 1 / 7
        )
        for n, how in enumerate(("", ", in processor time"))
        for name in list(works)[1:]
    ]
