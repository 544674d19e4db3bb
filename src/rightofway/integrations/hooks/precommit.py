"""Puts the commit check where git will run it, and keeps it there.

Husky and lefthook write git's hook afresh at every install, so the check goes into their own
settings. `repair` covers a tool that arrives later.
"""

from __future__ import annotations

import io
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rightofway.integrations.hooks.git import LAST_CHECK, LAST_REFUSAL, PRE_COMMIT, run_git
from rightofway.values.errors import FileError, Problem

EXECUTABLE = "rightofway-hook"
# The folder of the executable. A clone whose own config has this setting fails closed.
BIN_SETTING = "rightofway.bin"
_CURE = (
    "rightofway-hook could not run, so this is refused. A person must install rightofway and run: "
    "rightofway hooks install"
)
_CALL = f"{EXECUTABLE} {PRE_COMMIT}".encode()
_OUR_LINE = re.compile(
    rf"(?m)^.*\b{BIN_SETTING}\b.*\b{EXECUTABLE} ({PRE_COMMIT}|{LAST_CHECK})\b.*\n?".encode()
)
_KEPT = ".before-rightofway"
_SHEBANG = "#!/bin/sh\n"
_SHELL_SCRIPT = re.compile(rb"#![^\n]*\b(ba|da|z|k)?sh\b[^\n]*\n")
_LEFTHOOK_NAMES = ("lefthook", ".lefthook", ".config/lefthook")

# A file, and what became of it: "installed", "removed", "unchanged" or "skipped".
Outcome = tuple[Path, str]


def launcher(argument: str, failure: int, *, git: str = "git", otherwise: str = "") -> str:
    """Returns the shell code that runs the hook.

    If the hook cannot run, the code exits with `failure` in a clone where it was installed, and
    with 0 in any other. The hook itself refuses with `failure`.
    """
    return "; ".join(
        filter(
            None,
            [
                # An empty entry in PATH would stand for the current folder.
                f'PATH="$({git} config {BIN_SETTING} || echo /bin):$PATH"',
                f"if command -v {EXECUTABLE} >/dev/null",
                f"then {EXECUTABLE} {argument} && exit",
                f"[ $? != {failure} ] || exit {failure}",
                "fi",
                f"if {git} config --local {BIN_SETTING} >/dev/null 2>&1",
                f'then echo "{_CURE}" >&2',
                f"exit {failure}",
                "fi",
                otherwise,
            ],
        )
    )


def check_line(hook: str = PRE_COMMIT) -> str:
    """Returns the line of shell that runs the commit check in one of git's hooks."""
    if hook == PRE_COMMIT:
        return f"({launcher(PRE_COMMIT, 1)}) || exit 1\n"
    # Only a refusal stops the commit, so a person's `--no-verify` works while the tool is broken.
    return (
        f'(PATH="$(git config {BIN_SETTING} || echo /bin):$PATH"; '
        f"command -v {EXECUTABLE} >/dev/null && {EXECUTABLE} {LAST_CHECK}; "
        f"[ $? != {LAST_REFUSAL} ]) || exit 1\n"
    )


def _run_kept(file: Path) -> str:
    """Returns the line of shell that runs the hook that was there before."""
    kept = f'kept="$(dirname "$0")/{file.name}{_KEPT}"'
    return f'{kept}; if [ -x "$kept" ]; then exec "$kept" "$@"; fi\n'


def is_tracked(root: Path, file: Path) -> bool:
    return file.is_relative_to(root) and bool(run_git(root, "ls-files", "--", str(file)))


def is_excluded(root: Path, file: Path) -> bool:
    return _exclusion(root, file) in _read(_exclude_file(root))


def exclude(root: Path, files: Iterable[Path], *, wanted: bool) -> None:
    """Has git ignore files in this clone alone, or takes that back."""
    listing = _exclude_file(root)
    text = before = _read(listing)
    for lines in (_exclusion(root, file) for file in files if file.is_relative_to(root)):
        if not wanted:
            text = text.replace(lines, b"")
        elif lines not in text:
            text += b"\n" * (text[-1:] not in b"\n") + lines
    if text != before:
        listing.parent.mkdir(exist_ok=True)
        listing.write_bytes(text)


def _exclusion(root: Path, file: Path) -> bytes:
    return os.fsencode(f"# rightofway hooks install\n/{file.relative_to(root).as_posix()}\n")


def _exclude_file(root: Path) -> Path:
    return root / run_git(root, "rev-parse", "--git-path", "info/exclude")


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


class _GitHook:
    """The pre-commit hook that git runs in one worktree."""

    def __init__(self, root: Path) -> None:
        self.root = root = root.resolve()
        named = run_git(root, "rev-parse", "--git-path", "hooks", "--git-common-dir").split("\n")
        folder, self.common = ((root / name).resolve() for name in named)
        self.file, self.last_file = folder / PRE_COMMIT, folder / LAST_CHECK
        # Other repositories may share a folder that is outside this one.
        self.is_own = folder.is_relative_to(self.common) or folder.is_relative_to(root)
        # Husky generates a folder `_`, whose scripts run those in the folder above.
        self.is_husky = folder.name == "_" and self.is_own
        self.husky_script = (folder.parent if self.is_husky else root / ".husky") / PRE_COMMIT

    def source(self) -> Path | None:
        """Finds the file from which a commit here runs the check, if any does."""
        if not os.access(self.file, os.X_OK):
            return None
        files = [self.file, *[self.husky_script] * self.is_husky]
        if b"lefthook" in _read(self.file):
            files.append(_lefthook_local(self.root))
        return next((file for file in files if _CALL in _read(file)), None)

    def add_last_check(self) -> None:
        """Adds the check that `--no-verify` does not skip, unless the hook's file is shared."""
        file = self.last_file
        if self.is_own and check_line(LAST_CHECK).encode() not in _read(file):
            if not is_tracked(self.root, file):
                if not file.is_relative_to(self.common):
                    exclude(self.root, [file], wanted=True)
                _add_to_hook(file)


