"""Reports whether each program has the hooks, trusts them and has run them."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from rightofway.api.locate import Checkout
from rightofway.integrations.hooks import precommit, settings
from rightofway.integrations.hooks.git import run_git
from rightofway.integrations.hooks.programs import PROGRAMS, Program
from rightofway.integrations.hooks.settings import LOCAL, PROJECT, USER
from rightofway.integrations.hooks.work_db import FIRED, db_folder_of
from rightofway.values.errors import FileError
from rightofway.values.times import format_time, from_datetime


class HookStatus(NamedTuple):
    name: str
    installed: bool
    scopes: list[str]
    files: list[Path]
    # None where the hooks are not installed, or the program keeps no record that can be read.
    trusted: bool | None
    last_fired: str | None
    # What a person must do before the hooks protect all that they can.
    steps: list[str]


def survey(root: Path) -> list[HookStatus]:
    programs = [_status(program, root) for program in PROGRAMS.values()]
    check, steps = precommit.source(root), []
    folder = run_git(root, "config", precommit.BIN_SETTING, allowed=1)
    if not any(each.installed for each in programs):
        steps.append("No program has the hooks. Run: rightofway hooks install")
    elif not (folder and shutil.which(precommit.EXECUTABLE, path=folder)):
        steps.append(f"This clone cannot find rightofway. Run: {_install(programs)}")
    elif check is None:
        steps.append(f"Commits are not checked. Run: {_install(programs)}")
    files, fired = [check] if check else [], _last_fired(root, "pre-commit")
    return [*programs, HookStatus("git", bool(check), [], files, None, fired, steps)]


def _install(programs: list[HookStatus]) -> str:
    first = next(each for each in programs if each.installed)
    return _install_command(first.name, first.scopes[0])


def _install_command(name: str, scope: str) -> str:
    return f"rightofway hooks install {name}" + f" --scope {scope}" * (scope != PROJECT)


def _status(program: Program, root: Path) -> HookStatus:
    found, steps, trusted = dict(settings.installed(program, root)), [], None
    for scope, file in found.items() if program.host is None else ():
        try:
            if not settings.is_current(program, file):
                steps.append(
                    f"{file} is out of date, so some changes go unseen. Run: "
                    + _install_command(program.name, scope)
                )
        except FileError as error:
            steps += map(str, error.problems)
    if found and program.name in _OBSTACLES:
        try:
            obstacles = list(_OBSTACLES[program.name](program, root, found))
        # These files are the program's own, and their form may change.
        except (OSError, ValueError, AttributeError, TypeError, FileError):
            pass
        else:
            trusted = not obstacles
            is_used = program.host is None or shutil.which(program.executable)
            steps += obstacles if is_used else []
    fired = _last_fired(root, program.name)
    return HookStatus(program.name, bool(found), [*found], [*found.values()], trusted, fired, steps)


def _last_fired(root: Path, name: str) -> str | None:
    mark = Path(db_folder_of(str(root)) or root, FIRED, name)
    if not mark.exists():
        return None
    return format_time(from_datetime(datetime.fromtimestamp(int(mark.stat().st_mtime), UTC)))


def _json(file: Path) -> Any:
    """Reads a program's own record, which may have lines of comment."""
    text = file.read_text(encoding="utf-8-sig") if file.exists() else "{}"
    return json.loads(re.sub(r"(?m)^\s*//.*", "", text))


def _merged(program: Program, root: Path, *keys: str) -> object:
    """Reads one setting, where local settings override the project's, and those the user's."""
    for scope in (LOCAL, PROJECT, USER):
        value = _json(settings.file_of(program, scope, root))
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def _homes(root: Path) -> list[str]:
    """Lists the folders whose trust may reach a worktree, nearest first."""
    return list(map(str, (root, Checkout(root).main, *root.parents)))


def _claude_code(program: Program, root: Path, found: dict[str, Path]) -> Iterator[str]:
    if _merged(program, root, "disableAllHooks"):
        yield "Claude Code's settings have `disableAllHooks`. Take that out."
    record = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    projects = _json(record).get("projects", {})
    if not any(projects.get(home, {}).get("hasTrustDialogAccepted") for home in _homes(root)):
        yield "Start Claude Code here, and trust the folder. Only `claude -p` runs hooks without."


def codex_hashes(file: Path) -> dict[str, str]:
    """Maps Codex's key for each of our hooks in a file to the hash by which it is trusted."""
    hashes = {}
    for event, groups in settings.read(file).get("hooks", {}).items():
        label = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", event).lower()
        for number, group in enumerate(groups):
            for place, handler in enumerate(group.get("hooks", ())):
                if settings.is_ours(handler):
                    filled = {"async": False, "timeout": 600, **handler}
                    identity = {**group, "event_name": label, "hooks": [filled]}
                    text = json.dumps(identity, sort_keys=True, separators=(",", ":"))
                    digest = hashlib.sha256(text.encode()).hexdigest()
                    hashes[f"{file}:{label}:{number}:{place}"] = f"sha256:{digest}"
    return hashes


def _codex(program: Program, root: Path, found: dict[str, Path]) -> Iterator[str]:
    record = settings.user_folder(program) / "config.toml"
    config = tomllib.loads(record.read_text(encoding="utf-8") if record.exists() else "")
    if config.get("features", {}).get("hooks") is False:
        yield f"{record} turns hooks off. Take `hooks = false` out of `[features]`."
    levels = (config.get("projects", {}).get(home, {}).get("trust_level") for home in _homes(root))
    files = [found[USER]] if USER in found else []
    if found.keys() - {USER} and next(filter(None, levels), None) == "trusted":
        # In a linked worktree, Codex runs the main worktree's hooks.
        files.append(Checkout(root).main / program.settings)
    states = config.get("hooks", {}).get("state", {})
    trusted = {(k, v.get("trusted_hash")) for k, v in states.items() if v.get("enabled", True)}
    if not any(hashes and hashes.items() <= trusted for hashes in map(codex_hashes, files)):
        yield "Start Codex here, trust the folder, and then trust the hooks with /hooks."


def _gemini(program: Program, root: Path, found: dict[str, Path]) -> Iterator[str]:
    if _merged(program, root, "hooksConfig", "enabled") is False:
        yield "Gemini CLI's settings turn hooks off. Take `hooksConfig.enabled` out."
    if _merged(program, root, "security", "folderTrust", "enabled") is False:
        return
    levels = {
        Path(folder).parent if level == "TRUST_PARENT" else Path(folder): level
        for folder, level in _json(settings.user_folder(program) / "trustedFolders.json").items()
    }
    nearest = next((levels[each] for each in (root, *root.parents) if each in levels), None)
    if nearest in (None, "DO_NOT_TRUST"):
        yield "Start Gemini CLI here, and trust the folder."


def _copilot(program: Program, root: Path, found: dict[str, Path]) -> Iterator[str]:
    home = Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot")
    if not any(map(root.is_relative_to, _json(home / "config.json").get("trustedFolders", ()))):
        yield "Start Copilot CLI here, and trust the folder."


# Each function yields what keeps a program from running the hooks that it has.
_OBSTACLES: dict[str, Callable[[Program, Path, dict[str, Path]], Iterator[str]]] = {
    "claude-code": _claude_code,
    "codex": _codex,
    "gemini": _gemini,
    "copilot": _copilot,
}
