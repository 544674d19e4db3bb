"""What the commands in a shell script do to files."""

from __future__ import annotations

import os
from collections import ChainMap
from itertools import islice

from rightofway.integrations.hooks import git, shell
from rightofway.integrations.hooks.effects import Effects
from rightofway.integrations.hooks.shell import UNKNOWN, Arguments, Command, Scope, within
from rightofway.values.errors import InvalidValueError
from rightofway.values.names import is_glob

MOST_PATHS = 20_000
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
        self._write(command.outputs, scope)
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
            self._handle_files(name, rest, scope)

    def _handle_files(self, name: str, rest: list[str], scope: Scope) -> None:
        if name in ("tee", "truncate"):
            self._write(Arguments(rest, "-s --size -r").operands, scope)
        elif name in ("rm", "unlink"):
            self._remove(Arguments(rest).operands, scope, name)
        elif name in ("sed", "perl"):
            # In `-i.bak`, what follows the `i` is no option.
            words = ["-i" if word.startswith("-i") else word for word in rest if word]
            scripts = "-e -f --expression --file" if name == "sed" else "-e -E"
            given = Arguments(words, f"{scripts} -M -I")
            if given.has("-i --in-place"):
                self._write(given.operands[not given.has(scripts) :], scope)
        elif name in ("cp", "mv", "ln"):
            given = Arguments(rest, "-t --target-directory -S")
            self._copy(name, given.operands + given.values("-t --target-directory"), scope)

    def _copy(self, name: str, paths: list[str], scope: Scope) -> None:
        if len(paths) < 2:
            return
        *sources, target = paths
        if name == "mv":
            self._remove(sources, scope, name)
        is_folder = target.endswith("/") or os.path.isdir(within(scope.folder, target))
        # A source that is not known still overwrites a file that is.
        if not is_folder and UNKNOWN in sources[0]:
            self._write([target], scope)
        for source in _known(sources, scope):
            own_name = os.path.basename(source.rstrip("/"))
            path = os.path.join(target, own_name) if is_folder else target
            if os.path.isfile(source):
                self._write([path], scope)
            elif own_name == ".":
                self.effects.rewrites += [(each, name) for each in _known([path], scope)]
            else:
                self._remove([path], scope, name)

    def _write(self, paths: list[str], scope: Scope) -> None:
        self.effects.edits += [path for path in _known(paths, scope) if not os.path.isdir(path)]

    def _remove(self, paths: list[str], scope: Scope, name: str) -> None:
        self.effects.removals += [(path, name) for path in _known(paths, scope)]


def _known(paths: list[str], scope: Scope) -> list[str]:
    """The paths that can be told, with wildcards and the first pair of braces expanded."""
    found: list[str] = []
    for path in paths:
        head, _, rest = path.partition("{")
        choices, is_closed, tail = rest.partition("}")
        has_choices = is_closed and "," in choices
        for each in [head + one + tail for one in choices.split(",")] if has_choices else [path]:
            if each and UNKNOWN not in each:
                found += _matching(each, scope.folder) if is_glob(each) else [each]
        if len(found) > MOST_PATHS:
            raise InvalidValueError(f"A command names over {MOST_PATHS} paths. Name their folder.")
    return [os.path.join(scope.folder, each) for each in found]


def _matching(pattern: str, folder: str) -> list[str]:
    from glob import iglob

    return list(islice(iglob(pattern.replace("[", "[[]"), root_dir=folder), MOST_PATHS + 1))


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
