"""Whole runs of `rightofway-hook`, against starting Python and doing nothing.

The figures are processor time, git's included, so that a busy machine does not move them.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import sysconfig
from pathlib import Path

import rightofway
from harness import Ratio, workspace

POLICY = Path(rightofway.__file__).parent / "templates" / "coding" / "rightofway.yaml"
HOOK = shutil.which("rightofway-hook", path=sysconfig.get_path("scripts"))
ROUNDS = 9
SIZES = (100, 50_000)


def processor_time() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


class Repository:
    def __init__(self, folder: Path, size: int) -> None:
        self.folder = folder
        # An installed package has its bytecode, whatever the environment says.
        cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / ".git/pyc")}
        self.env = os.environ | cache
        for number in range(size):
            self.file(number).parent.mkdir(exist_ok=True)
            self.file(number).write_text(f"NUMBER = {number % 100}\n" * 50)
        commit = "git -c user.name=n -c user.email=n@example.com -c gc.auto=0 commit -qm start"
        # Git reads files again until its index is a second newer than they are.
        self.run(["sh", "-c", f"git init -q && git add . && {commit} && sleep 1 && git status"])

    def file(self, number: int) -> Path:
        return self.folder / f"part{number // 100}" / f"{number}.py"

    def run(self, command: list[str], sent: str = "", *, refused: bool = False) -> float:
        started = processor_time()
        options = {"cwd": self.folder, "env": self.env, "capture_output": True, "check": True}
        ran = subprocess.run(command, input=sent.encode(), **options)
        assert (b'"deny"' in ran.stdout) == refused and not ran.stderr, ran
        return processor_time() - started

    def hook(self, event: str, tool: str, *, refused: bool = False, **arguments: str) -> float:
        sent = {"hook_event_name": f"{event}ToolUse", "cwd": str(self.folder), "tool_name": tool}
        sent |= {"session_id": "rival" if refused else "author", "tool_input": arguments}
        return self.run([HOOK, "claude-code"], json.dumps(sent), refused=refused)

    def command(self, command: str, output: Path | None = None) -> float:
        before = self.hook("Pre", "Bash", command=command)
        if output is not None:
            output.write_text("Done.\n")
        return before + self.hook("Post", "Bash", command=command)

    def round(self, number: int) -> dict[str, float]:
        """Times everything once, so that a slow spell of the machine hits it all."""
        file = self.file(number)
        times = {
            "python": self.run([sys.executable, "-c", "pass"]),
            "status": self.run(["git", "status", "--porcelain"]),
            "a read-only command": self.hook("Pre", "Bash", command="git diff | grep -n NUMBER"),
            "a command that shows a file": self.hook("Pre", "Bash", command=f"cat {file}"),
            "before a turn's first edit of a file": self.hook("Pre", "Edit", file_path=str(file)),
        }
        file.write_text("NUMBER = None\n")
        return times | {
            "after an edit": self.hook("Post", "Edit", file_path=str(file)),
            "before a further edit": self.hook("Pre", "Edit", file_path=str(file)),
            "a refused edit": self.hook("Pre", "Edit", refused=True, file_path=str(file)),
            "around `make test`": self.command("make test | tail"),
            "around `sed -i`": self.command(f"sed -i s/None/0/ {file}"),
            "around a first `>` to a file": self.command(f"make > {file}.out", Path(f"{file}.out")),
        }


def measure() -> list[Ratio]:
    ratios = []
    for size in SIZES:
        with workspace(POLICY.read_text()) as folder:
            repository = Repository(folder, size)
            rounds = [repository.round(number) for number in range(ROUNDS + 1)][1:]
        times = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
        python, status = times.pop("python"), times.pop("status")
        for name, seconds in times.items():
            if "around" in name:
                name, seconds = f"{name}, less two `git status`", seconds - 2 * status
            work = f"the hook in {size:,} files: {name}"
            ratios.append(Ratio(work, "python -c pass", 1 / seconds, 1 / python))
    return ratios
