"""Adds the hooks to a repository's settings and to git, and takes them out again.

Settings are committed, so they hold no path of this machine: that is in the clone's git config.
"""

from __future__ import annotations

import json
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from rightofway.integrations.hooks.commits import run_git
from rightofway.integrations.hooks.main import PRE_COMMIT
from rightofway.integrations.hooks.programs import BEFORE, PROGRAMS, Program
from rightofway.policy import editor
from rightofway.policy.yaml_document import read_text
from rightofway.values.errors import FileError, InvalidValueError, Problem

EXECUTABLE = "rightofway-hook"
_FOLDER_SETTING = "rightofway.bin"
_CURE = (
    "rightofway-hook could not run, so this is refused. A person must install rightofway and run: "
    "rightofway hooks install"
)
# What marks a command as one that `install` wrote, or a person by its example.
_OURS = re.compile(rf"\b{EXECUTABLE} ({'|'.join(PROGRAMS)})\b")
_KEPT = "pre-commit.before-rightofway"
_RUN_KEPT = f'kept="$(dirname "$0")/{_KEPT}"; if [ -x "$kept" ]; then exec "$kept" "$@"; fi\n'
_SHEBANG = "#!/bin/sh\n"
_SHELL_SCRIPT = re.compile(rb"#![^\n]*\b(ba|da|z|k)?sh\b[^\n]*\n")


class SettingsChange(NamedTuple):
    name: str
    file: Path
    # "installed", "removed", "unchanged", or "skipped" for a hook that other repositories share.
    result: str


def repository(folder: Path) -> Path:
    try:
        return Path(run_git(folder, "rev-parse", "--show-toplevel"))
    except InvalidValueError as error:
        raise InvalidValueError(f"{error} Run this in a git repository's worktree.") from None


def in_use(root: Path) -> list[Program]:
    """Claude Code, and each other program that has settings here or is on the PATH."""
    first, *others = (program for program in PROGRAMS.values() if program.host is None)
    used = (p for p in others if (root / p.settings).parent.is_dir() or shutil.which(p.executable))
    return [first, *used]


def install(root: Path, programs: Iterable[Program]) -> list[SettingsChange]:
    folder = _scripts_folder()
    changes = _rewrite(root, programs, adding=True)
    run_git(root, "config", "--local", _FOLDER_SETTING, str(folder))
    return [*changes, _add_to_git(root)]


def uninstall(root: Path, programs: Iterable[Program]) -> list[SettingsChange]:
    """The pre-commit check goes with the last program."""
    changes = _rewrite(root, programs, adding=False)
    files = (root / program.settings for program in PROGRAMS.values())
    if any(file.is_file() and EXECUTABLE.encode() in file.read_bytes() for file in files):
        return changes
    run_git(root, "config", "--local", "--unset-all", _FOLDER_SETTING, allowed=5)
    return [*changes, _remove_from_git(root)]


def _scripts_folder() -> Path:
    for folder in (sysconfig.get_path("scripts"), Path(sys.argv[0]).resolve().parent, None):
        if found := shutil.which(EXECUTABLE, path=folder):
            return Path(found).absolute().parent
    raise InvalidValueError(f"{EXECUTABLE} is not installed. Install rightofway again, with pip.")


def _invocation(name: str, project_variable: str | None = None) -> str:
    where = f' -C "${{{project_variable}:-.}}"' if project_variable else ""
    # An empty entry in PATH would stand for the current folder.
    return f'PATH="$(git{where} config {_FOLDER_SETTING} || echo /bin):$PATH" {EXECUTABLE} {name}'


def _command(program: Program, moment: str) -> str:
    """2 refuses a tool, but keeps an agent from stopping. The user's own shell may not be POSIX."""
    failure = f'{{ echo "{_CURE}" >&2; exit 2; }}' if moment == BEFORE else "exit 1"
    return shlex.join(
        ["sh", "-c", f"{_invocation(program.name, program.project_variable)} || {failure}"]
    )


def _rewrite(root: Path, programs: Iterable[Program], *, adding: bool) -> list[SettingsChange]:
    # All are read before any is written, so that a broken one leaves nothing half done.
    planned = [(each, _planned(root / each.settings, each, adding)) for each in programs]
    changes = []
    for program, text in planned:
        file = root / program.settings
        if text == "" and not file.is_symlink():
            file.unlink()
            with suppress(OSError):
                file.parent.rmdir()
        elif text is not None:
            file.parent.mkdir(exist_ok=True)
            file.touch()
            editor.replace(file, text or "{}\n")
        result = "unchanged" if text is None else "installed" if adding else "removed"
        changes.append(SettingsChange(program.name, file, result))
    return changes


