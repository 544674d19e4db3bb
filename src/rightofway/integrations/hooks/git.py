"""Which git commands change files in the worktree, and which files."""

from __future__ import annotations

import os

from rightofway.integrations.hooks import files
from rightofway.integrations.hooks.effects import Effects
from rightofway.integrations.hooks.shell import UNKNOWN, Arguments, Scope, within
from rightofway.values.names import is_glob

_NEW_BRANCH = "-b -B -c -C --create --force-create"
# The commands that can change files, and their options that take a value.
_VALUED = {
    "checkout": "-b -B --orphan --conflict",
    "switch": "-c -C --create --force-create --orphan --conflict",
    "stash": "-m --message",
    "restore": "-s --source",
    "clean": "-e --exclude",
    "commit": "-m --message -F --file -C -c -t -u -S --author --date --trailer",
    "merge": "-m",
    **dict.fromkeys(("reset", "rm", "mv", "worktree", "bisect"), ""),
    **dict.fromkeys(("pull", "rebase", "cherry-pick", "revert", "am"), ""),
}
_STASH_READS = {"list", "show", "create", "store", "drop", "clear"}
# What a command changes: None for the whole worktree, or else pathspecs.
_Reach = list[str] | None


def note(effects: Effects, words: list[str], scope: Scope) -> None:
    """Adds the effects of `git WORDS`."""
    before = Arguments(words, "-C -c --git-dir --work-tree --namespace --config-env", stop=True)
    verb, *rest = before.operands or [""]
    if verb not in _VALUED:
        return
    given = Arguments(rest, _VALUED[verb])
    if given.has("-h --help --dry-run"):
        return
    folder = within(scope.folder, *before.values("-C"))
    folder = within(folder, *before.values("--work-tree") or [scope.value("GIT_WORK_TREE")])
    name = f"git {verb}"
    if verb == "commit":
        effects.commits.append(folder)
        if given.has("-n --no-verify"):
            effects.sweeps.append((folder, "git commit --no-verify"))
        return
    if verb in ("rm", "mv"):
        if not given.has("-n --cached"):
            _note_removal(effects, name, given.operands, Scope(folder, scope.variables))
        return
    reach = _reach(verb, given, folder)
    if reach is None or given.has("--pathspec-from-file") or any(map(_is_unclear, reach)):
        effects.sweeps.append((folder, name))
    else:
        effects.rewrites += [(within(folder, _as_pattern(each)), name) for each in reach]
    if reach != [] and _takes_ignored(verb, given):
        effects.purges += [(within(folder, each), name) for each in reach or ["."]]


def _note_removal(effects: Effects, name: str, paths: list[str], scope: Scope) -> None:
    if name == "git mv":
        files.move(effects, name, paths, scope)
    else:
        files.remove(effects, name, paths, scope)
        # A pattern in quotes reaches git, which matches it in every folder below.
        patterns = (path for path in paths if is_glob(path) and UNKNOWN not in path)
        effects.removals += [(within(scope.folder, _as_pattern(path)), name) for path in patterns]


def _reach(verb: str, given: Arguments, folder: str) -> _Reach:
    operands = given.operands
    if verb in ("checkout", "switch"):
        return _moving(verb, given, folder)
    if verb == "stash":
        first = operands[0] if operands and operands != given.separated else "push"
        if first in _STASH_READS:
            return []
        return (given.separated or operands[1:] or None) if first == "push" else None
    if verb == "reset":
        return None if given.has("--hard --merge --keep") else []
    if verb == "restore":
        return [] if given.has("-S --staged") and not given.has("-W --worktree") else operands
    if verb == "clean":
        return [] if given.has("-n") else operands or ["."]
    if verb == "worktree":
        return operands[1:2] if operands[:1] in (["remove"], ["move"]) else []
    if verb == "bisect" and operands[:1] in (["log"], ["view"], ["visualize"]):
        return []
    return [] if given.has("--show-current-patch --quit") else None


def _moving(verb: str, given: Arguments, folder: str) -> _Reach:
    if given.separated and verb == "checkout":
        return given.separated
    elsewhere = [each for each in given.operands if each not in ("HEAD", "@")]
    if not elsewhere:
        # A new branch where HEAD is changes no file.
        empties = verb == "switch" and given.has("--orphan")
        return None if empties or given.has("-f --force --discard-changes -p --patch") else []
    if verb == "switch" or given.has(_NEW_BRANCH):
        return None
    first, *others = given.operands
    # `git checkout docs` may mean the branch, so only a file or a dotted path counts as a path.
    is_path = first.startswith(".") or "*" in first or os.path.isfile(within(folder, first))
    if is_path or (others and os.path.lexists(within(folder, first))):
        return given.operands
    return others or None


def _takes_ignored(verb: str, given: Arguments) -> bool:
    if verb == "stash":
        return given.has("-a --all")
    spares_store = any(each.strip("/") == ".rightofway" for each in given.values("-e --exclude"))
    return verb == "clean" and (given.has("-X") or (given.has("-x") and not spares_store))


def _is_unclear(pathspec: str) -> bool:
    return pathspec.startswith(":") or UNKNOWN in pathspec or "{" in pathspec


def _as_pattern(pathspec: str) -> str:
    """To git, `*.py` matches in every folder below."""
    folder, name = os.path.split(pathspec)
    return os.path.join(folder, "**", name) if name.startswith("*") else pathspec
