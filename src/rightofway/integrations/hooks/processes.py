"""Finds a shell command's text among the command lines of running processes."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from rightofway.integrations.hooks import git

_MOST_ANCESTORS = 32
_TELLING_LETTERS = 12


def letters(text: str) -> str:
    """Text without the quotes and spaces that each program's shell adds in its own way."""
    return re.sub(r"[^A-Za-z0-9]+", "", text)


def is_in(text: str, line: str) -> bool:
    """A short text, such as `ls`, could be part of any line, and so must end a shell's."""
    return (
        text in line if len(text) >= _TELLING_LETTERS else line.endswith(f"c{text}") and bool(text)
    )


def is_running(command: str) -> bool:
    """Whether any process seems to be this command, or the shell that was given it."""
    text = letters(command)
    # A shell that has one command left becomes that command.
    last = letters(re.split(r"&&|[;\n]", command.strip())[-1])
    return any(
        is_in(text, line) or f"eval{text}" in line or (last and line.endswith(last))
        for line in map(letters, _all_lines())
    )


def _all_lines() -> list[str]:
    if not os.path.isdir("/proc/self"):
        return _ps("-A", "-o", "args=").split("\n")
    lines = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            lines.append(git.read_text(f"/proc/{process}/cmdline"))
    return lines


def ancestors() -> list[str]:
    """The command line of this process and of each one above it, as far as the system shows."""
    lines, process = list[str](), os.getpid()
    while process > 1 and len(lines) < _MOST_ANCESTORS:
        if os.path.isdir("/proc/self"):
            try:
                parent = git.read_text(f"/proc/{process}/stat").rpartition(")")[2].split()[1]
                line = git.read_text(f"/proc/{process}/cmdline")
            except (OSError, IndexError):
                break
        else:
            parent, _, line = _ps("-o", "ppid=,args=", "-p", str(process)).strip().partition(" ")
        lines.append(line)
        process = int(parent or 0)
    return lines


def _ps(*options: str) -> str:
    import subprocess

    return os.fsdecode(subprocess.run(["ps", "-ww", *options], capture_output=True).stdout)
