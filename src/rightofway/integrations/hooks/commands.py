"""What the commands in a shell script do to files."""

from __future__ import annotations

import os
from collections import ChainMap

from rightofway.integrations.hooks import files, git, shell
from rightofway.integrations.hooks.effects import Effects
from rightofway.integrations.hooks.shell import UNKNOWN, Arguments, Command, Scope, within

_KEYWORDS = {"!", "{", "if", "then", "elif", "else", "while", "until", "do"}
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}
_UV = "--with --from --python -p --project --directory --extra --group --package --env-file"
# Programs that run another: their options that take a value, and how many operands are their own.
_WRAPPERS = {
    "builtin": ("", 0),
    "command": ("", 0),
    "env": ("-u --unset -C --chdir", 0),
    "exec": ("-a", 0),
    "nice": ("-n", 0),
    "nohup": ("", 0),
    "setsid": ("", 0),
    "stdbuf": ("-i -o -e", 0),
    "sudo": ("-u -g -D --user --group --chdir", 0),
    "time": ("-f -o", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "uvx": (_UV, 0),
    "xargs": ("-I -n -P -d -L -a -s", 0),
}
_RUNNERS = {"uv", "poetry", "pipx", "pdm", "hatch", "pipenv"}


def effects_of(script: str, folder: str, variables: dict[str, str]) -> Effects:
    effects = Effects()
    shell.read(script, Scope(folder, ChainMap(variables)), _Visitor(effects).visit)
    return effects


class _Visitor:
    def __init__(self, effects: Effects) -> None:
        self.effects = effects

    def visit(self, command: Command, scope: Scope) -> None:
        files.write(self.effects, command.outputs, scope)
        self._run(command.words, command.input, scope)

    def _run(self, words: list[str], fed: str, scope: Scope) -> None:
        start = next((n for n, word in enumerate(words) if not _is_prefix(word)), len(words))
        assigned = _assignments(words[:start])
        if start == len(words):
            scope.variables.update(assigned)
            return
        name, rest = os.path.basename(words[start]), words[start + 1 :]
        if name in ("cd", "pushd", "popd"):
            _change_folder(name, rest, scope)
        elif name in ("export", "for"):
            named = rest if name == "export" else [f"{each}={UNKNOWN}" for each in rest[:1]]
            scope.variables.update(_assignments(named))
        else:
            self._start(name, rest, fed, scope, assigned)

    def _start(
        self, name: str, rest: list[str], fed: str, outer: Scope, assigned: dict[str, str]
    ) -> None:
        scope = outer.inner()
        scope.variables.update(assigned)
        if name in _RUNNERS and rest[:1] == ["run"]:
            name, rest = "uvx", rest[1:]
        if name in _WRAPPERS:
            valued, own = _WRAPPERS[name]
            given = Arguments(rest, valued, stop=True)
            scope.folder = within(scope.folder, *given.values("-C --chdir --directory"))
            self._run(given.operands[own:] + [UNKNOWN] * (name == "xargs"), fed, scope)
        elif name == "eval":
            shell.read(" ".join(rest), scope, self.visit)
        elif name in _SHELLS:
            given = Arguments(rest, "-o -O", stop=True)
            script = given.operands[:1] if given.has("-c") else [fed] * (not given.operands)
            shell.read("".join(script), scope, self.visit)
        elif name.startswith("python"):
            if rest[:2] == ["-m", "rightofway"]:
                self._start("rightofway", rest[2:], fed, scope, {})
        elif name == "rightofway":
            own_words = rest[: rest.index("--")] if "--" in rest else rest
            self.effects.own_commands.append((scope.folder, own_words))
            self._run(rest[len(own_words) + 1 :], fed, scope)
        elif name == "git":
            git.note(self.effects, rest, scope)
        elif name == "apply_patch":
            self.effects.patch("\n".join([*rest, fed]), scope.folder)
        else:
            files.note(self.effects, name, rest, scope)


def _assignments(words: list[str]) -> dict[str, str]:
    return dict(word.split("=", 1) for word in words if "=" in word)


def _is_prefix(word: str) -> bool:
    name, is_assignment, _ = word.partition("=")
    return word in _KEYWORDS or bool(is_assignment and name.isidentifier())


def _change_folder(name: str, rest: list[str], scope: Scope) -> None:
    named = Arguments(rest).operands[:1] or [scope.value("HOME")]
    if name == "popd" or named == ["-"]:
        scope.folder = scope.earlier_folders.pop() if scope.earlier_folders else scope.folder
    else:
        scope.earlier_folders.append(scope.folder)
        # The shell's `..` undoes the last name, even that of a link.
        scope.folder = os.path.normpath(within(scope.folder, *named))
