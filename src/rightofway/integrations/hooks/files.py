"""Which files the usual file commands write and remove."""

from __future__ import annotations

import os
from itertools import islice

from rightofway.integrations.hooks.effects import Effects
from rightofway.integrations.hooks.shell import UNKNOWN, Arguments, Scope, within
from rightofway.values.errors import InvalidValueError
from rightofway.values.names import is_glob

MOST_PATHS = 20_000


def note(effects: Effects, name: str, rest: list[str], scope: Scope) -> None:
    """Adds the effects of the program `name`, if it is one of them."""
    if name in ("tee", "truncate"):
        write(effects, Arguments(rest, "-s --size -r").operands, scope)
    elif name in ("rm", "unlink"):
        remove(effects, name, Arguments(rest).operands, scope)
    elif name in ("sed", "perl"):
        # In `-i.bak`, what follows the `i` is no option.
        words = ["-i" if word.startswith("-i") else word for word in rest if word]
        scripts = "-e -f --expression --file" if name == "sed" else "-e -E"
        given = Arguments(words, f"{scripts} -M -I")
        if given.has("-i --in-place"):
            write(effects, given.operands[not given.has(scripts) :], scope)
    elif name in ("cp", "mv", "ln"):
        given = Arguments(rest, "-t --target-directory -S")
        paths = given.operands + given.values("-t --target-directory")
        (move if name == "mv" else _copy)(effects, name, paths, scope)


def write(effects: Effects, paths: list[str], scope: Scope) -> None:
    effects.edits += [path for path in _known(paths, scope) if not os.path.isdir(path)]


def move(effects: Effects, command: str, paths: list[str], scope: Scope) -> None:
    """The last of `paths` is the target."""
    remove(effects, command, paths[:-1], scope)
    _copy(effects, command, paths, scope)


def _copy(effects: Effects, command: str, paths: list[str], scope: Scope) -> None:
    if len(paths) < 2:
        return
    *sources, target = paths
    is_folder = target.endswith("/") or os.path.isdir(within(scope.folder, target))
    # A source that is not known still overwrites a file that is.
    if not is_folder and UNKNOWN in sources[0]:
        write(effects, [target], scope)
    for source in _known(sources, scope):
        own_name = os.path.basename(source.rstrip("/"))
        path = os.path.join(target, own_name) if is_folder else target
        if own_name == ".":
            effects.rewrites += [(each, command) for each in _known([path], scope)]
            continue
        # One that an earlier command of the script will make could be a file or a folder.
        if not os.path.isdir(source):
            write(effects, [path], scope)
        if not os.path.isfile(source):
            remove(effects, command, [path], scope)


def remove(effects: Effects, command: str, paths: list[str], scope: Scope) -> None:
    effects.removals += [(path, command) for path in _known(paths, scope)]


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
