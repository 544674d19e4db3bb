"""Runs one page of the docs in the current folder, top to bottom, and prints what it printed.

A `python` block runs in the page's one namespace, and an `sh` block in a shell that stops at the
first failure. A block marked `file=NAME` is written to that file. Each line of a `text output`
block must appear in what the block before it printed, with `...` standing for anything. Other
blocks, such as `console`, are only shown.
"""

import contextlib
import io
import re
import subprocess
import sys
from pathlib import Path


def blocks(page):
    fenced = re.findall(r"^```([^\n]*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(info.split(), body) for info, body in fenced]


def check_output(wanted, printed):
    printed = re.sub(r"[ \t]+", " ", printed)
    for line in wanted.splitlines():
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        assert re.search(pattern, printed), f"{line!r} is not in:\n{printed}"


def run(page):
    namespace, printed = vars(sys.modules["__main__"]), ""
    for info, body in blocks(page):
        files = [word.removeprefix("file=") for word in info if word.startswith("file=")]
        if files:
            Path(files[0]).parent.mkdir(parents=True, exist_ok=True)
            Path(files[0]).write_text(body)
        elif info == ["python"]:
            with contextlib.redirect_stdout(io.StringIO()) as captured:
                exec(compile(body, str(page), "exec"), namespace)
            printed = captured.getvalue()
        elif info == ["sh"]:
            shell = subprocess.run(
                ["bash", "-ec", body], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            printed = shell.stdout
            assert shell.returncode == 0, f"{body}\n{printed}"
        elif info == ["text", "output"]:
            check_output(body, printed)