def source(root: Path) -> Path | None:
    return _GitHook(root).source()


def add(root: Path, *, may_commit: bool) -> list[Outcome]:
    """Installs the check. Only with `may_commit` does it touch husky's script, which is shared."""
    hook = _GitHook(root)
    outcomes = []
    if may_commit and hook.husky_script.parent.is_dir():
        outcomes.append(_add_to_script(hook.husky_script))
    if any(next(root.glob(f"{name}.*"), None) for name in _LEFTHOOK_NAMES):
        outcomes += _change_lefthook(hook.root, adding=True)
    if hook.source() in (None, hook.file):
        is_shared = not hook.is_own or (not may_commit and is_tracked(hook.root, hook.file))
        is_there = hook.source() is not None
        left = hook.file, "unchanged" if is_there else "skipped"
        outcomes.append(left if is_shared else _add_to_hook(hook.file))
    hook.add_last_check()
    return outcomes


def repair(worktree: str) -> None:
    """Puts the check back if another tool has replaced git's hook. No tracked file is changed."""
    hook = _GitHook(Path(worktree))
    if hook.source() is None and hook.is_own and not is_tracked(hook.root, hook.file):
        if run_git(hook.root, "config", BIN_SETTING, allowed=1):
            if not hook.file.is_relative_to(hook.common):
                exclude(hook.root, [hook.file], wanted=True)
            _add_to_hook(hook.file)
    if hook.source() is not None:
        hook.add_last_check()


def remove(root: Path) -> list[Outcome]:
    hook = _GitHook(root)
    outcomes = _change_lefthook(hook.root, adding=False)
    # Git's usual hook keeps the check after husky has pointed git elsewhere.
    usual = hook.common / "hooks" / PRE_COMMIT
    own = [hook.file, hook.last_file] * hook.is_own
    for file in dict.fromkeys([*own, usual, usual.with_name(LAST_CHECK), hook.husky_script]):
        rest, count = _OUR_LINE.subn(b"", _read(file))
        if count and rest in (b"", (_SHEBANG + _run_kept(file)).encode()):
            file.unlink()
            with suppress(FileNotFoundError):
                file.with_name(file.name + _KEPT).rename(file)
        elif count:
            file.write_bytes(rest)
        outcomes += [(file, "removed")] * bool(count and file.name == PRE_COMMIT)
    exclude(hook.root, [hook.file, hook.last_file], wanted=False)
    return outcomes or [(hook.file, "unchanged")]


def _add_to_script(file: Path) -> Outcome:
    """Adds the check as a shell script's first command, in place of an older release's line."""
    script = _read(file)
    rest = _OUR_LINE.sub(b"", script)
    line = check_line(file.name).encode()
    if line in script or _CALL in rest:
        return file, "unchanged"
    start = rest.find(b"\n") + 1 if rest.startswith(b"#!") else 0
    file.write_bytes(rest[:start] + line + rest[start:])
    return file, "installed"


def _add_to_hook(file: Path) -> Outcome:
    script = _read(file)
    # A shell script is added to where it is, since many find their work by their own name.
    is_shell = _SHELL_SCRIPT.match(script) and not file.is_symlink()
    if shutil.which(file) and (is_shell or _CALL in script):
        return _add_to_script(file)
    if os.path.lexists(file):
        if (kept := file.with_name(file.name + _KEPT)).exists():
            fault = "It is in the way of keeping the present hook. Move it, and run this again."
            raise FileError([Problem(str(kept), None, fault)])
        file.rename(kept)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes((_SHEBANG + check_line(file.name) + _run_kept(file)).encode())
    file.chmod(0o755)
    return file, "installed"


def _lefthook_local(root: Path) -> Path:
    """Finds the settings that lefthook merges over the team's, or names new ones."""
    there = (file for name in _LEFTHOOK_NAMES for file in sorted(root.glob(f"{name}-local.*")))
    return next(there, root / "lefthook-local.yml")


def _change_lefthook(root: Path, *, adding: bool) -> list[Outcome]:
    """Settings that are committed, or are not a YAML mapping, are left to `repair`."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    file, yaml = _lefthook_local(root), YAML()
    if file.suffix not in (".yml", ".yaml") or is_tracked(root, file):
        return []
    yaml.width, yaml.preserve_quotes = 4096, True
    ours = {"run": check_line().strip()} if adding else None
    try:
        settings = yaml.load(_read(file)) or {}
        commands = settings.setdefault(PRE_COMMIT, {}).setdefault("commands", {})
        if commands.get("rightofway") == ours:
            return [(file, "unchanged")] * adding
    except (YAMLError, AttributeError):
        return []
    commands["rightofway"] = ours
    for holder, key in (
        (commands, "rightofway"),
        (settings[PRE_COMMIT], "commands"),
        (settings, PRE_COMMIT),
    ):
        if not holder[key]:
            del holder[key]
    yaml.dump(settings, text := io.BytesIO())
    if settings:
        file.write_bytes(text.getvalue())
    else:
        file.unlink()
    exclude(root, [file], wanted=bool(settings))
    return [(file, "installed" if adding else "removed")]
