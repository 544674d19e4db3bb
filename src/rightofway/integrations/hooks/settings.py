"""Adds the hooks to the coding agents' settings, and takes them out again.

Settings may be committed, so they hold no path of this machine. Git's config holds that.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from rightofway.integrations.hooks import precommit
from rightofway.integrations.hooks.git import run_git
from rightofway.integrations.hooks.precommit import BIN_SETTING, EXECUTABLE
from rightofway.integrations.hooks.programs import BEFORE, PROGRAMS, Program
from rightofway.policy import editor
from rightofway.policy.yaml_document import read_text
from rightofway.values.errors import FileError, InvalidValueError, Problem

# Committed for the team, kept to this checkout, or in the user's home for every repository.
SCOPES = PROJECT, LOCAL, USER = "project", "local", "user"
# The programs that have settings of their own.
HOSTS = [program for program in PROGRAMS.values() if program.host is None]
# This marks a command as one that `install` wrote, or that a person wrote by its example.
_OURS = re.compile(rf"\b{EXECUTABLE} ({'|'.join(PROGRAMS)})\b")


class SettingsChange(NamedTuple):
    name: str
    file: Path
    # "installed", "removed", "unchanged", or "skipped" for a hook that other repositories share.
    result: str


def in_use(root: Path | None) -> list[Program]:
    """Lists Claude Code, and each other program that has a settings folder or is on the PATH."""
    first, *others = HOSTS
    folders = {p: (root / p.settings).parent if root else user_folder(p) for p in others}
    return [first, *(p for p in others if folders[p].is_dir() or shutil.which(p.executable))]


def user_folder(program: Program) -> Path:
    moved = program.home_variable and os.environ.get(program.home_variable)
    return Path(moved) if moved else Path.home() / Path(program.settings).parent


def file_of(program: Program, scope: str, root: Path | None) -> Path:
    """A program with no local settings uses the project's file, which git is told to ignore."""
    if scope == USER or root is None:
        return user_folder(program) / Path(program.settings).name
    return root / ((scope == LOCAL and program.local_settings) or program.settings)


def installed(program: Program, root: Path) -> Iterator[tuple[str, Path]]:
    """Yields each scope and file in which the program finds the hooks."""
    for scope in SCOPES if program.host is None else (PROJECT, LOCAL):
        file = file_of(program, scope, root)
        if not _has_ours(file):
            continue
        is_local = scope != USER and precommit.is_excluded(root, file)
        if program.local_settings or is_local == (scope == LOCAL):
            yield scope, file


def is_current(program: Program, file: Path) -> bool:
    return _planned(file, program, adding=True) is None


def read(file: Path) -> dict[str, Any]:
    return _parse(file, read_text(file) if file.exists() else "")


def is_ours(handler: object) -> bool:
    return isinstance(handler, dict) and bool(_OURS.search(str(handler.get("command"))))


def install(root: Path | None, programs: Iterable[Program], scope: str) -> list[SettingsChange]:
    """Installs the hooks. `root` is None for the user's, outside a repository with a policy."""
    folder = _scripts_folder()
    files = [(program, file_of(program, scope, root)) for program in programs]
    for _, file in files:
        if root and scope == LOCAL and precommit.is_tracked(root, file):
            raise InvalidValueError(
                f"{file} is committed, so hooks in it would not stay local. Use `--scope user`, or "
                "name other programs. No file was changed."
            )
    changes = _rewrite(files, adding=True)
    if scope == USER:
        run_git(Path.home(), "config", "--global", BIN_SETTING, str(folder))
    if root is None:
        return changes
    if scope != USER:
        precommit.exclude(root, [file for _, file in files], wanted=scope == LOCAL)
    run_git(root, "config", "--local", BIN_SETTING, str(folder))
    added = precommit.add(root, may_commit=scope == PROJECT)
    return [*changes, *(SettingsChange("git", *change) for change in added)]


def uninstall(
    root: Path | None, programs: list[Program], scopes: list[str]
) -> list[SettingsChange]:
    """Removes the hooks. The commit check goes with the last program that has them here."""
    files = [
        (program, file)
        for program in programs
        for file in dict.fromkeys(file_of(program, scope, root) for scope in scopes)
        if _has_ours(file) or file == file_of(program, scopes[0], root)
    ]
    changes = _rewrite(files, adding=False)
    if USER in scopes and not any(_has_ours(file_of(each, USER, None)) for each in HOSTS):
        run_git(Path.home(), "config", "--global", "--unset-all", BIN_SETTING, allowed=5)
    if root is None:
        return changes
    precommit.exclude(root, [file for _, file in files if not file.exists()], wanted=False)
    if any(any(installed(program, root)) for program in HOSTS):
        return changes
    run_git(root, "config", "--local", "--unset-all", BIN_SETTING, allowed=5)
    return [*changes, *(SettingsChange("git", *change) for change in precommit.remove(root))]


def _has_ours(file: Path) -> bool:
    return file.is_file() and EXECUTABLE.encode() in file.read_bytes()


def _scripts_folder() -> Path:
    for folder in (sysconfig.get_path("scripts"), Path(sys.argv[0]).resolve().parent, None):
        if found := shutil.which(EXECUTABLE, path=folder):
            return Path(found).absolute().parent
    raise InvalidValueError(f"{EXECUTABLE} is not installed. Install rightofway again, with pip.")


def _command(program: Program, moment: str) -> str:
    """Status 2 refuses a tool. It would keep an agent from stopping, so the others use 1."""
    where = f' -C "${{{program.project_variable}:-.}}"' if program.project_variable else ""
    failure = 2 if moment == BEFORE else 1
    # Reading the input spares the program a broken pipe, which it may take for a failure.
    script = precommit.launcher(
        program.name, failure, git=f"git{where}", otherwise="cat >/dev/null"
    )
    # The user's own shell may not be POSIX.
    return shlex.join(["sh", "-c", script])


def _rewrite(files: list[tuple[Program, Path]], *, adding: bool) -> list[SettingsChange]:
    # All are read before any is written, so that a broken one leaves nothing half done.
    planned = [(program, file, _planned(file, program, adding)) for program, file in files]
    changes = []
    for program, file, text in planned:
        if text == "" and not file.is_symlink():
            file.unlink()
            with suppress(OSError):
                file.parent.rmdir()
        elif text is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
            editor.replace(file, text or "{}\n")
        result = "unchanged" if text is None else "installed" if adding else "removed"
        changes.append(SettingsChange(program.name, file, result))
    return changes


def _planned(file: Path, program: Program, adding: bool) -> str | None:
    """Returns the file's new text: empty if nothing is left, and None if it stays as it is."""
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
        is_same = [each for each in there.get(event, ()) if each not in hooks[event]] == [ours]
        hooks[event] = there[event] if is_same else [*hooks[event], ours]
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
        elif not is_ours(entry):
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