def _planned(file: Path, program: Program, adding: bool) -> str | None:
    """The file's new text: empty if nothing is left in it, and None if it stays as it is."""
    text = read_text(file) if file.exists() else ""
    before = _parse(file, text)
    hooks = {}
    for event, entries in before.get("hooks", {}).items():
        if not isinstance(entries, list):
            hooks[event] = entries
        elif (kept := _without_ours(entries)) or not entries:
            hooks[event] = kept
    for event, moment in program.events.items() if adding else ():
        if not isinstance(hooks.setdefault(event, []), list):
            _refuse(file, None, f"`hooks.{event}` must be a list")
        ours, there = program.entry(_command(program, moment), moment), before.get("hooks", {})
        is_current = [each for each in there.get(event, ()) if each not in hooks[event]] == [ours]
        hooks[event] = there[event] if is_current else [*hooks[event], ours]
    if hooks == before.get("hooks", {}):
        return None
    required = {"version": 1} if program.name == "cursor" else {}
    after = {**(required if adding else {}), **before, "hooks": hooks}
    if not hooks:
        del after["hooks"]
    if after == required:
        return ""
    indent = re.search(r"^[ \t]+(?=\")", text, re.MULTILINE)
    return json.dumps(after, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"


def _without_ours(entries: list[Any]) -> list[Any]:
    kept = []
    for entry in entries:
        if isinstance(entry, dict) and isinstance(entry.get("hooks"), list) and entry["hooks"]:
            if others := _without_ours(entry["hooks"]):
                kept.append({**entry, "hooks": others})
        elif not (isinstance(entry, dict) and _OURS.search(str(entry.get("command")))):
            kept.append(entry)
    return kept


def _parse(file: Path, text: str) -> dict[str, Any]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            _refuse(file, None, f"It has the key `{max(keys, key=keys.count)}` twice")
        return fields

    try:
        settings = json.loads(text if text.strip() else "{}", object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        fault = f"It is not plain JSON, which has no comments or trailing commas: {error.msg}"
        _refuse(file, error.lineno, fault)
    except RecursionError:
        _refuse(file, None, "It nests too deeply")
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks", {}), dict):
        _refuse(file, None, "It must be a JSON object, and so must its `hooks`")
    return settings


def _refuse(file: Path, line: int | None, fault: str) -> NoReturn:
    cure = "Mend that and run this again. No file was changed."
    raise FileError([Problem(str(file), line, f"{fault}. {cure}")]) from None


def check_line() -> str:
    """The line of shell that runs the pre-commit check."""
    return f'{_invocation(PRE_COMMIT)} || {{ [ $? -lt 126 ] || echo "{_CURE}" >&2; exit 1; }}\n'


def _git_hook(root: Path) -> tuple[Path, bool]:
    """The pre-commit hook's path, and whether it is this repository's alone."""
    hooks, common = (
        (root / run_git(root, "rev-parse", *question)).resolve()
        for question in (("--git-path", "hooks"), ("--git-common-dir",))
    )
    return hooks / PRE_COMMIT, hooks.is_relative_to(common) or hooks.is_relative_to(root.resolve())


def _add_to_git(root: Path) -> SettingsChange:
    hook, is_own = _git_hook(root)
    script = hook.read_bytes() if hook.exists() else b""
    if f"{EXECUTABLE} {PRE_COMMIT}".encode() in script:
        return SettingsChange("git", hook, "unchanged")
    if not is_own:
        return SettingsChange("git", hook, "skipped")
    # A shell script is added to where it is, since many find their work by their own name.
    shebang = _SHELL_SCRIPT.match(script)
    if shebang and not hook.is_symlink() and shutil.which(hook):
        hook.write_bytes(shebang[0] + check_line().encode() + script[shebang.end() :])
        return SettingsChange("git", hook, "installed")
    if hook.exists() or hook.is_symlink():
        if hook.with_name(_KEPT).exists():
            _refuse(hook.with_name(_KEPT), None, "It is in the way of keeping the present hook")
        hook.rename(hook.with_name(_KEPT))
    hook.parent.mkdir(parents=True, exist_ok=True)
    hook.write_bytes((_SHEBANG + check_line() + _RUN_KEPT).encode())
    hook.chmod(0o755)
    return SettingsChange("git", hook, "installed")


def _remove_from_git(root: Path) -> SettingsChange:
    hook, is_own = _git_hook(root)
    script = hook.read_bytes() if hook.exists() and is_own else b""
    rest = script.replace(check_line().encode(), b"")
    if rest == script:
        return SettingsChange("git", hook, "unchanged")
    if rest == (_SHEBANG + _RUN_KEPT).encode():
        hook.unlink()
        with suppress(FileNotFoundError):
            hook.with_name(_KEPT).rename(hook)
    else:
        hook.write_bytes(rest)
    return SettingsChange("git", hook, "removed")
